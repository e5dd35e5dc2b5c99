"""Outlines a lesion at a fraction of its height above the surrounding uptake, without leaking into its neighbours."""

from dataclasses import replace

import numpy as np

from mamip.detection.flood import HOTTER, grow
from mamip.domain.study import Scan
from mamip.imaging.peaks import background, plateau_mm, settle, uphill
from mamip.imaging.smooth import smooth
from mamip.imaging.views import Candidates

_WIDE_MM = 22.0
"""From this size on, the uptake around a lesion is sought beyond its boxes, and peaks in them share it."""
_MASS_MM, _CALM_MM = 35.0, 3.0
"""From this size on, it is grown on a copy smoothed by this sigma, so that noise neither riddles nor splits it."""
_ORGAN_ML = 30.0, 700.0
"""A neighbour is an organ if it is larger than four of the boxes' spheres, kept within this range."""
_LARGE_ML, _SPIKES, _CALM_SPIKES = 2.0, 0.1, 0.03
"""From this volume on, a lesion's hottest voxels are spikes of noise, and up to this share is not its height."""
_SPILL_SPHERES, _SPILL_ML, _SMALLEST_MM = 4, 250.0, 14.0
"""An outline has spilled if it fills that many of its boxes' spheres or mL, mostly just above its threshold.

A plateau has an edge all round, so it may fill two of its own spheres even if those hold more mL.
"""
_SPILL_MARGINS, _GROSS = (0.12, 0.26), 3
"""What "just above" means, as a share of its height: at that limit, and at this many times the limit."""
_JOINED = 0.65
"""Two outlines in a mass are one if they meet above this share of the hotter one's smoothed peak."""
_FACES = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]


def outline(scan: Scan, candidates: Candidates, fraction: float, taken: np.ndarray | None = None) -> list[np.ndarray]:
    """The flat voxel indices of each candidate; none for one that turns out to be part of another.

    The outline grows downhill from the peak, to the threshold or to the valley before a neighbour. Voxels whose flat
    indices are in `taken` belong to other lesions already.
    """
    voxels, plateau = candidates.voxels.astype(np.int64), plateau_mm(scan, candidates.voxels)
    own_mm = np.maximum(candidates.size_mm, plateau)  # a detector's boxes often hold only part of a mass
    size_mm, mass = _enclosing_size(voxels * scan.grid.spacing_mm, own_mm), own_mm > _MASS_MM
    calm = replace(scan, suv=smooth(scan.suv, _CALM_MM / scan.grid.spacing_mm)) if mass.any() else scan
    tops = voxels.copy()
    tops[mass] = settle(calm, voxels[mass], 0.6 * size_mm[mass])
    mass &= calm.suv[tuple(tops.T)] <= HOTTER * scan.suv[tuple(voxels.T)]  # or the top is a neighbour's
    voxels[mass] = tops[mass]
    peak, around = np.empty((2, len(voxels)))
    for image, own in ((scan, ~mass), (calm, mass)):
        peak[own] = image.suv[tuple(voxels[own].T)]
        around[own] = background(image, voxels[own], np.where(size_mm > _WIDE_MM, size_mm, 0)[own])
    around = np.minimum(around, 0.6 * peak)
    seeds = np.ravel_multi_index(tuple(voxels.T), scan.suv.shape)
    grower = _Grower(scan, seeds, taken)
    outlines, owner = [np.empty(0, np.int64)] * len(candidates), grower.owner.reshape(scan.suv.shape)
    for n in np.argsort(-peak, kind="stable"):
        image = calm if mass[n] else scan
        if peak[n] > 0 and not any(owner[at] for at in uphill(image.suv, tuple(voxels[n]))):
            outlines[n] = np.sort(grower.draw(image, seeds[n], float(around[n]), fraction, size_mm[n], plateau[n]))
    if mass.any():
        _join_parts(calm, outlines, size_mm > _MASS_MM, candidates.score)
    return outlines


def _join_parts(calm: Scan, outlines: list[np.ndarray], in_mass: np.ndarray, score: np.ndarray) -> None:
    """Outlines in a mass that meet without a valley become one, which goes to the best score."""
    flat, owner = calm.suv.reshape(-1), np.zeros(calm.suv.size, np.int32)
    for n, voxels in enumerate(outlines):
        owner[voxels] = n + 1
    for n in np.flatnonzero(in_mass).tolist():
        while len(own := outlines[n]):
            beside = _beside(own, calm.suv.shape)
            meets = (owner[beside] > 0) & (owner[beside] != n + 1)
            others, level, top = owner[beside[meets]] - 1, np.minimum(flat[beside], flat[own])[meets], flat[own].max()
            parts = [
                other
                for other in np.unique(others)
                if level[others == other].max() >= _JOINED * max(top, flat[outlines[other]].max())
            ]
            if not parts:
                break
            parts.append(n)
            whole = np.sort(np.concatenate([outlines[part] for part in parts]))
            n = parts[score[parts].argmax()]
            for part in parts:
                outlines[part] = whole[:0]
            outlines[n], owner[whole] = whole, n + 1


def _beside(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(6, n): the flat indices across each face of n voxels; a voxel's own at the image's edge."""
    steps = np.stack(np.unravel_index(voxels, shape), 1)[:, None] + _FACES
    return np.ravel_multi_index(tuple(steps.T), shape, mode="clip")


def _enclosing_size(mm: np.ndarray, own_mm: np.ndarray) -> np.ndarray:
    """For each candidate, the size of the largest thing that it lies in: itself, or a mass round it."""
    size_mm = own_mm.copy()
    for n in np.flatnonzero(own_mm > _WIDE_MM):
        inside = np.linalg.norm(mm - mm[n], axis=1) < 0.7 * own_mm[n]
        size_mm[inside] = np.maximum(size_mm[inside], own_mm[n])
    return size_mm


def _sphere_ml(diameter_mm: float) -> float:
    return np.pi / 6000 * diameter_mm**3


class _Grower:
    """Keeps which lesion owns each voxel."""

    def __init__(self, scan: Scan, seeds: np.ndarray, taken: np.ndarray | None) -> None:
        self.scan = scan
        self.owner, self.stamps = np.zeros(scan.suv.size, np.int32), np.zeros(scan.suv.size, np.int32)
        self.is_seed = np.zeros(scan.suv.size, bool)
        self.is_seed[seeds] = True
        if taken is not None:
            self.owner[taken] = -1
        self.floods = 0

    def draw(
        self, image: Scan, seed: int, around: float, fraction: float, size_mm: float, plateau: float
    ) -> np.ndarray:
        """`image` is the scan, or its smoothed copy."""
        flat, voxel_ml, calm = image.suv.reshape(-1), image.grid.voxel_ml, image is not self.scan
        sphere_ml = _sphere_ml(max(size_mm, _SMALLEST_MM))
        organ = float(np.clip(4 * sphere_ml, *_ORGAN_ML)) / voxel_ml
        spill_ml = min(_SPILL_SPHERES * sphere_ml, max(_SPILL_ML, 2 * _sphere_ml(plateau)))
        peak, grown = float(flat[seed]), np.empty(0, np.int64)

        def flood(height: float, share: float) -> tuple[np.ndarray, float]:
            self.owner[grown] = 0
            self.floods += 1
            level = around + share * (height - around)
            own = grow(image.suv, seed, height, level, organ, self.floods, self.owner, self.stamps, self.is_seed)
            return own, level

        def spilled(share: float) -> bool:
            excess = len(grown) * voxel_ml / spill_ml
            margin = np.interp(excess, (1, _GROSS), _SPILL_MARGINS)
            return bool(excess > 1 and np.median(flat[grown]) < around + (share + margin) * (peak - around))

        height = peak
        for _ in range(3):
            grown, level = flood(height, fraction)
            spared = (_CALM_SPIKES if calm else _SPIKES) * np.clip(len(grown) * voxel_ml / _LARGE_ML - 1, 0, 1)
            steady = float(np.quantile(flat[grown], 1 - spared))
            if spilled(fraction) or not around < steady < 0.97 * height:
                break
            height = steady
        for share in np.arange(fraction, 0.9, 0.06).tolist():
            if not spilled(share):
                break
            grown, level = flood(peak, share if height < peak else share + 0.06)
        return self._sharpen(grown, flat, level) if calm else grown

    def _sharpen(self, grown: np.ndarray, calm: np.ndarray, level: float) -> np.ndarray:
        """Smoothing moves a mass's surface, so the scan itself decides on the voxels at either side of that."""
        flat, beside = self.scan.suv.reshape(-1), _beside(grown, self.scan.suv.shape)
        outside = (self.owner[beside] == 0) & (calm[beside] < level)
        added = np.unique(beside[outside & (flat[beside] >= level) & ~self.is_seed[beside]])
        self.owner[added] = self.floods
        return np.r_[grown[(flat[grown] >= level) | ~outside.any(0)], added]
