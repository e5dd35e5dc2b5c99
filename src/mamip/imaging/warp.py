"""Maps one scan's world coordinates smoothly to another's."""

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
    """This (3, x, y, z) shift is added to each of the grid's points. Beyond its edge, the edge's shift holds."""

    @classmethod
    def through(cls, grid: Grid, targets_mm: np.ndarray) -> Self:
        """Make the warp that takes all the grid's points to their (n, 3) targets."""
        return cls(grid, (targets_mm - grid.points_mm()).T.reshape(3, *grid.shape).astype(np.float32))

    def __call__(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm + self._shift(points_mm)

    def back(self, points_mm: np.ndarray) -> np.ndarray:
        source_mm = points_mm - self.shift_mm.mean((1, 2, 3))
        for _ in range(6):
            source_mm = points_mm - self._shift(source_mm)
        return source_mm

    def inverse(self, over: Grid) -> "Warp":
        corners, step = over.corners_mm(), self.grid.spacing_mm
        grid = Grid.aligned(tuple(np.ptp(corners, axis=0) // step + 2), step, corners.min(0))
        return Warp.through(grid, self.back(grid.points_mm()))

    def _shift(self, points_mm: np.ndarray) -> np.ndarray:
        return sampled(self.shift_mm, self.grid, points_mm)


def pulled(image: Image, warp: Warp) -> np.ndarray:
    """Sample an image whose axes are the world's at the targets of the warp's grid."""
    grid, target = warp.grid, image.grid
    along = np.ix_(*(grid.affine[n, 3] + grid.spacing_mm[n] * np.arange(grid.shape[n]) for n in range(3)))
    at = [((along[n] - target.affine[n, 3] + warp.shift_mm[n]) / target.spacing_mm[n]).ravel() for n in range(3)]
    return linear_at(image.values, *at).reshape(grid.shape)
