"""This module makes noise as a reconstruction leaves it: drawn for each ray, filtered, and back-projected."""

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.smooth import smooth
from mamip.plumbing.jit import kernel

_ANGLES = 40
_ATTENUATION_PER_MM = 0.0096
"""This is the attenuation coefficient of water at 511 keV."""


def streaky_noise(pet: Image, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw noise of unit variance in the body, with a grain of about `sigma` voxels. Attenuated rays are noisier."""
    (nx, ny, nz), pixel_mm = pet.grid.shape, pet.grid.spacing_mm[0]
    body, bins = (pet.values[..., ::4] > 0.1).mean(2), int(np.hypot(nx, ny)) + 3
    x, y = np.indices((nx, ny)) - np.array([nx, ny])[:, None, None] / 2
    angles = (np.arange(_ANGLES) + rng.random(_ANGLES)) * np.pi / _ANGLES
    rays = np.stack([x * np.cos(angle) + y * np.sin(angle) + bins / 2 for angle in angles]).astype(np.int64)
    chords_mm = np.stack([np.bincount(ray.ravel(), body.ravel(), bins) for ray in rays]) * pixel_mm
    white = rng.standard_normal((_ANGLES, bins, nz), np.float32)
    ramp = white - smooth(white, np.array([0, 2.5 * sigma[0] + 0.5, 0]))
    ramp *= np.exp(rng.uniform(0.15, 0.5) * _ATTENUATION_PER_MM * chords_mm)[..., None].astype(np.float32)
    noise = np.zeros(pet.grid.shape, np.float32)
    _smear(ramp, rays, noise)
    noise = smooth(noise, sigma * (0.7, 0.7, 1))
    return noise / (noise[body >= body.max() / 2][:, ::4].std() + np.float32(1e-9))


@kernel
def _smear(sinogram: np.ndarray, rays: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            column = out[i, j]
            for angle in range(len(rays)):
                ray = sinogram[angle, rays[angle, i, j]]
                for k in range(len(column)):
                    column[k] += ray[k]
