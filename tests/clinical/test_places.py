"""What a CT and its labels do not show is unknown."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

import mamip
from mamip.clinical.given_outlines import refuse_organs, with_names
from mamip.clinical.places import propose_places
from mamip.clinical.staging import with_anatomy, with_places
from mamip.domain.anatomy import ORGAN_LABELS
from mamip.domain.place import Place
from mamip.imaging.region import Region
from mamip.io.masks import Mask
from mamip.io.structure_labels import structures_at
from mamip.io.volume import from_nibabel
from tests.support import scans

VERSION_1 = {"liver": 5, "vertebrae_L1": 22, "vertebrae_T8": 27, "rib_right_5": 74, "femur_left": 88, "sacrum": 92}
VERSION_2 = {"liver": 5, "vertebrae_L1": 31, "vertebrae_T8": 36, "rib_right_5": 108, "femur_left": 75, "sacrum": 25}
SPINE = [f"vertebrae_{part}{n}" for part, count in (("C", 7), ("T", 12), ("L", 5)) for n in range(1, count + 1)]


@pytest.fixture(scope="module")
def scan():
    """A reading with 24 lesions, and its CT."""
    body = scans.body(3, 24)
    return mamip.measure(body.study, body.labels.values), body.simulated_ct.preview


@pytest.fixture(scope="module")
def with_ribs(scan):
    """The same reading, with two more lesions where the ribs are."""
    reading, grid = scan[0], scan[0].study.grid
    in_body_mm = reading.anatomy.in_reference_body(grid.points_mm())
    voxels = (np.linalg.norm(in_body_mm - rib_mm, axis=1).argmin() for rib_mm in ((138, 0, 330), (-135, 30, 380)))
    added = (mamip.Lesion(n, Region(grid, np.array([voxel])), reading.study.pet) for n, voxel in enumerate(voxels, 50))
    return reading.with_lesions(added)


def places(reading, ct=None, labels=None):
    return propose_places(reading.lesions, reading.anatomy, ct, labels)


def saved(path, values, grid, table=None):
    image = scans.nifti(values.astype(np.uint8), grid)
    if table:
        entries = "".join(f'<Label Key="{n}"><![CDATA[{name}]]></Label>' for name, n in table.items())
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, entries.encode()))
    image.to_filename(path)
    return path


@pytest.mark.parametrize("padding", [-1000, -1024, -3024, 0])
def test_a_lesion_in_the_padding_is_placed_as_without_a_ct(scan, with_ribs, padding):
    reading, ct = with_ribs, scan[1]
    radii = np.linalg.norm(ct.grid.points_mm()[:, :2], axis=1).reshape(ct.grid.shape)
    narrow = mamip.Image(np.where(radii > 70, padding, ct.values).astype(np.int16), ct.grid)
    beyond = [np.hypot(*x.center_mm[:2]) > 80 and x.volume_ml < 10 for x in reading.lesions]
    pairs = [pair for pair, is_beyond in zip(zip(places(reading, narrow), places(reading)), beyond) if is_beyond]
    assert sum(alone.site == "bone" for _, alone in pairs) >= 2 and all(found == alone for found, alone in pairs)


@pytest.mark.parametrize("names", [["liver", "brain"], ["rib_left_1", "vertebrae_L5", "hip_left"], ["spleen", "aorta"]])
def test_labels_of_some_structures_say_nothing_of_the_others(with_ribs, tmp_path, names):
    reading, table = with_ribs, {name: number for number, name in enumerate(names, 1)}
    values = np.zeros(reading.study.grid.shape)
    for number in table.values():
        values[:3, :3, 3 * number : 3 * number + 3] = number
    labels = saved(tmp_path / "labels.nii", values, reading.study.grid, table)
    in_bone = [
        (found, alone) for found, alone in zip(places(reading, None, labels), places(reading)) if alone.site == "bone"
    ]
    assert len(in_bone) > 3 and all(found.region == alone.region for found, alone in in_bone)
    assert not any(found.uncertain and not alone.uncertain for found, alone in in_bone)


def test_one_label_for_all_vertebrae_is_bone_and_rules_out_no_rib(with_ribs, tmp_path):
    reading = with_ribs
    alone = places(reading)
    node = next(x for x, place in zip(reading.lesions, alone) if place.region == "retroperitoneal")
    values = 19 * scans.ball(reading.study.grid, node.center_mm, 24)
    found = places(reading, None, saved(tmp_path / "mr.nii", values, reading.study.grid, {"vertebrae": 19}))
    assert found[reading.lesions.index(node)].region == "spine"
    assert {place.region for place, before in zip(found, alone) if before.region == "ribs"} == {"ribs"}


@pytest.mark.parametrize("label", ["liver", "femur_left", "rib_right_10", "vertebrae_l5", "prostate", "rib_left_10"])
def test_a_label_that_the_pet_contradicts_is_not_believed(with_ribs, tmp_path, label):
    grid = with_ribs.study.grid
    labels = saved(tmp_path / "labels.nii", scans.ball(grid, with_ribs[50].center_mm, 24), grid, {label: 1})
    reading = with_places(with_ribs, [50], labels)
    doubted = [notice["label"] for notice in reading.notices if notice.code == "label_contradicted"]
    expected = ("rib 10, left", []) if label == "rib_left_10" else ("rib, left (uncertain)", [label])
    assert (reading[50].place.describe(), doubted) == expected


@pytest.mark.parametrize(
    ("name", "fits"),
    [("Rib met left", True), ("GTV", True), ("Lung nodule", False), ("LN 3", False), ("Rippe rechts", False)],
)
def test_a_place_that_its_structures_name_contradicts_is_uncertain(with_ribs, name, fits):
    rib = with_ribs[50].changed(status="accepted", proposed_place=Place("bone", "ribs", "left"))
    mask = Mask(rib.region.grid, [(1, rib.region)], names=(name,))
    reading, notices = with_names(with_ribs.with_lesions([rib]), mask)
    assert {lesion.id: lesion.comment for lesion in reading.lesions if lesion.comment} == {50: name}
    assert reading[50].place.uncertain == bool(notices) != fits


@pytest.mark.parametrize("organ", ["liver", "lungs", "spleen"])
def test_an_unnamed_organ_among_the_lesions_is_asked_about(scan, organ):
    reading, grid = scan[0], scan[0].study.grid
    lesions = Mask(grid, list(reading.regions().items()), may_hold_organs=True)
    refuse_organs(reading, lesions)
    drawn = Region(grid, np.flatnonzero(scans.body(3, 24).anatomy.organs.values == ORGAN_LABELS[organ]))
    with_organ = replace(lesions, lesions=[*lesions.lesions, (99, drawn)])
    with pytest.raises(mamip.Refusal, match=f"value 99 .* {organ}"):
        refuse_organs(reading, with_organ)
    refuse_organs(reading, replace(with_organ, may_hold_organs=False))


@pytest.mark.parametrize("seed", range(4))
def test_less_of_the_ct_never_gives_a_confident_other_site(scan, seed):
    (reading, ct), rng = scan, np.random.default_rng(seed)
    low, high = sorted(rng.integers(0, ct.grid.shape[2], 2))
    short = ct.cropped((slice(rng.integers(30), None), slice(None), slice(low, high + 1)))
    for less in (None, short):
        for whole, found in zip(places(reading, ct), places(reading, less)):
            assert found.site == whole.site or found.uncertain or whole.uncertain


def test_a_mass_in_the_spine_and_before_it_is_both_bone_and_nodes(scan):
    reading, grid = scan[0], scan[0].study.grid
    points_mm = grid.points_mm()
    left, posterior, height = reading.anatomy.in_reference_body(points_mm).T
    mass = Region(
        grid, np.flatnonzero((abs(left) < 24) & (posterior > -25) & (posterior < 75) & (abs(height - 210) < 45))
    )
    ct = mamip.Image(np.where(posterior > 35, 400, 30).reshape(grid.shape).astype(np.int16), grid)
    lesion = mamip.Lesion(1, mass, mamip.Image(np.full(grid.shape, 9, np.float32), grid))
    (place,) = propose_places([lesion], reading.anatomy, ct, None)
    reading = replace(reading, everything=(lesion.changed(proposed_place=place),))
    in_bone_ml = (posterior[mass.flat] > 35).sum() * grid.voxel_ml
    volumes = {site: totals.volume_ml for site, totals in reading.totals_by_site.items()}
    expected = {"distant_node": mass.volume_ml - in_bone_ml, "bone": in_bone_ml}
    assert volumes == pytest.approx(expected, abs=0.12 * mass.volume_ml)
    assert "miM1a (RP) miM1b (uni: spine)" in reading.mitnm


def test_a_result_without_sites_or_coverage_is_x_until_it_is_placed(scan):
    reading = scan[0]
    bare = replace(reading, anatomy=None, covered_mm=None).with_lesions(
        lesion.changed(proposed_place=Place()) for lesion in reading.lesions
    )
    assert [word for word in bare.mitnm.split() if word.startswith("mi")] == ["miTx", "miNx", "miMx"]
    assert with_places(with_anatomy(bare)).mitnm == reading.mitnm


@pytest.fixture(scope="module")
def torso(public):
    """Gives a real body's labels in any numbering, and a point in each structure."""
    path = public("torso-label-maps") / "s0327_merged.nii.gz"
    stored = {name: int(n) for n, name in map(str.split, (path.parent / "labels.txt").read_text().splitlines())}
    labels = from_nibabel(nibabel.load(path)).image.thinned(4.5)

    def numbered(numbers, path):
        values = sum(number * (labels.values == stored[name]) for name, number in numbers.items())
        shown = [name for name, number in numbers.items() if (values == number).any()]
        points_mm = labels.grid.to_world([np.argwhere(values == numbers[name])[0] for name in shown])
        return saved(path, values, labels.grid), points_mm, [name.lower() for name in shown]

    return numbered


@pytest.mark.parametrize("numbers", [VERSION_1, VERSION_2])
def test_labels_without_a_table_are_read_in_the_numbering_that_fits_the_body(torso, tmp_path, numbers):
    path, points_mm, names = torso(numbers, tmp_path / "total.nii")
    assert structures_at(path, points_mm).at_points.tolist() == names


@pytest.mark.parametrize(
    "numbers",
    [
        {name: number for number, name in enumerate(SPINE, 1)},
        {f"rib_{side}_{n}": first + n for side, first in (("left", 0), ("right", 12)) for n in range(1, 13)},
        {"rib_left_10": 10},
        {name: number for number, name in enumerate(reversed(SPINE[-6:]), 27)},
    ],
    ids=["MOOSE's vertebrae", "MOOSE's ribs", "one label", "either version"],
)
def test_other_numbers_are_refused_unless_their_table_lies_beside_them(torso, tmp_path, numbers):
    path, points_mm, names = torso(numbers, tmp_path / "clin_CT_bones_segmentation_CT.nii")
    (tmp_path / "clin_CT_organs_organ_indices.json").write_text('{"organ_indices": {"10": {"name": "liver"}}}')
    with pytest.raises(mamip.Refusal, match=r"labels\.txt"):
        structures_at(path, points_mm)
    table = {number: {"name": name.replace("vertebrae", "vertebra")} for name, number in numbers.items()}
    (tmp_path / "clin_CT_bones_organ_indices.json").write_text(json.dumps({"organ_indices": table}))
    assert structures_at(path, points_mm).at_points.tolist() == names


def test_the_table_of_another_file_is_refused(torso, tmp_path):
    path, points_mm, _ = torso(VERSION_2, tmp_path / "total.nii")
    lines = (f"{number} {name}" for number, name in zip(VERSION_2.values(), np.roll(list(VERSION_2), 2)))
    (tmp_path / "labels.txt").write_text("\n".join(lines))
    with pytest.raises(mamip.Refusal, match="do not lie where"):
        structures_at(path, points_mm)


@pytest.mark.parametrize(("has_cortex", "site"), [(True, "bone"), (False, "regional_node")])
def test_marrow_as_faint_as_soft_tissue_is_bone_if_cortex_surrounds_it(scan, has_cortex, site):
    reading, grid = scan[0], scan[0].study.grid
    voxel = np.linalg.norm(reading.anatomy.in_reference_body(grid.points_mm()) - (45, 80, 75), axis=1).argmin()
    lesion = mamip.Lesion(1, Region(grid, np.array([voxel])), reading.study.pet)
    around = mamip.Grid.aligned((41, 41, 41), 1.5, np.subtract(lesion.center_mm, 30))
    cortex = scans.ball(around, lesion.center_mm, 30) & ~scans.ball(around, lesion.center_mm, 24)
    ct = mamip.Image(np.where(cortex & has_cortex, 500, 80).astype(np.int16), around)
    assert propose_places([lesion], reading.anatomy, ct, None)[0].site == site
