"""From contours to voxels and back, wherever the slices fall."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from scipy.spatial.transform import Rotation

from mamip import Grid, Region
from mamip.imaging.contours import contours_on, trace
from mamip.imaging.filling import Filler
from tests.support import dicom, scans

CENTER = np.array([61.0, 58.0, 70.0])
grids = st.builds(lambda mm, dz: Grid.aligned((60, 60, 80), (mm, mm, dz)), st.floats(2, 5.5), st.floats(2, 5))


def filled(contours, grid):
    parts, beyond = Filler(contours, grid, np.empty((0, 3))).fill()
    assert beyond == pytest.approx(0, abs=1e-3)
    return parts


@settings(max_examples=150)
@given(grids, st.floats(1, 6), st.floats(0.01, 0.99), st.floats(0.2, 3), st.floats(14, 30))
def test_a_ball_on_any_planes_keeps_its_volume_and_stays_one_lesion(grid, step, offset, degrees, radius):
    heights = [z for z in (np.arange(-40, 40) + offset) * step if abs(z) < radius - 0.05]
    flat = [dicom.circles((0, 0), np.sqrt(radius**2 - z**2), [z])[0] for z in heights]
    turn = Rotation.from_euler("xy", [degrees, -degrees / 2], degrees=True)
    (region,) = filled([turn.apply(contour) + CENTER for contour in flat], grid)
    assert region.volume_ml == pytest.approx(4 / 3 * np.pi * radius**3 / 1000, rel=0.05)
    assert (np.abs(region.center_mm - CENTER) < grid.spacing_mm / 2).all()


@given(st.floats(0, 3.27))
def test_a_cylinder_has_one_volume_at_every_offset(offset):
    (region,) = filled(
        dicom.circles((60, 60), 15, 40 + offset + 3 * np.arange(8)), Grid.aligned((30,) * 3, (4, 4, 3.27))
    )
    assert region.volume_ml == pytest.approx(np.pi * 1.5**2 * 2.4, rel=0.08)


@given(grids, st.lists(st.sampled_from([2.5, 3, 5]), min_size=5, max_size=10))
def test_uneven_gaps_do_not_cut_a_lesion(grid, gaps):
    (region,) = filled(dicom.circles((60, 60), 15, 40.3 + np.cumsum([0, *gaps])), grid)
    assert region.volume_ml == pytest.approx(np.pi * 0.225 * (sum(gaps) + (gaps[0] + gaps[-1]) / 2), rel=0.05)


def test_two_lesions_of_one_structure_stay_two():
    heights = np.r_[20.5 + 3 * np.arange(4), 50.5 + 3 * np.arange(4)]
    parts = filled(dicom.circles((60, 60), 10, heights), Grid.aligned((30,) * 3, 4))
    assert [part.volume_ml for part in parts] == pytest.approx([np.pi * 1.2] * 2, rel=0.03)


@given(grids, st.floats(0.6, 2.5), st.floats(0, 1), st.floats(0, 3))
def test_contours_on_other_planes_enclose_the_volume_without_a_gap(grid, step, offset, degrees):
    region = Region(grid, np.flatnonzero(scans.ball(grid, CENTER, 36)))
    turn = Rotation.from_euler("x", degrees, degrees=True)
    contours = contours_on(region, turn.apply([0, 0, 1]), (np.arange(250) + offset) * step)
    planes, areas = np.unique([index for index, _ in contours]), []
    for _, points in contours:
        x, y, _ = turn.inv().apply(points).T
        areas.append((x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)
    assert (np.diff(planes) == 1).all() and abs(sum(areas)) * step / 1000 == pytest.approx(region.volume_ml, rel=0.06)


@given(st.integers(0, 9999))
def test_traced_contours_enclose_exactly_the_mask(seed):
    mask = np.random.default_rng(seed).random((7, 8)) < 0.55
    centers = np.indices(mask.shape).reshape(2, -1).T
    crossings = sum(Polygon(polygon).contains_points(centers).astype(int) for polygon in trace(mask))
    np.testing.assert_array_equal(crossings % 2, mask.ravel())
