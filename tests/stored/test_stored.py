"""What each format version stored still opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import mamip
from mamip.apps.node.queue import Queue
from mamip.datasets.split import Split
from mamip.models.card import Model
from mamip.store.results import read_findings

FIRST = Path(__file__).parent / "1"


def holds(opened, stored):
    """Whether everything stored is in what was opened. Later versions may add to it."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


def test_findings_and_models():
    for opened, path in (
        (read_findings(FIRST / "scan/findings.json"), "scan/findings.json"),
        (Model.open(FIRST / "model").card, "model/model.json"),
        (Model.open(FIRST / "../2/model").card, "../2/model/model.json"),
        (Split.load(FIRST / "model"), "model/split.json"),
    ):
        assert holds(opened.model_dump(mode="json"), json.loads((FIRST / path).read_text()))


@pytest.fixture
def first_model(tmp_path):
    folder = shutil.copytree(FIRST / "rechecker", tmp_path / "first")
    for path in (FIRST / "model/model.json", *FIRST.glob("detector/*")):
        shutil.copy(path, folder)
    return folder


def test_a_first_model_scores_as_it_did(first_model):
    stored = read_findings(FIRST / "scan/findings.json").lesions
    found = mamip.detect(FIRST / "scan.nii.gz", model=first_model).lesions
    assert [lesion.score for lesion in found] == pytest.approx([lesion.score for lesion in stored], abs=0.01)


def test_a_first_model_is_fine_tuned(cli, cohort, first_model, tmp_path):
    cli("train", cohort, "-o", tmp_path / "m", "--from", first_model, "--epochs", 1, "--steps", 2)
    card = Model.open(tmp_path / "m").card
    assert card.format == 1 and card.validation["after"]["f1"] > 0.5
    assert "rechecker" in (tmp_path / "m/history.csv").read_text()


def test_decisions_apply_to_their_findings(tmp_path):
    folder = shutil.copytree(FIRST / "scan", tmp_path / "scan")
    findings = mamip.review(folder, FIRST / "decisions.json", FIRST / "scan.nii.gz")
    assert [(lesion.id, lesion.site, lesion.comment) for lesion in findings.lesions] == [(1, "bone", "rib")]
    assert findings.totals.volume_ml == read_findings(FIRST / "scan/findings.json").lesions[0].volume_ml


def test_the_queue(tmp_path):
    (tmp_path / ".node").mkdir()
    with closing(sqlite3.connect(tmp_path / ".node/queue.sqlite")) as database:
        database.executescript((FIRST / "node/queue.sql").read_text())
    queue = Queue(tmp_path)
    assert [(entry.state, entry.tries, entry.images) for entry in queue.due("unsent")] == [("unsent", 2, 1)]
    assert queue.is_delivered("2.25.1")
