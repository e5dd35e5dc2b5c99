"""The voxels that the reader saw are the voxels that are saved."""

import numpy as np
import pytest
from playwright.sync_api import expect

import mamip
from mamip.io.masks import read_mask
from mamip.store.folder import ScanFolder
from tests.support import scans
from tests.support.browser import answered, choose, click, drag, outlines, picture, save, slow_python
from tests.support.scans import LEFT, MISSED, RIGHT, TWIN

ASIDE = np.array([1.0, 0, 0])


def by_share(page):
    choose(page, 1)
    page.locator("#threshold").fill("25")


def by_suv(page):
    choose(page, 1)
    page.select_option("#threshold-unit", "suv")
    page.click("#threshold-value")
    page.keyboard.type("9,5\n")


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
"""With the lesions that each changes. A new one counts as 4."""


def assert_saved_as_shown(page, folder, study):
    seen = outlines(page, study.grid)
    save(page)
    findings = scans.findings_in(folder)
    for lesion in findings["lesions"]:
        cells = page.locator(f"tr[data-id='{lesion['id']}'] td").all_text_contents()
        assert [float(cell) for cell in cells[3:5]] == pytest.approx(
            [lesion["suv_max"], lesion["volume_ml"]], abs=0.051
        )
    assert page.text_content("#total-tla") == f"{findings['totals']['tla']:.1f}"
    assert page.text_content("#mitnm") == findings["mitnm"].removesuffix("; proposed")
    assert read_mask(folder / "lesions.nii.gz", study.grid, instances=True).by_value() == seen
    for name in ("seg", "rtstruct"):
        parts = {}
        for value, region in read_mask(folder / f"dicom/{name}.dcm", study).lesions:
            parts[value] = mamip.Region.union(study.grid, [region, parts.get(value, region)])
        assert sorted(x.checksum for x in parts.values()) == sorted(x.checksum for x in seen.values()), name


def after(page, grid, *keys):
    """The outlines once some keys are pressed, and all is answered."""
    for key in keys:
        page.keyboard.press(key)
    answered(page)
    return outlines(page, grid)


def test_each_edit_changes_what_it_names_and_is_undone_exactly(served, folder):
    grid = ScanFolder(folder).reading().study.grid
    first = outlines(served, grid)
    for edit, changed in EDITS.items():
        edit(served)
        seen = after(served, grid, "Escape")
        assert [min(n, 4) for n in sorted(first | seen) if first.get(n) != seen.get(n)] == changed, edit.__name__
        assert after(served, grid, "Control+z") == first
        assert after(served, grid, "Control+y") == seen
        assert after(served, grid, "Control+z") == first


@pytest.mark.parametrize("page", ["browser", "firefox"], indirect=True)
def test_every_edit_in_turn_is_saved_as_it_was_shown(page, served, folder):
    study = ScanFolder(folder).reading().study
    for edits in ((by_share, by_suv, brush, erase, split), (paint_over_a_neighbour, move, merge_in_the_table)):
        for edit in edits:
            before = outlines(page, study.grid)
            edit(page)
            assert after(page, study.grid) != before, edit.__name__
        assert_saved_as_shown(page, folder, study)


def merge_in_the_table(page):
    choose(page, 1, "j")
    choose(page, 4)


def test_a_typed_threshold_takes_what_it_says(served, folder):
    pet = ScanFolder(folder).reading().study.pet
    near, box = scans.ball(pet.grid, LEFT, 60), served.locator("#threshold-value")

    def assert_from(suv):
        np.testing.assert_array_equal(after(served, pet.grid)[1].flat, np.flatnonzero((pet.values >= suv) & near))

    box.click()
    with slow_python(served) as requests:
        served.keyboard.type("50\n")
        assert [request["edit"]["value"] for request in requests()] == [50]
    assert_from(0.5 * pet.values[near].max())
    for mistyped in ("", "a rib", "0", "500"):
        served.keyboard.press("Backspace")
        served.keyboard.type(mistyped + "\n")
        assert_from(0.5 * pet.values[near].max())
        expect(box).to_have_value("50")
    served.keyboard.type("9,5")
    served.keyboard.press("Tab")
    served.keyboard.press("s")
    assert_from(9.5)
    box.click()
    served.keyboard.type("7")
    choose(served, 2)
    assert_from(7)
    box.click()
    served.keyboard.type("3")
    served.keyboard.press("Escape")
    save(served)
    assert [x["decision"] for x in scans.findings_in(folder)["lesions"]] == ["accepted", "unreviewed", "unreviewed"]


def test_the_slider_previews_and_is_one_edit_and_gives_the_keys_back(served, folder):
    grid = ScanFolder(folder).reading().study.grid
    first, box = outlines(served, grid), served.locator("#threshold").bounding_box()

    def slide_to(share):
        served.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=6)

    for ending in ("Escape", None):
        slide_to(0.5)
        served.mouse.down()
        with slow_python(served) as requests:
            slide_to(0.2)
            assert len(requests()) <= 1
        previewed = after(served, grid)
        assert len(previewed[1]) > len(first[1])
        expect(served.locator("#draft")).to_be_hidden()
        if ending:
            served.keyboard.press(ending)
        served.mouse.up()
        assert after(served, grid) == (first if ending else previewed)
    assert after(served, grid, "ArrowDown") == previewed
    expect(served.locator("#chosen-name")).to_have_text("Lesion 2")
    assert after(served, grid, "Control+z") == first
    expect(served.locator("#undo")).to_be_disabled()


def test_keys_in_the_middle_of_a_stroke(served, folder):
    grid = ScanFolder(folder).reading().study.grid
    first = after(served, grid, "b")
    drag(served, "axial", LEFT, LEFT - 30 * ASIDE, release=False)
    assert (picture(served, "axial") == (0xE8, 0xA5, 0)).all(2).sum() > 40
    served.keyboard.press("Escape")
    served.mouse.up()
    assert after(served, grid, "b") == first
    drag(served, "axial", LEFT, LEFT - 30 * ASIDE, release=False)
    for key in ("Control+s", "ArrowDown", "e"):
        served.keyboard.press(key)
    served.mouse.up()
    painted = after(served, grid)
    assert len(painted[1]) > len(first[1]) and painted[2] == first[2]


def test_a_line_that_misses_splits_nothing_and_one_on_the_mip_splits(served, folder):
    grid = ScanFolder(folder).reading().study.grid
    first = after(served, grid, "x")
    drag(served, "axial", np.add(LEFT, (3, -70, 0)), np.add(LEFT, (3, -40, 0)))
    assert after(served, grid, *["PageUp"] * 10, "x") == first
    drag(served, "axial", np.add(LEFT, (3, -40, 0)), np.add(LEFT, (3, 40, 0)))
    assert after(served, grid, *["ArrowRight"] * 9, "x") == first
    drag(served, "mip", np.add(LEFT, (0, 3, -40)), np.add(LEFT, (0, 3, 40)))
    halves = after(served, grid)
    behind = [set(grid.to_world(halves[number].voxels)[:, 1] > LEFT[1] + 3) for number in (1, 4)]
    assert behind == [{False}, {True}]


def test_a_merge_outlasts_a_rule_and_can_be_unmerged(served, folder):
    grid = ScanFolder(folder).reading().study.grid
    first = outlines(served, grid)
    expect(served.locator("#unmerge")).to_be_hidden()
    merge(served)
    merged = after(served, grid)
    served.select_option("#rule", "suv4")
    assert after(served, grid)[1] != first[1]
    served.select_option("#rule", "default")
    assert after(served, grid) == merged
    served.click("#unmerge")
    assert after(served, grid) == first
