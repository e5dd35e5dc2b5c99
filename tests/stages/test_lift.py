from dataclasses import replace

import numpy as np
import pytest

from mamip.detection.boxes import visible_boxes
from mamip.detection.familiarity import unfamiliar
from mamip.detection.view_finder import lift_function
from mamip.imaging.projection import project
from mamip.imaging.views import Boxes
from mamip.models.card import LiftTuning, Model
from tests.support import scans

CENTERS = [(24, 20, 20), (90, 70, 20), (60, 80, 60)]


@pytest.mark.parametrize(("method", "threshold"), [("depth", 0.4), ("backproject", 0.5), ("osem", 0.2)])
def test_true_boxes_lift_to_their_lesions(method, threshold):
    lift, tuning = lift_function(method), LiftTuning(threshold=threshold, subsets=2)
    scan = scans.spheres(((60, 30, 60), 40, 40), *((center, 12, 8) for center in CENTERS), fwhm_mm=6)
    labels = sum(number * scans.ball(scan.grid, center, 12) for number, center in enumerate(CENTERS, 1))
    views = project(scan)
    candidates = lift(scan, views, visible_boxes(views, labels)[0], tuning)
    assert sorted(labels[tuple(candidates.voxels.T)]) == [1, 2, 3]
    assert ((candidates.score > 0.4) & (candidates.score <= 1)).all()
    assert not len(lift(scan, views, Boxes.join([]), tuning))


def test_scans_unlike_the_training_data_are_told():
    training, scan = Model.open().card.training, scans.body().scan
    noise = np.random.default_rng(0).lognormal(0, 1.1, scan.suv.shape).astype(np.float32)
    assert not unfamiliar(scan, training)
    assert "DOTA" in unfamiliar(replace(scan, tracer="Ga-68 DOTATATE"), training)[0]
    assert "noise" in " ".join(unfamiliar(replace(scan, suv=scan.suv * noise), training))
    assert "pattern" in unfamiliar(replace(scan, suv=np.minimum(scan.suv, 1.2)), training)[0]
