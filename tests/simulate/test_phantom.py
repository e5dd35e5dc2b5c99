from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from mamip import Grid
from mamip.simulate import simulate
from mamip.simulate.body import Body
from mamip.simulate.lesions import PlannedLesion, Planter, draw_size
from mamip.simulate.scanner import Scanner
from tests.support import scans


def test_a_seed_gives_one_scan():
    again = simulate(1, scans.QUICK, 3)
    assert again.pet.digest == scans.body(1).pet.digest != scans.body(2).pet.digest
    np.testing.assert_array_equal(again.labels.values, scans.body(1).labels.values)


def test_lesions_follow_the_papers_distributions():
    rng = np.random.default_rng(0)
    drawn = np.array([draw_size(rng) for _ in range(20000)])
    assert drawn.mean(0) == pytest.approx((13, 7.3), rel=0.05)
    assert drawn.std(0) == pytest.approx((10, 10.4), rel=0.12)


def test_each_label_is_a_visible_lesion_with_a_site():
    labelled = simulate(3, replace(scans.QUICK, liver_cov=(0, 0), min_suv=2), 12)
    lesions = labelled.regions
    assert list(lesions) == list(labelled.sites) == list(range(1, 13))
    for region in lesions.values():
        values = labelled.pet.at(region.voxels)
        assert values.max() >= 1.8 and values.min() >= 0.38 * values.max()


@pytest.mark.parametrize(("tracer", "liver"), [("dcfpyl", 5.0), ("psma-1007", 11.7)])
def test_the_liver_is_on_the_right_with_its_tracers_uptake(tracer, liver):
    found = []
    for seed in range(8):
        scan = simulate(seed, replace(scans.QUICK, tracers=(tracer,)), 0).study
        i, j, k = scan.grid.to_index((-85, -5, 310)).astype(int)
        found.append(np.median(scan.suv[i - 3 : i + 3, j - 3 : j + 3, k - 3 : k + 3]))
    assert np.mean(found) == pytest.approx(liver, rel=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_a_deformed_body_leads_back_to_the_reference(seed):
    rng = np.random.default_rng(seed)
    body, points = Body(rng, (0.9, 1.12), deformed_mm=10), rng.uniform(-150, 500, (200, 3))
    np.testing.assert_allclose(body.to_reference(body.from_reference(points)), points, atol=0.5)
    assert (
        np.linalg.lstsq(np.c_[points, np.ones(200)], body.from_reference(points))[1].min() > 1
    )  # no affine map does it


def test_a_necrotic_mass_is_labelled_as_a_shell():
    grid = Grid.aligned((50, 50, 50), 3.0)
    scanner = Scanner(grid, np.full(3, 6.0), 0, 0, 1, True)
    hollows = []
    for core in (0, 0.6):
        planter = Planter(np.full(grid.shape, 0.5, np.float32), scanner, np.random.default_rng(1), 2, 2.5)
        assert planter.plant(PlannedLesion("bone", np.full(3, 75.0), 100, 10, core=core))
        hollows.append((ndimage.binary_fill_holes(planter.labels).sum() / planter.labels.sum()) - 1)
    assert hollows[0] < 0.03 and 0.08 < hollows[1] < 0.6**3 / (1 - 0.6**3)  # the blur narrows the core
