"""This module says what each voxel of a simulated body is made of, and how a CT shows that."""

import numpy as np

from mamip.domain.anatomy import EXCRETED, ORGAN_LABELS
from mamip.domain.place import Site
from mamip.domain.study import AIR_HU
from mamip.imaging.image import Image

TISSUES = {
    "air": 0,
    **ORGAN_LABELS,
    **{name: EXCRETED + n for n, name in enumerate(("fat", "soft", "vessels", "bone", "collecting_system", "clip"), 1)},
}
_HU = {"air": AIR_HU, "lungs": -790, "fat": -100, "bladder": 8, "other_uptake": 20, "liver": 60, "bone": 380}
_HU |= {"collecting_system": 8, "clip": 1800}
_SOFT_HU, _SCLEROSIS_HU, _BLUR_MM, _NOISE_HU = 40, 250, 1.6, 14
_FAINTEST_EXCRETED_SUV = 1.5


def organs_in(tissues: np.ndarray, normal_suv: np.ndarray) -> np.ndarray:
    """Give the labels of the organs, and of excreted activity where it shows. A dilated pelvis counts as kidney."""
    shows = (tissues < EXCRETED) | ((tissues == EXCRETED) & (normal_suv > _FAINTEST_EXCRETED_SUV))
    organs = tissues * shows
    organs[tissues == TISSUES["collecting_system"]] = ORGAN_LABELS["kidneys"]
    return organs


def ct_of(tissues: Image, lesions: np.ndarray, sites: dict[int, Site], seed: int) -> Image:
    """Simulate a CT on the PET's grid. Half of the bone lesions are sclerotic, and other lesions are soft tissue."""
    rng = np.random.default_rng((seed, 1))
    hu = np.array([_HU.get(name, _SOFT_HU) for name in TISSUES], np.float32)[tissues.values]
    is_bone = tissues.values == TISSUES["bone"]
    in_bone = np.array([False, *(site == "bone" for site in sites.values())])
    hu[(lesions > 0) & ~in_bone[lesions] & ~is_bone] = _SOFT_HU
    hu[(in_bone & (rng.random(len(in_bone)) < 0.5))[lesions] & is_bone] += _SCLEROSIS_HU
    noise = _NOISE_HU * rng.standard_normal(hu.shape, np.float32) * (tissues.values > 0)
    return Image(np.rint(Image(hu, tissues.grid).smoothed(_BLUR_MM).values + noise), tissues.grid)
