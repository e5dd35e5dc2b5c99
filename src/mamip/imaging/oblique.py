"""Interpolates linearly at points, and between grids that share no axes, several times as fast as SciPy."""

import numpy as np

from mamip.plumbing.jit import kernel


@kernel
def interpolate(values: np.ndarray, affine: np.ndarray, outside: float, out: np.ndarray) -> None:
    """Fill `out` from `values`. The affine turns the indices of the first into those of the second."""
    nx, ny, nz = values.shape
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                x = affine[0, 0] * i + affine[0, 1] * j + affine[0, 2] * k + affine[0, 3]
                y = affine[1, 0] * i + affine[1, 1] * j + affine[1, 2] * k + affine[1, 3]
                z = affine[2, 0] * i + affine[2, 1] * j + affine[2, 2] * k + affine[2, 3]
                total = outside
                if -1 < x < nx and -1 < y < ny and -1 < z < nz:
                    low_x, low_y, low_z = int(x + 1) - 1, int(y + 1) - 1, int(z + 1) - 1
                    for corner in range(8):
                        a, b, c = low_x + (corner >> 2), low_y + (corner >> 1 & 1), low_z + (corner & 1)
                        if 0 <= a < nx and 0 <= b < ny and 0 <= c < nz:
                            total += (
                                (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c)) * (values[a, b, c] - outside)
                            )
                out[i, j, k] = total


def linear_at(values: np.ndarray, xs: np.ndarray, ys: np.ndarray, zs: np.ndarray) -> np.ndarray:
    """Interpolate at fractional indices. Beyond the edge, the edge's values hold."""
    _linear_at(values, xs, ys, zs, out := np.empty(len(xs), np.float32))
    return out


@kernel
def _linear_at(values: np.ndarray, xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, out: np.ndarray) -> None:
    nx, ny, nz = values.shape
    for n in range(len(xs)):
        x, y, z = min(max(xs[n], 0), nx - 1), min(max(ys[n], 0), ny - 1), min(max(zs[n], 0), nz - 1)
        i, j, k = int(x), int(y), int(z)
        u, v, w, a, b, c = x - i, y - j, z - k, min(i + 1, nx - 1), min(j + 1, ny - 1), min(k + 1, nz - 1)
        low = (values[i, j, k] * (1 - w) + values[i, j, c] * w) * (1 - v)
        low += (values[i, b, k] * (1 - w) + values[i, b, c] * w) * v
        high = (values[a, j, k] * (1 - w) + values[a, j, c] * w) * (1 - v)
        high += (values[a, b, k] * (1 - w) + values[a, b, c] * w) * v
        out[n] = low * (1 - u) + high * u
