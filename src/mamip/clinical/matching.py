"""This module links the lesions of two registered scans."""

from collections.abc import Callable

import numpy as np

from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.imaging.region import FACES, label_map
from mamip.imaging.warp import Warp

_SPREADS_MM = (16, 12, 9, 7)
_TOGETHER_MM, _DRIFT_MM = 90.0, 9.0
"""Lesions move together over about the one distance, by about the other."""
_LINK_MM, _LONE_LINK_MM = 18.0, 46.0
"""A lesion's partner may lie this far away among many lesions, and this far where the lesion is alone."""
_INSIDE, _POINTS, _SLACK_MM = 0.4, 60, 8
"""A lesion lies within another by this share of so many of its points, if need be once it is moved this far."""


def _centers(lesions: list[Lesion]) -> np.ndarray:
    return np.reshape([lesion.center_mm for lesion in lesions], (-1, 3))


def _radii_mm(lesions: list[Lesion]) -> np.ndarray:
    return np.cbrt([239 * lesion.volume_ml for lesion in lesions])


def _distances(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    return np.linalg.norm(fixed[:, None] - moving, axis=2)


def refined(warp: Warp, fixed: list[Lesion], moving: list[Lesion]) -> Warp:
    """Draw a warp towards the lesions' likely partners, as a Gaussian process. One lesion alone moves it little."""
    if not fixed or not moving:
        return warp
    source, targets = _centers(fixed), _centers(moving)
    radii = _radii_mm(fixed)[:, None], _radii_mm(moving)
    kernel, start = np.exp(-0.5 * (_distances(source, source) / _TOGETHER_MM) ** 2), warp(source)
    alike, drift = np.exp(-0.5 * (np.log(radii[0] / radii[1]) / 0.4) ** 2), np.zeros_like(source)
    for spread_mm in _SPREADS_MM:
        spread = spread_mm + 0.15 * (radii[0] + radii[1])
        belief = alike * np.exp(-0.5 * (_distances(start + drift, targets) / spread) ** 2)
        belief /= np.maximum(belief.sum(0) + belief.sum(1, keepdims=True) - belief, 0) + 0.08
        sure = belief.sum(1) + 1e-6
        noise = (spread_mm + 0.3 * radii[0][:, 0]) ** 2 / sure**2 / _DRIFT_MM**2
        pulls = np.linalg.solve(
            kernel + np.diag(noise), belief @ targets / sure[:, None] - start * (1 - 1e-6 / sure)[:, None]
        )
        drift = kernel @ pulls
    fine = warp.grid
    grid = fine.part(np.array(fine.shape) // 3 + 2, 3)
    points_mm = grid.points_mm()
    squares = (points_mm**2).sum(1)[:, None] + (source**2).sum(1) - 2 * points_mm @ source.T
    return Warp.through(grid, warp(points_mm) + np.exp(-0.5 * squares / _TOGETHER_MM**2) @ pulls)


def link(warp: Warp, fixed: Reading, moving: Reading) -> set[tuple[int, int]]:
    """Pair each lesion's id with its nearest partner's, and with that of a lesion which it lies mostly within."""
    if not fixed.lesions or not moving.lesions:
        return set()
    from scipy.optimize import linear_sum_assignment

    source, targets = warp(_centers(fixed.lesions)), _centers(moving.lesions)
    radii, distances = (_radii_mm(fixed.lesions)[:, None], _radii_mm(moving.lesions)), _distances(source, targets)
    neighbours = np.minimum((distances < _TOGETHER_MM).sum(0), (distances < _TOGETHER_MM).sum(1, keepdims=True))
    reach = np.interp(neighbours, (1, 8), (_LONE_LINK_MM, _LINK_MM)) + 0.4 * (radii[0] + radii[1])
    cost = (distances / reach) ** 2 + 0.25 * np.log(radii[0] / radii[1]) ** 2 * (distances > 0.5 * np.maximum(*radii))
    nearest = [pair for pair in zip(*linear_sum_assignment(np.minimum(cost, 1))) if cost[pair] < 1]
    links = {(fixed.lesions[i].id, moving.lesions[j].id) for i, j in nearest}
    paired = [{pair[side] for pair in links} for side in (0, 1)]
    links |= _within(fixed, moving, warp, paired[0])
    return links | {(first, second) for second, first in _within(moving, fixed, warp.back, paired[1])}


def _within(
    fixed: Reading, moving: Reading, mapped: Callable[[np.ndarray], np.ndarray], paired: set[int]
) -> set[tuple[int, int]]:
    """Pair each lesion that has no partner with the one that it has merged into or split from."""
    labels, links = label_map(moving.study.grid, moving.regions()), set()
    for lesion in (lesion for lesion in fixed.lesions if lesion.id not in paired):
        voxels = lesion.region.voxels[:: max(1, len(lesion.region) // _POINTS)]
        points_mm = mapped(fixed.study.grid.to_world(voxels))
        for slack_mm in ((0, 0, 0), *(_SLACK_MM * FACES)):
            there = labels.grid.nearest_voxels(points_mm + slack_mm)
            ids, counts = np.unique(labels.at(there[labels.grid.contains(there)]), return_counts=True)
            counts[ids == 0] = 0
            if counts.max(initial=0) >= _INSIDE * len(voxels):
                links.add((lesion.id, int(ids[counts.argmax()])))
                break
    return links
