"""Says where voxels lie in the patient."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mamip.plumbing.errors import Refusal

Window = tuple[slice, ...]
MAX_VOXELS = 2**30
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a volume past the limit, from its header alone."""
    if math.prod(int(n) for n in shape) > MAX_VOXELS:
        size = " x ".join(str(n) for n in shape)
        raise Refusal(f"the header claims {size} voxels, over the limit of 2^30. Crop or resample the scan.")


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid is a shape and a 4 x 4 affine.

    That turns voxel indices into mm towards the patient's left, posterior and superior.
    """

    shape: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise Refusal(f"the image has shape {self.shape}; a 3D volume is needed.")
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(self.affine[:3, :3])) < 1e-9:
            raise Refusal("the voxel size or orientation in the header is zero or not a number. Export the scan again.")

    @classmethod
    def aligned(cls, shape: tuple[int, ...], spacing_mm: ArrayLike, origin_mm: ArrayLike = (0, 0, 0)) -> Self:
        affine = np.diag([*np.broadcast_to(np.asarray(spacing_mm, float), 3), 1.0])
        affine[:3, 3] = origin_mm
        return cls(tuple(int(n) for n in shape), affine)

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        """Turn (..., 3) voxel indices into mm."""
        return np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, points_mm: ArrayLike) -> np.ndarray:
        """Turn (..., 3) mm into fractional voxel indices."""
        return (np.asarray(points_mm) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def nearest_voxels(self, points_mm: ArrayLike) -> np.ndarray:
        return np.rint(self.to_index(points_mm)).astype(np.int64)

    def contains(self, voxels: np.ndarray) -> np.ndarray:
        return np.asarray(((voxels >= 0) & (voxels < self.shape)).all(-1))

    def part(self, shape: ArrayLike, step: ArrayLike = 1, first: ArrayLike = (0, 0, 0)) -> "Grid":
        """Give a grid along the same axes. Its step and its first voxel are given in voxels of this one."""
        in_voxels = Grid.aligned(tuple(np.ravel(shape)), step, first)
        return Grid(in_voxels.shape, self.affine @ in_voxels.affine)

    def cropped(self, window: Window) -> "Grid":
        sides = [range(size)[side] for size, side in zip(self.shape, window)]
        return self.part([len(side) for side in sides], first=[side.start for side in sides])

    def window_over(self, other: "Grid", margin: int = 0) -> Window | None:
        """Give the box of voxels that another grid spans, if there are any."""
        corners = self.to_index(other.corners_mm())
        low, high = np.clip(
            [np.ceil(corners.min(0) - margin - 1e-6), corners.max(0) + margin + 1 + 1e-6], 0, self.shape
        ).astype(int)
        return tuple(map(slice, low, high)) if (high > low).all() else None

    def __repr__(self) -> str:
        size, spacing = (" x ".join(f"{n:.4g}" for n in part) for part in (self.shape, self.spacing_mm))
        return f"<Grid {size} voxels of {spacing} mm>"

    def points_mm(self) -> np.ndarray:
        """Give every voxel's centre as (n, 3), in C order."""
        return self.to_world(np.indices(self.shape).reshape(3, -1).T)

    def corners_mm(self) -> np.ndarray:
        return self.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(self.shape) - 1))

    def matches(self, other: "Grid") -> bool:
        """Tell whether every voxel lies in the same place, within 2% of a voxel."""
        tolerance = 0.02 * self.spacing_mm.min()
        return self.shape == other.shape and np.allclose(self.corners_mm(), other.corners_mm(), 0, tolerance)


@dataclass(frozen=True)
class AxisOrder:
    """This transposition and these flips turn a stored array so that its axes run left, posterior and superior."""

    axes: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[int, ...] = ()

    @classmethod
    def of(cls, stored: Grid) -> Self:
        cosines = stored.affine[:3, :3] / stored.spacing_mm
        axes = max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
        return cls(axes, tuple(i for i in range(3) if cosines[i, axes[i]] < 0))

    def apply(self, stored: np.ndarray) -> np.ndarray:
        return np.flip(stored.transpose(self.axes), self.flipped)

    def undo(self, turned: np.ndarray) -> np.ndarray:
        return np.flip(turned, self.flipped).transpose(np.argsort(self.axes))

    def apply_grid(self, stored: Grid) -> Grid:
        shape = tuple(stored.shape[axis] for axis in self.axes)
        return Grid(shape, stored.affine[:, [*self.axes, 3]] @ self._flips(shape))

    def undo_grid(self, turned: Grid) -> Grid:
        back = np.argsort(self.axes)
        return Grid(tuple(turned.shape[i] for i in back), (turned.affine @ self._flips(turned.shape))[:, [*back, 3]])

    def _flips(self, shape: tuple[int, ...]) -> np.ndarray:
        flips = np.eye(4)
        for axis in self.flipped:
            flips[axis, axis], flips[axis, 3] = -1, shape[axis] - 1
        return flips
