import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mamip.domain.candidates import Candidates
from mamip.domain.measurements import Measurements
from mamip.imaging.peaks import settle
from mamip.imaging.region import Region
from mamip.outlining.outline import ThresholdOutliner
from tests.support import scans


def outlined(scan, *points_mm, size_mm=15):
    voxels = settle(scan.pet, np.rint(scan.grid.to_index(points_mm)).astype(int), np.array(0.6 * size_mm))
    candidates = Candidates.around(scan.grid, voxels, 1, size_mm)
    return ThresholdOutliner(0.42).outline(scan.pet, candidates, Region.empty(scan.grid))


def measure(scan, region):
    return Measurements.of(region, scan.pet)


@given(st.floats(16, 60), st.floats(2, 40))
def test_unblurred_spheres_are_measured_right(diameter, suv):
    center = (60.3, 48.6, 39.1)
    scan = scans.spheres((center, diameter, suv), spacing=(2, 2, 2.5))
    lesion = measure(scan, outlined(scan, center, size_mm=diameter)[0])
    assert lesion.volume_ml == pytest.approx(np.count_nonzero(scan.suv > 1) * 0.01)
    assert lesion.volume_ml == pytest.approx(np.pi / 6 * diameter**3 / 1000, rel=0.05)
    assert (lesion.suv_max, lesion.suv_mean, lesion.suv_peak) == pytest.approx((suv,) * 3, rel=0.02)
    assert lesion.tla == pytest.approx(lesion.volume_ml * suv, rel=1e-5)
    assert lesion.center_mm == pytest.approx(center, abs=0.4) and not lesion.touches_edge


def test_suv_peak_averages_over_one_millilitre():
    scan = scans.spheres(((20, 20, 20), 8, 10), shape=(80, 80, 80), spacing=0.5, background=1)
    assert measure(scan, Region(scan.grid, np.flatnonzero(scan.suv > 1))).suv_peak == pytest.approx(
        1 + 9 * np.pi / 6 * 0.8**3, rel=0.02
    )


def test_a_lesion_at_the_edge_has_its_visible_volume_and_a_flag():
    scan = scans.spheres(((60, 50, -1), 24, 8))
    lesion = measure(scan, outlined(scan, (60, 50, 0), size_mm=24)[0])
    assert lesion.touches_edge and lesion.suv_peak == pytest.approx(8)
    assert lesion.volume_ml == pytest.approx(np.pi / 12 * 2.4**3, rel=0.05)


@pytest.mark.parametrize("bladder_suv", [5, 7, 12, 60])
def test_no_leak_into_the_bladder(bladder_suv):
    scan = scans.spheres(((45, 50, 40), 56, bladder_suv), ((84, 50, 40), 14, 12), fwhm_mm=7)
    noise = np.random.default_rng(0).normal(1, 0.04, scan.suv.shape).astype(np.float32)
    scan = scans.with_suv(scan, scan.suv * noise)
    lesion = measure(scan, outlined(scan, (84, 50, 40))[0])
    assert 0.9 < lesion.volume_ml < 2.3 and lesion.center_mm.left == pytest.approx(84, abs=2)


def test_neighbours_are_parted_at_their_valley_and_one_peak_is_one_lesion():
    scan = scans.spheres(((50, 50, 40), 14, 14), ((68, 50, 40), 14, 9), fwhm_mm=7)
    first, second, again = outlined(scan, (50, 50, 40), (68, 50, 40), (52, 50, 40))
    assert not len(again) and not len(first & second)
    assert [measure(scan, voxels).center_mm.left for voxels in (first, second)] == pytest.approx([50, 68], abs=1.5)


@pytest.mark.parametrize("boxes_mm", [60, 12])
def test_a_large_uneven_lesion_is_outlined_whole(boxes_mm):
    scan = scans.spheres(((60, 50, 40), 60, 10), fwhm_mm=6)
    texture = scans.gaussian_filter(np.random.default_rng(0).normal(size=scan.suv.shape), 1.5)
    scan = scans.with_suv(scan, (scan.suv * np.exp(0.13 * texture / texture.std())).astype(np.float32))
    assert len(outlined(scan, (60, 50, 40), size_mm=boxes_mm)[0]) * scan.grid.voxel_ml == pytest.approx(113, rel=0.2)


def test_a_faint_spot_does_not_take_the_liver_with_it():
    liver = scans.spheres(((100, 100, 100), 150, 5), shape=(66, 66, 66), spacing=3.0, fwhm_mm=6)
    scan = scans.with_spot(liver, (110, 100, 90), 4, 14)
    assert len(outlined(scan, (110, 100, 90))[0]) * scan.grid.voxel_ml < 10


def noisy(scan, seed, sigma, strength):
    noise = scans.gaussian_filter(np.random.default_rng(seed).normal(size=scan.suv.shape), sigma)
    return scans.with_suv(scan, scan.suv * np.exp(strength * noise / noise.std()))


def test_noise_rarely_leaves_a_hole_in_a_mass():
    scan = scans.spheres(((60, 50, 40), 64, 6), fwhm_mm=6)
    core = np.flatnonzero(scans.ball(scan.grid, (60, 50, 40), 54))
    regions = [outlined(noisy(scan, seed, 0.8, 0.28), (60, 50, 40), size_mm=64)[0] for seed in range(40)]
    holes = [np.count_nonzero(~region.holds(core)) for region in regions]
    assert max(holes) <= len(core) / 5000 and holes.count(0) >= 30
    assert [region.volume_ml for region in regions] == pytest.approx([137] * 40, rel=0.12)


def test_a_spot_on_the_livers_edge_does_not_take_the_liver():
    liver = scans.spheres(((100, 100, 100), 150, 5), shape=(66, 66, 66), spacing=3.0, fwhm_mm=6)
    scan = scans.with_spot(liver, (171, 100, 100), 3, 16)
    assert 0.3 < len(outlined(scan, (171, 100, 100))[0]) * scan.grid.voxel_ml < 10


def test_a_noisy_mass_is_mostly_one_lesion_and_its_neighbour_another():
    scan, right = scans.spheres(((45, 50, 40), 56, 6), ((92, 50, 40), 20, 8), fwhm_mm=6), []
    for seed in range(100):
        points = (30, 50, 40), (60, 50, 40), (45, 35, 40), (45, 65, 40), (92, 50, 40)
        *parts, neighbour = outlined(noisy(scan, seed, 1.0, 0.25), *points)
        whole = [part.volume_ml for part in parts if len(part)] == pytest.approx([92], rel=0.25)
        right.append(whole and len(neighbour) > 0 and abs(neighbour.center_mm[0] - 92) < 5)
    assert np.mean(right) >= 0.95
