"""A lesion's volume and uptake, from the unclipped SUV on the scan's own grid, and their totals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.plumbing.jit import kernel

_PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)


class Point(NamedTuple):
    """In mm, towards the patient's left, back and head."""

    left: float
    posterior: float
    superior: float

    @classmethod
    def at(cls, mm: np.ndarray) -> "Point":
        return cls(*np.round(mm, 3).tolist())

    def __str__(self) -> str:
        return "({:.0f}, {:.0f}, {:.0f}) mm".format(*self)


@dataclass(frozen=True)
class Measurements:
    center_mm: Point
    peak_mm: Point
    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    tla: float
    touches_edge: bool

    @classmethod
    def of(cls, region: Region, pet: Image) -> Self:
        voxels, grid = region.voxels, pet.grid
        suv = pet.at(voxels).astype(float)
        return cls(
            center_mm=Point.at(region.center_mm),
            peak_mm=Point.at(grid.to_world(voxels[suv.argmax()])),
            volume_ml=region.volume_ml,
            suv_max=float(suv.max()),
            suv_mean=float(suv.mean()),
            suv_peak=_highest_mean(pet.values, voxels, *peak_sphere(tuple(grid.spacing_mm))),
            tla=region.volume_ml * float(suv.mean()),
            touches_edge=bool((voxels == 0).any() or (voxels == np.array(grid.shape) - 1).any()),
        )


@dataclass(frozen=True)
class Diameters:
    """The longest on the lesion's largest axial slice, its width at right angles to that, and from head to foot."""

    long_axis_mm: float
    short_axis_mm: float
    height_mm: float

    @classmethod
    def of(cls, region: Region) -> Self:
        spacing, heights = region.grid.spacing_mm, region.voxels[:, 2]
        plane = region.voxels[heights == np.bincount(heights).argmax(), :2]
        is_first = np.diff(plane[:, 0], prepend=-1) != 0
        rim_mm = plane[is_first | np.r_[is_first[1:], True]] * spacing[:2]
        chords = (rim_mm[:, None] - rim_mm).reshape(-1, 2)
        chord = chords[np.rint((chords**2).sum(1) * 1000).argmax()]
        length, voxel_mm = math.hypot(*chord), float(spacing[:2].mean())
        width = np.ptp(rim_mm @ (chord[1], -chord[0])) / length if length else 0
        return cls(length + voxel_mm, float(width) + voxel_mm, float((np.ptp(heights) + 1) * spacing[2]))


@dataclass(frozen=True)
class Totals:
    lesion_count: int
    volume_ml: float
    tla: float
    suv_max: float | None
    suv_mean: float | None
    dmax_mm: float | None

    @classmethod
    def of(cls, lesions: Sequence[Measurements]) -> Self:
        if not lesions:
            return cls(0, 0.0, 0.0, None, None, None)
        volume, tla = sum(lesion.volume_ml for lesion in lesions), sum(lesion.tla for lesion in lesions)
        distances = (math.dist(a.center_mm, b.center_mm) for a, b in combinations(lesions, 2))
        suv_max = max(lesion.suv_max for lesion in lesions)
        return cls(len(lesions), volume, tla, suv_max, tla / volume, max(distances, default=0.0))

    def describe(self) -> str:
        if not self.lesion_count:
            return "no lesion found"
        count = f"{self.lesion_count} lesion{'s' * (self.lesion_count > 1)}"
        return f"{count}, {self.volume_ml:.1f} mL, TLA {self.tla:.1f}, SUVmax {self.suv_max:.1f}"


@lru_cache(maxsize=8)
def peak_sphere(spacing_mm: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The voxel offsets that a 1 mL sphere touches, and the share of each voxel that lies in it."""
    reach = np.ceil(_PEAK_RADIUS_MM / np.array(spacing_mm)).astype(int)
    parts = [max(3, round(mm / 0.3)) for mm in spacing_mm]
    x, y, z = np.ix_(
        *(((np.arange((2 * r + 1) * n) + 0.5) / n - r - 0.5) * mm for r, n, mm in zip(reach, parts, spacing_mm))
    )
    inside = x**2 + y**2 + z**2 <= _PEAK_RADIUS_MM**2
    share = inside.reshape([size for r, n in zip(reach, parts) for size in (2 * r + 1, n)]).mean((1, 3, 5))
    return np.ascontiguousarray(np.argwhere(share) - reach), share[share > 0]


@kernel
def _highest_mean(suv: np.ndarray, voxels: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> float:
    """SUVpeak. At the image's edge, the mean is over the part of the sphere that was imaged."""
    best = 0.0
    for n in range(len(voxels)):
        total = weight = 0.0
        for m in range(len(offsets)):
            i, j, k = voxels[n, 0] + offsets[m, 0], voxels[n, 1] + offsets[m, 1], voxels[n, 2] + offsets[m, 2]
            if 0 <= i < suv.shape[0] and 0 <= j < suv.shape[1] and 0 <= k < suv.shape[2]:
                total += weights[m] * suv[i, j, k]
                weight += weights[m]
        best = max(best, total / weight)
    return best
