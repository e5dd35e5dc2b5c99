"""The node fetches a new scan's earlier one, and sends by DICOMweb."""

import threading
from contextlib import closing

import pytest

from mamip import Refusal
from mamip.apps.node.fetcher import fetch_earlier
from mamip.apps.node.queue import Queue
from mamip.apps.node.settings import NodeSettings, pacs_of
from mamip.plumbing.files import digest
from tests.support import dicom, scans
from tests.support.odd_pacs import OddWeb, tiny_pet


def fetch(node):
    for lookup in node.queue.lookups("is_open"):
        fetch_earlier(lookup, node.queue, node.settings, threading.Event())


def test_a_study_that_is_sent_while_it_is_retrieved_counts_as_sent(tmp_path):
    with closing(Queue(tmp_path, create=True)) as queue:
        queue.receive(b"image", "patient", "sent", "series", "instance", "PT")
        for study in ("sent", "fetched"):
            with queue.adding_fetched(digest("patient", study)):
                queue.add_image(b"image", "patient", study, "series", "instance", "PT")
        assert [queue.is_fetched(digest("patient", study)) for study in ("sent", "fetched")] == [False, True]


def test_the_earlier_scan_is_fetched_and_compared_but_not_sent(node, cli, monkeypatch):
    new, earlier = (dicom.of_scan(scans.SMALL, **dicom.on_day(day)) for day in ("20250131", "20240601"))
    with closing(OddWeb()) as pacs:
        pacs.images = earlier + tiny_pet(day="20230101") + tiny_pet(day="20241201", tracer="FDG")
        node.settings = node.settings.model_copy(update={"send_to": pacs.address, "fetch_earlier": True})
        name = node.take(new).name
        assert len(pacs.stored) == 1

        def add_one_image(*image, add_image=node.queue.add_image):
            add_image(*image)
            raise OSError("the disk is full")

        with monkeypatch.context() as cut_off:
            cut_off.setattr(node.queue, "add_image", add_one_image)
            fetch(node)
        assert node.queue.entries("state = 'waiting'") and not node.queue.due("waiting")
        assert "not fetched yet" in cli("status", node.out).out

        fetch(node)
        assert node.queue.due("waiting")
        node.read()
        node.send()
        fetch(node)
        assert [entry.state for entry in node.queue.entries()] == ["done", "done"] and len(pacs.stored) == 1
        assert (node.out / name / "follow-up" / node.entry.name / "comparison.json").exists()
        assert "of 2024-06-01, was fetched" in cli("status", node.out).out

        node.take(earlier[:1])
        assert len(pacs.stored) == 2


def test_one_file_names_the_pacs_for_the_node_and_the_worklist(tmp_path):
    def load(text):
        (tmp_path / "node.toml").write_text(f'output = "out"\nae_title = "NODE"\n{text}\n[worklist]\nport = 1')
        return NodeSettings.load(tmp_path / "node.toml")

    table = '[pacs]\naddress = "https://127.0.0.1/web"\nuser = "me"'
    assert load(f'send_to = "https://127.0.0.1/web/"\n{table}').destination().user == "me"
    assert load(f'send_to = "https://127.0.0.1/other"\n{table}').destination().user == ""
    assert load('send_to = "PACS@127.0.0.1:1"').source() == pacs_of(tmp_path / "node.toml")
    assert pacs_of(tmp_path / "node.toml").ae_title == "NODE"
    with pytest.raises(Refusal, match="apart from the node"):
        load('[pacs]\naddress = "PACS@127.0.0.1:1"\nmove_port = 11113')
    with pytest.raises(Refusal, match="needs a PACS"):
        load("fetch_earlier = true")
