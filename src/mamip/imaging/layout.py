"""Lays voxels out in memory. Kernels want z to run fastest, and files have x run fastest."""

import math
import mmap
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from mamip.imaging.grid import AxisOrder, Grid

LARGE_VOXELS = 2**25
"""Beyond this, which is three times a usual PET, saving memory matters more than saving time."""
SLAB_SLICES = 32
_TILE_ROWS = 4
"""So many rows of so many slices are transposed at a time, which the processor's cache holds."""


def slabs_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """Give views of a few slices at a time."""
    return (values[..., first : first + SLAB_SLICES] for first in range(0, values.shape[2], SLAB_SLICES))


def copy_slab(slab: np.ndarray, to: np.ndarray) -> None:
    """Copy a slab into an array that has another memory order, several times as fast as one assignment."""
    for row in range(0, slab.shape[1], _TILE_ROWS):
        to[:, row : row + _TILE_ROWS] = slab[:, row : row + _TILE_ROWS]


def laid_upright(slabs: Iterable[np.ndarray], grid: Grid, dtype: DTypeLike) -> np.ndarray:
    """Join slabs into the values of a grid, laid out so that their upright view is in C order and needs no copy.

    The zeros round the body or the field of view are never written, so in a large volume they take no memory.
    """
    order, zeros = AxisOrder.of(grid), sparse_zeros if math.prod(grid.shape) > LARGE_VOXELS else np.zeros
    values = order.undo(zeros(order.apply_grid(grid).shape, dtype))
    for slab, place in zip(slabs, slabs_of(values), strict=True):
        is_filled = np.logical_or.reduceat((slab != 0).any(2), np.arange(0, slab.shape[1], _TILE_ROWS), axis=1)
        starts, stops = is_filled.argmax(0), len(slab) - is_filled[::-1].argmax(0)
        for number in np.flatnonzero(is_filled.any(0)).tolist():
            tile = np.s_[starts[number] : stops[number], number * _TILE_ROWS : (number + 1) * _TILE_ROWS]
            place[tile] = slab[tile]
    return values


def in_c_order(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Copy a volume into C order."""
    if abs(values.strides[2]) == values.itemsize:
        return values.astype(dtype, "C")
    return laid_upright(slabs_of(values), Grid.aligned(values.shape, 1), dtype)


def clear_below_zero(values: np.ndarray) -> int:
    """Set the negative, infinite and NaN voxels of a float32 volume to zero, and count the last two kinds."""
    undefined = 0
    for planes in np.array_split(values, max(1, values.size >> 18)):
        if not (is_finite := np.isfinite(planes)).all():
            undefined += planes.size - int(np.count_nonzero(is_finite))
            planes[~is_finite] = 0
        bits = planes.view(np.int32)  # as integers, so that a negative zero is cleared too
        if bits.min(initial=0) < 0:
            np.maximum(bits, 0, out=bits)
    return undefined


def as_columns(values: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Give a float32 volume's memory as one row, and the steps in it along x and y. A crop needs no copy for that."""
    if values.dtype != np.float32 or values.strides[2] != values.itemsize or min(values.strides) < 0:
        values = np.ascontiguousarray(values, np.float32)
    steps = np.array(values.strides) // values.itemsize
    length = int(steps @ (np.array(values.shape) - 1)) + 1
    return np.lib.stride_tricks.as_strided(values, (length,), (values.itemsize,)), int(steps[0]), int(steps[1])


def sparse_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Make zeros of which few will be written. Those take memory 4 kB at a time, where NumPy's take 2 MB."""
    size = math.prod(np.ravel(shape).tolist())
    memory = mmap.mmap(-1, max(size * np.dtype(dtype).itemsize, 1), access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, dtype, size).reshape(shape)
