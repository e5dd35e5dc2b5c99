"""A comparison follows its scans, or says that it is out of date, and no link of a reader's is lost."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import pypdf
import pytest

import mamip
from mamip.apps.worklist.worklist import Worklist
from mamip.simulate import simulate
from mamip.store.open_review import OpenReview
from tests.support import dicom, scans
from tests.support.department import SteppedNode
from tests.support.tabs import ComparisonTab, Tab

DAYS = "20250131", "20250731", "20251231"
FIRST, SECOND = (110, 10, 40), (-110, 10, 100)


@pytest.fixture(scope="module")
def series():
    """One lesion, then a second as well, and then the first alone and fainter."""
    body = simulate(1, replace(scans.QUICK, coverage_mm=(-110, 500), voxels_mm=((6.0, 6.0),)), 0).study
    one = scans.with_spot(body, FIRST, 14, 20)
    studies = one, scans.with_spot(one, SECOND, 14, 20), scans.with_spot(body, FIRST, 6, 16)
    return [dicom.of_scan(study, PatientID="first", **dicom.on_day(day)) for study, day in zip(studies, DAYS)]


@pytest.fixture(scope="module")
def made(series, tmp_path_factory):
    root, folders = tmp_path_factory.mktemp("compared"), []
    for day, slices in zip(DAYS, series):
        study = mamip.read_scan(dicom.save(slices, root / "in" / day))
        spots = [FIRST, SECOND] if day == DAYS[1] else [FIRST]
        mask = sum(n * scans.ball(study.grid, at, 16) for n, at in enumerate(spots, 1))
        reading = mamip.measure(study, study.stored_order.undo(mask))
        folders.append(reading.save(root / "work/out", day, dicom=False))
    assert mamip.compare(*folders[:2], out=root / "work/change").recip == "PD"
    return root / "work"


@pytest.fixture
def work(made, tmp_path):
    return shutil.copytree(made, tmp_path / "work")


def stored(out):
    return json.loads((out / "comparison.json").read_text())


def pdf_text(out):
    return " ".join(page.extract_text() for page in pypdf.PdfReader(out / "report.pdf").pages)


def test_a_comparison_is_marked_with_the_save_and_then_follows(work, made):
    out, scan = work / "change", Tab(Worklist(work / "out"), DAYS[1])
    page = ComparisonTab(Worklist(out), ("", ""))
    scan.decide("rejected", 2)
    assert page.look().told["is_updating"] and page.view["pairs"][0]["recip"].startswith("PD")
    assert not page.look().told["is_updating"] and page.view["pairs"][0]["recip"].startswith("SD")
    assert (stored(out)["recip"], stored(out)["out_of_date"]) == ("PD", False)

    review = OpenReview(scan.connection.editor.folder)
    with review.current():  # as far as a Save gets before a kill
        review.save()
    assert stored(out)["out_of_date"] and "is out of date" in (out / "report.html").read_text()
    assert not (out / "report.pdf").exists() and not (out / "report.txt").exists()
    assert "out of date" in page.look().told["out_of_date"]
    assert not page.look().told["out_of_date"] and page.view["pairs"][0]["recip"].startswith("SD")
    assert (stored(out)["recip"], stored(out)["out_of_date"]) == ("SD", False) and "progressive" not in pdf_text(out)

    mamip.review(work / "out" / DAYS[1], scans.decisions_for(work / "out" / DAYS[1], {2: "accepted"}))
    assert stored(out)["recip"] == "PD" and "progressive" in pdf_text(out) and not (out / "outdated").exists()
    assert not stored(made / "change")["out_of_date"]


def test_each_pages_links_apply_to_what_is_current(work):
    out = work / "change"
    first, second = (ComparisonTab(Worklist(out), ("", ""), page) for page in "ab")
    first.link("unlink", side=0, id=1)
    seen = {"pair": second.view["pairs"][0]["key"], "side": 1, "id": 2, "seen": "outside"}
    assert second.tries("seen", **seen)["outcome"] == "refused" and second.edit("seen", **seen)
    assert ComparisonTab(Worklist(out), ("", "")).view == second.view and not (out / "links.json").exists()
    second.save()
    assert first.look().view == second.view and not first.told["progress"]["has_unsaved_edits"]
    assert sorted(match["change"] for match in stored(out)["matches"]) == sorted(
        match["change"] for match in first.view["pairs"][0]["matches"]
    )
    first.edit("undo")
    first.save()
    (links,) = json.loads((out / "links.json").read_text())["pairs"].values()
    assert (links["unlinked"], links["seen_earlier"]) == ([], {"2": "outside"})


def test_the_pdf_has_every_pair(work):
    mamip.compare(*(work / "out" / day for day in DAYS), out=work / "all")
    assert (stored(work / "all")["earlier_pairs"][0]["recip"], stored(work / "all")["recip"]) == ("PD", "PR")
    assert "progressive disease" in pdf_text(work / "all") and "partial response" in pdf_text(work / "all")


def test_the_node_compares_with_the_last_comparable_scan_and_withdraws_that_from_another_patient(series, tmp_path):
    fdg = {"Radiopharmaceutical": "Fluorodeoxyglucose", **dicom.on_day("20250401")}
    with closing(SteppedNode(tmp_path / "out", None)) as node:
        later = node.take(series[1]).name
        node.take(dicom.renewed(series[2], StudyInstanceUID="2.25.7", **fdg))
        earlier = node.take(series[0]).name
        assert [path.name for path in (node.out / later / "follow-up").iterdir()] == [earlier]
        assert f"follow-up/{earlier}" in (node.out / "index.html").read_text()
        node.take(dicom.edit(dicom.load(dicom.save(series[0], tmp_path / "again")), PatientID="second"))
    assert not list(node.out.glob("*/follow-up/*/report.*")) and not list(
        node.out.glob("*/follow-up/*/comparison.json")
    )
    assert "follow-up" not in (node.out / "index.html").read_text()
