"""Filters float32 volumes with a Gaussian, several times as fast as SciPy."""

import numpy as np

from mamip.plumbing.jit import kernel


def gaussian_weights(sigma: float) -> np.ndarray:
    """Give normalised weights out to three standard deviations."""
    reach = int(3 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-6)) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def smooth(volume: np.ndarray, sigma_voxels: np.ndarray) -> np.ndarray:
    """Filter along all three axes, repeating the edge voxels."""
    out = np.empty(volume.shape, np.float32)
    wx, wy, wz = map(gaussian_weights, sigma_voxels)
    plane, line = np.empty(volume.shape[1:], np.float32), np.empty(volume.shape[2] + len(wz) - 1, np.float32)
    _smooth(np.ascontiguousarray(volume, np.float32), wx, wy, wz, plane, line, out)
    return out


@kernel
def _smooth(
    volume: np.ndarray,
    wx: np.ndarray,
    wy: np.ndarray,
    wz: np.ndarray,
    plane: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    nx, ny, nz = volume.shape
    pad = len(wz) // 2
    middle = line[pad:]
    for i in range(nx):
        for j in range(ny):
            for k in range(nz):
                plane[j, k] = 0
            for n in range(len(wx)):
                source, weight = min(max(i + n - len(wx) // 2, 0), nx - 1), wx[n]
                for k in range(nz):
                    plane[j, k] += weight * volume[source, j, k]
        for j in range(ny):
            for k in range(nz):
                middle[k] = 0
                out[i, j, k] = 0
            for n in range(len(wy)):
                source, weight = min(max(j + n - len(wy) // 2, 0), ny - 1), wy[n]
                for k in range(nz):
                    middle[k] += weight * plane[source, k]
            for k in range(pad):
                line[k] = middle[0]
                middle[nz + k] = middle[nz - 1]
            for n in range(len(wz)):
                shifted, weight = line[n:], wz[n]
                for k in range(nz):
                    out[i, j, k] += weight * shifted[k]
