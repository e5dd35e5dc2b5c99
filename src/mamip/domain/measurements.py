"""This module measures lesions' volume and uptake in the unclipped SUV on the scan's grid, and adds them up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.imaging.surface import Surface
from mamip.plumbing.jit import kernel

_PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)
_ANGLES = np.radians(np.arange(0, 180, 2))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_BLOCK = 512


class Point(NamedTuple):
    """A point is given in mm towards the patient's left, back and head."""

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
    """These are a lesion's position, volume and uptake. TLA, the total lesion activity, is volume times mean SUV."""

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
    """The long and the short axis lie in the lesion's largest axial section. The height runs from head to foot."""

    long_axis_mm: float
    short_axis_mm: float
    height_mm: float

    @classmethod
    def of(cls, region: Region, pet: Image | None = None, threshold_suv: float | None = None) -> Self:
        """Measure across the region's surface, which runs between the voxels. No size is under a voxel's."""
        surface = Surface.of(region, pet, threshold_suv)
        widths = np.ptp(surface.largest_section_mm() @ _DIRECTIONS, axis=0)
        longest = int(widths.argmax())
        sizes = widths[longest], widths[longest - len(widths) // 2], surface.height_mm()
        return cls(*np.maximum(sizes, region.grid.spacing_mm.min()).round(2).tolist())

    @property
    def longest_mm(self) -> float:
        return max(self.long_axis_mm, self.height_mm)


@dataclass(frozen=True)
class Totals:
    """The totals sum up some lesions. Dmax is the greatest distance between two of their centres."""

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
        suv_max = max(lesion.suv_max for lesion in lesions)
        return cls(
            len(lesions), volume, tla, suv_max, tla / volume, _widest_mm([lesion.center_mm for lesion in lesions])
        )

    def describe(self, equivocal: int = 0, in_full: bool = False) -> str:
        """Give the totals in a line. `equivocal` is the number of equivocal foci, which are not counted."""
        foci = "1 equivocal focus" if equivocal == 1 else f"{equivocal} equivocal foci"
        uncounted = f"; {foci}" if equivocal else ""
        if not self.lesion_count:
            return f"no definite lesion{uncounted}" if equivocal else "no lesion found"
        count = "1 lesion" if self.lesion_count == 1 else f"{self.lesion_count} lesions"
        more = f", SUVmean {self.suv_mean:.1f}, Dmax {self.dmax_mm:.0f} mm" if in_full else ""
        return f"{count}, {self.volume_ml:.1f} mL, TLA {self.tla:.1f}, SUVmax {self.suv_max:.1f}{more}{uncounted}"


def _widest_mm(points: Sequence[Point]) -> float:
    """Give the greatest distance between two of the points. Blocks keep the memory small for thousands of them."""
    axes = np.array(points).T
    blocks = (axes[:, start : start + _BLOCK] for start in range(0, len(points), _BLOCK))
    squares = (sum(np.subtract.outer(some, every) ** 2 for some, every in zip(block, axes)) for block in blocks)
    return float(np.sqrt(max(map(np.max, squares))))


@lru_cache(maxsize=8)
def peak_sphere(spacing_mm: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Give the voxel offsets that a 1 mL sphere touches, and the share of each voxel that lies in it."""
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
    """Give the SUVpeak. At the image's edge, the mean is over the part of the sphere that was imaged."""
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
