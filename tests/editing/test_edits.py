"""What each edit does to a reading, and what holds for any sequence of them."""

import json
from functools import cache

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.ndimage import distance_transform_edt

import mamip
from mamip import Region
from mamip.domain.anatomy import ORGAN_LABELS
from mamip.domain.edit import STANDING
from mamip.domain.place import Place
from mamip.domain.volume_rule import PUBLISHED
from mamip.editing.edits import ScanEdit
from mamip.editing.parts import changes_between, lesions_named, with_parts
from tests.support import scans
from tests.support.scans import FAINT, SPOTS

EDITS = TypeAdapter(ScanEdit)


def result(reading, kind, **fields):
    return EDITS.validate_python({"kind": kind, **fields}).applied_to(reading)


def after(reading, *edits):
    for kind, fields in edits:
        reading = result(reading, kind, **fields).value
    return reading


def rule(name):
    return "rule", {"name": name}


def threshold(number, value, unit="percent"):
    return "threshold", {"id": number, "value": value, "unit": unit}


def stroke(kind, reading, number, center_mm, diameter_mm):
    grid = reading.study.grid
    near = grid.nearest_voxels(center_mm) + np.argwhere(np.ones((13, 13, 13))) - 6
    near = near[grid.contains(near) & (np.linalg.norm(grid.to_world(near) - center_mm, axis=1) <= diameter_mm / 2)]
    return kind, {"id": number, "runs": Region.of_voxels(grid, near).runs()}


def cut_through(lesion, shift_mm=(0, 0, 0), half_mm=60):
    middle = np.sum([lesion.center_mm, shift_mm, (1, 0, 0)], axis=0)
    ends = {"from_mm": np.subtract(middle, (0, half_mm, 0)).tolist(), "to_mm": np.add(middle, (0, half_mm, 0)).tolist()}
    return "split", {"id": lesion.id, **ends, "along": [0, 0, 1]}


@cache
def small():
    return mamip.detect(scans.SMALL, scans.PEAKS)


@cache
def body(seed, lesions):
    return mamip.detect(scans.body(seed, lesions).study)


def test_a_threshold_is_a_share_of_the_highest_suv_whatever_was_tried_before():
    reading, suv = small(), scans.SMALL.suv
    direct, by_way_of = (
        after(reading, threshold(1, 50)),
        after(reading, threshold(1, 5), threshold(1, 90), threshold(1, 50)),
    )
    expected = (suv >= 0.5 * reading[1].suv_max) & scans.ball(scans.SMALL.grid, reading[1].center_mm, 50)
    np.testing.assert_array_equal(direct.labels().values == 1, expected)
    assert by_way_of[1].region == direct[1].region and direct[1].status == "accepted"
    assert after(reading, threshold(1, 1))[1].volume_ml < 30


def test_a_rules_result_does_not_depend_on_the_rule_before_and_the_default_comes_back():
    reading = body(1, 3)
    assert after(reading, rule("suv4"), rule("40%")).regions() == after(reading, rule("40%")).regions()
    assert after(reading, rule("suv4")).regions() != reading.regions()
    assert after(reading, rule("suv4"), rule("default")).regions() == reading.regions()


def test_a_readers_own_outline_comes_back_with_its_rule():
    drawn = after(small(), threshold(1, 70))
    ruled = result(drawn, "rule", name="suv3")
    assert ruled.value[1].region == after(small(), rule("suv3"))[1].region and "lesion 1 comes back" in ruled.words
    assert after(ruled.value, rule("default"))[1].region == drawn[1].region


def test_a_merged_lesion_outlasts_the_rules_and_can_be_unmerged():
    reading = small()
    merged = after(reading, ("merge", {"id": 1, "other": 2}), rule("suv3"))
    under_rule = after(reading, rule("suv3"))
    assert merged[1].region == Region.union(reading.study.grid, [under_rule[1].region, under_rule[2].region])
    back = after(merged, rule("default"))
    assert len(back.lesions) == 2 and back.totals.volume_ml == pytest.approx(reading.totals.volume_ml)
    assert after(back, ("unmerge", {"id": 1})).regions() == reading.regions()


def test_the_liver_rule_follows_its_sphere_and_a_lesions_site():
    reading = after(body(1, 3), rule("liver"))
    soft = next(lesion for lesion in reading.lesions if lesion.site != "bone")
    moved = after(reading, ("reference", {"organ": "liver", "point_mm": soft.peak_mm}))
    mean, sd = moved.reference_suv["liver"]
    assert moved[soft.id].threshold.asked_suv == pytest.approx(4.3 * (1 + sd / mean))
    assert moved[soft.id].volume_ml < soft.volume_ml
    in_bone = after(moved, ("remark", {"id": soft.id, "remarks": {"site": "bone"}}))
    assert in_bone[soft.id].threshold.asked_suv == 3
    with pytest.raises(mamip.Refusal, match="Choose another rule"):
        result(reading, "reference", organ="liver", point_mm=None)


def test_both_parts_of_a_split_keep_their_place():
    reading = after(small(), ("remark", {"id": 2, "remarks": {"region": "ribs", "side": "left"}}))
    split = after(reading, cut_through(reading[2]))
    (new,) = split.regions().keys() - reading.regions().keys()
    assert split[new].place == split[2].place == reading[2].place and split[new].site == "bone"
    assert Region.union(reading.study.grid, [split[2].region, split[new].region]) == reading[2].region
    assert not len(after(split, rule("suv3"))[2].region & split[new].region)


@pytest.mark.parametrize(("shift_mm", "half_mm"), [((40, 0, 0), 60), ((0, 50, 0), 15), ((0, 0, 0), 0)])
def test_a_line_that_misses_splits_nothing(shift_mm, half_mm):
    with pytest.raises(mamip.Refusal, match="does not cross"):
        after(small(), cut_through(small()[2], shift_mm, half_mm))


def test_no_outline_of_a_rejected_finding_is_changed():
    reading = after(small(), ("decide", {"ids": [1], "decision": "rejected"}))
    for edit in (stroke("erase", reading, 1, SPOTS[0], 9), threshold(1, 50), cut_through(reading[1])):
        with pytest.raises(mamip.Refusal, match="is rejected"):
            after(reading, edit)


def test_what_was_erased_stays_out_under_every_threshold():
    reading, at_mm = small(), np.add(SPOTS[0], (8, 0, 0))
    erased = after(reading, stroke("erase", reading, 1, at_mm, 10))
    is_erased = scans.ball(reading.study.grid, at_mm, 10)
    assert (after(reading, rule("suv3")).labels().values[is_erased] == 1).any()
    for edit in (rule("suv3"), threshold(1, 20)):
        assert not after(erased, edit).labels().values[is_erased].any()


def test_a_lesion_that_is_painted_over_can_be_given_back():
    reading = small()
    covered = after(reading, stroke("paint", reading, 1, reading[2].center_mm, 40))
    assert covered[2].remarks.merged_into == 1 and after(covered, ("unmerge", {"id": 1}))[2].region == reading[2].region


def test_a_point_adds_a_lesion_or_accepts_the_finding_there():
    added = result(small(), "add", point_mm=FAINT[0])
    assert added.lesion == 4 and 0.5 < added.value[4].volume_ml < 3 and not added.question
    rejected = after(small(), ("decide", {"ids": [2], "decision": "rejected"}))
    assert result(rejected, "add", point_mm=small()[2].peak_mm).value.regions() == small().regions()
    for point, reason in ((small()[1].peak_mm, "lesion 1 already"), ((-500, 0, 0), "no uptake")):
        with pytest.raises(mamip.Refusal, match=reason):
            result(small(), "add", point_mm=point)


@pytest.mark.parametrize("name", ["default", "suv3"])
def test_no_point_on_normal_tissue_gives_over_50_ml_unasked(name):
    reading, organs, random = after(body(1, 0), rule(name)), scans.body(1, 0).anatomy.organs, np.random.default_rng(0)
    asked = 0
    for label in range(10):
        voxels = np.argwhere((organs.values == label) & (reading.study.suv > 0.1) & (reading.labels().values == 0))
        for voxel in random.permutation(voxels)[:6]:
            added = result(reading, "add", point_mm=organs.grid.to_world(voxel).tolist())
            assert added.value[added.lesion].volume_ml <= 50 or "normal organ" in added.question
            asked += " mL" in added.question
    assert asked < 12


def middle_of(organ):
    organs = scans.body(1, 0).anatomy.organs
    depth = distance_transform_edt(organs.values == ORGAN_LABELS[organ])
    return organs.grid.to_world(np.array(np.unravel_index(depth.argmax(), depth.shape))).tolist()


@pytest.mark.parametrize("organ", ["bladder", "kidneys"])
def test_a_point_or_a_sphere_in_another_organ_is_asked_about(organ):
    reading = body(1, 0)
    added = result(reading, "add", point_mm=middle_of(organ))
    assert added.question and added.value[added.lesion].place.uncertain
    assert organ in result(reading, "reference", organ="liver", point_mm=middle_of(organ)).question
    assert not result(reading, "reference", organ="liver", point_mm=middle_of("liver")).question


def test_a_merge_invents_no_place_and_unmerge_gives_both_findings_back():
    places = {1: Place("regional_node", "obturator", "left"), 2: Place("bone", "ribs", "right")}
    reading = small().with_lesions(small()[number].changed(proposed_place=place) for number, place in places.items())
    reading = after(
        reading, *(("remark", {"id": n, "remarks": {"comment": text}}) for n, text in ((1, "a b"), (2, "a")))
    )
    merge = result(reading, "merge", id=1, other=2)
    assert "mm apart" in merge.question and "will count as: obturator node, left" in merge.question
    assert (merge.value[1].place, merge.value[1].comment) == (places[1], "a b a")
    back = after(merge.value, ("unmerge", {"id": 1}))
    for number in places:
        was, now = reading[number], back[number]
        assert (now.place, now.comment, now.region, now.redrawn) == (was.place, was.comment, was.region, False)


def test_only_a_merge_that_changes_what_counts_is_asked_about():
    halves = after(small(), cut_through(small()[1]))
    other = halves.next_id() - 1
    assert not result(halves, "merge", id=1, other=other).question
    benign = after(halves, ("remark", {"id": 1, "remarks": {"certainty": "1"}}))
    assert "will no longer count" in result(benign, "merge", id=1, other=other).question
    assert "will count as tumour" in result(benign, "merge", id=other, other=1).question


def test_calling_a_finding_benign_decides_it():
    reading = after(
        small(), *(("remark", {"id": n, "remarks": {"certainty": rads}}) for n, rads in ((1, "2"), (2, "4")))
    )
    assert reading[1].is_benign and [lesion.id for lesion in reading.undecided] == [2, 3]


def random_edit(reading, random):
    """Give an edit, and the lesions that it names. None stands for all of them."""
    lesion, other = (reading.everything[n] for n in random.integers(len(reading.everything), size=2))
    near_mm = np.add(lesion.center_mm, random.normal(0, 7, 3))
    choices = [
        ("decide", {"ids": [lesion.id], "decision": str(random.choice(["accepted", "rejected", "unreviewed"]))}),
        ("remark", {"id": lesion.id, "remarks": {"comment": "é<b>", "certainty": str(random.choice(["2", "4"]))}}),
        ("remark", {"id": lesion.id, "remarks": {"site": str(random.choice(["bone", "local"]))}}),
        ("add", {"point_mm": np.add(lesion.center_mm, random.normal(0, 14, 3)).tolist()}),
        ("move", {"id": lesion.id, "point_mm": near_mm.tolist()}),
        threshold(lesion.id, float(random.uniform(5, 95))),
        stroke("paint", reading, lesion.id, near_mm, 18),
        stroke("erase", reading, lesion.id, near_mm, 14),
        cut_through(lesion),
        ("merge", {"id": lesion.id, "other": other.id}),
        ("unmerge", {"id": lesion.id}),
        rule(str(random.choice(["default", "default", *PUBLISHED]))),
        ("reference", {"organ": str(random.choice(["liver", "spleen"])), "point_mm": near_mm.tolist()}),
        ("letter", {"fields": {"conclusion": "text"}}),
    ]
    kind, fields = choices[random.integers(len(choices))]
    merged = [x.id for x in reading.everything if x.remarks.merged_into == lesion.id and kind == "unmerge"]
    named = {*fields.get("ids", ()), fields.get("id"), fields.get("other"), *merged}
    return (kind, fields), None if kind == "rule" or fields.get("organ") == "liver" else named


def whole(reading):
    lesions = {
        x.id: (x.status, x.region, x.threshold, x.basis, x.remarks, x.place, x.redrawn) for x in reading.everything
    }
    return lesions, reading.recipe, dict(reading.references), reading.letter


@pytest.mark.parametrize("seed", range(8))
def test_any_sequence_of_edits(seed):
    random, reading = np.random.default_rng(seed), small() if seed % 2 else body(1, 3)
    for _ in range(40):
        edit, named = random_edit(reading, random)
        try:
            edited = after(reading, edit)
        except mamip.Refusal:
            continue
        standing = edited.with_status(*STANDING)
        union = Region.union(edited.study.grid, (lesion.region for lesion in standing))
        assert len(union) == sum(len(lesion.region) for lesion in standing), edit

        changes = json.loads(json.dumps(changes_between(reading, edited)))
        assert whole(with_parts(reading, {name: x[1] for name, x in changes.items()})) == whole(edited), edit
        assert whole(with_parts(edited, {name: x[0] for name, x in changes.items()})) == whole(reading), edit

        if named is not None:  # another lesion loses no more than the voxels that a named one has now
            new = {lesion.id for lesion in edited.everything if lesion.id not in reading or edit[0] == "add"}
            held = (
                x for n in (named | new) - {None} if n in edited for x in (edited[n].region, edited[n].basis.extent)
            )
            taken = Region.union(edited.study.grid, held)
            for number in set(lesions_named(list(changes))) - named - new:
                was, now = reading[number], edited[number]
                assert not len(now.region - was.region) and not len(was.region - now.region - taken), edit
                assert now.status == was.status or not len(was.region - taken), edit
                assert (now.comment, now.place) == (was.comment, was.place), edit
        reading = edited
    first, second = (str(name) for name in random.choice(["default", "suv3", "suv4", "41%", "50%"], 2, replace=False))
    direct = after(reading, rule("suv2.5"), rule(second))
    assert after(reading, rule(first), rule(second)).regions() == direct.regions()
