"""Cubes of SUV and of CT round each candidate, at several scales."""

from collections.abc import Sequence

import numpy as np

from mamip.imaging.image import Image
from mamip.models.compact import CT_CUBES
from mamip.models.inputs import CUBE, CUBE_VOXEL_MM, encode_ct
from mamip.plumbing.jit import kernel


class Cutter:
    def __init__(self, pet: Image, names: Sequence[str], ct_over_air: Image | None = None) -> None:
        self.pet, self.names, self.ct_over_air = pet, names, ct_over_air
        self.body = _body_build(pet) if "body" in names else pet

    def __call__(self, voxels: np.ndarray) -> np.ndarray:
        """Give the cubes round (n, 3) voxels, as (n, names, 17, 17, 17)."""
        out = np.zeros((len(voxels), len(self.names), CUBE, CUBE, CUBE), np.float32)
        for scale, name in enumerate(self.names):
            voxel_mm = np.array(CUBE_VOXEL_MM[name])
            if name in CT_CUBES:
                self._cut_ct(voxels, voxel_mm, out, scale)
                continue
            image = self.body if name == "body" else self.pet
            spacing = image.grid.spacing_mm
            centers = np.ascontiguousarray(voxels * (self.pet.grid.spacing_mm / spacing))
            if name == "maxima":
                _maxima(image.values, centers, voxel_mm / spacing, out, scale)
            elif name != "blank":
                _interpolate(image.values, *_taps(image, centers, voxel_mm / spacing), out, scale)
        return out

    def _cut_ct(self, voxels: np.ndarray, voxel_mm: np.ndarray, out: np.ndarray, scale: int) -> None:
        ct = self.ct_over_air
        assert ct
        centers = ct.grid.to_index(self.pet.grid.to_world(voxels))
        _interpolate(ct.values, *_taps(ct, centers, voxel_mm / ct.grid.spacing_mm), out, scale)
        out[:, scale] = encode_ct(out[:, scale])


def _body_build(pet: Image) -> Image:
    """Blurred as square roots, so that the bladder does not outshine all round it."""
    thin = pet.thinned(7)
    roots = Image(np.sqrt(np.maximum(thin.values, 0)), thin.grid).smoothed(0.35 * float(np.mean(CUBE_VOXEL_MM["body"])))
    return Image(roots.values**2, thin.grid)


def _taps(image: Image, centers: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each sample's two neighbouring voxels and linear weights (zero beyond the edge), as (n, axes, 17, 2)."""
    last = np.array(image.grid.shape)[:, None] - 1
    at = centers[..., None] + (np.arange(CUBE) - CUBE // 2) * step[:, None]
    inside, at = (at >= -0.5) & (at <= last + 0.5), np.clip(at, 0, last)
    taps = np.stack([at, np.minimum(at + 1, last)], -1).astype(np.uint64)
    return taps, (np.stack([1 - at % 1, at % 1], -1) * inside[..., None]).astype(np.float32)


@kernel
def _interpolate(suv: np.ndarray, all_taps: np.ndarray, all_weights: np.ndarray, out: np.ndarray, scale: int) -> None:
    for n in range(len(out)):
        taps, weights = all_taps[n], all_weights[n]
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
