"""The atlas says where the lesions of each region lie in the reference body. `make model` writes atlas.json."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from mamip.clinical.skin_and_limbs import in_a_limb
from mamip.domain.place import BODY_REGIONS

ATLAS = Path(__file__).with_name("atlas.json")
_SPREAD_MM = 11.0
"""A lesion lies about this far from a point of the atlas, with the error of its estimated position."""
_WIDTH_MM = _SPREAD_MM * 3**0.5
_PEAK_PER_ML = 4000 / (np.pi**2 * _WIDTH_MM**3)
"""Each point is spread as Student's t with three degrees of freedom, whose long tails allow for unusual builds."""
_IN_OTHER_TISSUE, _IN_A_LIMB = 4e-7, 4e-6
"""These shares of all lesions lie in each mL of the trunk's other soft tissue, and of a limb in any pose."""
COVERED = 3e-6
"""The atlas covers a point if at least this share of all lesions lies in each mL there."""
ORGAN_ODDS = {"liver": ("liver", 30, 0.15), "lung": ("lungs", 4, 0.3), "brain": ("brain", 3, 0.01)}
"""Each region has its organ, and the factors on its odds where a lesion's peak lies in that organ and where not."""


@cache
def atlas() -> dict[str, list[list[float]]]:
    """Give each region's points as mm from the midline, behind the bladder and above it, and a share of all lesions."""
    return json.loads(ATLAS.read_bytes())


def densities(in_body_mm: np.ndarray) -> np.ndarray:
    """Give the (n, regions) shares of all lesions that lie in one mL, at (n, 3) points of the reference body."""
    points, squares, weights = _spread_points()
    unsided = (np.c_[np.abs(in_body_mm[:, 0]), in_body_mm[:, 1:]] / _WIDTH_MM).astype(np.float32)
    falling = 1 / (unsided @ (-2 * points.T) + (squares + 1) + (unsided**2).sum(1, keepdims=True))
    found = _PEAK_PER_ML * (np.square(falling) * falling @ weights).astype(float)
    is_in_limb, regions = in_a_limb(in_body_mm), list(BODY_REGIONS)
    found[is_in_limb, regions.index("limbs")] += _IN_A_LIMB
    found[~is_in_limb, regions.index("other")] += _IN_OTHER_TISSUE
    return found


@cache
def _spread_points() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give all the points in units of their spread, their squared lengths, and their (points, regions) weights."""
    rows = np.array([[*point, n] for n, name in enumerate(BODY_REGIONS) for point in atlas().get(name, [])], np.float32)
    points = rows[:, :3] / np.float32(_WIDTH_MM)
    return points, (points**2).sum(1), np.where(rows[:, 4:] == np.arange(len(BODY_REGIONS)), rows[:, 3:4], 0)
