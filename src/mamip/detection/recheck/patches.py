"""Cubes of SUV round each candidate, at four scales."""

import numpy as np

from mamip.domain.study import Scan
from mamip.imaging.smooth import smooth, thin_out
from mamip.plumbing.jit import kernel

PATCH = 17
SCALES_MM = FINE_MM, _MAXIMA_MM, MIDDLE_MM, _BODY_MM = 2.75, 10.0, 5.5, 24.0


class Cutter:
    """The second scale is by maxima, and only models of format 1 read it. The last is blurred, and shows the build."""

    def __init__(self, scan: Scan) -> None:
        self.suv, self.spacing = scan.suv, scan.grid.spacing_mm
        body, self.body_spacing = thin_out(scan, 7)
        # Averaged as square roots, so that the bladder does not outshine all round it
        self.body = smooth(np.sqrt(np.maximum(body, 0)), 0.35 * _BODY_MM / self.body_spacing) ** 2

    def __call__(self, voxels: np.ndarray) -> np.ndarray:
        """(n, 3) voxels to (n, 4, 17, 17, 17)."""
        out, at = np.zeros((len(voxels), len(SCALES_MM), PATCH, PATCH, PATCH), np.float32), voxels.astype(float, "C")
        _interpolate(self.suv, at, FINE_MM / self.spacing, out, 0)
        _maxima(self.suv, at, _MAXIMA_MM / self.spacing, out, 1)
        _interpolate(self.suv, at, MIDDLE_MM / self.spacing, out, 2)
        _interpolate(self.body, at * self.spacing / self.body_spacing, _BODY_MM / self.body_spacing, out, 3)
        return out


@kernel
def _interpolate(suv: np.ndarray, centers: np.ndarray, step: np.ndarray, out: np.ndarray, scale: int) -> None:
    """Linearly, and zero beyond the edge voxels."""
    taps, weights = np.empty((3, PATCH, 2), np.uint64), np.empty((3, PATCH, 2), np.float32)
    for n in range(len(centers)):
        for axis in range(3):
            last = suv.shape[axis] - 1
            for t in range(PATCH):
                at = centers[n, axis] + (t - PATCH // 2) * step[axis]
                inside, at = -0.5 <= at <= last + 0.5, min(max(at, 0.0), last)
                taps[axis, t, 0], taps[axis, t, 1] = int(at), min(int(at) + 1, last)
                weights[axis, t, 0], weights[axis, t, 1] = (1 - at % 1) * inside, at % 1 * inside
        for a in range(PATCH):
            for b in range(PATCH):
                for corner in range(4):
                    i, j = taps[0, a, corner // 2], taps[1, b, corner % 2]
                    weight = weights[0, a, corner // 2] * weights[1, b, corner % 2]
                    for c in range(PATCH):
                        low, high = suv[i, j, taps[2, c, 0]], suv[i, j, taps[2, c, 1]]
                        out[n, scale, a, b, c] += weight * (low * weights[2, c, 0] + high * weights[2, c, 1])


@kernel
def _maxima(suv: np.ndarray, centers: np.ndarray, step: np.ndarray, out: np.ndarray, scale: int) -> None:
    """Each cell is the highest of eight voxels in it."""
    taps = np.empty((3, 2 * PATCH), np.int64)
    for n in range(len(centers)):
        patch = out[n, scale]
        for axis in range(3):
            for t in range(2 * PATCH):
                at = round(centers[n, axis] + (t - PATCH + 0.5) * step[axis] / 2)
                taps[axis, t] = at if 0 <= at < suv.shape[axis] else -1
        for a in range(2 * PATCH):
            for b in range(2 * PATCH):
                if taps[0, a] >= 0 and taps[1, b] >= 0:
                    line, cells = suv[taps[0, a], taps[1, b]], patch[a // 2, b // 2]
                    for c in range(2 * PATCH):
                        if taps[2, c] >= 0:
                            cells[c // 2] = max(cells[c // 2], line[taps[2, c]])
