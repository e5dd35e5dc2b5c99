"""Candidates are spots that may be lesions, before they are outlined."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mamip.imaging.grid import Grid

LEAST_SIDE_MM = 12
"""A cuboid's side is at least this long, since a scanner blurs any lesion to about this size."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each of n candidates has the voxel index of its peak, a score from 0 to 1, and the size of its boxes."""

    voxels: np.ndarray
    score: np.ndarray
    size_mm: np.ndarray
    cuboids: np.ndarray
    """The (n, 2, 3) array holds the first and the last voxel of the cuboid round each candidate."""

    @classmethod
    def around(cls, grid: Grid, voxels: ArrayLike, score: ArrayLike, size_mm: ArrayLike) -> "Candidates":
        """Make candidates with a cube round each peak, as large as its boxes."""
        voxels = np.array(voxels, np.int64).reshape(-1, 3)
        score, size_mm = (np.full(len(voxels), value, float) for value in (score, size_mm))
        half = np.rint(np.maximum(size_mm, LEAST_SIDE_MM)[:, None] / 2 / grid.spacing_mm).astype(int)
        return cls(
            voxels, score, size_mm, np.clip(np.stack([voxels - half, voxels + half], 1), 0, np.array(grid.shape) - 1)
        )

    @classmethod
    def empty(cls) -> "Candidates":
        return cls(np.empty((0, 3), np.int64), np.empty(0), np.empty(0), np.empty((0, 2, 3), np.int64))

    def __add__(self, other: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, chosen: np.ndarray) -> "Candidates":
        return Candidates(*(values[chosen] for values in vars(self).values()))
