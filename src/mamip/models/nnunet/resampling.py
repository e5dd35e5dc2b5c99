"""This module resamples as nnU-Net and LION do, with one matrix product for each axis.

Splines are separable, so this gives their values in a small part of their time, and for any box of the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.ndimage import map_coordinates, zoom

from mamip.imaging.grid import Window

_NEGLIGIBLE = 1e-9
_LION_CHUNK = 150


def along_axes(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each of the three axes by its (new, old) matrix."""
    first, second, third = matrices
    values = second @ (values @ third.T)
    return (first @ values.reshape(len(values), -1)).reshape(len(first), *values.shape[1:])


@dataclass(frozen=True)
class Resizing:
    """A resizing goes from one shape to another over the same extent, as nnU-Net's default resampling does."""

    old: tuple[int, ...]
    new: tuple[int, ...]
    order: int
    coarse_axis: int | None = None
    """This axis has thick slices, and is interpolated apart from the others, with `coarse_order`."""
    coarse_order: int = 0

    def matrices(self) -> list[np.ndarray]:
        orders = [self.coarse_order if axis == self.coarse_axis else self.order for axis in range(3)]
        return [_zooming(old, new, order) for old, new, order in zip(self.old, self.new, orders)]

    def box(self, values: np.ndarray, box: Window) -> np.ndarray:
        """Give a box of the resized image. A spline's overshoot is clipped to the range of the image or the slice."""
        matrices = [matrix[part] for matrix, part in zip(self.matrices(), box)]
        if self.coarse_axis is None:
            resized = along_axes(values, matrices)
            return np.clip(resized, values.min(), values.max(), out=resized)
        in_plane = tuple(axis for axis in range(3) if axis != self.coarse_axis)
        first = [matrices[axis] if axis in in_plane else _same(values.shape[axis]) for axis in range(3)]
        slices = along_axes(values, first)
        np.clip(slices, values.min(in_plane, keepdims=True), values.max(in_plane, keepdims=True), out=slices)
        across = np.tensordot(matrices[self.coarse_axis], slices, (1, self.coarse_axis))
        return np.moveaxis(across, 0, self.coarse_axis)


def _same(size: int) -> np.ndarray:
    return np.eye(size, dtype=np.float32)


def _zooming(old: int, new: int, order: int) -> np.ndarray:
    if old == new:
        return _same(old)
    columns = [zoom(unit, new / old, order=order, mode="nearest", grid_mode=True) for unit in np.eye(old)]
    matrix = np.stack(columns, 1)
    return np.where(np.abs(matrix) > _NEGLIGIBLE, matrix, 0).astype(np.float32)  # tiny numbers slow the CPU


def lion_resampled(values: np.ndarray, spacing_mm: Sequence[float], wanted_mm: Sequence[float]) -> np.ndarray:
    """Resample by cubic B-spline as LION does: in equal chunks of each axis, each from its first voxel's centre."""
    matrices = []
    for size, old_mm, new_mm in zip(values.shape, spacing_mm, wanted_mm):
        chunks = next(count for count in range(max(size // _LION_CHUNK, 1), 0, -1) if size % count == 0)
        length = size // chunks
        at = np.arange(round(length * (old_mm / new_mm))) * new_mm / old_mm
        matrix = np.stack([map_coordinates(unit, [at], order=3, mode="mirror") for unit in np.eye(length)], 1)
        matrix[at >= length - 0.5] = 0
        matrices.append(block_diag(*[matrix] * chunks))
    return along_axes(values.astype(float), matrices).astype(np.float32)


def lion_restored(
    values: np.ndarray, spacing_mm: Sequence[float], shape: Sequence[int], wanted_mm: Sequence[float]
) -> np.ndarray:
    """Resample back to the scan's grid by the nearest voxel. What lies beyond the resampled image is zero."""
    for axis, (size, old_mm, new_mm) in enumerate(zip(shape, spacing_mm, wanted_mm)):
        nearest, available = np.floor(np.arange(size) * new_mm / old_mm + 0.5).astype(int), values.shape[axis]
        values = values.take(nearest, axis, mode="clip")
        np.moveaxis(values, axis, 0)[nearest >= available] = 0
    return values
