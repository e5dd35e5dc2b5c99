"""The figures by which the rechecker tells a node from a ureter, and a lesion from noise."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mamip.detection.recheck.course import best_courses, course
from mamip.detection.recheck.noise import noise
from mamip.models.inputs import FEATURE_COUNTS

X, Y, Z = np.indices((17, 17, 17)) - 8
THROUGH_RIDGES, BESIDE_RIDGES, BESIDE_DISTANCE = [10, 22], [11, 23], 24


def column(tube_x, tube_y=0):
    """A faint tube, and a hot spot in the middle."""
    tube = 2 * np.exp(-((X - tube_x) ** 2 + (Y - tube_y) ** 2) / 1.5)
    return (0.5 + tube + 12 * np.exp(-(X**2 + Y**2) / 1.5 - Z**2 / 0.3))[None].astype(np.float32)


@given(st.integers(0, 999))
def test_the_best_course_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    rewards, start = rng.normal(0, 0.3, (1, 2, 17, 17)).astype(np.float32), rng.integers(17, size=2)
    steps, totals = np.array(list(product(range(-2, 3), repeat=2))), {}
    for first, second in product(steps, repeat=2):
        voxels = np.array([start + first, start + first + second])
        if ((voxels >= 0) & (voxels < 17)).all():
            reward = rewards[0, [0, 1], *voxels.T].sum() - 0.06 * (first @ first + second @ second)
            totals[tuple(voxels @ (17, 1))] = reward
    (sums,), (next_voxels,) = best_courses(rewards)
    first = next_voxels[0, start @ (17, 1)]
    assert sums[*start] == pytest.approx(max(totals.values()), abs=1e-5)
    assert totals[first, next_voxels[1, first]] == pytest.approx(sums[*start], abs=1e-5)


def test_a_bead_lies_on_its_ureter_and_a_node_beside_it():
    (bead,), (node,) = course(column(0.6 * Z)), course(column(5, 0.3 * Z))
    assert len(bead) == FEATURE_COUNTS["course"]
    assert (bead[THROUGH_RIDGES] > 1.9).all() and (node[THROUGH_RIDGES] < 1.9).all()
    assert (node[BESIDE_RIDGES] > 1.9).all() and 4 * node[BESIDE_DISTANCE] == pytest.approx(5, abs=0.3)


@given(st.integers(0, 999))
def test_mirroring_leaves_the_course(seed):
    cubes = np.exp(3 * ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((1, 17, 17, 17)), 1.2))
    np.testing.assert_allclose(course(cubes[:, ::-1].astype("f4")), course(cubes.astype("f4")), atol=1e-4)


@pytest.mark.parametrize("deviation", [0.02, 0.08])
def test_the_noise_is_that_of_the_roots(deviation):
    """A voxel less the mean of six others has 7/6 of their variance, and a median size of 0.674 deviations."""
    cubes = np.random.default_rng(0).normal(1, deviation, (20, 2, 17, 17, 17)) ** 2
    cubes[:, :, :4] = 0  # air is no noise
    figures = noise(cubes)
    assert figures.shape == (20, FEATURE_COUNTS["noise"])
    assert np.exp(2 * (figures[:, 0] - 1)).mean() == pytest.approx(0.674 * deviation * np.sqrt(7 / 6), rel=0.05)
