"""This module lifts boxes on the views to candidates in the volume, using the depth of each MIP's maxima."""

import numpy as np

from mamip.domain.candidates import LEAST_SIDE_MM, Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.views import Boxes, Views
from mamip.models.card import LiftTuning

_PULL_TO_PEAK = 0.02
"""This weak pull towards the peak settles the depth of a cuboid that is seen from one side only."""
_FACING = 32
"""A view is weighted by how squarely it faces a side, as the cosine to this power."""


def depth_vote(pet: Image, views: Views, boxes: Boxes, tuning: LiftTuning) -> Candidates:
    """Find candidates by letting each box vote for the PET's peak at the depth of the box's maximum."""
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
    """Make a candidate of each peak from the boxes that voted for it, scored by the mean of the best third of views."""
    camera = views.camera
    votes = np.zeros((len(peaks), camera.unique))
    np.maximum.at(votes, (voted_for, boxes.view), boxes.score)
    score = np.sort(votes)[:, -max(1, camera.unique // 3) :].mean(1)
    weight, size_mm = (
        np.bincount(voted_for, weights, len(peaks)) for weights in (boxes.score, boxes.score * _sizes_mm(views, boxes))
    )
    return Candidates(peaks, score, size_mm / np.maximum(weight, 1e-9), _cuboids(views, peaks, boxes, voted_for))


def _cuboids(views: Views, peaks: np.ndarray, boxes: Boxes, voted_for: np.ndarray) -> np.ndarray:
    """Fit a cuboid to each peak's boxes. All of them place its middle, and those that face a side give its length."""
    camera, grid = views.camera, views.camera.grid

    def mean(values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
        weights = boxes.score * weights + 1e-12
        return np.bincount(voted_for, weights * values, len(peaks)) / np.bincount(voted_for, weights, len(peaks))

    peak_pixels = np.array(camera.project(peaks)[:2])[:, boxes.view, voted_for]
    right, down = (boxes.middles.T - peak_pixels) * camera.pixel_mm
    width, height = boxes.sides.T * camera.pixel_mm
    across = np.cos(camera.angles[boxes.view]), np.sin(camera.angles[boxes.view])
    normal = np.array([[mean(a * b) for a in across] for b in across]).T + _PULL_TO_PEAK * np.eye(2)
    shift = np.linalg.solve(normal, np.array([mean(a * right) for a in across]).T[..., None])[..., 0]
    middles = peaks + np.c_[shift, -mean(down)] / grid.spacing_mm
    sides_mm = np.array([*(mean(width, a**_FACING) for a in across), mean(height)]).T
    halves = np.maximum(sides_mm, LEAST_SIDE_MM) / 2 / grid.spacing_mm - 0.5
    ends = np.stack([np.minimum(middles - halves, peaks), np.maximum(middles + halves, peaks)], 1)
    return np.rint(ends).astype(np.int64).clip(0, np.array(grid.shape) - 1)


def reach_mm(views: Views, boxes: Boxes) -> np.ndarray:
    """Return how far each box's peak may lie from the point at which the box aims."""
    return np.maximum(0.6 * _sizes_mm(views, boxes), 9)


def _sizes_mm(views: Views, boxes: Boxes) -> np.ndarray:
    return boxes.sides.max(1) * views.camera.pixel_mm


def _box_maxima(mips: np.ndarray, boxes: Boxes) -> np.ndarray:
    """Return the row and column of the maximum in each box's middle, since its rim may show a hotter neighbour."""
    corners = boxes.corners.astype(float)
    inset = 0.3 * (corners[:, 2:] - corners[:, :2])
    firsts = np.minimum((corners[:, :2] + inset).astype(int), np.array(mips.shape[:0:-1]) - 1)
    maxima = []
    for view, (left, top), (right, bottom) in zip(
        boxes.view, firsts.tolist(), (corners[:, 2:] - inset).astype(int).tolist()
    ):
        middle = mips[view, top : bottom + 1, left : right + 1]
        row, column = divmod(int(middle.argmax()), middle.shape[1])
        maxima.append((top + row, left + column))
    return np.array(maxima).T
