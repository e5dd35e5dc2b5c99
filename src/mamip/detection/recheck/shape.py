"""Measures of a peak's shape that a shallow network learns slowly. Gain and mirroring change none of them."""

import numpy as np

from mamip.models.inputs import CUBE
from mamip.plumbing.jit import kernel

_HALF, _PLANE, _CENTRE = CUBE // 2, CUBE**2, CUBE**3 // 2
_SCALES, _LEVELS = (0, 1), np.array([0.8, 0.62, 0.45, 0.3])
_RADIUS = np.linalg.norm(np.indices((CUBE,) * 3).reshape(3, -1) - _HALF, axis=0)
_SHELLS = [
    (scale, np.flatnonzero(np.abs(_RADIUS - radius) < 0.45))
    for scale, radii in zip(_SCALES, ((1, 2, 3, 4.2), (3, 4.2, 6)))
    for radius in radii
]
_QUANTILES = np.array([0.1, 0.5, 0.8, 0.95, 1])


def shape(patches: np.ndarray) -> np.ndarray:
    """Measure the uptake on shells round the peak, and the regions joined to it, in the fine and the middle cube."""
    flat = patches.reshape(*patches.shape[:2], CUBE**3)
    peak = np.maximum(patches[:, 0, _HALF, _HALF, _HALF], 1e-3)[:, None]
    columns = []
    for scale, shell in _SHELLS:
        ranked = np.sort(flat[:, scale, shell])[:, np.rint(_QUANTILES * (len(shell) - 1)).astype(int)]
        columns.append(np.log(np.clip(ranked / peak, 0, 5) + 0.1) + 0.7)
    for scale in _SCALES:
        sums, highest = _regions(np.ascontiguousarray(flat[:, scale]), peak * _LEVELS)
        count, offset = sums[..., 0, 0], sums[..., 0, 1:] / sums[..., 0, :1]
        spread = sums[..., 1:, 1:] / count[..., None, None] - offset[..., None] * offset[..., None, :] + np.eye(3) / 6
        lengths = np.c_[np.linalg.eigvalsh(spread), spread[..., 2, 2:]].reshape(len(peak), 4 * len(_LEVELS))
        columns += [np.log(count) / 3 - 1, np.log(np.clip(highest / peak, 1, 5)), np.log(lengths) / 2]
        columns.append(np.log1p(np.linalg.norm(offset, axis=-1)))
    return np.concatenate(columns, 1)


def _regions(patches: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sums of products of (1, x, y, z), and the top, of the centre's region above each falling level."""
    sums, highest = np.zeros((*levels.shape, 4, 4)), np.zeros(levels.shape)
    _spread(patches, levels, np.empty(CUBE**3, np.int64), np.zeros(patches.shape, bool), sums, highest)
    return sums, highest


@kernel
def _spread(
    patches: np.ndarray, levels: np.ndarray, queue: np.ndarray, seen: np.ndarray, sums: np.ndarray, highest: np.ndarray
) -> None:
    """Each voxel is visited once. Those that touch the region wait at the queue's far end until a level takes them."""
    for n in range(len(patches)):
        patch, is_seen, queue[0] = patches[n], seen[n], _CENTRE
        is_seen[_CENTRE] = True
        done, count, first_waiting, top = 0, 1, len(queue), 0.0
        voxels = sum_x = sum_y = sum_z = xx = xy = xz = yy = yz = zz = 0
        for level in range(levels.shape[1]):
            for position in range(first_waiting, len(queue)):
                at = queue[position]
                if patch[at] > levels[n, level]:
                    queue[position] = queue[first_waiting]
                    queue[count], count, first_waiting = at, count + 1, first_waiting + 1
            while done < count:
                at, done = queue[done], done + 1
                x, y, z = at // _PLANE - _HALF, at // CUBE % CUBE - _HALF, at % CUBE - _HALF
                top = max(top, patch[at])
                voxels, sum_x, sum_y, sum_z = voxels + 1, sum_x + x, sum_y + y, sum_z + z
                xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
                for offset, step in ((x, _PLANE), (-x, -_PLANE), (y, CUBE), (-y, -CUBE), (z, 1), (-z, -1)):
                    if offset < _HALF and not is_seen[at + step]:
                        is_seen[at + step] = True
                        if patch[at + step] > levels[n, level]:
                            queue[count], count = at + step, count + 1
                        else:
                            first_waiting -= 1
                            queue[first_waiting] = at + step
            highest[n, level] = top
            rows = (voxels, sum_x, sum_y, sum_z), (sum_x, xx, xy, xz), (sum_y, xy, yy, yz), (sum_z, xz, yz, zz)
            for a in range(4):
                for b in range(4):
                    sums[n, level, a, b] = rows[a][b]
