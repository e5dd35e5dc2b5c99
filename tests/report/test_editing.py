"""The voxels that the reader saw are the voxels that are saved."""

import json

import nibabel
import numpy as np
import pytest
from playwright.sync_api import expect

import mamip
from mamip.domain.volume_rule import PUBLISHED
from mamip.io.masks import read_mask
from mamip.store.folder import ScanFolder
from tests.support import scans
from tests.support.browser import choose, click, drag, outlines, saved, show
from tests.support.scans import LEFT, MISSED, RIGHT, TWIN

ASIDE = np.array([1.0, 0, 0])


def by_share(page):
    choose(page, 1)
    page.locator("#threshold").fill("25")


def by_suv(page):
    choose(page, 1)
    page.select_option("#threshold-unit", "suv")
    page.locator("#threshold-value").fill("9,5")
    page.keyboard.press("Enter")


def brush(page):
    choose(page, 1, "b")
    drag(page, "axial", LEFT, LEFT - 30 * ASIDE)


def erase(page):
    choose(page, 1, "e")
    drag(page, "coronal", LEFT - 8 * ASIDE, LEFT - 30 * ASIDE)


def split(page):
    choose(page, 1, "x")
    drag(page, "axial", np.add(LEFT, (3, -40, 0)), np.add(LEFT, (3, 40, 0)))


def merge(page):
    choose(page, 2, "j")
    click(page, "coronal", TWIN)


def add(page):
    page.keyboard.press("i")
    click(page, "mip", MISSED)


def move(page):
    choose(page, 3, "m")
    click(page, "mip", MISSED)


def paint_over_a_neighbour(page):
    choose(page, 2, "b")
    drag(page, "coronal", RIGHT, TWIN)


EDITS = {
    by_share: [1],
    by_suv: [1],
    brush: [1],
    erase: [1],
    split: [1, 4],
    merge: [2, 3],
    add: [4],
    move: [3],
    paint_over_a_neighbour: [2, 3],
}
"""With the lesions that each changes."""


def assert_saved_as_shown(page, folder, study, seen):
    findings = scans.findings_in(folder)
    figures = dict(page.evaluate("lesionsOf(view.read).map((f) => [f.id, measured(f.voxels)])"))
    for lesion in findings["lesions"]:
        for name, value in figures.pop(lesion["id"]).items():
            assert lesion[name] == pytest.approx(value, abs=1e-3), name
    assert not figures and page.text_content("#total-tla") == f"{findings['totals']['tla']:.1f}"
    assert page.text_content("#mitnm") == findings["mitnm"]
    assert read_mask(folder / "lesions.nii.gz", study.grid, instances=True).by_value() == seen
    for name in ("seg", "rtstruct"):
        parts = {}
        for value, region in read_mask(folder / f"dicom/{name}.dcm", study).lesions:
            parts[value] = mamip.Region.union(study.grid, [region, parts.get(value, region)])
        assert sorted(own.checksum for own in parts.values()) == sorted(own.checksum for own in seen.values()), name


@pytest.mark.parametrize("edit", EDITS)
def test_each_edit_is_saved_as_it_was_shown(page, folder, edit):
    study = ScanFolder(folder).reading().study
    show(page, folder)
    first = outlines(page, study.grid)
    edit(page)
    seen = outlines(page, study.grid)
    assert [n for n in sorted(first | seen) if first.get(n) != seen.get(n)] == EDITS[edit]
    page.keyboard.press("Control+z")
    assert outlines(page, study.grid) == first
    page.keyboard.press("Control+y")
    mamip.review(folder, saved(page))
    assert_saved_as_shown(page, folder, study, seen)


@pytest.mark.parametrize("page", ["browser", "firefox"], indirect=True)
def test_every_edit_in_turn_through_the_worklist(page, folder, serving):
    study = ScanFolder(folder).reading().study
    show(page, serving(folder.parent) + "scan/report.html")
    for edits in ((by_share, by_suv, brush, erase, split), (paint_over_a_neighbour, move, merge_in_the_table)):
        for edit in edits:
            before = outlines(page, study.grid)
            edit(page)
            assert outlines(page, study.grid) != before, edit.__name__
        seen = outlines(page, study.grid)
        page.click("#save")
        expect(page.locator("#status")).to_contain_text("Saved and applied", timeout=60_000)
        assert_saved_as_shown(page, folder, study, seen)


def merge_in_the_table(page):
    choose(page, 1, "j")
    choose(page, 4)


def test_a_threshold_takes_what_it_says(page, folder):
    pet = ScanFolder(folder).reading().study.pet
    show(page, folder)
    by_suv(page)
    expected = np.flatnonzero((pet.values >= 9.5) & scans.ball(pet.grid, LEFT, 60))
    np.testing.assert_array_equal(outlines(page, pet.grid)[1].flat, expected)


def test_a_second_review_changes_nothing_that_was_not_touched(page, folder):
    show(page, folder)
    for edit in (brush, add, merge):
        edit(page)
    mamip.review(folder, saved(page))
    first, mask = scans.findings_in(folder), np.asarray(nibabel.load(folder / "lesions.nii.gz").dataobj)
    show(page, folder)
    choose(page, 2)
    page.select_option("#certainty", "4")
    mamip.review(folder, saved(page))
    first["lesions"][1]["certainty"] = "4"
    assert all(scans.findings_in(folder)[key] == first[key] for key in ("lesions", "rejected", "reference", "mitnm"))
    np.testing.assert_array_equal(nibabel.load(folder / "lesions.nii.gz").dataobj, mask)


def test_two_reports_that_give_one_id_to_different_lesions_lose_neither(page, folder, tmp_path):
    files = []
    for edit in (add, split):
        show(page, folder)
        edit(page)
        files.append(saved(page))
        page.click("#discard")
        page.evaluate("localStorage.clear(); stored.pending = 0; clearTimeout(steps.timer)")
    assert [json.loads(path.read_text())["decisions"][-1]["id"] for path in files] == [4, 4]
    reading = [mamip.review(folder, path) for path in files][-1]
    assert reading[4].center_mm == pytest.approx(MISSED, abs=3) and reading[5].center_mm == pytest.approx(LEFT, abs=12)


def test_an_edit_that_is_undone_after_save_is_undone_by_the_next_file(page, folder):
    first = ScanFolder(folder).reading().regions()
    show(page, folder)
    split(page)
    mamip.review(folder, saved(page))
    page.click("#undo")
    assert mamip.review(folder, saved(page)).regions() == first


def test_the_page_and_python_agree_on_every_rule(page, tmp_path):
    body = scans.body(2, 12)
    folder = mamip.measure(body.study, body.labels.values).save(tmp_path / "out")
    show(page, folder)
    for rule in PUBLISHED:
        page.select_option("#rule", rule)
        assert (
            outlines(page, body.pet.grid) == mamip.measure(body.study, body.labels.values, volume_rule=rule).regions()
        ), rule
        file = saved(page) if rule == "liver" else page.click("#undo")
    assert mamip.review(folder, file).volume_rule.startswith("liver (qPSMA")
