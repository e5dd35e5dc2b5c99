"""This module lays out a network's windows, and tells which of them see so much air that they can be left out.

The windows that stay lie where nnU-Net puts them. A network normalises by what its window holds, so moving them, as
cropping the scan to the body would, changes its answer.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mamip.imaging.grid import Window
from mamip.imaging.image import AIR_SUV

_SIGMA = 1 / 8
"""The bell that weighs a window's voxels has this standard deviation, as a share of the window's side."""
_RIM = 1 / 8
"""A window tells less well what lies within this share of its side from its edge."""
_MOSTLY_AIR = 0.25
_CELL_MM = 12
_HOT_SUV = 1.5


@dataclass(frozen=True)
class Windows:
    """These are the windows over an image. Where the image is smaller than a window, that overhangs on both sides."""

    shape: tuple[int, ...]
    size: tuple[int, ...]
    corners: np.ndarray
    """Each of the n rows is one window's first voxel."""

    @classmethod
    def over(cls, shape: Sequence[int], size: Sequence[int]) -> "Windows":
        """Spread windows evenly over a shape, so that neighbours overlap by at least half."""
        starts = []
        for extent, side in zip(shape, size):
            count = math.ceil((extent - side) / max(side / 2, 1)) + 1
            step = (extent - side) / max(count - 1, 1)
            starts.append(np.round(step * np.arange(count)) if extent > side else [-((side - extent) // 2)])
        return cls(tuple(shape), tuple(size), np.array(list(itertools.product(*starts)), int))

    def __len__(self) -> int:
        return len(self.corners)

    @property
    def box(self) -> Window:
        """Give the part of the image that the windows span."""
        low, high = np.maximum(self.corners.min(0), 0), np.minimum(self.corners.max(0) + self.size, self.shape)
        return tuple(map(slice, low.tolist(), high.tolist()))

    def parts(self) -> list[tuple[Window, Window]]:
        """Give the part where each window meets the image, both within `box` and within the window itself."""
        origin = np.array([part.start for part in self.box])
        lows, highs = np.maximum(self.corners, 0), np.minimum(self.corners + self.size, self.shape)
        return [
            (tuple(map(slice, low - origin, high - origin)), tuple(map(slice, low - corner, high - corner)))
            for corner, low, high in zip(self.corners, lows, highs)
        ]

    def bell(self) -> np.ndarray:
        """Give the weight of each of a window's voxels."""
        first, second, third = np.ix_(*(_bell(np.arange(side), side).astype(np.float32) for side in self.size))
        return first * second * third

    def without_air(self, suv: np.ndarray, spacing_mm: Sequence[float]) -> "Windows":
        """Drop those that look mostly at air, as long as all uptake stays well inside another.

        `suv` spans the same extent as the image, at any resolution.
        """
        has_uptake, centres = _uptake_cells(suv, spacing_mm)
        positions = [(at + 0.5) * new / old - 0.5 for at, new, old in zip(centres, self.shape, suv.shape)]
        uptake, shares, held = has_uptake.astype(float), [], []
        holders = np.zeros(has_uptake.shape, int)
        for corner in self.corners:
            first, second, third = (_bell(at - start, side) for at, start, side in zip(positions, corner, self.size))
            shares.append(uptake @ third @ second @ first / (first.sum() * second.sum() * third.sum()))
            held.append(tuple(map(_well_inside, positions, corner, self.size, self.shape)))
            holders[held[-1]] += 1
        kept = np.ones(len(self), bool)
        for number in np.argsort(shares, kind="stable")[:-1]:
            cells = held[number]
            if shares[number] < _MOSTLY_AIR and (holders[cells][has_uptake[cells]] > 1).all():
                kept[number] = False
                holders[cells] -= 1
        return Windows(self.shape, self.size, self.corners[kept])


def _bell(at: np.ndarray, side: int) -> np.ndarray:
    return np.exp(-0.5 * ((at - side // 2) / (_SIGMA * side)) ** 2)


def _well_inside(at: np.ndarray, start: int, side: int, extent: int) -> slice:
    """Select the ascending positions that are off a window's rim. At the image's edge, no window would do better."""
    low = start + _RIM * side if start > 0 else -np.inf
    high = start + (1 - _RIM) * side if start + side < extent else np.inf
    return slice(*np.searchsorted(at, (low, high)))


def _uptake_cells(suv: np.ndarray, spacing_mm: Sequence[float]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Tell which coarse cells hold tissue or a hot voxel, and give their centres along each axis."""
    means, peaks, centres = suv, suv, []
    for axis, (size, mm) in enumerate(zip(suv.shape, spacing_mm)):
        starts = np.arange(0, size, max(int(_CELL_MM / mm), 1))
        counts = np.diff(starts, append=size)
        means = np.add.reduceat(means, starts, axis) / counts.reshape(-1, *[1] * (2 - axis))
        peaks = np.maximum.reduceat(peaks, starts, axis)
        centres.append(starts + (counts - 1) / 2)
    return (means > AIR_SUV) | (peaks > _HOT_SUV), centres
