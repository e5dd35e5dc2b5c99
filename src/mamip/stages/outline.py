"""Outlines a lesion at a fraction of its height above the surrounding uptake, without leaking into its neighbours."""

import heapq

import numpy as np

from mamip.core.jit import kernel
from mamip.core.scan import Scan
from mamip.core.views import Candidates
from mamip.stages.peaks import background, highest_neighbour, plateau_mm, uphill

_SAME_STRUCTURE = 0.72
"""A valley that stays above this share of a peak is texture within one structure."""
_HOTTER = 1.2
"""A neighbour this much hotter than the lesion's own peak is something else."""
_WIDE_MM = 22.0
"""From this box size on, the uptake around a lesion is sought beyond its boxes, and peaks in them share it."""
_ORGAN_ML = 30.0, 700.0
"""A neighbour is an organ if it is larger than four of the boxes' spheres, kept within this range."""
_LARGE_ML, _SPIKES = 2.0, 0.1
"""From this volume on, a lesion's hottest voxels are spikes of noise, and up to this share is not its height."""
_SPILL_SPHERES, _SPILL_ML, _SPILL_MARGIN, _SMALLEST_MM = 4, 250.0, 0.12, 14.0
"""An outline has spilled if it fills that many of its boxes' spheres or mL, mostly just above its threshold."""


def outline(scan: Scan, candidates: Candidates, fraction: float, taken: np.ndarray | None = None) -> list[np.ndarray]:
    """The flat voxel indices of each candidate; none for one that turns out to be part of a hotter one.

    The outline grows downhill from the peak, to the threshold or to the valley before a neighbour. Voxels whose flat
    indices are in `taken` belong to other lesions already.
    """
    voxels = candidates.voxels.astype(np.int64)
    peak = scan.suv[tuple(voxels.T)]
    size_mm = _enclosing_size(scan, candidates)
    around = np.minimum(background(scan, voxels, np.where(size_mm > _WIDE_MM, size_mm, 0)), 0.6 * peak)
    seeds = np.ravel_multi_index(tuple(voxels.T), scan.suv.shape)
    grower = _Grower(scan, seeds, taken)
    outlines, owner = [np.empty(0, np.int64)] * len(candidates), grower.owner.reshape(scan.suv.shape)
    for n in np.argsort(-peak, kind="stable"):
        if peak[n] > 0 and not any(owner[at] for at in uphill(scan.suv, tuple(voxels[n]))):
            outlines[n] = np.sort(grower.draw(seeds[n], float(around[n]), fraction, size_mm[n]))
    return outlines


def _enclosing_size(scan: Scan, candidates: Candidates) -> np.ndarray:
    """For each candidate, the size of the largest thing that it lies in: its own boxes, or a mass round it.

    A detector's boxes often hold only part of a large mass, so that is also measured in the scan.
    """
    mm, own_mm = candidates.voxels * scan.grid.spacing_mm, candidates.size_mm
    own_mm = np.maximum(own_mm, plateau_mm(scan, candidates.voxels))
    size_mm = own_mm.copy()
    for n in np.flatnonzero(own_mm > _WIDE_MM):
        inside = np.linalg.norm(mm - mm[n], axis=1) < 0.7 * own_mm[n]
        size_mm[inside] = np.maximum(size_mm[inside], own_mm[n])
    return size_mm


class _Grower:
    """Keeps which lesion owns each voxel."""

    def __init__(self, scan: Scan, seeds: np.ndarray, taken: np.ndarray | None) -> None:
        self.suv, self.flat, self.voxel_ml = scan.suv, scan.suv.reshape(-1), scan.grid.voxel_ml
        self.owner, self.stamps = np.zeros(scan.suv.size, np.int32), np.zeros(scan.suv.size, np.int32)
        self.is_seed = np.zeros(scan.suv.size, bool)
        self.is_seed[seeds] = True
        if taken is not None:
            self.owner[taken] = -1
        self.floods = 0

    def draw(self, seed: int, around: float, fraction: float, size_mm: float) -> np.ndarray:
        sphere = np.pi / 6000 * max(size_mm, _SMALLEST_MM) ** 3 / self.voxel_ml
        organ = float(np.clip(4 * sphere * self.voxel_ml, *_ORGAN_ML)) / self.voxel_ml
        peak, grown = float(self.flat[seed]), np.empty(0, np.int64)

        def flood(height: float, share: float) -> np.ndarray:
            self.owner[grown] = 0
            self.floods += 1
            level = around + share * (height - around)
            return _grow(self.suv, seed, height, level, organ, self.floods, self.owner, self.stamps, self.is_seed)

        def spilled(share: float) -> bool:
            low = np.median(self.flat[grown]) < around + (share + _SPILL_MARGIN) * (peak - around)
            return bool(low and len(grown) > min(_SPILL_SPHERES * sphere, _SPILL_ML / self.voxel_ml))

        height = peak
        for _ in range(3):
            grown = flood(height, fraction)
            spared = _SPIKES * np.clip(len(grown) * self.voxel_ml / _LARGE_ML - 1, 0, 1)
            steady = float(np.quantile(self.flat[grown], 1 - spared))
            if spilled(fraction) or not around < steady < 0.97 * height:
                break
            height = steady
        for share in np.arange(fraction, 0.9, 0.06).tolist():
            if not spilled(share):
                break
            grown = flood(peak, share if height < peak else share + 0.06)
        return grown


@kernel
def _around(suv: np.ndarray, at: int, out: np.ndarray) -> int:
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
def _grow(
    suv: np.ndarray,
    seed: int,
    peak: float,
    threshold: float,
    organ: float,
    label: int,
    owner: np.ndarray,
    stamps: np.ndarray,
    is_seed: np.ndarray,
) -> np.ndarray:
    """Flood from the seed, hottest voxel first. A voxel goes to whichever hilltop its steepest ascent reaches.

    A new hilltop, with all that is connected to it above the present level, is taken in or fenced off as a whole.
    """
    flat = suv.reshape(-1)
    _, ny, nz = suv.shape
    queued, foreign, counting = 3 * label, 3 * label + 1, 3 * label + 2
    near = np.empty(18, np.int64)
    level = flat[seed]
    owner[seed] = label
    own = [seed]
    heap = [(-level, seed)]
    spread = 0
    while True:
        for n in range(spread, len(own)):
            for at in near[: _around(suv, own[n], near)]:
                if flat[at] >= threshold and owner[at] == 0 and stamps[at] != queued and stamps[at] != foreign:
                    stamps[at] = queued
                    heapq.heappush(heap, (-flat[at], at))
        spread = len(own)
        if not heap:
            return np.array(own)
        voxel = heapq.heappop(heap)[1]
        if owner[voxel] or stamps[voxel] == foreign:
            continue
        level = min(level, flat[voxel])
        top = voxel
        while owner[top] == 0 and stamps[top] != foreign:
            i, j, k = highest_neighbour(suv, top // (ny * nz), top // nz % ny, top % nz)
            if (i * ny + j) * nz + k == top:
                break
            top = (i * ny + j) * nz + k
        if owner[top] == label and flat[voxel] <= level and _below_own(suv, voxel, owner, label, near):
            owner[voxel] = label
            own.append(voxel)
            continue
        if owner[top] == label:  # uphill from the flood's level, or on a plateau: judge all that lies there
            top = voxel
        elif owner[top] or stamps[top] == foreign:
            stamps[voxel] = foreign
            continue

        limit = organ if level >= _SAME_STRUCTURE * peak else min(organ, 1.0 * len(own))
        hill, height, other_lesion, fenced = [top], flat[top], False, False
        stamps[top] = counting
        n = 0
        while n < len(hill) and not fenced:
            height = max(height, flat[hill[n]])
            other_lesion |= is_seed[hill[n]]
            fenced = len(hill) > limit or height > _HOTTER * flat[seed]
            for at in near[: _around(suv, hill[n], near)]:
                if flat[at] >= level and owner[at] == 0 and stamps[at] != counting and stamps[at] != foreign:
                    stamps[at] = counting
                    hill.append(at)
            n += 1
        if fenced or (other_lesion and level < _SAME_STRUCTURE * height):
            for at in hill:
                stamps[at] = foreign
        else:
            for at in hill:
                owner[at] = label
                own.append(at)


@kernel
def _below_own(suv: np.ndarray, voxel: int, owner: np.ndarray, label: int, near: np.ndarray) -> bool:
    flat = suv.reshape(-1)
    below = False
    for at in near[: _around(suv, voxel, near)]:
        below |= owner[at] == label and flat[at] > flat[voxel]
    return below
