"""Finds the local maxima of the SUV, and measures the uptake around them."""

import heapq
from collections.abc import Iterator

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.layout import sparse_zeros
from mamip.plumbing.jit import kernel

_DIRECTIONS = np.array([d for d in np.ndindex(3, 3, 3) if d != (1, 1, 1)], float) - 1
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
_SAME_PEAK_MM = 7.0
_SHALLOW = 0.85
"""Two maxima are one peak if the valley between them stays above this share of the lower."""
_BUMP, _WIDEST_MM = 0.45, 100
"""A plateau stays above this share of its peak 15 mm away, and unlike a liver, is mostly narrower than this."""


def settle(pet: Image, voxels: np.ndarray, reach_mm: np.ndarray) -> np.ndarray:
    """Move each of (n, 3) voxels uphill and across shallow valleys, to the top of its peak.

    A voxel on the flank of something that rises beyond `reach_mm`, such as the bladder, stops at the last maximum on
    the way, or stays where it is if there is none.
    """
    settled = np.array(voxels, np.int64, order="C").reshape(-1, 3)
    reach_mm = np.array(np.broadcast_to(reach_mm, len(settled)), float)
    _settle(pet.values, pet.grid.spacing_mm, settled, reach_mm, sparse_zeros(pet.grid.shape, np.int32))
    return settled


def group_peaks(pet: Image, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gather voxels round the hottest one nearby: each group's leader, and each voxel's group."""
    mm = voxels * pet.grid.spacing_mm
    by_height = np.argsort(mm[:, 2], kind="stable")
    heights = mm[by_height, 2]
    group = np.full(len(voxels), -1)
    leaders: list[int] = []
    for n in np.argsort(-pet.at(voxels), kind="stable"):
        if group[n] < 0:
            near = by_height[slice(*np.searchsorted(heights, mm[n, 2] + np.array([-1, 1]) * _SAME_PEAK_MM))]
            near = near[(group[near] < 0) & (np.linalg.norm(mm[near] - mm[n], axis=1) <= _SAME_PEAK_MM)]
            group[near] = len(leaders)
            leaders.append(n)
    return np.array(leaders, int), group


def background(pet: Image, voxels: np.ndarray, beyond_mm: np.ndarray | float = 0) -> np.ndarray:
    """Give the SUV around each peak.

    It is the median, over 26 directions, of the uptake 9 mm past where that falls to half.

    `beyond_mm` is the least distance for that, since texture within a large lesion may fall to half too.
    """
    out = np.empty((len(voxels), len(_DIRECTIONS)))
    _surroundings(
        pet.values,
        _DIRECTIONS / pet.grid.spacing_mm,
        np.ascontiguousarray(voxels, np.int64),
        np.full(len(voxels), beyond_mm, float),
        out,
    )
    return np.median(out, axis=1)


def plateau_mm(pet: Image, voxels: np.ndarray) -> np.ndarray:
    """Give the median chord through each peak that is only a bump on a plateau, and 0 for any other peak."""
    mm = np.arange(3, _WIDEST_MM, 3)
    rays = np.rint(mm[:, None] * _DIRECTIONS[:, None] / pet.grid.spacing_mm).astype(int)
    chords = np.zeros(len(voxels))
    for n, voxel in enumerate(voxels):
        suv = pet.values[tuple(np.clip(voxel + rays, 0, np.array(pet.grid.shape) - 1).transpose(2, 0, 1))]
        level = np.quantile(suv[:, 3:6], 0.6)
        low = np.maximum(suv[:, 1:], suv[:, :-1]) < level / 2
        edges = np.where(low.any(1), mm[low.argmax(1)], _WIDEST_MM)
        across = edges + edges[::-1]
        if level > _BUMP * pet.values[tuple(voxel)] and np.quantile(across, 0.8) < _WIDEST_MM:
            chords[n] = np.median(across)
    return chords


def chords_mm(pet: Image, voxels: np.ndarray) -> np.ndarray:
    """Give each peak's width at half its height above the background, along the 13 axes and diagonals."""
    mm = np.arange(0, _WIDEST_MM, 1.5)
    rays = np.rint(mm[:, None] * _DIRECTIONS[:, None] / pet.grid.spacing_mm).astype(int)
    at = np.clip(voxels[:, None, None] + rays, 0, np.array(pet.grid.shape) - 1)
    level = (pet.at(voxels) + np.minimum(background(pet, voxels), pet.at(voxels) / 8)) / 2
    low = pet.values[tuple(np.moveaxis(at, 3, 0))] <= level[:, None, None]
    edges = np.where(low.any(2), mm[low.argmax(2)], _WIDEST_MM)
    return (edges + edges[:, ::-1])[:, : len(_DIRECTIONS) // 2]


def local_maxima(pet: Image, min_suv: float, min_contrast: float) -> np.ndarray:
    """Find the (n, 3) voxels that top their 26 neighbours, and have `min_contrast` times the median 14 mm away."""
    tops = _tops_among(pet, pet.values >= min_suv)
    shell = np.clip(
        tops[:, None] + np.rint(14 * _DIRECTIONS / pet.grid.spacing_mm).astype(int), 0, np.array(pet.grid.shape) - 1
    )
    return tops[2 * (pet.at(shell) * min_contrast <= pet.at(tops)).sum(0) >= len(_DIRECTIONS)]


def tops_of(pet: Image, voxels: np.ndarray) -> np.ndarray:
    """Give the distinct local maxima that lie among (n, 3) voxels, or beside one.

    A flat top gives its middle, since its rim would be taken for a slope.
    """
    near = np.zeros(pet.grid.shape, bool)
    for step in np.ndindex(3, 3, 3):
        near[tuple(np.clip(voxels + step - 1, 0, np.array(near.shape) - 1).T)] = True
    tops = _tops_among(pet, near)
    for axis in np.eye(3, dtype=int):
        tops += (_level_steps(pet, tops, axis) - _level_steps(pet, tops, -axis))[:, None] // 2 * axis
    return np.unique(tops, axis=0)


def _level_steps(pet: Image, voxels: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Count the steps from each voxel over which the SUV stays exactly the same."""
    steps, going = np.zeros(len(voxels), int), np.arange(len(voxels))
    while len(going):
        ahead = voxels[going] + (steps[going, None] + 1) * step
        inside = pet.grid.contains(ahead)
        going = going[inside][pet.at(ahead[inside]) == pet.at(voxels[going[inside]])]
        steps[going] += 1
    return steps


def _tops_among(pet: Image, wanted: np.ndarray) -> np.ndarray:
    _keep_tops(pet.values, wanted)
    return np.stack(np.unravel_index(np.flatnonzero(wanted), wanted.shape), 1)


def uphill(suv: np.ndarray, voxel: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Give a voxel, and those on the steepest ascent from it."""
    yield voxel
    while (higher := highest_neighbour(suv, *voxel)) != voxel:
        yield (voxel := higher)


@kernel
def around(suv: np.ndarray, at: int, out: np.ndarray) -> int:
    """Write the flat indices of a voxel's 18 neighbours to `out`, and return how many lie in the image."""
    nx, ny, nz = suv.shape
    i, j, k = at // (ny * nz), at // nz % ny, at % nz
    count = 0
    for a in range(max(i - 1, 0), min(i + 2, nx)):
        for b in range(max(j - 1, 0), min(j + 2, ny)):
            for c in range(max(k - 1, 0), min(k + 2, nz)):
                if 0 < abs(a - i) + abs(b - j) + abs(c - k) < 3:
                    out[count] = (a * ny + b) * nz + c
                    count += 1
    return count


@kernel
def highest_neighbour(suv: np.ndarray, i: int, j: int, k: int) -> tuple[int, int, int]:
    """Give the hottest voxel of the 3 x 3 x 3 around one, which is that voxel itself if none is hotter."""
    best = (i, j, k)
    for a in range(max(i - 1, 0), min(i + 2, suv.shape[0])):
        for b in range(max(j - 1, 0), min(j + 2, suv.shape[1])):
            for c in range(max(k - 1, 0), min(k + 2, suv.shape[2])):
                if suv[a, b, c] > suv[best]:
                    best = (a, b, c)
    return best


@kernel
def _settle(suv: np.ndarray, spacing: np.ndarray, voxels: np.ndarray, reach: np.ndarray, seen_by: np.ndarray) -> None:
    nx, ny, nz = suv.shape
    for n in range(len(voxels)):
        x, y, z = best = voxels[n, 0], voxels[n, 1], voxels[n, 2]
        top, seen, seen_by[x, y, z] = suv[best], 1, n + 1
        heap = [(-top, (x * ny + y) * nz + z)]
        while len(heap) and seen < 4000:
            value, at = heapq.heappop(heap)
            i, j, k = at // (ny * nz), at // nz % ny, at % nz
            if -value < _SHALLOW * top:
                break
            across, deep, along = (i - x) * spacing[0], (j - y) * spacing[1], (k - z) * spacing[2]
            if across * across + deep * deep + along * along > reach[n] * reach[n]:
                if -value > top:
                    break
                continue
            if -value > top:
                top = -value
                if suv[highest_neighbour(suv, i, j, k)] == top:
                    best = (i, j, k)
            for a in range(max(i - 1, 0), min(i + 2, nx)):
                for b in range(max(j - 1, 0), min(j + 2, ny)):
                    for c in range(max(k - 1, 0), min(k + 2, nz)):
                        if suv[a, b, c] >= _SHALLOW * top and seen_by[a, b, c] != n + 1:
                            seen, seen_by[a, b, c] = seen + 1, n + 1
                            heapq.heappush(heap, (-suv[a, b, c], (a * ny + b) * nz + c))
        voxels[n, 0], voxels[n, 1], voxels[n, 2] = best


@kernel
def _nearest(suv: np.ndarray, x: float, y: float, z: float) -> float:
    nx, ny, nz = suv.shape
    return suv[min(max(int(x + 0.5), 0), nx - 1), min(max(int(y + 0.5), 0), ny - 1), min(max(int(z + 0.5), 0), nz - 1)]


@kernel
def _surroundings(suv: np.ndarray, steps: np.ndarray, voxels: np.ndarray, beyond: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(voxels)):
        i, j, k = voxels[n]
        for d in range(len(steps)):
            x, y, z = steps[d]
            edge = 8
            for mm in range(2, 90, 2):
                if _nearest(suv, i + mm * x, j + mm * y, k + mm * z) < 0.5 * suv[i, j, k]:
                    edge = mm
                    break
            edge = max(edge, int(beyond[n]))
            out[n, d] = 0
            for mm in (edge + 7, edge + 11):
                out[n, d] += _nearest(suv, i + mm * x, j + mm * y, k + mm * z) / 2


@kernel
def _keep_tops(suv: np.ndarray, wanted: np.ndarray) -> None:
    """Keep the wanted voxels that have no hotter neighbour. Of several equal ones along z, only the first is kept."""
    for i in range(suv.shape[0]):
        for j in range(suv.shape[1]):
            for k in range(suv.shape[2]):
                if wanted[i, j, k]:
                    rises = k == 0 or suv[i, j, k] > suv[i, j, k - 1]
                    wanted[i, j, k] = rises and suv[highest_neighbour(suv, i, j, k)] == suv[i, j, k]
