import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage

from mamip import Grid
from mamip.detection.boxes import visible_boxes
from mamip.imaging.image import Image
from mamip.imaging.projection import project
from mamip.imaging.smooth import smooth
from tests.support import scans

sizes = st.tuples(*[st.integers(2, 14)] * 3)


def plain_view(scan, angle, columns):
    """Sample the whole rotated volume with SciPy. The slices are one pixel apart."""
    dx, dy, pixel = scan.grid.spacing_mm
    nx, ny, nz = scan.grid.shape
    along = np.arange(-60, 61) * min(dx, dy)
    z, u, t = np.meshgrid(np.arange(nz)[::-1], (np.arange(columns) - columns // 2) * pixel, along, indexing="ij")
    x = (u * np.cos(angle) - t * np.sin(angle)) / dx + (nx - 1) / 2
    y = (u * np.sin(angle) + t * np.cos(angle)) / dy + (ny - 1) / 2
    return ndimage.map_coordinates(scan.values, [x, y, z], order=1, mode="grid-constant"), along


@given(sizes, st.floats(2, 5), st.floats(2, 5), st.sampled_from([5, 12]))
@example((4, 10, 4), 4.526000283254189, 4.526000283254189, 12)  # a ray ends a rounding error inside the edge
def test_against_scipy(shape, dx, dy, count):
    scan = Image(np.random.default_rng(0).random(shape, np.float32), Grid.aligned(shape, (dx, dy, 3)))
    views = project(scan, count)
    for view in range(count):
        rays, along = plain_view(scan, 2 * np.pi * view / count, views.camera.columns)
        np.testing.assert_allclose(views.mips[view], rays.max(2), atol=1e-5)
        at_depth = np.take_along_axis(rays, np.abs(along - views.depths_mm[view][..., None]).argmin(2)[..., None], 2)
        np.testing.assert_allclose(at_depth[..., 0], rays.max(2), atol=1e-5)


@pytest.mark.parametrize("voxel", [(0, 0, 0), (29, 0, 9), (0, 19, 4), (29, 19, 9), (11, 7, 3)])
def test_no_corner_is_cut_off_and_the_depth_leads_back(voxel):
    suv = np.zeros((30, 20, 10), np.float32)
    suv[voxel] = 10
    views = project(Image(suv, Grid.aligned(suv.shape, (4, 4, 5))))
    row, column = np.unravel_index(views.mips.reshape(36, -1).argmax(1), views.mips.shape[1:])
    view = np.arange(36)
    assert (views.mips[view, row, column] > 2).all()
    assert np.abs(views.camera.unproject(view, column, row, views.depths_mm[view, row, column]) - voxel).max() <= 1


def test_the_patients_left_and_head_are_on_the_right_and_top_from_the_front():
    mip = project(scans.spheres(((100, 50, 70), 10, 9)).pet).mips[0]
    row, column = np.unravel_index(mip.argmax(), mip.shape)
    assert column > mip.shape[1] / 2 and row < mip.shape[0] / 2


def test_a_lesion_behind_the_bladder_has_a_box_from_the_side_alone():
    scan = scans.spheres(((60, 30, 40), 50, 30), ((60, 80, 40), 15, 6))
    boxes, lesions = visible_boxes(project(scan.pet), Image((scan.suv == 6).astype(np.uint8), scan.grid))
    assert not {0, 18} & set(boxes.view) and set(lesions) == {1}
    ((left, top, right, bottom),) = boxes.corners[boxes.view == 9]
    assert (right - left, bottom - top) == pytest.approx((5, 5), abs=1)
    assert (boxes.corners[:, 2] - boxes.corners[:, 0]).min() < 4


@given(sizes, st.floats(0, 2))
def test_smoothing_against_scipy(shape, sigma):
    volume, sigmas = np.random.default_rng(0).random(shape, np.float32), np.array([sigma, 1, 0.4])
    expected = ndimage.gaussian_filter(volume, sigmas, mode="nearest", truncate=3)
    np.testing.assert_allclose(smooth(volume, sigmas), expected, atol=1e-5)


@given(sizes, st.floats(1, 5), st.floats(-6, 6), st.sampled_from(["linear", "nearest"]))
def test_resampling_against_scipy(shape, spacing, shift, interpolation):
    image = Image(np.random.default_rng(0).random(shape, np.float32), Grid.aligned(shape, (2, 3, 4), (5, 0, -9)))
    grid = Grid.aligned((9, 8, 7), spacing, (5.013 + shift, 0.017, -9.011))
    at = np.moveaxis(image.grid.to_index(grid.to_world(np.indices(grid.shape).transpose(1, 2, 3, 0))), 3, 0)
    expected = ndimage.map_coordinates(image.values, at, order=interpolation == "linear", mode="grid-constant", cval=-3)
    np.testing.assert_allclose(image.resample(grid, interpolation, outside=-3).values, expected, atol=1e-4)
