"""Correcting links in a comparison's page."""

import json
import shutil

import numpy as np
import pypdf
import pytest
from playwright.sync_api import expect

import mamip
from tests.support import scans
from tests.support.browser import another_tab, assert_nothing_is_cut_off, choose, click, on_screen, save, saved, show
from tests.support.scans import LEFT, MISSED, RIGHT

SPOTS = {"one": {LEFT: 30, RIGHT: 12}, "two": {LEFT: 16, RIGHT: 12}, "three": {LEFT: 26, MISSED: 14}}
"""The width of each lesion in each scan: a partial response, and then progression."""
UNMARKED = (-110, 10, 120)
"""The second scan has uptake here that is not among its lesions."""


@pytest.fixture(scope="module")
def three_scans(tmp_path_factory):
    out = tmp_path_factory.mktemp("follow-up")
    for name, spots in SPOTS.items():
        study = scans.with_spot(scans.body(1, 0).study, UNMARKED, 8 if name == "two" else 0)
        for center, mm in spots.items():
            study = scans.with_spot(study, center, 10, mm)
        mask = sum(n * scans.ball(study.grid, *spot) for n, spot in enumerate(spots.items(), 1))
        mamip.measure(study, mask).save(out, name)
    return out


@pytest.fixture
def compare(three_scans, tmp_path, cli):
    """Runs `mamip compare` on copies of some of them, and returns its folder."""
    shutil.copytree(three_scans, tmp_path / "out")

    def run(names, *options):
        cli("compare", *(tmp_path / "out" / name for name in names.split()), "-o", tmp_path / "change", *options)
        return tmp_path / "change"

    return run


def press(page, *buttons):
    for button in buttons:
        page.click(button)


def stored_matches(out):
    return [(x["earlier"], x["later"]) for x in json.loads((out / "comparison.json").read_text())["matches"]]


def test_from_disk_links_are_collected_and_the_response_is_out_of_date(page, compare):
    show(page, compare("two three"))
    press(page, "#lesion1-2", "#link")
    page.keyboard.press("Escape")
    page.click("#lesion0-2")
    expect(page.locator("#draft")).to_be_hidden()
    press(page, "#link", "#lesion1-2")
    show(page, page.url)
    expect(page.locator("#corrections")).to_have_text("Linked earlier 2 with later 2")
    expect(page.locator("#out-of-date")).to_contain_text("out of date")
    expect(page.locator("#recip")).to_contain_text("PD")
    out = compare("two three", "--links", saved(page))
    assert stored_matches(out) == [([1], [1]), ([2], [2])]
    expect(show(page, out).locator("#recip")).to_contain_text("SD")
    expect(page.locator("#out-of-date")).to_be_hidden()


def test_served_tabs_follow_each_other_and_the_pdf_has_every_pair(page, compare, serving):
    out = compare("one two three")
    other = another_tab(show(page, serving(out)))
    press(page, "#lesion1-2", "#link", "#lesion0-2")
    expect(other.locator("#recip")).to_contain_text("SD")
    press(other, "#lesion1-1", "#unlink")
    expect(page.locator("#rows tr")).to_have_count(3)
    other.keyboard.press("Control+z")
    page.select_option("#pair", "0")
    expect(page.locator("#recip")).to_contain_text("PR")
    page.keyboard.press("Control+s")
    expect(other.locator("#draft")).to_be_hidden(timeout=60_000)
    assert stored_matches(out) == [([1], [1]), ([2], [2])]
    text = " ".join(sheet.extract_text() for sheet in pypdf.PdfReader(out / "report.pdf").pages)
    assert "partial response" in text and "stable disease" in text


def test_a_served_comparison_follows_a_scan_that_is_edited_in_another_tab(page, compare, serving):
    url = serving(compare("two three").parent / "out")
    show(page, url + "three/follow-up/two/report.html")
    scan = show(page.context.new_page(), url + "three/report.html")
    choose(scan, 2, "r")
    expect(page.locator("#recip")).to_contain_text("SD", timeout=60_000)
    expect(page.locator("#outdated")).to_contain_text("PDF")
    save(scan)
    expect(page.locator("#outdated")).to_be_hidden()
    expect(page.locator("body")).not_to_have_class("comparison out-of-date", timeout=60_000)
    expect(page.locator("#recip")).to_contain_text("SD")


def test_lesions_are_decided_and_added_in_either_scan_and_the_response_follows(page, compare, serving):
    out = compare("two three")
    page.set_viewport_size({"width": 1366, "height": 768})
    show(page, serving(out))
    expect(page.locator("#chosen1")).to_contain_text("lesion 2")
    page.keyboard.press("r")
    expect(page.locator("#recip")).to_contain_text("SD", timeout=60_000)
    assert_nothing_is_cut_off(page)
    expect(page.locator("#sites tr").last).to_be_in_viewport()
    expect(page.locator("#recip.proposed")).to_have_count(0)
    press(page, "#lesion0-2", "#reject0", "#lesion1-1", "#unlink")
    expect(page.locator("#rows tr")).to_have_count(4, timeout=60_000)
    for _ in range(2):
        page.keyboard.press("Control+z")
    expect(page.locator("#lesion0-2")).to_have_class("accepted")
    expect(page.locator("#lesion1-2")).to_have_class("rejected")
    assert json.loads((out / "comparison.json").read_text())["recip"] == "PD"

    page.keyboard.press("i")
    click(page, "mip0", UNMARKED)
    expect(page.locator("#chosen0")).to_contain_text("lesion 3, added", timeout=60_000)
    page.keyboard.press("s")
    expect(page.locator("#status")).to_contain_text("The PDF is up to date", timeout=60_000)
    earlier, later = (mamip.load(out.parent / "out" / name) for name in ("two", "three"))
    assert earlier[3].peak_mm == pytest.approx(UNMARKED, abs=4) and [x.id for x in later.rejected] == [2]
    assert sorted(stored_matches(out)) == [([1], [1]), ([2], []), ([3], [])]


def test_the_crosshair_finds_the_same_place_in_a_scan_with_other_coordinates(page, three_scans, tmp_path, compare):
    later, shift = mamip.load(three_scans / "two"), np.array([60, -35, 210])
    affine = later.study.grid.affine.copy()
    affine[:3, 3] += shift
    moved = mamip.Study(mamip.Image(later.study.suv, mamip.Grid(later.study.grid.shape, affine)))
    mamip.measure(moved, later.mask()).save(tmp_path / "out", "moved")
    show(page, compare("one moved")).keyboard.press("d")
    for pane in ("slice0", "slice1"):
        page.locator(f"#{pane}").click(position={"x": 90, "y": 150})
        page.mouse.wheel(0, 100)
        places = page.evaluate("comparing.scans.map(({ viewer }) => viewer.grid.toWorld(viewer.cursor))")
        assert np.subtract(places[1], places[0]) == pytest.approx(shift, abs=6)
        boxes = [page.locator(f"#slice{side}").bounding_box() for side in (0, 1)]
        points = [np.subtract(on_screen(page, f"slice{n}", places[n]), (boxes[n]["x"], boxes[n]["y"])) for n in (0, 1)]
        assert points[0] == pytest.approx(points[1], abs=1)
    page.keyboard.press("r")
    expect(page.locator("#status")).to_contain_text("mamip open")
