"""Where the lesions of each region lie in the reference body. `make model` writes atlas.json."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from mamip.domain.place import BODY_REGIONS

ATLAS = Path(__file__).with_name("atlas.json")
SPREAD_MM = 9.0
"""How far a lesion lies from a point of the atlas, the error of its estimated place included."""
ELSEWHERE = 2e-5
"""The density of lesions in other soft tissue."""
ORGAN_ODDS = {"liver": ("liver", 30, 0.15), "lung": ("lungs", 4, 0.3), "brain": ("brain", 3, 0.01)}
"""For a region: its organ, and the factor on its odds where a lesion's peak lies in that organ, and where not."""
SURE = 0.7
"""The probability from which a place is not uncertain."""


@cache
def atlas() -> dict[str, list[list[float]]]:
    """For each region, points as their distance from the midline, mm behind and above the bladder, and weight."""
    return json.loads(ATLAS.read_bytes())


def densities(places_mm: np.ndarray) -> np.ndarray:
    """(n, regions) for (n, 3) places."""
    unsided, out = np.c_[np.abs(places_mm[:, 0]), places_mm[:, 1:]], np.zeros((len(places_mm), len(BODY_REGIONS)))
    for column, name in enumerate(BODY_REGIONS):
        points = np.reshape(atlas().get(name, []), (-1, 4))
        squares = ((unsided[:, None] - points[:, :3]) ** 2).sum(2) / SPREAD_MM**2
        out[:, column] = (1 + squares / 6) ** -4.5 @ points[:, 3] + ELSEWHERE * (name == "other")
    return out
