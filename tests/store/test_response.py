"""A signed response says who and when, reaches the PACS, and is never sent once it is out of date."""

import shutil
import subprocess
from contextlib import closing

import pydicom
import pypdf
import pytest

from mamip.apps.worklist.worklist import Worklist
from mamip.store.response import responses_to_send
from tests.support.department import SteppedNode, two_visits
from tests.support.dicom_checks import dicom_errors
from tests.support.processes import until
from tests.support.tabs import ComparisonTab, Tab


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Both scans are reviewed, and the later one and its response are signed."""
    with closing(SteppedNode(tmp_path_factory.mktemp("response") / "out")) as node:
        earlier, later = (node.take(slices).name for slices in two_visits())
    worklist = Worklist(node.out)
    comparison = ComparisonTab(worklist, (later, earlier))
    assert "Sign the later scan" in comparison.tries_to_sign()["message"]
    for name, obstacle in ((later, "The earlier scan has lesions to check"), (earlier, "")):
        tab = Tab(worklist, name)
        tab.decide("accepted")
        tab.save()
        if name == later:
            tab.sign()
        assert comparison.look().look().told["signing"]["obstacle"].partition(".")[0] == obstacle
    comparison.sign("Åsa Berg")
    worklist.finish()
    return node.out, later, earlier


@pytest.fixture
def signed(made, tmp_path):
    with closing(SteppedNode(shutil.copytree(made[0], tmp_path / "out"))) as node:
        yield node, (worklist := Worklist(node.out)), *made[1:]
        worklist.finish()


def responses_in(node):
    return [sr for sr in node.stored if "response" in sr.SeriesDescription]


def pdf_text(out):
    return " ".join(pypdf.PdfReader(out / "report.pdf").pages[0].extract_text().split())


def test_a_signed_response_stays_signed_and_is_sent_once(signed, tool):
    node, worklist, later, earlier = signed
    out, comparison = node.out / later / "follow-up" / earlier, ComparisonTab(worklist, (later, earlier))
    assert "Signed by Åsa Berg on" in pdf_text(out) and responses_to_send(node.out / later) == []
    objects = out / "signed-1/dicom/sr.dcm", out / "signed-1/dicom/pdf.dcm"
    assert dicom_errors(tool, *objects) == []
    assert b"E:" not in subprocess.run([tool("dsrdump"), objects[0]], capture_output=True, check=True).stderr
    assert pydicom.dcmread(objects[1]).EncapsulatedDocument.startswith((out / "report.pdf").read_bytes())
    Tab(worklist, earlier).sign()
    comparison.look().look().send()
    node.send()
    (sr,) = responses_in(node)
    assert (sr.VerificationFlag, sr.VerifyingObserverSequence[0].VerifyingObserverName) == ("VERIFIED", "Åsa Berg^")
    assert "RECIP 1.0" in node.reports()[-1][1] and sr.StudyInstanceUID == node.stored[0].StudyInstanceUID
    assert comparison.look().told["state_words"] == "Signed, and sent" and responses_to_send(node.out / later) == []


@pytest.mark.parametrize("changed", ["scan", "links"])
def test_a_changed_response_is_not_sent_until_its_amendment_is_signed(signed, changed):
    node, worklist, later, earlier = signed
    out, comparison = node.out / later / "follow-up" / earlier, ComparisonTab(worklist, (later, earlier))
    comparison.send()
    if changed == "scan":
        (tab := Tab(worklist, earlier)).decide("rejected", 2)
        tab.save()
    else:
        comparison.link("unlink", side=1, id=1)
        assert "not saved" in comparison.tries_to_sign()["message"]
        comparison.save()
    node.send()
    assert len(node.stored) == 1 and responses_in(node) == []
    assert comparison.look().look().ask("send")["outcome"] == "refused"
    assert "Signed by" not in pdf_text(out) and "This amends the report that Åsa Berg signed" in pdf_text(out)
    comparison.sign(reason="Read again.")
    comparison.send()
    node.send()
    ((cited,),) = (sr.PredecessorDocumentsSequence for sr in responses_in(node))
    first_uid = pydicom.dcmread(out / "signed-1/dicom/sr.dcm").SOPInstanceUID
    assert cited.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first_uid


def test_a_restart_takes_up_what_a_person_has_sent_and_nothing_else(made, tmp_path, monkeypatch):
    out, (later, earlier) = shutil.copytree(made[0], tmp_path / "laptop"), made[1:]
    shutil.rmtree(out / ".node")
    with closing(SteppedNode(tmp_path / "other")) as pacs:
        pacs.settings.destination().save(tmp_path / "pacs.toml")

        def restarted(is_killed_before_sending=False):
            worklist = Worklist(out, tmp_path / "pacs.toml")
            if is_killed_before_sending:
                worklist.outbox.close()
            worklist.listing.start()
            worklist._catch_up()
            return worklist

        tab = Tab(worklist := restarted(is_killed_before_sending=True), later)
        with monkeypatch.context() as patch:
            patch.setattr("mamip.apps.pacs.sending.responses_to_send", lambda _: [])  # as if it were signed later
            tab.send()
            tab.decide("rejected")
            worklist.finish()
            worklist = restarted()
            until(lambda: len(pacs.stored) == 1 and not worklist.outbox._parcels)
            Tab(worklist, later).edit("discard")
            worklist.finish()

        worklist = restarted(is_killed_before_sending=True)
        assert responses_to_send(out / later) and not worklist.outbox._parcels
        ComparisonTab(worklist, (later, earlier)).send()
        worklist.finish()
        worklist = restarted()
        until(lambda: not responses_to_send(out / later))
        worklist.finish()
        assert len(responses_in(pacs)) == 1 and len(pacs.stored) == 2
