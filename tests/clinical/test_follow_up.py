"""Comparing scans: the rules of response, which scans may be compared, and the matching of their lesions."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pypdf
import pytest
from playwright.sync_api import expect
from scipy import ndimage

import mamip
from mamip.clinical.follow_up import in_order
from mamip.clinical.volume_rules import with_rule
from mamip.domain.comparison import Relinking
from mamip.domain.lesion import Remarks
from mamip.domain.response import ppp, recip
from mamip.domain.stage import Letter
from mamip.editing.edits import SetThreshold
from mamip.report.follow_up import change_in_words, match_row
from mamip.simulate.follow_up import simulate_pair
from tests.support import dicom, scans
from tests.support.scans import LEFT, MISSED, QUICK, RIGHT, TWIN

RECIP = [
    ("CR", 100, 0, 0, True),
    ("CR", 0, 0, 0, True),
    ("PR", 100, 0, 0, False),
    ("PR", 100, 70, 0, False),
    ("SD", 100, 70.01, 0, False),
    ("SD", 100, 10, 1, False),
    ("SD", 100, 119.99, 1, False),
    ("PD", 100, 120, 1, False),
    ("PD", 0.1 + 0.2, 0.36, 1, False),
    ("SD", 100, 300, 0, False),
    ("PD", 0, 1, 1, False),
    ("PD", 0, 0, 1, False),
    ("SD", 0, 0, 0, False),
]
NEW = (90, 60, 430)
JANUARY, JULY = "2026-01-05", "2026-07-05"


@cache
def reading(*spots, shift_mm=0, scale=1):
    """Of one body, with spots of (centre, width) and perhaps a height. One with a width below zero is not outlined."""
    scan, mask = scans.body(1, 0).study, np.zeros(scans.body(1, 0).pet.grid.shape, np.uint8)
    for number, (center, mm, *suv) in enumerate(spots, 1):
        scan = scans.with_spot(scan, center, suv[0] if suv else 10, abs(mm))
        mask[scans.ball(scan.grid, center, mm)] = number
    affine = scan.grid.affine.copy()
    affine[:3, 3] += shift_mm
    pet = mamip.Image(scan.suv * np.float32(scale), mamip.Grid(scan.grid.shape, affine))
    return mamip.measure(mamip.Study(pet), mask)


def of(read, date="", patient_id="a", **facts):
    return replace(read, study=replace(read.study, date=date, patient_id=patient_id, **facts))


def in_turn(first, second, **options):
    return mamip.compare(of(first, JANUARY), of(second, JULY), **options)


def with_lesion(read, number, **changes):
    return read.with_lesions([replace(read[number], **changes)])


def up_to(read, height_mm):
    height = int(read.study.grid.to_index((0, 0, height_mm))[2])
    return mamip.measure(mamip.Study(read.study.pet.cropped(np.s_[:, :, :height])), read.mask()[..., :height])


def matched(comparison):
    return [(match.earlier, match.later, match.change) for match in comparison.matches]


def codes(comparison):
    return [notice.code for notice in comparison.notices]


@pytest.fixture(scope="module")
def earlier():
    return reading((LEFT, 14), (RIGHT, 12), (TWIN, 12), (MISSED, 12))


@pytest.fixture(scope="module")
def later():
    return reading((NEW, 12), (tuple(np.mean([RIGHT, TWIN], 0)), 44), (LEFT, 14), shift_mm=(60, -200, 900))


@pytest.fixture(scope="module")
def progression(earlier, later):
    return in_turn(earlier, later)


@pytest.mark.parametrize("given", RECIP)
def test_each_boundary_of_recip(given):
    assert recip(*given[1:]) == given[0]


def test_images_decide_only_the_first_criterion_of_ppp():
    cases = (2, 2, False), (2, 1, False), (0, 0, True), (0, 0, False)
    assert [ppp(*case) for case in cases] == ["progression", "depends", "depends", "none"]


def test_lesions_stay_merge_come_and_go_and_the_other_order_mirrors_that(earlier, later, progression):
    assert matched(progression) == [([1], [3], "similar"), ([2, 3], [2], "larger"), ([4], [], "gone"), ([], [1], "new")]
    swapped = in_turn(later, earlier)
    assert sorted(matched(swapped)) == [
        ([], [4], "new"),
        ([1], [], "gone"),
        ([2], [2, 3], "smaller"),
        ([3], [1], "similar"),
    ]
    assert (progression.recip, swapped.recip, swapped.whole) == ("PD", "SD", progression.whole[::-1])
    words = change_in_words(progression)
    assert words.startswith(f"Since the scan of {JANUARY}, the disease has progressed") and "one lesion is new" in words


def test_a_volume_is_that_of_the_voxels_from_suv_4(progression):
    pet = progression.earlier.study.pet
    near = scans.ball(pet.grid, MISSED, 50)
    assert progression.matches[2].before.volume_ml == pytest.approx((pet.values[near] >= 4).sum() * pet.grid.voxel_ml)


def test_unchanged_disease_is_stable(earlier):
    comparison = in_turn(earlier, earlier)
    assert matched(comparison) == [([n], [n], "similar") for n in (1, 2, 3, 4)]
    assert (comparison.recip, comparison.ppp, codes(comparison)) == ("SD", "none", ["same_voxels"])


@pytest.mark.parametrize("status", [None, "candidate", "rejected"])
def test_a_relapse_on_a_faint_peak_is_new(status):
    before = with_lesion(reading((NEW, 9, 2.8)), 1, status=status) if status else reading((NEW, -9, 2.8))
    comparison = in_turn(before, reading((NEW, 24, 26.5)))
    assert (matched(comparison), comparison.recip, comparison.ppp) == ([([], [1], "new")], "PD", "depends")


def test_a_relapse_under_suv_4_is_new():
    comparison = in_turn(reading(), reading((NEW, 12, 2.7)))
    assert comparison.recip == "PD" and comparison.whole[1].volume_ml > 0 and "threshold_lowered" in codes(comparison)
    asked = in_turn(reading(), reading((NEW, 12, 2.7)), volume_rule="suv4")
    assert asked.recip == "PD" and asked.whole[1].volume_ml == 0 and "lesions_under_threshold" in codes(asked)


@pytest.mark.parametrize("suv", [3.2, 8, 30])
def test_fading_lesions_are_a_partial_response(suv):
    before, after = (reading((LEFT, 16, share * suv), (NEW, 14, share * suv)) for share in (1, 0.4))
    comparison = in_turn(before, after)
    assert (matched(comparison), comparison.recip) == ([([1], [1], "smaller"), ([2], [2], "smaller")], "PR")


def test_a_response_is_complete_only_if_no_uptake_and_no_open_finding_is_left():
    before = reading((NEW, 24, 26.5))
    assert in_turn(before, reading()).recip == "CR"
    faded = in_turn(before, reading((NEW, -9, 2.8)))
    assert (matched(faded), faded.recip) == ([([1], [], "still_there")], "PR")
    for changes in ({"status": "first_read"}, {"status": "candidate", "equivocal": True}):
        undecided = in_turn(before, replace(with_lesion(reading((LEFT, 14)), 1, **changes), revision=0))
        assert undecided.recip == "PR" and "findings_undecided" in codes(undecided)


@pytest.mark.parametrize(
    ("before", "after", "is_clear", "category", "by_ppp"),
    [
        ({}, {"diffuse_marrow": True}, True, None, "progression"),
        ({}, {"diffuse_marrow": True}, False, None, "progression"),
        ({"diffuse_marrow": True}, {"diffuse_marrow": True}, False, None, "unknown"),
        ({"diffuse_marrow": True}, {}, True, None, "unknown"),
        ({}, {"t_category": "4"}, True, None, "unknown"),
        ({"t_category": "4"}, {"t_category": "4"}, True, "PR", "none"),
    ],
)
def test_disease_that_is_reported_without_an_outline_is_not_taken_for_none(before, after, is_clear, category, by_ppp):
    one = reading((LEFT, 14))
    later = replace(reading() if is_clear else one, letter=Letter(**after))
    comparison = in_turn(replace(one, letter=Letter(**before)), later)
    assert (comparison.recip, comparison.ppp) == (category, by_ppp)


@pytest.mark.parametrize("suv", [3, 4])
def test_faint_disease_that_grows_is_no_response(suv):
    before, after = reading((LEFT, 14, 12), (NEW, 12, 3)), reading((LEFT, 14, 6), (NEW, 40, suv))
    comparison = in_turn(before, after)
    assert comparison.whole[1].volume_ml < 0.7 * comparison.whole[0].volume_ml
    assert (comparison.recip, comparison.withheld.code, comparison.ppp) == (None, "faint_growth", "depends")
    assert comparison.matches[1].change == "larger"
    assert f"{after[2].volume_ml:.1f} as outlined" in match_row(comparison.matches[1], comparison)[-3]


def test_as_much_uptake_as_was_there_is_not_new():
    comparison = in_turn(reading((LEFT, 14), (NEW, -12)), reading((LEFT, 14), (NEW, 12), scale=1.3))
    assert matched(comparison)[1] == ([], [2], "was_there") and comparison.recip == "SD"
    assert {"livers_differ", "uptake_without_lesion"} <= set(codes(comparison))


@pytest.mark.parametrize(
    ("changes", "category"),
    [({"status": "candidate"}, "SD"), ({"remarks": Remarks(certainty="2")}, "SD"), ({"status": "rejected"}, "PR")],
)
def test_a_lesion_that_is_missed_or_benign_the_second_time_has_not_responded(changes, category):
    both = reading((LEFT, 14), (NEW, 20))
    comparison = in_turn(both, replace(with_lesion(both, 2, **changes), revision=0))
    assert (matched(comparison)[1], comparison.recip) == (([2], [], "still_there"), category)
    volume, suv, _ = match_row(comparison.matches[1], comparison)[-3:]
    assert comparison.matches[1].is_benign == volume.endswith("to benign") == ("remarks" in changes)
    assert suv.startswith(f"{both[2].suv_max:.1f} to") and not volume.startswith("0.0")


def test_only_the_part_that_both_cover_counts():
    whole = reading((LEFT, 24), (RIGHT, 12))
    lower = up_to(whole, 330)
    for comparison in (in_turn(whole, lower), in_turn(lower, whole)):
        assert sorted(match.change for match in comparison.matches) == ["outside", "similar"]
        assert comparison.whole[0] == comparison.whole[1]
        (outside,) = (match for match in comparison.matches if match.change == "outside")
        assert f"{whole[2].suv_max:.1f}" in match_row(outside, comparison)[-2]
        assert comparison.recip_words == "SD, stable disease, in the part that both scans cover"


def test_a_scan_that_leaves_the_response_open_gives_none(earlier, later):
    for pair, code in (
        ((up_to(earlier, 210), later), "regional_scan"),
        ((later, up_to(earlier, 330)), "disease_outside"),
        ((up_to(reading((LEFT, 14)), 330), reading((LEFT, 14), (NEW, 12))), "progression_unknown"),
    ):
        comparison = in_turn(*pair)
        assert (comparison.recip, comparison.withheld.code) == (None, code) and comparison.ppp != "none"
        assert change_in_words(comparison).startswith("No response can be given")


@pytest.mark.parametrize("seed", range(4))
def test_less_coverage_never_turns_progression_into_another_response_without_saying_so(earlier, later, seed):
    height_mm = np.random.default_rng(seed).uniform(200, 600)
    cropped = in_turn(up_to(earlier, height_mm), later) if seed % 2 else in_turn(earlier, up_to(later, height_mm + 900))
    assert cropped.recip in ("PD", None) or cropped.is_partial


def test_what_the_reader_calls_outside_does_not_count(progression):
    called = progression.relinked({progression.key: Relinking(seen_earlier={1: "outside"}, seen_later={4: "outside"})})
    for side in (0, 1):
        linked = [(match.before, match.after)[side] for match in progression.matches if match.earlier and match.later]
        assert called.whole[side].volume_ml == pytest.approx(sum(figures.volume_ml for figures in linked))
        assert sum(figures[side].tla for figures in called.by_site.values()) == pytest.approx(called.whole[side].tla)
    assert (called.recip, called.is_partial, codes(called).count("lesions_outside")) == ("SD", True, 2)


def test_links_apply_in_the_other_order_and_under_another_rule(earlier, later, progression, tmp_path):
    corrections = {"linked": [[4, 1]], "unlinked": [[1, 3]], "seen_earlier": {"3": "outside"}, "seen_later": {}}
    (tmp_path / "links.json").write_text(json.dumps({"format": 1, "pairs": {progression.key: corrections}}))
    comparison = in_turn(later, earlier, volume_rule="50%", links=tmp_path / "links.json")
    assert matched(comparison) == [
        ([1], [4], "similar"),
        ([2], [2, 3], "smaller"),
        ([3], [], "outside"),
        ([], [1], "new"),
    ]


def test_scans_that_were_outlined_differently_are_measured_alike(earlier):
    wide = mamip.measure(earlier.study, with_rule(earlier, "suv2").mask())
    assert wide.totals.volume_ml > 2 * earlier.totals.volume_ml
    for other, rule in ((wide, "suv4"), (with_rule(earlier, "41%"), "suv4"), (with_rule(earlier, "suv3"), "suv3")):
        comparison = in_turn(other, earlier)
        assert comparison.whole[0] == comparison.whole[1] and comparison.later.recipe.volume_rule == rule


def test_the_livers_rule_gives_way_where_a_scan_has_no_liver(earlier):
    assert in_turn(with_rule(earlier, "liver"), up_to(earlier, 210)).later.recipe.volume_rule == "suv4"


def test_what_a_reader_has_erased_stays_out():
    whole = reading((LEFT, 24))
    erased = mamip.Region(whole.study.grid, np.flatnonzero(scans.ball(whole.study.grid, np.add(LEFT, (16, 0, 0)), 24)))
    trimmed = with_lesion(
        whole, 1, explicit_basis=replace(whole[1].basis, extent=whole[1].region - erased, limits=erased)
    )
    comparison = in_turn(whole, trimmed)
    assert len(comparison.earlier[1].region & erased) > 20 and not len(comparison.later[1].region & erased)


def test_the_default_rule_is_obeyed_or_refused(earlier):
    comparison = in_turn(with_rule(earlier, "suv3"), earlier, volume_rule="default")
    assert comparison.earlier.regions() == comparison.later.regions() == earlier.regions()
    corrected = replace(earlier, model=replace(earlier.model, trained_on="scans"))
    found = corrected.with_lesions(replace(lesion, redrawn=False) for lesion in earlier.lesions)
    for drawn in (earlier, corrected):
        with pytest.raises(mamip.Refusal, match="not one rule"):
            in_turn(drawn, found, volume_rule="default")


def test_scans_are_sorted_by_date_and_undated_ones_keep_their_place(earlier, later, progression):
    assert matched(mamip.compare(of(later, JULY), of(earlier, JANUARY))) == matched(progression)
    assert in_order([of(earlier, date) for date in (JULY, "", "2027-01-01", JANUARY)]) == [3, 1, 0, 2]


def test_one_scan_twice_and_two_patients_are_refused(earlier, later):
    rounded = replace(earlier, study=scans.with_suv(earlier.study, earlier.study.suv.round(2)))
    study = replace(earlier.study.origin, study_uid="1.2.3")
    for given, cause in (
        ((of(earlier, JANUARY), of(later, JULY), of(earlier, JANUARY)), "given twice"),
        ((of(earlier, JANUARY), rounded), "given twice"),
        ((of(earlier, JANUARY, origin=study), of(later, JANUARY, origin=study)), "one study"),
        ((of(earlier, JANUARY), later, of(reading(), JULY, "b")), "two patients"),
    ):
        with pytest.raises(mamip.Refusal, match=cause):
            mamip.compare(*given)


def test_a_failed_registration_is_refused(earlier):
    for other in (scans.with_suv(earlier.study, earlier.study.suv[..., ::-1]), scans.SMALL):
        with pytest.raises(mamip.Refusal, match="cannot be registered"):
            mamip.compare(earlier, other)


@pytest.mark.parametrize(
    ("first", "second", "category", "code"),
    [
        ({"tracer": "PSMA"}, {"tracer": "FDG"}, None, "response_needs_psma"),
        ({"tracer": "FDG"}, {"tracer": "FDG"}, None, "response_needs_psma"),
        ({"tracer": "PSMA", "nuclide": "Ga-68"}, {"tracer": "PSMA", "nuclide": "F-18"}, "PD", "tracers_differ"),
    ],
)
def test_the_tracers_decide_whether_there_is_a_response(earlier, later, first, second, category, code):
    comparison = mamip.compare(of(earlier, JANUARY, **first), of(later, JULY, **second))
    assert (comparison.recip, comparison.ppp == "unknown") == (category, not category) and code in codes(comparison)


def test_a_late_scan_of_one_injection_gives_no_response(earlier, later):
    injected = {"injection_time": f"{JANUARY}T10:00:00"}
    comparison = mamip.compare(*(of(read, JANUARY, derivation=injected) for read in (earlier, later)))
    assert (comparison.recip, comparison.withheld.code) == (None, "one_injection")


def test_simulated_follow_ups_have_their_true_links_and_no_others():
    true, found = set(), set()
    for seed in range(4):
        pair = simulate_pair(seed, replace(QUICK, burdens=("many",), deformed_mm=5), "mixed")
        given = [mamip.measure(scan.study, scan.labels.values) for scan in (pair.earlier, pair.later)]
        found |= {(seed, a, b) for match in mamip.compare(*given).matches for a in match.earlier for b in match.later}
        true |= {(seed, a, b) for a, b in pair.links}
    assert len(true) > 20 and len(true & found) >= 0.95 * len(true) and len(true & found) >= 0.95 * len(found)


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
    suv, labels = (ndimage.map_coordinates(x, bent, order=n).reshape(grid.shape) for x, n in ((scan.suv, 1), (mask, 0)))
    comparison = mamip.compare(
        mamip.measure(mamip.Study(scan.pet), mask), mamip.measure(mamip.Study(mamip.Image(suv, grid)), labels)
    )
    assert [(x.earlier, x.later) for x in comparison.matches] == [([n], [n]) for n in range(1, 16)]


def test_inputs_are_read_first_and_three_scans_give_two_pairs(cli, tmp_path):
    files = [
        scans.save(scans.with_spot(scans.body(1, 0).study, LEFT, 12, mm), tmp_path / f"{mm}/pet.nii")
        for mm in (30, 20, 10)
    ]
    assert "PR, partial response" in cli("compare", *files, "-o", tmp_path / "out").out
    stored = json.loads((tmp_path / "out/comparison.json").read_text())
    assert [x["recip"] for x in (*stored["earlier_pairs"], stored)] == ["PR", "PR"] and len(stored["scans"]) == 3
    assert "RECIP 1.0" in pypdf.PdfReader(tmp_path / "out/report.pdf").pages[0].extract_text()
    assert "another report" in cli("compare", *files, "-o", stored["scans"][0]["folder"], status=1).err


def test_scans_with_shifted_birth_dates_are_one_patients_once_the_user_says_so(cli, tmp_path):
    for date, born, mm in (("20260705", "19500321", 12), ("20260105", "19500101", 24)):
        scan = scans.with_spot(scans.body(1, 0).study, LEFT, 12, mm)
        dicom.save(dicom.of_scan(scan, PatientBirthDate=born, **dicom.on_day(date)), tmp_path / date)
    command = "compare", tmp_path / "20260705", tmp_path / "20260105", "-o", tmp_path / "out"
    assert "--one-patient" in cli(*command, status=1).err
    assert "PR, partial response" in cli(*command, "--one-patient").out
    assert "stated that they are of one patient" in " ".join(cli(*command).out.split())
    listed = json.loads((tmp_path / "out/comparison.json").read_text())["scans"]
    assert [scans.findings_in(Path(scan["folder"]))["source"]["date"] for scan in listed] == [JANUARY, JULY]


def test_the_worklist_offers_the_earlier_scan(page, serving, tmp_path):
    for date, mm in (("20260105", 24), ("20260705", 12)):
        scan = scans.with_spot(scans.body(1, 0).study, LEFT, 12, mm)
        dicom.save(dicom.of_scan(scan, **dicom.on_day(date)), tmp_path / "in" / date)
    mamip.detect_all(tmp_path / "in", tmp_path / "out", dicom=False)
    page.goto(serving(tmp_path / "out"))
    page.click("a[title='Compare with 2026-01-05']")
    expect(page.locator("#recip")).to_contain_text("PR", timeout=60_000)


def test_a_readers_threshold_that_the_response_does_not_use_is_named():
    read = reading((LEFT, 16), (RIGHT, 16))
    corrected = SetThreshold(id=2, value=80, unit="percent").applied_to(read).value
    cautions = [x for x in in_turn(read, corrected).standing_notices if x.code == "thresholds_replaced"]
    assert [(caution["when"], caution["ids"]) for caution in cautions] == [("later", (2,))]
