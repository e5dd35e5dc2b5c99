"""This module tells a broad lesion from the normal tissue in which a reader's point may lie."""

import math
from typing import NamedTuple

import numpy as np

from mamip.domain.anatomy import EXCRETED, ORGAN_LABELS, TAKES_UP
from mamip.imaging.image import Image
from mamip.imaging.region import Region, window_round
from mamip.outlining.rules import SOFT_TISSUE_SUV, sphere_ml

_SPOT_MM, _HOST_QUANTILE = 16.0, 0.6
"""A spot in normal tissue has this radius at most, and its host's uptake is this quantile of what lies that far."""
_WIDEST_MM = 120.0
"""Uptake that is wider than this, in most directions, is an organ or the body."""
_STANDS_OUT, _LIVER_MM = 1.35, 120.0
"""A broad lesion in the liver is so many times as hot as the liver's median within this distance."""
_CORE_MM = 5.0
"""A broad peak's height is the median within this distance."""
_IN_ORGAN, _DEEP_IN_ORGAN = 0.5, 0.8
"""An outline is an organ if the first share of it is labelled so. With the second round a point, none is tried."""
_THICKEST_BOWEL_MM = 40.0
_SOLID_ORGANS = TAKES_UP & (np.arange(len(TAKES_UP)) != EXCRETED)
_LIVER = ORGAN_LABELS["liver"]
_SHELL_MM = 9.0
"""A spot's host is measured in a shell of this thickness."""


class Host(NamedTuple):
    """A host is the normal tissue that a lesion lies in."""

    suv: float = 0.0
    spot_mm: float = math.inf
    """A lesion in this host can have at most this radius."""
    is_liver: bool = False

    @property
    def is_narrow(self) -> bool:
        return self.spot_mm < math.inf


def host_of(pet: Image, organs: Image | None, top: np.ndarray, width_mm: float) -> Host:
    """Find the normal tissue that a broad peak lies in. Of the organs, only the liver holds broad lesions."""
    height = float(np.median(pet.values[window_round(top[None], pet.grid, _CORE_MM)]))
    if organs and organs.at(top) == _LIVER:
        suv, labels = _sampled_round(top, _LIVER_MM, pet, organs)
        if (labels == _LIVER).any() and height >= _STANDS_OUT * (liver := float(np.median(suv[labels == _LIVER]))):
            return Host(liver, is_liver=True)
    if height < SOFT_TISSUE_SUV or width_mm > _WIDEST_MM:
        return tissue_round(pet, top)
    if organs:
        suv, labels = _sampled_round(top, width_mm / 2, pet, organs)
        alike = labels[suv >= height / 2]
        if np.count_nonzero(_SOLID_ORGANS[alike]) > _DEEP_IN_ORGAN * len(alike):
            return tissue_round(pet, top)
    return Host()


def _sampled_round(voxel: np.ndarray, mm: float, pet: Image, organs: Image) -> tuple[np.ndarray, np.ndarray]:
    """Give the SUV and the label of every other voxel in a cube."""
    window = window_round(voxel[None], pet.grid, mm)
    return pet.values[window][::2, ::2, ::2], organs.values[window][::2, ::2, ::2]


def tissue_round(pet: Image, top: np.ndarray) -> Host:
    """Take the uptake round a spot for its host. Beside an organ's surface, that is the organ and not the mean."""
    window = window_round(top[None], pet.grid, _SPOT_MM + _SHELL_MM)
    x, y, z = ((index - at) * mm for index, at, mm in zip(np.ogrid[window], top, pet.grid.spacing_mm))
    shell = pet.values[window][np.abs(np.sqrt(x**2 + y**2 + z**2) - _SPOT_MM) <= _SHELL_MM / 2]
    return Host(float(np.quantile(shell, _HOST_QUANTILE)) if len(shell) else 0.0, _SPOT_MM)


def is_normal_tissue(region: Region, pet: Image, organs: Image | None, host: Host) -> bool:
    """Tell whether a large outline is an organ or soft tissue. What is labelled as bowel but is too thick is not."""
    if region.volume_ml <= sphere_ml(2 * _SPOT_MM):
        return False
    if np.median(pet.at(region.voxels)) < SOFT_TISSUE_SUV:
        return True
    if not organs:
        return False
    labels = organs.at(region.voxels)
    if host.is_liver:
        return bool(np.mean(_SOLID_ORGANS[labels] & (labels != _LIVER)) > _IN_ORGAN / 2)
    if np.mean(TAKES_UP[labels]) <= _IN_ORGAN:
        return False
    from scipy import ndimage

    thickness_mm = 2 * ndimage.distance_transform_edt(np.pad(region.boxed().values, 1), pet.grid.spacing_mm).max()
    return bool(thickness_mm < _THICKEST_BOWEL_MM or np.mean(_SOLID_ORGANS[labels]) > _IN_ORGAN)
