"""Turns contours on planes into voxels. The volume does not depend on where the grid's slices happen to fall."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from mamip.imaging.grid import Grid, check_size
from mamip.imaging.region import NEIGHBOURS_18, Region
from mamip.plumbing.errors import Refusal

_SAME_PLANE_MM, _FLAT_MM = 0.2, 1.0
_THICKEST_MM = 12.5
"""Contours farther apart than this never belong to neighbouring planes."""
_LEFT_OUT, _THICK_SLICE_MM = 2.2, 6.5
"""A lone gap of up to this many times those beside it, or up to a thick slice, is a plane that was not drawn on."""
_SAMPLES = 4
"""The share of a voxel that a contour encloses is judged from so many samples along each of its sides."""


@dataclass(frozen=True, eq=False)
class _Section:
    """A section is the contours on one plane that lie round or beside each other. One inside another is a hole."""

    polygons: list[np.ndarray]
    """Their corners are fractional voxel indices within a slice."""
    height: float
    """This is the fractional slice at which the plane passes the grid's first column."""


class Filler:
    """Fills one structure's closed (n, 3) contours, in mm, on a grid.

    Each contour stands for the slab that reaches halfway to the next. `other_points_mm` lie on the planes of the
    file's other structures, and tell a plane that was left empty on purpose from one that does not exist.
    """

    def __init__(self, contours: list[np.ndarray], grid: Grid, other_points_mm: np.ndarray) -> None:
        self.grid = grid
        rise = _common_normal(contours) @ grid.affine[:3, :3]
        self.axis = int(np.abs(rise / grid.spacing_mm).argmax())
        self.rise, self.slice_mm = rise / rise[self.axis], abs(rise[self.axis])
        indices = [grid.to_index(contour) for contour in contours]
        if max(np.ptp(points @ self.rise) for points in indices) * self.slice_mm > _FLAT_MM:
            raise Refusal("its contours do not lie on parallel planes")
        self.sections = self._sections(indices)
        self.heights = np.array([section.height for section in self.sections])
        self.on_slices = all(
            np.abs(points[:, self.axis] - points[0, self.axis].round()).max() < 0.05 for points in indices
        )
        self.planes = np.unique(np.r_[self.heights, grid.to_index(other_points_mm) @ self.rise].round(3))

    def fill(self) -> tuple[list[Region], float]:
        """Give the structure's connected parts, and the share of its volume that lies beyond the grid."""
        reach = self._reach()
        low, high = self._bounds(reach)
        shares = np.zeros(np.maximum(high - low, 0), np.float32)
        whole = sum(self._add(section, down, up, shares, low) for section, (down, up) in zip(self.sections, reach))
        labels = ndimage.label(shares > 0.02, NEIGHBOURS_18)[0] if shares.size else np.zeros((1, 1, 1), int)
        parts = []
        for number, window in enumerate(ndimage.find_objects(labels), 1):
            voxels = np.argwhere(labels[window] == number) + [side.start for side in window]
            kept = _fullest(voxels, np.minimum(shares[tuple(voxels.T)], 1)) + low
            parts.append(Region.of_voxels(self.grid, np.insert(kept[:, :2], self.axis, kept[:, 2], axis=1)))
        return parts, 1 - float(shares.sum()) / whole if whole else 0.0

    def _sections(self, indices: list[np.ndarray]) -> list[_Section]:
        polygons = [np.delete(points, self.axis, 1) for points in indices]
        heights = np.array([(points @ self.rise).mean() for points in indices])
        same_plane = np.abs(heights[:, None] - heights) * self.slice_mm < _SAME_PLANE_MM
        count, group = connected_components(same_plane & _boxes_overlap(polygons))
        members = [np.flatnonzero(group == number) for number in range(count)]
        return [_Section([polygons[n] for n in member], float(heights[member].mean())) for member in members]

    def _reach(self) -> np.ndarray:
        """Give how many slices each section's slab reaches down and up, as (sections, 2)."""
        above = self.heights - self.heights[:, None]
        stacked = _boxes_overlap([np.concatenate(section.polygons) for section in self.sections])
        stacked &= (np.abs(above) * self.slice_mm >= _SAME_PLANE_MM) & (np.abs(above) * self.slice_mm <= _THICKEST_MM)
        distances = np.stack([np.where(stacked & (side * above > 0), side * above, np.inf) for side in (-1, 1)], 1)
        gaps, nearest = distances.min(2), distances.argmin(2)
        joined = np.isfinite(gaps)
        for n, side in np.argwhere(joined):
            beside = [gap for gap in (gaps[n, 1 - side], gaps[nearest[n, side], side]) if np.isfinite(gap)]
            ends = sorted((self.heights[n], self.heights[nearest[n, side]]))
            joined[n, side] = not self._is_break(ends, max(beside, default=None))
        gaps = np.where(joined, gaps, np.where(joined[:, ::-1], gaps[:, ::-1], self._usual_step()))
        return gaps / 2

    def _is_break(self, ends: list[float], beside: float | None) -> bool:
        """Tell whether the gap between two heights parts two lesions. `beside` is the larger of the gaps next to it."""
        gap, margin = ends[1] - ends[0], _SAME_PLANE_MM / self.slice_mm
        if beside is not None and gap <= 1.5 * beside:
            return False
        left_empty = ((self.planes > ends[0] + margin) & (self.planes < ends[1] - margin)).any()
        if left_empty or (self.on_slices and gap > 1.5 and (beside is None or beside < 1.5)):
            return True
        return beside is not None and gap > max(_LEFT_OUT * beside, _THICK_SLICE_MM / self.slice_mm)

    def _usual_step(self) -> float:
        """Give the thickness of a contour that has none above or below it."""
        steps = np.diff(self.planes)
        steps = steps[(steps * self.slice_mm >= _SAME_PLANE_MM) & (steps * self.slice_mm <= _THICK_SLICE_MM)]
        return float(np.median(steps)) if len(steps) and not self.on_slices else 1.0

    def _bounds(self, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the part of the grid that the slabs touch, with the slices' axis last."""
        points = np.concatenate([np.c_[p, self._depth(p, s.height)] for s in self.sections for p in s.polygons])
        margin = np.array([1, 1, reach.max() + 1])
        shape = np.r_[np.delete(self.grid.shape, self.axis), self.grid.shape[self.axis]]
        low, high = np.clip([points.min(0) - margin, points.max(0) + margin + 1], 0, shape).astype(int)
        return low, high

    def _depth(self, columns: np.ndarray, height: float) -> np.ndarray:
        depth = height - columns @ np.delete(self.rise, self.axis)
        return np.rint(depth) if self.on_slices else depth

    def _add(self, section: _Section, down: float, up: float, shares: np.ndarray, low: np.ndarray) -> float:
        """Add the share of each voxel that a slab fills. Returns the slab's volume in voxels, beyond the grid too."""
        # Contours that were drawn on these very slices take the voxels whose centres they enclose, as is the custom.
        columns, covered = _coverage(section.polygons, 1 if self.on_slices else _SAMPLES)
        if not len(columns):
            columns, covered = np.rint(section.polygons[0].mean(0))[None].astype(int), np.array([0.03 / (down + up)])
        if self.on_slices:
            down, up = round(2 * down) / 2, round(2 * up) / 2
        depth = self._depth(columns, section.height)
        for step in range(int(down + up) + 2):
            index = np.floor(depth - down + 0.5) + step
            filled = covered * (np.minimum(depth + up, index + 0.5) - np.maximum(depth - down, index - 0.5))
            at = np.c_[columns, index.astype(int)] - low
            kept = (filled > 0) & ((at >= 0) & (at < shares.shape)).all(1)
            shares[tuple(at[kept].T)] += filled[kept]
        return float(covered.sum() * (down + up))


def _common_normal(contours: list[np.ndarray]) -> np.ndarray:
    """Give the direction in which the contours spread least."""
    offsets = np.concatenate([contour - contour.mean(0) for contour in contours])
    return np.linalg.eigh(offsets.T @ offsets)[1][:, 0]


def _boxes_overlap(polygons: list[np.ndarray]) -> np.ndarray:
    low, high = np.array([(polygon.min(0), polygon.max(0)) for polygon in polygons]).transpose(1, 0, 2)
    return ((low[:, None] < high) & (low < high[:, None])).all(2)


def _fullest(voxels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Keep as many voxels as the shares add up to, and at least one.

    The fullest go first, and of equals those nearest the middle.
    """
    distance = np.linalg.norm(voxels - np.average(voxels, 0, shares), axis=1)
    return voxels[np.lexsort((distance, -shares.round(3)))[: max(1, round(float(shares.sum())))]]


def _coverage(polygons: list[np.ndarray], samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the (n, 2) pixels that the polygons cover, and the share of each.

    A sample is covered if it lies inside an odd number of polygons.
    """
    low = np.floor(np.concatenate(polygons).min(0) + 0.5).astype(int)
    size = np.floor(np.concatenate(polygons).max(0) + 0.5).astype(int) - low + 1
    check_size(tuple(size * samples))
    scaled = [(polygon - low + 0.5) * samples - 0.5 for polygon in polygons]
    start, end = np.concatenate(scaled), np.concatenate([np.roll(polygon, -1, 0) for polygon in scaled])
    rows = np.arange(size[1] * samples)
    edge, row = np.nonzero((start[:, 1:] <= rows) != (end[:, 1:] <= rows))
    a, b = start[edge], end[edge]
    crossing = a[:, 0] + (row - a[:, 1]) * (b[:, 0] - a[:, 0]) / (b[:, 1] - a[:, 1])
    flips = np.zeros(size * samples + (1, 0), np.uint8)
    np.add.at(flips, (np.ceil(crossing).astype(int), row), 1)
    covered = (flips.cumsum(0)[:-1] % 2).reshape(size[0], samples, size[1], samples).mean((1, 3))
    return np.argwhere(covered) + low, covered[covered > 0]
