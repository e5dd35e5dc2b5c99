"""These are the rules that every outline follows. docs/concepts/outlines.md states them in words."""

from typing import TypeVar

import numpy as np

Suv = TypeVar("Suv", float, np.ndarray)

HOTTER = 1.2
"""A neighbour that is this much hotter than the lesion's peak is something else."""
SAME_STRUCTURE = 0.72
"""A valley that stays above this share of a peak is texture within one structure."""
SOFT_TISSUE_SUV = 2.5
"""Broad uptake below this is muscle, fat or blood."""
ORGAN_MM = 80.0
"""Uptake that is this thick, in most directions, and that an outline spills into is an organ, labelled or not."""
_ORGAN_TIMES, _ORGAN_ML = 4, (30.0, 700.0)


def share_of_height(fraction: float, background: Suv, height: Suv) -> Suv:
    """Give the SUV that lies a share of the way from a lesion's background to its height."""
    return background + fraction * (height - background)


def organ_ml(lesion_ml: float) -> float:
    """Give the volume from which a lesion's neighbour is taken for an organ, where no label tells."""
    return float(np.clip(_ORGAN_TIMES * lesion_ml, *_ORGAN_ML))


def sphere_ml(diameter_mm: float) -> float:
    return np.pi / 6000 * diameter_mm**3


def sphere_mm(volume_ml: float) -> float:
    return float(np.cbrt(6000 / np.pi * volume_ml))
