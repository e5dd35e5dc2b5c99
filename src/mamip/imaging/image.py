"""Holds the image, which is voxels on a grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from isal import isal_zlib

from mamip.imaging.grid import AxisOrder, Grid, Window
from mamip.imaging.oblique import interpolate, linear_at
from mamip.imaging.smooth import smooth
from mamip.plumbing.files import digest

AIR_SUV = 0.15
Interpolation = Literal["nearest", "linear", "mean", "cubic"]
_SPLINE_ORDERS = {"nearest": 0, "cubic": 3}


@dataclass(frozen=True, eq=False)
class Image:
    """An image is a PET in SUV, a CT in HU, or a label map. Its values are never changed in place."""

    values: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.values.shape != self.grid.shape:
            raise ValueError(f"the voxels have shape {self.values.shape}, but the grid {self.grid.shape}")

    def __repr__(self) -> str:
        return f"<Image of {self.values.dtype} on {self.grid!r}>"

    @cached_property
    def digest(self) -> str:
        """This hash changes with the voxels and their position."""
        place = (self.grid.affine.round(2) + 0.0).tolist()
        return digest(isal_zlib.crc32(np.ascontiguousarray(self.values).data), self.grid.shape, place)

    @cached_property
    def noise(self) -> float:
        """Give a PET's coefficient of variation in soft tissue, from the differences of voxels about 9 mm apart."""
        suv = self.thinned(9).values
        low, high = suv[:-1], suv[1:]
        mean = (low + high) / 2
        tissue = (mean > 0.25) & (mean < 2)
        return float(np.median(np.abs(high - low)[tissue] / mean[tissue]) / 0.954) if tissue.sum() > 100 else 0.0

    @cached_property
    def body_window(self) -> Window | None:
        """Give the smallest box that holds the body in a PET, however the scan is padded.

        It is None if all is needed.
        """
        across = _window_over(self.values.max(2) > AIR_SUV)
        if not across:
            return None
        window = (*across, _span(self.values[across].max((0, 1)) > AIR_SUV))
        shape = self.values[window].shape
        return window if min(shape) > 1 and shape != self.grid.shape else None

    @property
    def body_view(self) -> "Image":
        """Give the part of a PET that holds the body, as a view that takes no memory. Kernels need `without_air`."""
        window = self.body_window
        return Image(self.values[window], self.grid.cropped(window)) if window else self

    @property
    def without_air(self) -> "Image":
        """Give the part of a PET that holds the body, as a contiguous copy that is kept."""
        return self._body_copy if self.body_window else self

    @cached_property
    def _body_copy(self) -> "Image":
        assert self.body_window
        body = self.cropped(self.body_window)
        vars(body)["body_window"] = None
        return body

    @cached_property
    def imaged_slices(self) -> np.ndarray:
        return np.asarray(self.values.any((0, 1)))

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """Give the values of (n, 3) voxels."""
        return self.values[tuple(voxels.T)]

    def sample(self, points_mm: np.ndarray) -> np.ndarray:
        """Interpolate linearly at (n, 3) points. Beyond the edge, the edge's values hold."""
        if not len(points_mm):
            return np.empty(0, np.float32)
        voxels = np.clip(self.grid.nearest_voxels(points_mm), 0, np.array(self.grid.shape) - 1)
        near = self.cropped(tuple(map(slice, np.maximum(voxels.min(0) - 1, 0), voxels.max(0) + 2)))
        return sampled([near.values], near.grid, points_mm)[:, 0]

    def cropped(self, window: Window) -> "Image":
        """Copy a part of the image, in the same memory order."""
        return Image(self.values[window].copy("K"), self.grid.cropped(window))

    def slice_at(self, plane: Grid, outside: float = 0) -> np.ndarray:
        """Resample onto a grid that is one voxel thick, reading only the voxels that lie near it."""
        window = self.grid.window_over(plane, margin=1)
        near = self.cropped(window).resample(plane, outside=outside).values if window else None
        return np.full(plane.shape[:2], outside, np.float32) if near is None else near[..., 0]

    def upright(self) -> "Image":
        """Give a view whose axes run (closest to) left, posterior and superior."""
        order = AxisOrder.of(self.grid)
        return Image(order.apply(self.values), order.apply_grid(self.grid))

    def smoothed(self, sigma_mm: float) -> "Image":
        return Image(smooth(self.values, sigma_mm / self.grid.spacing_mm), self.grid)

    def thinned(self, mm: float | np.ndarray) -> "Image":
        """Give a view of about one voxel in every `mm`."""
        x, y, z = step = np.maximum(np.rint(mm / self.grid.spacing_mm), 1).astype(int)
        values = self.values[::x, ::y, ::z]
        return Image(values, self.grid.part(values.shape, step))

    def resample(self, grid: Grid, interpolation: Interpolation = "linear", outside: float = 0) -> "Image":
        """Resample onto another grid, through world coordinates.

        Nearest keeps the values' type, and the others give float32.

        Mean is linear, but along shared axes it takes in all that a larger voxel covers.
        """
        to_source = np.linalg.inv(self.grid.affine) @ grid.affine
        matrix, offset = to_source[:3, :3], to_source[:3, 3]
        if not np.allclose(matrix, np.diag(matrix.diagonal()), atol=1e-6):
            if interpolation in ("linear", "mean"):
                out = np.empty(grid.shape, np.float32)
                interpolate(np.ascontiguousarray(self.values, np.float32), to_source, float(outside), out)
                return Image(out, grid)
            from scipy.ndimage import affine_transform

            kind, order = self.values.dtype if interpolation == "nearest" else np.float32, _SPLINE_ORDERS[interpolation]
            return Image(
                affine_transform(self.values, matrix, offset, grid.shape, kind, order, "grid-constant", outside), grid
            )
        if interpolation == "nearest":
            values = self.values
            for axis, size in enumerate(grid.shape):
                index = np.floor(offset[axis] + matrix[axis, axis] * np.arange(size) + 0.5).astype(int)
                values = values.take(index, axis, mode="clip")
                np.moveaxis(values, axis, 0)[(index < 0) | (index >= self.grid.shape[axis])] = outside
            return Image(values, grid)
        # Along shared axes, each is one matrix product, which is several times as fast.
        values = self.values - np.float32(outside) if outside else self.values
        for axis, size in enumerate(grid.shape):
            at, source_size = offset[axis] + matrix[axis, axis] * np.arange(size), self.grid.shape[axis]
            if size != source_size or not np.allclose(at, np.arange(size), atol=1e-6):
                weights = _weights(at, source_size, interpolation)
                values = (
                    values @ weights.T if axis == 2 else np.moveaxis(weights @ np.moveaxis(values, axis, 1), 1, axis)
                )
        return Image(np.ascontiguousarray(values + np.float32(outside) if outside else values, np.float32), grid)


def sampled(volumes: Iterable[np.ndarray], grid: Grid, points_mm: np.ndarray) -> np.ndarray:
    """Sample several volumes on one grid as `Image.sample` does, and give (points, volumes)."""
    at = np.ascontiguousarray(grid.to_index(points_mm).T)
    return np.stack(
        [linear_at(np.ascontiguousarray(values, np.float32), *at) for values in volumes],
        1,
    )


def window_of(mask: np.ndarray, margin: int = 0) -> Window | None:
    """Give the box round the true voxels, if there are any."""
    across = _window_over(np.asarray(mask.any(2)), margin)
    return (*across, _span(np.asarray(mask[across].any((0, 1))), margin)) if across else None


def _window_over(plane: np.ndarray, margin: int = 0) -> Window | None:
    return tuple(_span(np.asarray(plane.any(axis)), margin) for axis in (1, 0)) if plane.any() else None


def _span(is_used: np.ndarray, margin: int = 0) -> slice:
    used = np.flatnonzero(is_used)
    return slice(max(used[0] - margin, 0), used[-1] + 1 + margin)


def _weights(at: np.ndarray, size: int, interpolation: Interpolation) -> np.ndarray:
    """Give the weight of each voxel along an axis for each fractional index, as (indices, size)."""
    if interpolation == "linear":
        return np.maximum(1 - np.abs(at[:, None] - np.arange(size)), 0).astype(np.float32)
    if interpolation == "mean":
        width = max(1, np.abs(np.diff(at)).max(initial=0))
        return (np.clip((width + 1) / 2 - np.abs(at[:, None] - np.arange(size)), 0, 1) / width).astype(np.float32)
    from scipy.ndimage import map_coordinates

    weights = np.stack([map_coordinates(unit, [at], order=3, mode="nearest") for unit in np.eye(size)], 1)
    inside = np.abs(at - (size - 1) / 2) <= size / 2
    return np.where((np.abs(weights) > 1e-8) & inside[:, None], weights, 0).astype(np.float32)  # tiny ones slow the CPU
