"""Measures how far a peak stands out from the noise round it. A speck in a noisy scan is no lesion."""

import numpy as np

from mamip.imaging.image import AIR_SUV
from mamip.models.inputs import CUBE

_REACH = 2
"""A voxel is compared with the six that lie so far from it."""
_QUANTILES = np.array([0.5, 0.8, 0.97])
_LEAST_NOISE = 0.004
"""A phantom's even tissue has none at all."""


def noise(cubes: np.ndarray) -> np.ndarray:
    """Give, for (n, scales, 17, 17, 17) cubes, each scale's noise at three quantiles and the centre's ratio to them.

    Noise in PET grows about as the root of the signal, so it is measured on the roots.
    """
    roots = np.sqrt(np.maximum(cubes[..., ::_REACH, ::_REACH, ::_REACH], 0))
    inner = np.s_[..., 1:-1, 1:-1, 1:-1]
    neighbours = [np.roll(roots, step, axis)[inner] for axis in (2, 3, 4) for step in (1, -1)]
    count = (CUBE // _REACH - 1) ** 3
    excess = (roots[inner] - sum(neighbours) / 6).reshape(*cubes.shape[:2], count)
    in_body = (np.minimum.reduce(neighbours) > np.sqrt(AIR_SUV / 2)).reshape(excess.shape)
    ranked = np.sort(np.where(in_body, np.abs(excess), np.inf))
    levels = np.take_along_axis(ranked, (_QUANTILES * in_body.sum(2, keepdims=True)).astype(int), 2)
    levels = np.clip(levels, _LEAST_NOISE, 2)
    ratios = np.maximum(excess[..., count // 2, None], 0) / levels
    return np.concatenate([np.log(levels) / 2 + 1, np.log(ratios + 0.5)], 2).reshape(len(cubes), 6 * cubes.shape[1])
