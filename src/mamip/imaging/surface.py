"""Finds the surface of a set of voxels, more finely than the voxels are spaced."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import Region

_MARGIN = 2
_MOST_STEPS, _MOST_SAMPLES = 3, 60_000
"""A voxel is divided into up to this many steps, as long as the lesion's box then has no more samples than this."""
_USUAL_SHARE = 0.45
"""Where several thresholds would give the same voxels, the one nearest to this share of the peak is taken."""
_ON_THRESHOLD = 0.9
"""An outline follows a threshold if this share of the voxels round it are colder than all within it."""
_TOUCHING = 0.02
_MOST_VOLUME_RATIO = 1.6
"""A contour that holds this many times more or less than the voxels do is not theirs, as on a plateau of uptake."""


@dataclass(frozen=True, eq=False)
class Surface:
    """A surface is the zero level of a field that is positive inside a region, and negative all round its box."""

    field: np.ndarray
    step_mm: np.ndarray

    @classmethod
    def of(cls, region: Region, pet: Image | None = None, threshold_suv: float | None = None) -> Self:
        """Follow the uptake's own contour if a threshold gave the voxels. Else smooth them, and keep their volume."""
        low = region.voxels.min(0) - _MARGIN
        inside = np.zeros(region.voxels.max(0) - low + 1 + _MARGIN, bool)
        inside[tuple((region.voxels - low).T)] = True
        steps = int(np.clip((_MOST_SAMPLES / inside.size) ** (1 / 3), 1, _MOST_STEPS))
        step_mm, smoothed = region.grid.spacing_mm / steps, _refined(inside.astype(np.float32), steps, smooth=True)
        if pet:
            box = (np.arange(at, at + n).clip(0, size - 1) for at, n, size in zip(low, inside.shape, pet.grid.shape))
            suv = pet.values[np.ix_(*box)]
            if (level := _threshold_of(inside, suv, threshold_suv)) is not None:
                # The sign keeps the surface on the outline where a neighbour or a reader has cut the contour off.
                height = np.maximum(np.abs(suv - level), 1e-4 * suv.max())
                field = _refined(np.where(inside, height, -height), steps, smooth=False)
                field = np.where(smoothed > _TOUCHING, field, -np.abs(field) - 1e-6)
                if 1 / _MOST_VOLUME_RATIO < (field > 0).sum() / (len(region) * steps**3) < _MOST_VOLUME_RATIO:
                    return cls(field, step_mm)
        touching = smoothed[smoothed > _TOUCHING]
        outside = max(len(touching) - len(region) * steps**3 - 1, 0)
        last_out, first_in = np.partition(touching, (outside, outside + 1))[outside : outside + 2]
        return cls(smoothed - min((last_out + first_in) / 2, 0.5, 0.9 * touching.max()), step_mm)

    def largest_section_mm(self) -> np.ndarray:
        """Give (n, 2) points on the rim of the largest axial section."""
        areas = (self.field > 0).sum((0, 1))
        largest = np.flatnonzero(areas == areas.max())
        plane = self.field[..., largest[len(largest) // 2]]
        return np.concatenate([_crossings(plane), _crossings(plane.T)[:, ::-1]]) * self.step_mm[:2]

    def height_mm(self) -> float:
        return float(np.ptp(_crossings(self.field.max((0, 1))[:, None])[:, 0]) * self.step_mm[2])


def _threshold_of(inside: np.ndarray, suv: np.ndarray, stated_suv: float | None) -> float | None:
    """Give the threshold that the outline follows, if it follows one."""
    near = inside.copy()
    for axis in range(3):
        grown, source = near.swapaxes(0, axis), inside.swapaxes(0, axis)
        grown[1:] |= source[:-1]
        grown[:-1] |= source[1:]
    within, around = suv[inside], suv[near & ~inside]
    colder = around[around < within.min()]
    if stated_suv and stated_suv <= within.min() and np.mean(around < stated_suv) > 0.5:
        return stated_suv
    if len(colder) < _ON_THRESHOLD * len(around):
        return None
    return float(np.clip(_USUAL_SHARE * within.max(), colder.max(), within.min()))


def _crossings(plane: np.ndarray) -> np.ndarray:
    """Give the (n, 2) fractional indices at which the sign changes along the first axis."""
    rows, columns = np.nonzero((plane[:-1] > 0) != (plane[1:] > 0))
    before, after = plane[rows, columns], plane[rows + 1, columns]
    return np.stack([rows + before / (before - after), columns], 1)


def _refined(values: np.ndarray, steps: int, smooth: bool) -> np.ndarray:
    if steps == 1 and not smooth:
        return values
    for _ in range(3):  # each product refines the first axis, and puts it last
        weights = _spline_weights(len(values), steps, smooth)
        values = (values.reshape(len(values), -1).T @ weights).reshape(*values.shape[1:], -1)
    return values


@lru_cache(maxsize=256)
def _spline_weights(size: int, steps: int, smooth: bool) -> np.ndarray:
    """Give (size, samples) weights of a quadratic spline, which either smooths the values or runs through them."""

    def bell(at: np.ndarray) -> np.ndarray:
        away = np.abs(at - np.arange(size)[:, None])
        weights = np.where(away < 0.5, 0.75 - away**2, np.maximum(1.5 - away, 0) ** 2 / 2)
        return weights / weights.sum(0)

    weights = bell(np.arange((size - 1) * steps + 1) / steps)
    return (weights if smooth else np.linalg.solve(bell(np.arange(size)), weights)).astype(np.float32)
