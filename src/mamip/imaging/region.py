"""Holds the region, which is a set of voxels."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mamip.imaging.grid import AxisOrder, Grid, Window
from mamip.imaging.image import Image
from mamip.imaging.layout import sparse_zeros

NEIGHBOURS_18 = np.abs(np.indices((3, 3, 3)) - 1).sum(0) <= 2
"""These are the voxels that share a face or an edge, by which a binary mask falls into lesions."""
FACES = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]
"""These are the steps to the six voxels that share a face."""


@dataclass(frozen=True, eq=False)
class Region:
    """A region is a set of voxels on a grid."""

    grid: Grid
    flat: np.ndarray
    """These are the voxels' indices into the grid's C-ordered array, in ascending order."""

    @classmethod
    def empty(cls, grid: Grid) -> Self:
        return cls(grid, np.empty(0, np.int64))

    @classmethod
    def of_voxels(cls, grid: Grid, voxels: np.ndarray) -> Self:
        return cls(grid, np.unique(np.ravel_multi_index(tuple(voxels.T), grid.shape)))

    @classmethod
    def union(cls, grid: Grid, regions: Iterable["Region"]) -> Self:
        return cls(grid, np.unique(np.concatenate([np.empty(0, np.int64), *(region.flat for region in regions)])))

    @classmethod
    def of_runs(cls, grid: Grid, runs: list[int]) -> Self:
        """Make a region from the list that `runs` gives."""
        starts, lengths, size = runs[::2], runs[1::2], math.prod(grid.shape)
        if not runs or len(runs) % 2 or min(runs) < 0 or max(runs) > size or not 0 < sum(lengths) <= size:
            raise ValueError("they are not pairs of a first voxel and a length")
        flat = np.unique(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(sum(lengths)))
        if flat[-1] >= size:
            raise ValueError("they go on beyond the scan")
        return cls(grid, flat)

    def runs(self) -> list[int]:
        """Give the flat indices as runs: a first index and the run's length, then the next first index, and so on."""
        starts = np.flatnonzero(np.diff(self.flat, prepend=-2) != 1)
        return np.stack([self.flat[starts], np.diff(starts, append=len(self))], 1).ravel().tolist()

    def __len__(self) -> int:
        return len(self.flat)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Region) and np.array_equal(self.flat, other.flat)

    def __and__(self, other: "Region") -> "Region":
        return Region(self.grid, self.flat[other.holds(self.flat)])

    def __sub__(self, other: "Region") -> "Region":
        return Region(self.grid, self.flat[~other.holds(self.flat)])

    def __repr__(self) -> str:
        return f"<Region of {len(self)} voxels, {self.volume_ml:.2f} mL>"

    @cached_property
    def voxels(self) -> np.ndarray:
        """Give the voxels' (n, 3) indices."""
        return np.stack(np.unravel_index(self.flat, self.grid.shape), 1)

    @property
    def volume_ml(self) -> float:
        return len(self) * self.grid.voxel_ml

    @property
    def center_mm(self) -> np.ndarray:
        return self.grid.to_world(self.voxels.mean(0))

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.flat.tobytes())

    def distances_mm(self, voxel: np.ndarray) -> np.ndarray:
        """Give the distance from each of the region's voxels to one voxel."""
        return np.linalg.norm((self.voxels - voxel) * self.grid.spacing_mm, axis=1)

    def holds(self, flat: np.ndarray) -> np.ndarray:
        """Tell which of some flat indices lie in the region."""
        if not len(self):
            return np.zeros(np.shape(flat), bool)
        return self.flat[np.minimum(np.searchsorted(self.flat, flat), len(self) - 1)] == flat

    def boxed(self) -> Image:
        """Give the region as a binary image, on the smallest part of the grid that holds it."""
        low = self.voxels.min(0)
        inside = np.zeros(self.voxels.max(0) - low + 1, bool)
        inside[tuple((self.voxels - low).T)] = True
        return Image(inside, self.grid.part(inside.shape, first=low))

    def parts(self) -> list["Region"]:
        """Divide the region into its 18-connected components."""
        from scipy import ndimage

        if not len(self):
            return []
        # Closing up the empty planes keeps the components, and makes the volume to label small.
        closed = []
        for axis in self.voxels.T:
            used, position = np.unique(axis, return_inverse=True)
            closed.append(np.r_[0, np.cumsum(np.minimum(np.diff(used), 2))][position])
        inside = np.zeros([axis.max() + 1 for axis in closed], bool)
        inside[tuple(closed)] = True
        return list(_grouped(self.grid, self.flat, ndimage.label(inside, NEIGHBOURS_18)[0][tuple(closed)]).values())

    def islands(self, gap_mm: float) -> list["Region"]:
        """Divide it wherever more than a gap lies between the centres of its voxels. Connected parts stay whole."""
        if len(self) and np.linalg.norm(np.ptp(self.voxels, axis=0) * self.grid.spacing_mm) <= gap_mm:
            return [self]
        parts = self.parts()
        if len(parts) < 2:
            return parts
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components
        from scipy.spatial import KDTree

        points = [part.voxels * self.grid.spacing_mm for part in parts]
        low, high = np.array([(mm.min(0), mm.max(0)) for mm in points]).transpose(1, 0, 2)
        near = []
        for n, mm in enumerate(points):
            box_gaps = np.linalg.norm(np.maximum(np.maximum(low - high[n], low[n] - high), 0), axis=1)
            smaller = [m for m in np.flatnonzero(box_gaps <= gap_mm) if (len(points[m]), m) < (len(mm), n)]
            if smaller:
                others_mm = np.concatenate([points[m] for m in smaller])
                distances = KDTree(mm).query(others_mm, distance_upper_bound=1.01 * gap_mm)[0]
                owners = np.repeat(smaller, [len(points[m]) for m in smaller])
                near += [(n, m) for m in np.unique(owners[distances <= gap_mm])]
        links = coo_array((np.ones(len(near)), np.array(near, int).reshape(-1, 2).T), (len(parts),) * 2)
        island = np.repeat(connected_components(links, directed=False)[1], [len(part) for part in parts])
        flat = np.concatenate([part.flat for part in parts])
        return list(_grouped(self.grid, self.flat, island[np.argsort(flat)]).values())


def window_round(voxels: np.ndarray, grid: Grid, margin_mm: float) -> Window:
    """Give the part of a grid that holds (n, 3) voxels, with a margin."""
    margin = np.ceil(margin_mm / grid.spacing_mm).astype(int)
    low, high = np.maximum(voxels.min(0) - margin, 0), np.minimum(voxels.max(0) + margin + 1, grid.shape)
    return tuple(map(slice, low.tolist(), high.tolist()))


def flat_within(window: Window, grid: Grid, flat: np.ndarray) -> np.ndarray:
    """Turn flat indices of a grid into those of a window in it. Those that lie outside are left out."""
    plane = grid.shape[1] * grid.shape[2]
    flat = flat[(flat >= window[0].start * plane) & (flat < window[0].stop * plane)]
    indices = [index - side.start for index, side in zip(np.unravel_index(flat, grid.shape), window)]
    shape = [side.stop - side.start for side in window]
    is_inside = np.logical_and.reduce([(index >= 0) & (index < size) for index, size in zip(indices, shape)])
    return np.ravel_multi_index([index[is_inside] for index in indices], shape)


def regions_of(labels: Image) -> dict[int, Region]:
    """Give each label's region, in one pass over the image."""
    where = nonzero(labels.values)
    flat = np.ravel_multi_index(where, labels.grid.shape)
    order = np.argsort(flat)
    return _grouped(labels.grid, flat[order], labels.values[where][order].astype(np.int64))


def nonzero(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Do what NumPy's `nonzero` does, but in the order of memory, which is many times as fast for a file's layout."""
    axes = np.argsort(-np.abs(values.strides))
    marked = values.transpose(axes) != 0
    where = np.unravel_index(np.flatnonzero(marked), marked.shape)
    return tuple(where[axis] for axis in np.argsort(axes))


def label_map(grid: Grid, regions: dict[int, Region], order: AxisOrder | None = None) -> Image:
    """Draw each region's number on the grid. With `order`, it is the grid as a file stored it, laid out as NIfTI is."""
    kind = np.min_scalar_type(max(regions, default=0))
    stored = order.undo_grid(grid) if order else grid
    labels = sparse_zeros(stored.shape[::-1], kind).T if order else sparse_zeros(grid.shape, kind)
    upright = order.apply(labels) if order else labels
    for number, region in regions.items():
        upright[tuple(region.voxels.T)] = number
    return Image(labels, stored)


def _grouped(grid: Grid, flat: np.ndarray, labels: np.ndarray) -> dict[int, Region]:
    order = np.argsort(labels, kind="stable")
    numbers, starts = np.unique(labels[order], return_index=True)
    return {number: Region(grid, voxels) for number, voxels in zip(numbers.tolist(), np.split(flat[order], starts[1:]))}
