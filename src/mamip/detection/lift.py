"""From boxes on the views to candidates in the volume, by the depth of the maxima."""

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.views import Boxes, Views
from mamip.models.card import LiftTuning


def depth_vote(pet: Image, views: Views, boxes: Boxes, tuning: LiftTuning) -> Candidates:
    """Each box votes for the peak at the depth of its maximum."""
    camera = views.camera
    boxes = boxes[boxes.view < camera.unique]
    if not len(boxes):
        return Candidates.empty()
    row, column = _box_maxima(views.mips, boxes)
    voxels = camera.unproject(boxes.view, column, row, views.depths_mm[boxes.view, row, column])
    voxels = settle(pet, voxels, reach_mm(views, boxes))
    leaders, group = group_peaks(pet, voxels)
    candidates = tally(pet, views, voxels[leaders], boxes, group)
    return candidates[candidates.score >= tuning.threshold]


def tally(pet: Image, views: Views, peaks: np.ndarray, boxes: Boxes, voted_for: np.ndarray) -> Candidates:
    """The peaks that have a vote, each box being one. A score is the mean of the best third of the views."""
    camera = views.camera
    votes = np.zeros((len(peaks), camera.unique))
    np.maximum.at(votes, (voted_for, boxes.view), boxes.score)
    score = np.sort(votes)[:, -max(1, camera.unique // 3) :].mean(1)
    weight, size_mm = (
        np.bincount(voted_for, own, len(peaks)) for own in (boxes.score, boxes.score * _sizes_mm(views, boxes))
    )
    return Candidates.around(pet.grid, peaks, score, size_mm / np.maximum(weight, 1e-9))


def reach_mm(views: Views, boxes: Boxes) -> np.ndarray:
    """How far from where each box points its peak may lie."""
    return np.maximum(0.6 * _sizes_mm(views, boxes), 9)


def _sizes_mm(views: Views, boxes: Boxes) -> np.ndarray:
    return (boxes.corners[:, 2:] - boxes.corners[:, :2]).max(1) * views.camera.pixel_mm


def _box_maxima(mips: np.ndarray, boxes: Boxes) -> np.ndarray:
    """The rows and columns of the maximum of each box's middle, since its rim may show a hotter neighbour."""
    corners = boxes.corners.astype(float)
    inset = 0.3 * (corners[:, 2:] - corners[:, :2])
    firsts = np.minimum((corners[:, :2] + inset).astype(int), np.array(mips.shape[:0:-1]) - 1)
    places = []
    for view, (left, top), (right, bottom) in zip(
        boxes.view, firsts.tolist(), (corners[:, 2:] - inset).astype(int).tolist()
    ):
        middle = mips[view, top : bottom + 1, left : right + 1]
        row, column = divmod(int(middle.argmax()), middle.shape[1])
        places.append((top + row, left + column))
    return np.array(places).T
