"""Outlines disease that has no one peak, by a threshold that follows its local height and background."""

import numpy as np

from mamip.imaging.image import Image, window_of
from mamip.imaging.region import Region, window_round
from mamip.models.protocol import probability
from mamip.outlining.rules import share_of_height

_REACH_LOGIT, _BEYOND_LOGIT = -2.0, -3.0
"""An outline may go on to where the network's logit is the one, and its background begins at the other."""
_SMOOTHING_MM, _LOCAL_MM, _HEIGHT_OVER_MEAN, _HIGHEST_BACKGROUND = 2.5, 14.0, 1.18, 0.55
_MARGIN = 4
"""The background is sought within so many coarse voxels."""


def outline_diffuse(disease: Image, inside: np.ndarray, suv: Image, pet: Image, fraction: float) -> Region:
    """Take the voxels of the PET, near what is inside, that reach a share of the disease's local height.

    `disease` holds the survey's logits. It lies on one coarse grid with `inside` and `suv`.
    """
    near = Image(inside.astype(np.float32), suv.grid).smoothed(6).values > 0.03
    coarse = window_of(near, margin=_MARGIN)
    window = coarse and pet.grid.window_over(suv.grid.cropped(coarse))
    if not coarse or not window:
        return Region.empty(pet.grid)
    logits, fine = disease.values[coarse], pet.cropped(window)
    level = _local_level(suv.cropped(coarse), inside[coarse] * probability(logits), logits < _BEYOND_LOGIT, fraction)
    reach = Image(np.where(near[coarse], logits, np.float32(-9)), level.grid).resample(fine.grid, outside=-9)
    is_hot = fine.smoothed(_SMOOTHING_MM).values >= level.resample(fine.grid, outside=1e6).values
    voxels = np.argwhere((reach.values > _REACH_LOGIT) & is_hot)
    return Region.of_voxels(pet.grid, voxels + [side.start for side in window])


def above_local_level(region: Region, suv: Image, pet: Image, fraction: float) -> Region:
    """Keep the voxels of a large outline that reach a share of its local height. `suv` is the PET in coarse voxels."""
    window = window_round(region.voxels, pet.grid, _MARGIN * suv.grid.spacing_mm.max())
    fine, voxels = pet.cropped(window), region.voxels - [side.start for side in window]
    coarse = suv.cropped(suv.grid.window_over(fine.grid) or (slice(None),) * 3)
    mask = np.zeros(fine.grid.shape, np.float32)
    mask[tuple(voxels.T)] = 1
    share = Image(mask, fine.grid).resample(coarse.grid, "mean").values
    level = _local_level(coarse, share, share == 0, fraction).sample(fine.grid.to_world(voxels))
    return Region(pet.grid, region.flat[fine.smoothed(_SMOOTHING_MM).at(voxels) >= level])


def _local_level(suv: Image, disease_share: np.ndarray, is_beyond: np.ndarray, fraction: float) -> Image:
    height = _HEIGHT_OVER_MEAN * _local_mean(suv, disease_share**4)
    background = np.minimum(_local_mean(suv, is_beyond), _HIGHEST_BACKGROUND * height)
    return Image(share_of_height(fraction, background, height), suv.grid)


def _local_mean(suv: Image, weights: np.ndarray) -> np.ndarray:
    total = Image(suv.values * weights, suv.grid).smoothed(_LOCAL_MM).values
    return total / (Image(1.0 * weights, suv.grid).smoothed(_LOCAL_MM).values + 1e-5)
