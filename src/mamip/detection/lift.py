"""From boxes on the views to candidates in the volume, by the depth of the maxima."""

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.views import Boxes, Views
from mamip.models.card import LiftTuning
from mamip.plumbing.jit import kernel


def depth_vote(pet: Image, views: Views, boxes: Boxes, tuning: LiftTuning) -> Candidates:
    """Each box votes for the peak at the depth of its maximum. A score is the mean of the best third of the views."""
    camera = views.camera
    boxes = boxes[boxes.view < camera.unique]
    if not len(boxes):
        return Candidates.empty()
    row, column = _box_maxima(views.mips, boxes.view, boxes.corners.astype(float))
    size_mm = (boxes.corners[:, 2:] - boxes.corners[:, :2]).max(1) * camera.pixel_mm
    voxels = camera.unproject(boxes.view, column, row, views.depths_mm[boxes.view, row, column])
    voxels = settle(pet, voxels, np.maximum(0.6 * size_mm, 9))
    leaders, group = group_peaks(pet, voxels)
    votes = np.zeros((len(leaders), camera.unique))
    np.maximum.at(votes, (group, boxes.view), boxes.score)
    score = np.sort(votes)[:, -max(1, camera.unique // 3) :].mean(1)
    size = np.bincount(group, size_mm * boxes.score) / np.bincount(group, boxes.score)
    return Candidates.around(pet.grid, voxels[leaders], score, size)[score >= tuning.threshold]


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
