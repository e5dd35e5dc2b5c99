"""Voxels on a grid."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mamip.imaging.grid import AxisOrder, Grid
from mamip.imaging.smooth import smooth
from mamip.plumbing.files import digest

Interpolation = Literal["nearest", "linear", "cubic"]
_SPLINE_ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}


@dataclass(frozen=True, eq=False)
class Image:
    """A PET in SUV, a CT in HU, or a label map. Its values are never changed in place."""

    values: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.values.shape != self.grid.shape:
            raise ValueError(f"the voxels have shape {self.values.shape}, but the grid {self.grid.shape}")

    def __repr__(self) -> str:
        return f"<Image of {self.values.dtype} on {self.grid!r}>"

    @cached_property
    def digest(self) -> str:
        """Changes with the voxels and their place."""
        place = (self.grid.affine.round(2) + 0.0).tolist()
        return digest(zlib.crc32(np.ascontiguousarray(self.values).data), self.grid.shape, place)

    @cached_property
    def noise(self) -> float:
        """Of a PET: the coefficient of variation in soft tissue, from the differences of voxels about 9 mm apart."""
        suv = self.thinned(9).values
        low, high = suv[:-1], suv[1:]
        mean = (low + high) / 2
        tissue = (mean > 0.25) & (mean < 2)
        return float(np.median(np.abs(high - low)[tissue] / mean[tissue]) / 0.954) if tissue.sum() > 100 else 0.0

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The values of (n, 3) voxels."""
        return self.values[tuple(voxels.T)]

    def upright(self) -> "Image":
        """A view whose axes run (closest to) left, posterior and superior."""
        order = AxisOrder.of(self.grid)
        return Image(order.apply(self.values), order.apply_grid(self.grid))

    def smoothed(self, sigma_mm: float) -> "Image":
        return Image(smooth(self.values, sigma_mm / self.grid.spacing_mm), self.grid)

    def thinned(self, mm: float) -> "Image":
        """A view of about one voxel in every `mm`."""
        x, y, z = step = np.maximum(np.rint(mm / self.grid.spacing_mm), 1).astype(int)
        values = self.values[::x, ::y, ::z]
        return Image(values, self.grid.part(values.shape, step))

    def resample(self, grid: Grid, interpolation: Interpolation = "linear", outside: float = 0) -> "Image":
        """On another grid, through world coordinates. Nearest keeps the values' type; the others give float32."""
        to_own = np.linalg.inv(self.grid.affine) @ grid.affine
        matrix, offset = to_own[:3, :3], to_own[:3, 3]
        if interpolation == "nearest" or not np.allclose(matrix, np.diag(matrix.diagonal()), atol=1e-6):
            from scipy.ndimage import affine_transform

            kind, order = self.values.dtype if interpolation == "nearest" else np.float32, _SPLINE_ORDERS[interpolation]
            return Image(
                affine_transform(self.values, matrix, offset, grid.shape, kind, order, "grid-constant", outside), grid
            )
        # Along shared axes, each is one matrix product, which is several times as fast.
        values = self.values - np.float32(outside) if outside else self.values
        for axis, size in enumerate(grid.shape):
            at, own_size = offset[axis] + matrix[axis, axis] * np.arange(size), self.grid.shape[axis]
            if size != own_size or not np.allclose(at, np.arange(size), atol=1e-6):
                weights = _weights(at, own_size, interpolation)
                values = (
                    values @ weights.T if axis == 2 else np.moveaxis(weights @ np.moveaxis(values, axis, 1), 1, axis)
                )
        return Image(np.ascontiguousarray(values + np.float32(outside) if outside else values, np.float32), grid)


def _weights(at: np.ndarray, size: int, interpolation: Interpolation) -> np.ndarray:
    """(places, size): what each voxel along an axis gives to each fractional index."""
    if interpolation == "linear":
        return np.maximum(1 - np.abs(at[:, None] - np.arange(size)), 0).astype(np.float32)
    from scipy.ndimage import map_coordinates

    weights = np.stack([map_coordinates(unit, [at], order=3, mode="nearest") for unit in np.eye(size)], 1)
    inside = np.abs(at - (size - 1) / 2) <= size / 2
    return np.where((np.abs(weights) > 1e-8) & inside[:, None], weights, 0).astype(np.float32)  # tiny ones slow the CPU
