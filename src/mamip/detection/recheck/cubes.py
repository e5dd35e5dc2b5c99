"""Cubes of SUV round each candidate, at several scales."""

from collections.abc import Sequence

import numpy as np

from mamip.imaging.image import Image
from mamip.models.inputs import CUBE, CUBE_VOXEL_MM
from mamip.plumbing.jit import kernel


class Cutter:
    def __init__(self, pet: Image, names: Sequence[str]) -> None:
        self.pet, self.names = pet, names
        self.body = _body_build(pet) if "body" in names else pet

    def __call__(self, voxels: np.ndarray) -> np.ndarray:
        """(n, 3) voxels to (n, names, 17, 17, 17)."""
        out = np.zeros((len(voxels), len(self.names), CUBE, CUBE, CUBE), np.float32)
        for scale, name in enumerate(self.names):
            image = self.body if name == "body" else self.pet
            spacing = image.grid.spacing_mm
            centers = np.ascontiguousarray(voxels * (self.pet.grid.spacing_mm / spacing))
            if name != "blank":
                sample = _maxima if name == "maxima" else _interpolate
                sample(image.values, centers, CUBE_VOXEL_MM[name] / spacing, out, scale)
        return out


def _body_build(pet: Image) -> Image:
    """Blurred as square roots, so that the bladder does not outshine all round it."""
    thin = pet.thinned(7)
    roots = Image(np.sqrt(np.maximum(thin.values, 0)), thin.grid).smoothed(0.35 * CUBE_VOXEL_MM["body"])
    return Image(roots.values**2, thin.grid)


@kernel
def _interpolate(suv: np.ndarray, centers: np.ndarray, step: np.ndarray, out: np.ndarray, scale: int) -> None:
    """Linearly, and zero beyond the edge voxels."""
    taps, weights = np.empty((3, CUBE, 2), np.uint64), np.empty((3, CUBE, 2), np.float32)
    for n in range(len(centers)):
        for axis in range(3):
            last = suv.shape[axis] - 1
            for t in range(CUBE):
                at = centers[n, axis] + (t - CUBE // 2) * step[axis]
                inside, at = -0.5 <= at <= last + 0.5, min(max(at, 0.0), last)
                taps[axis, t, 0], taps[axis, t, 1] = int(at), min(int(at) + 1, last)
                weights[axis, t, 0], weights[axis, t, 1] = (1 - at % 1) * inside, at % 1 * inside
        for a in range(CUBE):
            for b in range(CUBE):
                for corner in range(4):
                    i, j = taps[0, a, corner // 2], taps[1, b, corner % 2]
                    weight = weights[0, a, corner // 2] * weights[1, b, corner % 2]
                    for c in range(CUBE):
                        low, high = suv[i, j, taps[2, c, 0]], suv[i, j, taps[2, c, 1]]
                        out[n, scale, a, b, c] += weight * (low * weights[2, c, 0] + high * weights[2, c, 1])


@kernel
def _maxima(suv: np.ndarray, centers: np.ndarray, step: np.ndarray, out: np.ndarray, scale: int) -> None:
    """Each cell is the highest of eight voxels in it."""
    taps = np.empty((3, 2 * CUBE), np.int64)
    for n in range(len(centers)):
        patch = out[n, scale]
        for axis in range(3):
            for t in range(2 * CUBE):
                at = round(centers[n, axis] + (t - CUBE + 0.5) * step[axis] / 2)
                taps[axis, t] = at if 0 <= at < suv.shape[axis] else -1
        for a in range(2 * CUBE):
            for b in range(2 * CUBE):
                if taps[0, a] >= 0 and taps[1, b] >= 0:
                    line, cells = suv[taps[0, a], taps[1, b]], patch[a // 2, b // 2]
                    for c in range(2 * CUBE):
                        if taps[2, c] >= 0:
                            cells[c // 2] = max(cells[c // 2], line[taps[2, c]])
