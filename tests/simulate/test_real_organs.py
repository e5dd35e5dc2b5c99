"""Bodies from label maps, the scanner's faults, and disease that spreads."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import mamip
from mamip import Grid, Image
from mamip.domain.place import BODY_REGIONS
from mamip.io.tree import File
from mamip.io.volume import read_volume
from mamip.simulate import simulate
from mamip.simulate.organ_maps import maps_in, patient_of
from mamip.simulate.settings import with_real_organs
from mamip.simulate.streaks import streaky_noise
from tests.support import scans


@pytest.fixture
def boxes(tmp_path):
    """A patient whose organs are boxes: a liver of 1,728 mL on the right, and a bladder of 216 mL."""
    labels = np.zeros((90, 70, 110), np.uint8)
    labels[10:40, 15:45, 70:100], labels[38:53, 20:35, 5:20] = 3, 4
    labels[22:32, 46:56, 50:75] = labels[58:68, 46:56, 50:75] = 2
    (tmp_path / "maps").mkdir()
    image = scans.nifti(labels, Grid.aligned(labels.shape, 4, (-700, 300, -1500)), scans.ORDERS[21])
    image.to_filename(tmp_path / "maps/a.nii.gz")
    return tmp_path / "maps"


def test_organs_keep_their_size_their_shape_and_their_side(boxes):
    settings = replace(scans.QUICK, organs=str(boxes), tracers=("dcfpyl",), liver_cov=(0, 0))
    volumes_ml, corners, sides = [], [], []
    for seed in range(12):
        pet = simulate(seed, settings, 0).pet
        middle = tuple(pet.grid.nearest_voxels((0, 5, 0)))
        parts, _ = ndimage.label(ndimage.binary_opening(pet.values > pet.values[middle] / 2, np.ones((5, 5, 5))))
        bladder = np.argwhere(parts == parts[middle])
        volumes_ml.append(len(bladder) * pet.grid.voxel_ml)
        corners.append(np.linalg.norm(bladder - bladder.mean(0), axis=1).max() / len(bladder) ** (1 / 3))
        right, left = pet.at(pet.grid.nearest_voxels([(-85, -40, 330), (95, -40, 330)]))
        sides.append(right > 2 * left)
    assert np.median(volumes_ml) == pytest.approx(216, rel=0.2) and np.mean(sides) > 0.8
    assert np.median(corners) > 0.72  # a ball has 0.62, and a cube 0.87


def test_no_patient_is_in_two_parts(public):
    folder = str(public("psma-anatomy") / "organs")
    parts = [set(map(patient_of, maps_in(folder, part))) for part in ("train", "validation", "test")]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 233 and min(map(len, parts)) > 20


def test_the_command(cli, boxes, tmp_path):
    cli("simulate", "-n", 1, "-o", tmp_path / "a", "--organs", boxes, "--burden", "spreading")
    files = tmp_path / "a/imagesTr/sim_0000_0000.nii.gz", tmp_path / "a/labelsTr/sim_0000.nii.gz"
    assert mamip.measure(*files).totals.volume_ml > 5
    assert "no NIfTI label map" in cli("simulate", "-o", tmp_path / "b", "--organs", tmp_path / "x", status=1).err
    assert (
        "Check its labels" in cli("simulate", "-o", tmp_path / "c", "--organs", tmp_path / "a/labelsTr", status=1).err
    )
    assert "--organs" in cli("simulate", "-o", tmp_path / "d", "--patients", "test", status=2).err


def test_streaks_run_along_the_bodys_longest_chords():
    body = np.zeros((110, 60, 40), np.float32)
    body[5:105, 12:48] = 1
    noise = streaky_noise(Image(body, Grid.aligned(body.shape, 4)), np.full(3, 0.7), np.random.default_rng(0))
    inner = noise[20:90, 16:44]
    along, across = (np.mean(inner * np.roll(inner, 2, axis)) for axis in (0, 1))
    assert inner.std() == pytest.approx(1, abs=0.15) and abs(inner.mean()) < 0.05 and along > across + 0.1


def test_rough_ends_are_noisy_and_their_empty_slices_hold_no_label(boxes):
    settings = replace(
        with_real_organs(scans.QUICK, str(boxes)), rough_ends=1, coverage_mm=(20, 120), burdens=("high",)
    )
    padded = []
    for seed in range(8):
        labelled = simulate(seed, settings)
        is_empty = ~labelled.pet.values.any((0, 1))
        assert not labelled.labels.values[..., is_empty].any() and labelled.regions.keys() == labelled.sites.keys()
        steps = [
            np.abs(np.diff(np.log(plane[45:70, 30:50] + 0.05))).mean()
            for plane in labelled.pet.values.T[~is_empty].transpose(0, 2, 1)
        ]
        assert steps[0] > np.median(steps)
        padded.append(is_empty.any())
    assert any(padded) and not all(padded)


def test_a_torsos_lesions_lie_where_their_sites_say(public, cli, tmp_path):
    maps = "--organs", public("psma-anatomy") / "organs", "--torsos", public("torso-label-maps")
    cli("simulate", "-n", 2, "-o", tmp_path, "--burden", "many", "--ct", *maps)
    sites, regions = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("sites", "regions"))
    hounsfield = {True: [], False: []}
    for name, of_scan in sites.items():
        reading = mamip.measure(tmp_path / f"imagesTr/{name}_0000.nii.gz", tmp_path / f"labelsTr/{name}.nii.gz")
        ct, organs = reading.study.ct.preview, read_volume(File(tmp_path / f"organsTr/{name}.nii.gz")).image
        assert np.median(ct.values[organs.values == regions["organ_labels"]["lungs"]]) < -700
        for lesion in reading.lesions:
            assert BODY_REGIONS[regions["scans"][name][str(lesion.id)]["region"]].site == of_scan[str(lesion.id)]
            hounsfield[of_scan[str(lesion.id)] == "bone"] += ct.sample(np.array([lesion.center_mm])).tolist()
    assert np.median(hounsfield[True]) > 200 and np.median(hounsfield[False]) < 80
