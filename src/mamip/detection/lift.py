"""From boxes on the views to candidates in the volume, by the depth of the maxima."""

import numpy as np

from mamip.domain.candidates import LEAST_SIDE_MM, Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.views import Boxes, Views
from mamip.models.card import LiftTuning

_PULL_TO_PEAK = 0.02
"""Settles the depth of a cuboid that is seen from one side only."""
_FACING = 32
"""The power of the cosine that weighs a view by how squarely it faces a side."""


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
    return Candidates(peaks, score, size_mm / np.maximum(weight, 1e-9), _cuboids(views, peaks, boxes, voted_for))


def _cuboids(views: Views, peaks: np.ndarray, boxes: Boxes, voted_for: np.ndarray) -> np.ndarray:
    """What each peak's boxes enclose. The middle fits all of them, and each side those that face it."""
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
    """How far from where each box points its peak may lie."""
    return np.maximum(0.6 * _sizes_mm(views, boxes), 9)


def _sizes_mm(views: Views, boxes: Boxes) -> np.ndarray:
    return boxes.sides.max(1) * views.camera.pixel_mm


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
