"""Holds rotating MIPs, and the boxes on them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.image import AIR_SUV


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera takes parallel views about the head-foot axis.

    View 0 looks at the patient's front, and later ones move to the left side.

    Row 0 is the top of the scan. Columns span the volume's diagonal, so that no corner is cut off. Depth is in mm from
    the axis, away from the viewer. Pixel centres lie at whole coordinates.
    """

    grid: Grid
    count: int = 36
    pixel_mm: float = 3.0

    @cached_property
    def extent_mm(self) -> np.ndarray:
        return (np.array(self.grid.shape) - 1) * self.grid.spacing_mm

    @cached_property
    def angles(self) -> np.ndarray:
        return np.arange(self.count) * (2 * np.pi / self.count)

    @property
    def unique(self) -> int:
        """Give the number of views that must be computed. The view opposite each is its mirror image."""
        return self.count if self.count % 2 else self.count // 2

    @cached_property
    def rows(self) -> int:
        return round(self.extent_mm[2] / self.pixel_mm) + 1

    @cached_property
    def columns(self) -> int:
        return 2 * math.ceil(math.hypot(*self.extent_mm[:2]) / 2 / self.pixel_mm) + 1

    def project(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Turn (n, 3) voxel indices into their column, row and depth in mm, each as (views, n)."""
        x, y, z = (voxels * self.grid.spacing_mm - self.extent_mm / 2).T
        cos, sin = np.cos(self.angles)[:, None], np.sin(self.angles)[:, None]
        column = (x * cos + y * sin) / self.pixel_mm + (self.columns - 1) / 2
        row = np.broadcast_to((self.rows - 1) / 2 - z / self.pixel_mm, column.shape)
        return column, row, y * cos - x * sin

    def unproject(self, view: np.ndarray, column: np.ndarray, row: np.ndarray, depth_mm: np.ndarray) -> np.ndarray:
        """Give the (n, 3) nearest voxel indices of points given by view, pixel and depth."""
        cos, sin = np.cos(self.angles[view]), np.sin(self.angles[view])
        across = (column - (self.columns - 1) / 2) * self.pixel_mm
        height = ((self.rows - 1) / 2 - row) * self.pixel_mm
        mm = np.stack([across * cos - depth_mm * sin, across * sin + depth_mm * cos, height], -1)
        voxels = np.rint((mm + self.extent_mm / 2) / self.grid.spacing_mm).astype(np.int64)
        return np.clip(voxels, 0, np.array(self.grid.shape) - 1)


@dataclass(frozen=True, eq=False)
class Views:
    """These are the MIPs in SUV and the depth of each maximum in mm, both as (views, rows, columns)."""

    camera: Camera
    mips: np.ndarray
    depths_mm: np.ndarray


@dataclass(frozen=True, eq=False)
class Boxes:
    """These are the boxes of all views.

    `corners` is (n, 4), with the left, top, right and bottom edges. Pixel i spans i to i + 1.
    """

    view: np.ndarray
    corners: np.ndarray
    score: np.ndarray

    @classmethod
    def join(cls, parts: "list[Boxes]") -> "Boxes":
        parts = [cls(np.empty(0, int), np.empty((0, 4), np.float32), np.empty(0, np.float32)), *parts]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("view", "corners", "score")))

    @property
    def middles(self) -> np.ndarray:
        """Give each box's middle as a column and a row, as the camera counts them."""
        return (self.corners[:, :2] + self.corners[:, 2:]) / 2 - 0.5

    @property
    def sides(self) -> np.ndarray:
        """Give each box's width and height in pixels."""
        return self.corners[:, 2:] - self.corners[:, :2]

    def __len__(self) -> int:
        return len(self.view)

    def __getitem__(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(self.view[chosen], self.corners[chosen], self.score[chosen])


def body_columns(mip: np.ndarray) -> slice:
    """Give the columns of a view that show anything but air."""
    shown = np.flatnonzero(mip.max(0) > AIR_SUV)
    return slice(max(shown[0] - 2, 0), shown[-1] + 3) if len(shown) else slice(0, 1)
