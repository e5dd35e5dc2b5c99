import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mamip import Grid, Image, Region
from mamip.domain.measurements import Diameters
from mamip.imaging.warp import Warp, pulled
from tests.support import scans

SEEDS = st.integers(0, 9999)


def random_image(rng):
    shape = rng.integers(2, 14, 3)
    return Image(rng.random(shape, np.float32), Grid.aligned(shape, rng.uniform(1, 5, 3), rng.normal(0, 4, 3)))


@given(SEEDS, st.sampled_from(["nearest", "linear"]), st.booleans())
def test_resampling_and_sampling_against_scipy(seed, interpolation, turned):
    rng = np.random.default_rng(seed)
    image, grid = random_image(rng), random_image(rng).grid
    grid.affine[:3, :3] = Rotation.from_rotvec(turned * rng.normal(0, 0.4, 3)).as_matrix() @ grid.affine[:3, :3]
    at, order = image.grid.to_index(grid.points_mm()).T, int(interpolation == "linear")
    expected = ndimage.map_coordinates(image.values, at, order=order, mode="grid-constant", cval=-2)
    np.testing.assert_allclose(image.resample(grid, interpolation, -2).values.ravel(), expected, atol=1e-4)
    expected = ndimage.map_coordinates(image.values, at, order=1, mode="nearest")
    np.testing.assert_allclose(image.sample(grid.points_mm()), expected, atol=1e-4)


@given(SEEDS)
def test_means_keep_the_activity(seed):
    rng = np.random.default_rng(seed)
    image, mm = random_image(rng), rng.uniform(5, 9)
    coarse = image.resample(Grid.aligned((22, 22, 22), mm, (-30, -30, -30)), "mean")
    assert coarse.values.sum() * coarse.grid.voxel_ml == pytest.approx(
        image.values.sum() * image.grid.voxel_ml, rel=1e-4
    )


@given(SEEDS)
def test_runs_give_their_region_back(seed):
    image = random_image(np.random.default_rng(seed))
    region = Region(image.grid, np.flatnonzero(image.values >= np.median(image.values)))
    assert Region.of_runs(image.grid, region.runs()) == region


@pytest.mark.parametrize("runs", [[], [1], [-1, 2], [7, 2], [0, 2**40], [3, 0]])
def test_damaged_runs_are_refused(runs):
    with pytest.raises(ValueError, match="they"):
        Region.of_runs(Grid.aligned((2, 2, 2), 1), runs)


@given(st.floats(0, 3.14))
def test_the_diameters_of_an_ellipsoid(angle):
    grid = Grid.aligned((70, 70, 30), (1, 1, 2), (-35, -35, -29))
    radius = np.linalg.norm(grid.points_mm() @ Rotation.from_euler("z", angle).as_matrix() / (30, 12, 20), axis=1)
    assert list(vars(Diameters.of(Region(grid, np.flatnonzero(radius <= 1)))).values()) == pytest.approx(
        [60, 24, 40], abs=2
    )


def test_a_warp_pulls_an_image_and_leads_back():
    scan = scans.spheres(((60, 50, 40), 20, 9))
    points_mm = scan.grid.points_mm()
    warp = Warp.through(scan.grid, points_mm + 6 * np.sin(points_mm[:, ::-1] / 40))
    np.testing.assert_allclose(warp.back(warp(points_mm[::97])), points_mm[::97], atol=0.01)
    np.testing.assert_allclose(pulled(scan.pet, warp).ravel(), scan.pet.sample(warp(points_mm)), atol=1e-3)
