"""What each format version stored still opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest

import mamip
from mamip.apps.node.queue import Queue
from mamip.apps.worklist.blinding import visibility
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.worklist import Worklist
from mamip.datasets.split import Split
from mamip.models.registry import open_model
from mamip.store.cohort import open_cohort
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.journal import Author
from mamip.store.log import events
from mamip.store.response import StoredSignOff
from mamip.store.second_read import begin_second_read, blinded_reading
from mamip.store.second_reader import SecondRead
from mamip.store.signatures import stamp_of
from tests.support import scans
from tests.support.tabs import Tab

FIRST, SECOND, THIRD, FOURTH, FIFTH = (Path(__file__).parent / name for name in "12345")


def holds(opened, stored):
    """Whether everything stored is in what was opened. Later versions may add to it."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


def test_findings_and_models():
    for opened, path in (
        (Findings.read(FIRST / "scan/findings.json"), "scan/findings.json"),
        (open_model(FIRST / "model").card, "model/model.json"),
        (open_model(SECOND / "model").card, "../2/model/model.json"),
        (open_model(THIRD / "model").card, "../3/model/model.json"),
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
    stored = Findings.read(FIRST / "scan/findings.json").lesions
    found = mamip.detect(FIRST / "scan.nii.gz", model=first_model).lesions
    assert [lesion.score for lesion in found] == pytest.approx([lesion.score for lesion in stored], abs=0.01)


def test_a_first_model_is_fine_tuned(cli, cohort, first_model, tmp_path):
    cli("train", cohort, "-o", tmp_path / "m", "--from", first_model, "--epochs", 1, "--steps", 2)
    card = open_model(tmp_path / "m").card
    assert card.validation["after"]["f1"] > 0.5 and "detector" in (tmp_path / "m/history.csv").read_text()


def test_decisions_apply_to_their_findings(tmp_path):
    folder = shutil.copytree(FIRST / "scan", tmp_path / "scan")
    findings = mamip.review(folder, FIRST / "decisions.json", FIRST / "scan.nii.gz")
    assert [(lesion.id, lesion.site, lesion.comment) for lesion in findings.lesions] == [(1, "bone", "rib")]
    assert findings.totals.volume_ml == Findings.read(FIRST / "scan/findings.json").lesions[0].volume_ml


def test_the_queue(tmp_path):
    (tmp_path / ".node").mkdir()
    with closing(sqlite3.connect(tmp_path / ".node/queue.sqlite")) as database:
        database.executescript((FIRST / "node/queue.sql").read_text())
    queue = Queue(tmp_path)
    assert [(entry.state, entry.tries, entry.images) for entry in queue.due("unsent")] == [("unsent", 2, 1)]
    assert queue.is_delivered("2.25.1")


def test_a_second_model_scores_as_it_did():
    stored = Findings.read(SECOND / "unreviewed/findings.json").lesions
    found = mamip.detect(SECOND / "scan.nii.gz", model=SECOND / "released-model", min_score=0.999999).lesions
    assert [lesion.score for lesion in found] == pytest.approx([lesion.score for lesion in stored], abs=1e-4)


def test_decisions_that_were_only_saved_apply_after_a_rerun(tmp_path):
    folder = shutil.copytree(SECOND / "unreviewed", tmp_path / "scan")
    mamip.detect_all(SECOND / "scan.nii.gz", tmp_path, min_score=1)
    reading = mamip.review(folder, SECOND / "decisions.json", SECOND / "scan.nii.gz")
    remarks = [(lesion.site, lesion.comment) for lesion in reading.lesions]
    assert remarks == [("bone", "rib"), (None, ""), ("visceral", "faint")] and list(scans.rows(tmp_path)) == ["scan"]


@pytest.mark.parametrize("again", [None, SECOND / "decisions.json"])
def test_an_applied_review_opens_whole(tmp_path, again):
    folder = shutil.copytree(SECOND / "reviewed", tmp_path / "scan")
    assert mamip.detect_all(SECOND / "scan.nii.gz", tmp_path)[0].status == "skipped"
    reading, stored = mamip.review(folder, again), scans.findings_in(SECOND / "reviewed")
    assert reading.reviewed and all(
        holds(scans.findings_in(folder)[key], stored[key]) for key in ("lesions", "rejected")
    )
    np.testing.assert_array_equal(reading.mask(), nibabel.load(SECOND / "reviewed/lesions.nii.gz").dataobj)
    assert open_cohort(tmp_path).cases[0].load().sites == {1: "bone", 3: "visceral"}


def test_a_staged_review_and_its_links_open_whole(tmp_path):
    folder, stored = shutil.copytree(THIRD / "reviewed", tmp_path / "scan"), scans.findings_in(THIRD / "reviewed")
    reading = mamip.review(folder, THIRD / "reviewed/decisions.json")
    for lesion in stored["lesions"]:  # sizes are measured anew, from the threshold's surface
        sizes = {name: lesion.pop(name) for name in ("long_axis_mm", "short_axis_mm", "height_mm")}
        assert vars(reading[lesion["id"]].diameters) == pytest.approx(sizes, abs=1)
    assert all(holds(scans.findings_in(folder)[key], stored[key]) for key in ("lesions", "letter", "reference"))
    assert reading.mitnm.startswith(stored["mitnm"])
    np.testing.assert_array_equal(reading.mask(), nibabel.load(THIRD / "reviewed/lesions.nii.gz").dataobj)
    dated = (replace(reading, study=replace(reading.study, date=day)) for day in ("2026-01-05", "2026-07-05"))
    matches = mamip.compare(*dated, links=THIRD / "links.json").matches
    assert sorted((match.earlier, match.later) for match in matches) == [([], [1]), ([1], [])]


def test_drafts_become_edits_and_undo_nothing_that_was_saved(tmp_path):
    """One draft is from before the last review, which accepted lesion 1. The other paints, adds and writes."""
    folder, stored = shutil.copytree(THIRD / "drafted", tmp_path / "scan"), scans.findings_in(THIRD / "drafted")
    assert "edits that are not saved" in Worklist(tmp_path).front_page()
    page, grid = Tab(Worklist(tmp_path), "scan"), scans.SMALL.grid
    assert {number: len(region) for number, region in page.regions(grid).items()} == {1: 33, 2: 28, 3: 40, 4: 1}
    assert page.lesions[1]["status"] == "accepted" and page.lesions[3]["remarks"]["comment"] == "older draft"
    assert page.view["letter"]["conclusion"] == "Två foci" and "the saved review stays" in " ".join(page.notes)
    assert scans.findings_in(folder) == stored and len(list(folder.glob("history/drafts/*.json"))) == 2
    assert Tab(Worklist(tmp_path), "scan").lesions == page.lesions
    page.save()
    assert scans.findings_in(folder)["totals"]["lesion_count"] == 4


def test_a_result_under_a_rule_gets_its_default_outlines_back(tmp_path):
    shutil.copytree(THIRD / "drafted", tmp_path / "scan", ignore=lambda *_: ["drafts"])
    page = Tab(Worklist(tmp_path), "scan")
    page.edit("rule", name="default")
    volumes = [lesion["figures"]["volume_ml"] for lesion in page.lesions.values()]
    assert volumes == pytest.approx([x.volume_ml for x in mamip.detect(scans.SMALL, scans.PEAKS).lesions], rel=0.1)


def test_lesions_without_a_site_give_no_stage_of_zero(tmp_path):
    folder = shutil.copytree(FIRST / "scan", tmp_path / "out/scan")
    reading = mamip.review(folder, scans.decisions_for(folder), FIRST / "scan.nii.gz")
    assert reading.reviewed and reading.mitnm.count("x (") == 3


def test_sentences_that_were_stored_get_their_codes(tmp_path):
    stored = scans.findings_in(THIRD / "reviewed")
    warnings = {
        "The series is cropped: it has 8 of its 9 slices. Lesions beyond them are not found.": "series_cropped",
        "Unlike the training data: the liver lies on the left: check that the header does not swap": "mirrored",
        "The CT series 0a1b is not used: it has a gap.": "ct_note",
        "Anything {else}.": "note",
    }
    (tmp_path / "findings.json").write_text(json.dumps(stored | {"warnings": list(warnings)}))
    notices = [notice.notice() for notice in Findings.read(tmp_path / "findings.json").notices]
    assert [notice.code for notice in notices] == list(warnings.values())
    assert [str(notice) for notice in notices if notice.code != "mirrored"] == [x for x in warnings if "left" not in x]


def test_a_journal_keeps_its_saved_and_unsaved_edits(tmp_path):
    """Before the Save: a rejection, a threshold and a benign finding. After it: an added lesion and a conclusion."""
    folder = shutil.copytree(FOURTH / "journalled", tmp_path / "scan")
    assert holds(Findings.read(folder / "findings.json").model_dump(mode="json"), scans.findings_in(folder))
    page = Tab(Worklist(tmp_path), "scan")
    assert {number: len(region) for number, region in page.regions(scans.SMALL.grid).items()} == {1: 19, 4: 27}
    assert page.lesions[3]["is_benign"] and page.view["letter"]["conclusion"] == "Två foci"
    page.edit("discard")
    assert list(page.regions(scans.SMALL.grid)) == [1] and page.lesions[2]["status"] == "rejected"


def test_signatures_the_log_and_a_second_read_stay(tmp_path):
    """Åsa signed three lesions, Carlos signed a second read without lesion 1, and Åsa then amended hers."""
    folder = shutil.copytree(FIFTH / "signed", tmp_path / "scan")
    findings, second = Findings.read(folder / "findings.json"), SecondRead(folder)
    assert holds(findings.model_dump(mode="json"), scans.findings_in(folder))
    signing = Tab(Worklist(tmp_path), "scan").told["signing"]
    assert "Signed by Åsa Berg" in signing["signature"] and "Lesion 3 is a ganglion." in signing["amendment"]
    assert [x.action for x in events(folder) if x.action in ("opened", "signed")] == ["opened", "signed", "signed"]
    assert visibility(folder, Identity("aberg", "Åsa Berg", is_verified=True)).second_read
    assert [x.id for x in blinded_reading(second.folder, ScanFolder(folder).reading().study).lesions] == [2, 3]
    assert StoredSignOff.read(FIFTH / "response").scans[-1] == stamp_of(findings)


@pytest.mark.parametrize("history", ["kept", "removed"])
def test_a_review_from_before_signing_gets_a_second_read_of_the_models_answer(tmp_path, history):
    removed = ["history"] if history == "removed" else []
    folder = shutil.copytree(FOURTH / "journalled", tmp_path / "scan", ignore=lambda *_: removed)
    begin_second_read(ScanFolder(folder), SecondRead(FIFTH / "signed").reader, Author("aberg"))
    stored, second = (
        Findings.read(folder / "model-findings.json"),
        Findings.read(SecondRead(folder).folder / "findings.json"),
    )
    assert second.totals == stored.totals and second.undecided == 3 and not second.revision
