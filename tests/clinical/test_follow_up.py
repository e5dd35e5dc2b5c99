"""Comparing scans, from the rules to the page."""

import json
from dataclasses import replace

import numpy as np
import pypdf
import pytest
from playwright.sync_api import expect
from scipy import ndimage

import mamip
from mamip.domain.response import ppp, recip
from mamip.simulate.follow_up import simulate_pair
from tests.support import dicom, scans
from tests.support.browser import show
from tests.support.scans import LEFT, MISSED, QUICK, RIGHT, TWIN

RECIP = [
    ("CR", 100, 0, 0, True),
    ("PR", 100, 0, 0, False),
    ("PR", 100, 70, 0, False),
    ("SD", 100, 70.01, 0, False),
    ("SD", 100, 10, 1, False),
    ("SD", 100, 119.99, 1, False),
    ("PD", 100, 120, 1, False),
    ("PD", 0.1 + 0.2, 0.36, 1, False),
    ("SD", 100, 300, 0, False),
    ("PD", 0, 1, 1, False),
    (None, 0, 0, 0, True),
]
NEW = (90, 60, 430)


def reading(*spots, shift_mm=0, scale=1, **facts):
    """Of one body, with spots of (centre, width). One that is listed with a width below zero is not outlined."""
    scan, mask = scans.body(1, 0).study, np.zeros(scans.body(1, 0).pet.grid.shape, np.uint8)
    for number, (center, mm) in enumerate(spots, 1):
        scan = scans.with_spot(scan, center, 10, abs(mm))
        mask[scans.ball(scan.grid, center, mm)] = number
    affine = scan.grid.affine.copy()
    affine[:3, 3] += shift_mm
    pet = mamip.Image(scan.suv * np.float32(scale), mamip.Grid(scan.grid.shape, affine))
    return mamip.measure(mamip.Study(pet, **facts), mask)


def matched(comparison):
    return [(match.earlier, match.later, match.change) for match in comparison.matches]


@pytest.fixture(scope="module")
def earlier():
    return reading((LEFT, 14), (RIGHT, 12), (TWIN, 12), (MISSED, 12), patient_id="a", date="2026-01-05")


@pytest.fixture(scope="module")
def later():
    between = np.mean([RIGHT, TWIN], 0)
    return reading((NEW, 12), (between, 44), (LEFT, 14), shift_mm=(60, -200, 900), patient_id="A", date="2026-07-05")


@pytest.mark.parametrize("given", RECIP)
def test_each_boundary_of_recip(given):
    assert recip(*given[1:]) == given[0]


def test_images_decide_only_the_first_criterion_of_ppp():
    assert [ppp(*own) for own in ((2, 2, False), (2, 1, False), (0, 0, True), (0, 0, False))] == [
        "progression",
        "depends",
        "depends",
        "none",
    ]


def test_lesions_stay_merge_come_and_go_and_swapping_mirrors_that(earlier, later):
    comparison, swapped = mamip.compare(earlier, later), mamip.compare(later, earlier)
    assert matched(comparison) == [([1], [3], "similar"), ([2, 3], [2], "larger"), ([4], [], "gone"), ([], [1], "new")]
    assert sorted(matched(swapped)) == [
        ([], [4], "new"),
        ([1], [], "gone"),
        ([2], [2, 3], "smaller"),
        ([3], [1], "similar"),
    ]
    assert (comparison.recip, swapped.recip, swapped.whole) == ("PD", "SD", comparison.whole[::-1])
    assert any("before the other's" in caution for caution in swapped.cautions)


def test_a_scan_against_itself_changes_nothing(earlier):
    comparison = mamip.compare(earlier, earlier)
    assert matched(comparison) == [([n], [n], "similar") for n in (1, 2, 3, 4)]
    assert (comparison.recip, comparison.ppp, comparison.cautions) == ("SD", "none", ())


def test_uptake_that_was_there_is_not_new():
    comparison = mamip.compare(reading((LEFT, 14), (NEW, -12)), reading((LEFT, 14), (NEW, 12), scale=1.3))
    assert matched(comparison)[1] == ([], [2], "was_there") and comparison.recip == "SD"
    assert any("liver's SUV differs" in caution for caution in comparison.cautions)


def test_only_the_part_that_both_cover_counts(earlier):
    height = int(earlier.study.grid.to_index((0, 0, 250))[2])
    pelvis = mamip.measure(mamip.Study(earlier.study.pet.cropped(np.s_[:, :, :height])), earlier.mask()[..., :height])
    for comparison in (mamip.compare(earlier, pelvis), mamip.compare(pelvis, earlier)):
        assert sorted(match.change for match in comparison.matches) == ["outside", "outside", "similar", "similar"]
        assert comparison.whole[0] == comparison.whole[1] and comparison.recip == "SD"


def test_different_rules_give_way_to_one(earlier):
    other = mamip.measure(earlier.study, earlier.mask(), volume_rule="suv4")
    comparison = mamip.compare(earlier, other)
    assert comparison.earlier.regions() == other.regions() and "different rules" in " ".join(comparison.cautions)


def test_two_patients_and_a_failed_registration_are_refused(earlier):
    with pytest.raises(mamip.Refusal, match="two patients"):
        mamip.compare(earlier, reading(patient_id="b"))
    for other in (scans.with_suv(earlier.study, earlier.study.suv[..., ::-1]), scans.SMALL):
        with pytest.raises(mamip.Refusal, match="cannot be registered"):
            mamip.compare(earlier, other)


def test_simulated_follow_ups_are_linked():
    true = found = 0
    for seed in range(4):
        pair = simulate_pair(seed, replace(QUICK, burdens=("many",), deformed_mm=5), "mixed")
        given = [mamip.measure(scan.study, scan.labels.values) for scan in (pair.earlier, pair.later)]
        links = {(a, b) for match in mamip.compare(*given).matches for a in match.earlier for b in match.later}
        true, found = true + len(pair.links), found + len(pair.links & links)
    assert true > 20 and found >= 0.95 * true


def test_a_real_scan_that_is_bent_and_resampled(public):
    scan = mamip.read_scan(public("fdg-whole-body"))
    level = scan.pet.smoothed(8).values
    spots = scan.grid.to_world(np.random.default_rng(0).permutation(np.argwhere((level > 0.6) & (level < 1.5)))[:15])
    for spot in spots:
        scan = scans.with_spot(scan, spot, 10)
    mask = sum(number * scans.ball(scan.grid, spot, 14) for number, spot in enumerate(spots, 1))
    grid = scan.grid.part((150, 150, 200), (0.85, 0.85, 1.3), (0, 0, 3))
    mm = grid.points_mm()
    bent = scan.grid.to_index(mm + 14 * np.sin(mm[:, [2, 2, 0]] / (150, 110, 200))).T
    suv, labels = (
        ndimage.map_coordinates(own, bent, order=n).reshape(grid.shape) for own, n in ((scan.suv, 1), (mask, 0))
    )
    comparison = mamip.compare(
        mamip.measure(mamip.Study(scan.pet), mask), mamip.measure(mamip.Study(mamip.Image(suv, grid)), labels)
    )
    assert [(own.earlier, own.later) for own in comparison.matches] == [([n], [n]) for n in range(1, 16)]


def test_inputs_are_read_first_and_three_scans_give_two_pairs(cli, tmp_path):
    files = [
        scans.save(scans.with_spot(scans.body(1, 0).study, LEFT, 12, mm), tmp_path / f"{mm}/pet.nii")
        for mm in (30, 20, 10)
    ]
    assert "PR, partial response" in cli("compare", *files, "-o", tmp_path / "out").out
    stored = json.loads((tmp_path / "out/comparison.json").read_text())
    assert [own["recip"] for own in (*stored["earlier_pairs"], stored)] == ["PR", "PR"] and len(stored["scans"]) == 3
    assert "RECIP 1.0" in pypdf.PdfReader(tmp_path / "out/report.pdf").pages[0].extract_text()
    assert "another report" in cli("compare", *files, "-o", stored["scans"][0]["folder"], status=1).err


def test_a_reader_relinks_a_lesion_and_finds_it_kept(page, earlier, later, cli, serving, tmp_path):
    folders, out = (
        [own.save(tmp_path / "out", name) for own, name in ((earlier, "one"), (later, "two"))],
        tmp_path / "both",
    )
    cli("compare", *folders, "-o", out)
    show(page, out)
    for category, *given in RECIP:
        assert page.evaluate("(given) => recip(...given)", given) == category
    expect(page.locator("#recip")).to_contain_text("PD")
    for button in ("#lesion1-1", "#link", "#lesion0-4"):
        page.click(button)
    expect(page.locator("#recip")).to_contain_text("SD")
    with page.expect_download() as download:
        page.click("#save")
    cli("compare", *folders, "-o", out, "--links", download.value.path())
    cli("compare", *folders, "-o", out)
    stored = json.loads((out / "comparison.json").read_text())
    assert stored["recip"] == "SD" and ([4], [1]) in [(own["earlier"], own["later"]) for own in stored["matches"]]

    show(page, url := serving(out))
    expect(page.locator("#recip")).to_contain_text("SD")
    for button in ("#lesion1-3", "#unlink", "#save"):
        page.click(button)
    expect(page.locator("#status")).to_have_text("Saved and applied.", timeout=60_000)
    show(page, url)
    expect(page.locator("#recip")).to_contain_text("PD")
    assert json.loads((out / "comparison.json").read_text())["new_lesions"] == [3]


def test_the_worklist_offers_the_earlier_scan(page, serving, tmp_path):
    for date, mm in (("20260105", 24), ("20260705", 12)):
        scan = scans.with_spot(scans.body(1, 0).study, LEFT, 12, mm)
        dicom.save(dicom.of_scan(scan, **dicom.on_day(date)), tmp_path / "in" / date)
    mamip.detect_all(tmp_path / "in", tmp_path / "out", dicom=False)
    page.goto(serving(tmp_path / "out"))
    page.click("text=Compare with 2026-01-05")
    expect(page.locator("#recip")).to_contain_text("PR", timeout=60_000)
