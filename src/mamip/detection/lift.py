"""From boxes on the views to candidates in the volume, by the depth of the maxima."""

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.views import Boxes, Views
from mamip.models.card import LiftTuning
from mamip.plumbing.jit import kernel


def depth_vote(pet: Image, views: Views, boxes: Boxes, tuning: LiftTuning) -> Candidates:
    """Each box votes for the peak at the depth of its maximum."""
    camera = views.camera
    boxes = boxes[boxes.view < camera.unique]
    if not len(boxes):
        return Candidates.empty()
    row, column = _box_maxima(views.mips, boxes.view, boxes.corners.astype(float))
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


@kernel
def _box_maxima(mips: np.ndarray, view: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maximum of each box's middle half, since its rim may show a hotter neighbour."""
    rows, columns = np.empty(len(view), np.int64), np.empty(len(view), np.int64)
    for n in range(len(view)):
        left, top, right, bottom = corners[n]
        inset_x, inset_y = (right - left) * 0.3, (bottom - top) * 0.3
        best = -1.0
        for row in range(int(top + inset_y), min(int(bottom - inset_y) + 1, mips.shape[1])):
            for column in range(int(left + inset_x), min(int(right - inset_x) + 1, mips.shape[2])):
                if mips[view[n], row, column] > best:
                    best, rows[n], columns[n] = mips[view[n], row, column], row, column
    return rows, columns
