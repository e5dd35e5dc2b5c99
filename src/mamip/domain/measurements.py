"""A lesion's volume and uptake, from the unclipped SUV on the scan's own grid."""

from functools import lru_cache

import numpy as np

from mamip.domain.study import Scan
from mamip.plumbing.jit import kernel
from mamip.store.findings import Lesion, Point

_PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)


def measure(scan: Scan, outline: np.ndarray, lesion_id: int, score: float | None = None) -> Lesion:
    """Measure the voxels with the given flat indices."""
    voxels = np.stack(np.unravel_index(outline, scan.grid.shape), 1)
    values = scan.suv.reshape(-1)[outline].astype(float)
    volume_ml = len(outline) * scan.grid.voxel_ml
    return Lesion(
        id=lesion_id,
        score=score,
        center_mm=_point(scan.grid.to_world(voxels.mean(0))),
        peak_mm=_point(scan.grid.to_world(voxels[values.argmax()])),
        volume_ml=volume_ml,
        suv_max=values.max(),
        suv_mean=values.mean(),
        suv_peak=_highest_mean(scan.suv, voxels, *_sphere(tuple(scan.grid.spacing_mm))),
        tla=volume_ml * values.mean(),
        touches_edge=bool((voxels == 0).any() or (voxels == np.array(scan.grid.shape) - 1).any()),
    )


def _point(mm: np.ndarray) -> Point:
    left, posterior, superior = np.round(mm, 3).tolist()
    return Point(left=left, posterior=posterior, superior=superior)


@lru_cache(maxsize=8)
def _sphere(spacing_mm: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The voxel offsets that a 1 mL sphere touches, and the share of each voxel that lies in it."""
    reach = np.ceil(_PEAK_RADIUS_MM / np.array(spacing_mm)).astype(int)
    parts = [max(3, round(mm / 0.3)) for mm in spacing_mm]
    x, y, z = np.ix_(
        *(((np.arange((2 * r + 1) * n) + 0.5) / n - r - 0.5) * mm for r, n, mm in zip(reach, parts, spacing_mm))
    )
    inside = x**2 + y**2 + z**2 <= _PEAK_RADIUS_MM**2
    share = inside.reshape([size for r, n in zip(reach, parts) for size in (2 * r + 1, n)]).mean((1, 3, 5))
    return np.ascontiguousarray(np.argwhere(share) - reach), share[share > 0]


@kernel
def _highest_mean(suv: np.ndarray, voxels: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> float:
    """SUVpeak. At the image's edge, the mean is over the part of the sphere that was imaged."""
    best = 0.0
    for n in range(len(voxels)):
        total = weight = 0.0
        for m in range(len(offsets)):
            i, j, k = voxels[n, 0] + offsets[m, 0], voxels[n, 1] + offsets[m, 1], voxels[n, 2] + offsets[m, 2]
            if 0 <= i < suv.shape[0] and 0 <= j < suv.shape[1] and 0 <= k < suv.shape[2]:
                total += weights[m] * suv[i, j, k]
                weight += weights[m]
        best = max(best, total / weight)
    return best
