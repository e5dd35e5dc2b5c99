"""Measures of a peak's shape that a shallow network learns slowly. Gain and mirroring change none of them."""

import numpy as np

from mamip.models.inputs import CUBE
from mamip.plumbing.jit import kernel

_HALF = CUBE // 2
_SCALES, _LEVELS = (0, 1), np.array([0.8, 0.62, 0.45, 0.3])
_RADIUS = np.linalg.norm(np.indices((CUBE,) * 3).reshape(3, -1) - _HALF, axis=0)
_SHELLS = [
    (scale, np.flatnonzero(np.abs(_RADIUS - radius) < 0.45))
    for scale, radii in zip(_SCALES, ((1, 2, 3, 4.2), (3, 4.2, 6)))
    for radius in radii
]
_QUANTILES = np.array([0.1, 0.5, 0.8, 0.95, 1])


def shape(patches: np.ndarray) -> np.ndarray:
    """From the fine and the middle cube: the uptake on shells round the peak, and the regions joined to it."""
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


@kernel
def _regions(patches: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the region round the centre above each falling level: the sums of products of (1, x, y, z), and its top."""
    sums, highest = np.zeros((len(levels), levels.shape[1], 4, 4)), np.zeros(levels.shape)
    queue = np.empty(CUBE**3, np.int64)
    for n in range(len(patches)):
        patch, seen = patches[n], np.zeros(CUBE**3, np.bool_)
        queue[0], count = CUBE**3 // 2, 1
        seen[queue[0]] = True
        for level in range(levels.shape[1]):
            done = 0
            while done < count:
                at, done = queue[done], done + 1
                place = (1, at // CUBE**2 - _HALF, at // CUBE % CUBE - _HALF, at % CUBE - _HALF)
                highest[n, level] = max(highest[n, level], patch[at])
                for a in range(4):
                    for b in range(4):
                        sums[n, level, a, b] += place[a] * place[b]
                for axis, stride in ((1, CUBE**2), (2, CUBE), (3, 1)):
                    for step in (-1, 1):
                        beside = at + step * stride
                        if abs(place[axis] + step) <= _HALF and not seen[beside] and patch[beside] > levels[n, level]:
                            seen[beside], queue[count] = True, beside
                            count += 1
    return sums, highest
