from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mamip import Grid
from mamip.datasets.case import LabelledStudy
from mamip.detection.recheck.cubes import Cutter
from mamip.detection.recheck.shape import _regions, shape
from mamip.detection.view_finder import load_compact
from mamip.domain.recipe import Recipe
from mamip.imaging.image import Image
from mamip.models.inputs import CUBE_VOXEL_MM, FEATURE_COUNTS
from mamip.models.registry import open_model
from mamip.simulate.cases import simulated_cases
from mamip.train.candidates import SUV_OF_LEVEL, cache_candidates, labels_at, on_flank, resampled_copy
from tests.support import scans

OFFSETS = np.indices((17, 17, 17)) - 8


def lumps(seed, size):
    return np.exp(6 * ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(size), 1.2), dtype=np.float32)


@given(st.tuples(*[st.integers(2, 20)] * 3), st.tuples(*[st.floats(1.5, 6)] * 3), st.integers(0, 99))
def test_patches_against_scipy(size, spacing, seed):
    scan, voxel = Image(lumps(seed, size), Grid.aligned(size, spacing)), np.random.default_rng(seed).integers(size)
    (patches,) = Cutter(scan, ("fine", "middle"))(voxel[None])
    for scale, name in enumerate(("fine", "middle")):
        points = (voxel + OFFSETS.T * CUBE_VOXEL_MM[name] / scan.grid.spacing_mm).T
        margin = np.minimum(points.T + 0.5, np.array(size) - 0.5 - points.T).min(-1).T
        expected = ndimage.map_coordinates(scan.values, points, order=1, mode="nearest") * (margin > 0)
        np.testing.assert_allclose(patches[scale][abs(margin) > 1e-6], expected[abs(margin) > 1e-6], rtol=1e-4)


def test_every_scale_shows_a_spot_where_it_lies():
    scan = scans.spheres(((180, 120, 72), 20, 9), shape=(80, 70, 60), spacing=3.0)
    names = ("maxima", "middle", "body")
    (patches,) = Cutter(scan.pet, names)(np.array([[52, 40, 32]]))  # from there, the spot is 24 mm left and 24 mm down
    for patch, mm in zip(patches, map(CUBE_VOXEL_MM.get, names)):
        center = np.subtract(ndimage.center_of_mass(np.maximum(patch - 0.6, 0)), 8) * mm
        assert center == pytest.approx([24, 0, -24], abs=4)


@given(st.integers(0, 999))
def test_regions_against_scipy(seed):
    patch = lumps(seed, (17, 17, 17))
    levels = patch[8, 8, 8] * np.array([0.9, 0.6, 0.3])
    (sums,), (highest,) = _regions(patch.reshape(1, -1), levels[None])
    for level, moments, top in zip(levels, sums, highest):
        labels, _ = ndimage.label(patch > level)
        region = labels == labels[8, 8, 8]
        terms = np.r_[np.ones((1, region.sum())), OFFSETS[:, region]]
        assert (moments == terms @ terms.T).all() and top == patch[region].max()


@given(st.integers(0, 999))
def test_gain_and_mirroring_leave_the_shape(seed):
    patches = lumps(seed, (1, 2, 17, 17, 17))
    patches[:, :, 8, 8, 8] = patches[:, :1, 8, 8, 8]
    assert shape(patches).shape == (1, FEATURE_COUNTS["shape"])
    np.testing.assert_allclose(shape(4 * patches[:, :, ::-1]), shape(patches), atol=1e-5)


def test_a_lesions_flank_is_neither_true_nor_false():
    scan = scans.with_spot(scans.with_spot(scans.spheres(), (40, 40, 40), 8, 16), (90, 40, 40), 8, 16)
    labelled = LabelledStudy(scan, Image(scans.ball(scan.grid, (40, 40, 40), 16).astype(np.uint16), scan.grid))
    voxels = np.array([[20, 20, 20], [28, 20, 20], [38, 20, 20], [45, 20, 20]])
    assert labels_at(labelled, voxels).tolist() == [1, 0, 0, 0]
    assert on_flank(labelled, voxels).tolist() == [False, True, False, False]


@given(st.tuples(*[st.integers(1, 20)] * 3), st.tuples(*[st.floats(1.5, 6)] * 3), st.integers(0, 99))
def test_a_resampled_copy_keeps_every_place(size, spacing, seed):
    """Linear interpolation is exact on a ramp, so only the gain may differ, even at the edges."""
    grid = Grid.aligned(size, spacing, (-40, 7, 300))

    def ramp(on):
        return (on.to_world(np.indices(on.shape).transpose(1, 2, 3, 0)) @ (1, 2, 3)).astype(np.float32, "C")

    copy = resampled_copy(Image(ramp(grid), grid), np.random.default_rng(seed))
    gain = copy.values / ramp(copy.grid)
    assert 0.6 < gain.mean() < 1.6 and gain.std() < 1e-5


def test_a_mined_pair_shows_one_peak_twice(tmp_path):
    (case,) = simulated_cases([3], replace(scans.QUICK, burdens=("many",), min_suv=4))
    records = np.load(cache_candidates(case, load_compact(open_model(), Recipe()), "", tmp_path))
    original, copy = SUV_OF_LEVEL[records["cubes"][records["label"] > 0, :, 0, 8, 8, 8]].T
    assert len(original) >= 3 and (original != copy).any()
    np.testing.assert_allclose(copy / original, np.median(copy / original), rtol=0.35)
