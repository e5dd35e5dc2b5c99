"""A smooth mapping from one scan's world to another's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image, sampled
from mamip.imaging.oblique import linear_at


@dataclass(frozen=True, eq=False)
class Warp:
    grid: Grid
    """Its axes are the world's."""
    shift_mm: np.ndarray
    """(3, x, y, z): what is added to each of its points. Beyond its edge, the edge's shift holds."""

    @classmethod
    def through(cls, grid: Grid, targets_mm: np.ndarray) -> Self:
        """From the (n, 3) targets of all the grid's points."""
        return cls(grid, (targets_mm - grid.points_mm()).T.reshape(3, *grid.shape).astype(np.float32))

    def __call__(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm + self._shift(points_mm)

    def back(self, points_mm: np.ndarray) -> np.ndarray:
        own = points_mm - self.shift_mm.mean((1, 2, 3))
        for _ in range(6):
            own = points_mm - self._shift(own)
        return own

    def inverse(self, over: Grid) -> "Warp":
        corners, step = over.corners_mm(), self.grid.spacing_mm
        grid = Grid.aligned(tuple(np.ptp(corners, axis=0) // step + 2), step, corners.min(0))
        return Warp.through(grid, self.back(grid.points_mm()))

    def _shift(self, points_mm: np.ndarray) -> np.ndarray:
        return sampled(self.shift_mm, self.grid, points_mm)


def pulled(image: Image, warp: Warp) -> np.ndarray:
    """An image on the world's axes, at the targets of the warp's grid."""
    own, target = warp.grid, image.grid
    along = np.ix_(*(own.affine[n, 3] + own.spacing_mm[n] * np.arange(own.shape[n]) for n in range(3)))
    at = [((along[n] - target.affine[n, 3] + warp.shift_mm[n]) / target.spacing_mm[n]).ravel() for n in range(3)]
    return linear_at(image.values, *at).reshape(own.shape)
