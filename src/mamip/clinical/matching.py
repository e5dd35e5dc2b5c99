"""Links the lesions of two registered scans, and looks for what lies where a lesion has no partner."""

from collections.abc import Callable

import numpy as np

from mamip.clinical.registration import covers, tissue_suv
from mamip.domain.anatomy import TAKES_UP
from mamip.domain.comparison import Seen, Sighting
from mamip.domain.lesion import Lesion
from mamip.domain.measurements import Point
from mamip.domain.reading import Reading
from mamip.domain.reference import Sphere
from mamip.imaging.image import Image
from mamip.imaging.peaks import background, highest_neighbour
from mamip.imaging.region import FACES, label_map
from mamip.imaging.warp import Warp

_SPREADS_MM = (16, 12, 9, 7)
_TOGETHER_MM, _DRIFT_MM = 90.0, 9.0
"""Lesions move together over about the one distance, by about the other."""
_LINK_MM, _LONE_LINK_MM = 18.0, 46.0
"""How far a lesion's partner may lie: in a crowd, whose members place each other, and where it is alone."""
_INSIDE, _POINTS, _SLACK_MM = 0.4, 60, 8
"""A lesion lies within another by this share of so many of its points, if need be once it is moved this far."""
_SEARCH_MM = 12.0
_SHOWS = ((2.5, 0.3), (1.7, 0.65))
"""A peak shows from a contrast to its background, and a share of the lesion's uptake: either pair will do."""


def _centers(lesions: list[Lesion]) -> np.ndarray:
    return np.reshape([lesion.center_mm for lesion in lesions], (-1, 3))


def _radii_mm(lesions: list[Lesion]) -> np.ndarray:
    return np.cbrt([239 * lesion.volume_ml for lesion in lesions])


def _distances(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.linalg.norm(own[:, None] - other, axis=2)


def refined(warp: Warp, own: list[Lesion], other: list[Lesion]) -> Warp:
    """Drawn towards the lesions' likely partners, as a Gaussian process. One lesion alone moves it little."""
    if not own or not other:
        return warp
    source, targets = _centers(own), _centers(other)
    radii = _radii_mm(own)[:, None], _radii_mm(other)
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


def link(warp: Warp, own: Reading, other: Reading) -> set[tuple[int, int]]:
    """Pairs of ids: each lesion's nearest partner, and whatever lies mostly within a lesion of the other scan."""
    if not own.lesions or not other.lesions:
        return set()
    from scipy.optimize import linear_sum_assignment

    source, targets = warp(_centers(own.lesions)), _centers(other.lesions)
    radii, distances = (_radii_mm(own.lesions)[:, None], _radii_mm(other.lesions)), _distances(source, targets)
    neighbours = np.minimum((distances < _TOGETHER_MM).sum(0), (distances < _TOGETHER_MM).sum(1, keepdims=True))
    reach = np.interp(neighbours, (1, 8), (_LONE_LINK_MM, _LINK_MM)) + 0.4 * (radii[0] + radii[1])
    cost = (distances / reach) ** 2 + 0.25 * np.log(radii[0] / radii[1]) ** 2 * (distances > 0.5 * np.maximum(*radii))
    nearest = [pair for pair in zip(*linear_sum_assignment(np.minimum(cost, 1))) if cost[pair] < 1]
    links = {(own.lesions[i].id, other.lesions[j].id) for i, j in nearest}
    paired = [{pair[side] for pair in links} for side in (0, 1)]
    links |= _within(own, other, warp, paired[0])
    return links | {(first, second) for second, first in _within(other, own, warp.back, paired[1])}


def _within(
    own: Reading, other: Reading, mapped: Callable[[np.ndarray], np.ndarray], paired: set[int]
) -> set[tuple[int, int]]:
    """Each lesion that has no partner, with the one that it has merged into or split from."""
    labels, links = label_map(other.study.grid, other.regions()), set()
    for lesion in (lesion for lesion in own.lesions if lesion.id not in paired):
        voxels = lesion.region.voxels[:: max(1, len(lesion.region) // _POINTS)]
        points_mm = mapped(own.study.grid.to_world(voxels))
        for slack_mm in ((0, 0, 0), *(_SLACK_MM * FACES)):
            there = labels.grid.nearest_voxels(points_mm + slack_mm)
            ids, counts = np.unique(labels.at(there[labels.grid.contains(there)]), return_counts=True)
            counts[ids == 0] = 0
            if counts.max(initial=0) >= _INSIDE * len(voxels):
                links.add((lesion.id, int(ids[counts.argmax()])))
                break
    return links


def sightings(own: Reading, other: Reading, mapped: Callable[[np.ndarray], np.ndarray]) -> dict[int, Sighting]:
    """For each of the one reading's lesions, what the other scan has in its place, apart from its own lesions."""
    pet, scale = other.study.pet, tissue_suv(other.study.pet) / tissue_suv(own.study.pet)
    labels = label_map(pet.grid, other.regions())
    doubtful = np.reshape([x.peak_mm for x in other.everything if not x.counts and not x.remarks.merged_into], (-1, 3))
    found = {}
    for lesion, peak_mm in zip(own.lesions, mapped(np.reshape([x.peak_mm for x in own.lesions], (-1, 3)))):
        in_view = covers(pet, mapped(own.study.grid.to_world(lesion.region.voxels)))
        tla = float(lesion.pet.at(lesion.region.voxels[in_view]).sum(dtype=float)) * own.study.grid.voxel_ml
        was_listed = (np.linalg.norm(doubtful - peak_mm, axis=1) <= _SEARCH_MM).any()
        shows = was_listed or _shows(other, labels, peak_mm, scale * lesion.suv_max)
        kind: Seen = (
            "outside" if in_view.mean() < 0.5 or not covers(pet, peak_mm[None])[0] else "uptake" if shows else "nothing"
        )
        found[lesion.id] = Sighting(kind, float(in_view.mean()) * lesion.volume_ml, tla)
    return found


def _shows(reading: Reading, labels: Image, point_mm: np.ndarray, suv_max: float) -> bool:
    """Whether there is a peak near the point that is neither a lesion nor a hot organ's."""
    pet = reading.study.pet
    voxels = Sphere(Point.at(point_mm), 2 * _SEARCH_MM).region(pet).voxels
    voxels = voxels[(pet.at(voxels) >= min(share for _, share in _SHOWS) * suv_max) & (labels.at(voxels) == 0)]
    peaks = np.reshape(
        [own for own in map(tuple, voxels) if highest_neighbour(pet.values, *own) == own], (-1, 3)
    ).astype(int)
    assert reading.anatomy
    suv = pet.at(peaks)
    contrast = suv / (background(pet, peaks) + 1e-3)
    is_organ = TAKES_UP[reading.anatomy.organs.at(peaks)] & (suv > 2 * suv_max)
    return any(((contrast >= least) & (suv >= share * suv_max) & ~is_organ).any() for least, share in _SHOWS)
