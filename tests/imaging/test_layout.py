"""The helpers for memory order, against plain NumPy."""

from itertools import permutations

import nibabel
import numpy as np
import pytest

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.layout import clear_below_zero, laid_upright, slabs_of, sparse_zeros
from mamip.imaging.projection import project
from mamip.io.nifti import write_nifti


def blob(seed, shape=(9, 11, 70)):
    """Make random values in a random box, with zeros round it."""
    rng, values = np.random.default_rng(seed), np.zeros(shape, np.float32)
    box = tuple(slice(rng.integers(3), size - rng.integers(3)) for size in shape)
    values[box] = rng.gamma(1, 2, shape)[box] * (rng.random(shape) < 0.7)[box]
    return values


@pytest.mark.parametrize(("seed", "axes"), list(enumerate(permutations(range(3)))))
def test_slabs_in_any_axis_order_are_joined_upright(seed, axes):
    values, affine = np.asfortranarray(blob(seed)), np.eye(4)
    values[0, -1, 40] = np.nan
    affine[:3, :3] = np.eye(3)[list(axes)] * np.random.default_rng(seed).choice([-2, 2], 3)
    joined = laid_upright(slabs_of(values), grid := Grid(values.shape, affine), np.float32)
    assert np.array_equal(joined, values, equal_nan=True)
    assert Image(joined, grid).upright().values.flags.c_contiguous


def test_clearing_leaves_only_finite_values_from_a_positive_zero_up():
    values = np.array([-0.0, -3, np.nan, -np.nan, np.inf, -np.inf, 1e-40, 2], np.float32).reshape(2, 2, 2)
    assert clear_below_zero(values) == 4
    assert values.tobytes() == np.array([0, 0, 0, 0, 0, 0, 1e-40, 2], np.float32).tobytes()


@pytest.mark.parametrize("values", [blob(0), np.asfortranarray(blob(1))[::-1], blob(2)[:, ::-1], 0 * blob(3)])
def test_nibabel_reads_what_was_written_from_any_memory_order(values, tmp_path):
    write_nifti(Image(values, Grid.aligned(values.shape, 2)), tmp_path / "volume.nii.gz")
    assert np.array_equal(nibabel.load(tmp_path / "volume.nii.gz").get_fdata(), values)


@pytest.mark.parametrize("seed", range(4))
def test_a_view_of_the_body_projects_as_its_copy_does(seed):
    pet = Image(blob(seed), Grid.aligned((9, 11, 70), 4))
    box = tuple(slice(used.min(), used.max() + 1) for used in np.nonzero(pet.values > 0.15))
    assert np.array_equal(pet.without_air.values, pet.values[box]) and np.shares_memory(
        pet.body_view.values, pet.values
    )
    assert np.array_equal(project(pet.body_view, 6).mips, project(pet.without_air, 6).mips)


def test_sparse_zeros_can_be_written_and_may_be_empty():
    values = sparse_zeros((3, 4, 5), np.int32)
    values[1, 2, 3] = 7
    assert values.sum() == 7 and sparse_zeros(0, bool).shape == (0,)
