"""This module tells whether a focus lies in a limb or at the skin, where spilt or extravasated tracer is common."""

import numpy as np

from mamip.domain.lesion import Lesion
from mamip.imaging.image import AIR_SUV
from mamip.imaging.region import Region

_LEGS_BELOW_MM, _ARMS_BEYOND_MM = -80, 165
_PERINEUM_HALF_WIDTH_MM, _PERINEUM_END_MM = 45, -200
_SHOULDER_HEIGHT_MM, _HEAD_HALF_WIDTH_MM, _HEAD_TOP_MM = 560, 105, 820
_RAISED_ELBOW_MM, _HANGING_ELBOW_MM, _FINGERTIPS_MM = 700, 270, -200
"""An arm is at its elbow from these heights on, with room for error, and a hanging one ends at the third."""
_LIMB_CM2 = 300
"""A section through a limb is smaller than this, and one through a trunk is larger."""
_BEYOND_LESION_MM = 14
"""Air is looked for this far beyond a lesion, where its blur has faded."""
_OF_TISSUE = 0.3
"""Air has less than this share of the uptake of the tissue beside it."""


def _even_directions(count: int) -> np.ndarray:
    """Spread some directions over a sphere, along a Fibonacci spiral."""
    height, turn = np.linspace(-1, 1, 2 * count + 1)[1::2], np.pi * (3 - 5**0.5) * np.arange(count)
    return np.c_[np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height]


_DIRECTIONS = _even_directions(96)


def in_a_limb(in_body_mm: np.ndarray) -> np.ndarray:
    """Tell for (n, 3) points of the reference body whether they lie in a leg, or in a raised or a hanging arm."""
    sideways_mm, height_mm = np.abs(in_body_mm[:, 0]), in_body_mm[:, 2]
    is_beside_head = (height_mm > _SHOULDER_HEIGHT_MM) & (sideways_mm > _HEAD_HALF_WIDTH_MM)
    is_in_leg = height_mm < np.where(sideways_mm < _PERINEUM_HALF_WIDTH_MM, _PERINEUM_END_MM, _LEGS_BELOW_MM)
    return is_in_leg | (sideways_mm > _ARMS_BEYOND_MM) | is_beside_head | (height_mm > _HEAD_TOP_MM)


def is_past_elbow(in_body_mm: np.ndarray) -> bool:
    """Tell whether a point of the reference body lies at an elbow, in a forearm or in a hand."""
    left_mm, _, height_mm = in_body_mm
    is_hanging = abs(left_mm) > _ARMS_BEYOND_MM and _FINGERTIPS_MM < height_mm < _HANGING_ELBOW_MM
    return bool(is_hanging or (height_mm > _RAISED_ELBOW_MM and in_a_limb(in_body_mm[None])[0]))


def is_in_slender_part(lesion: Lesion) -> bool:
    """Tell by the body's outline alone whether the axial section that holds a lesion is as small as a limb's."""
    grid = lesion.pet.grid
    peak = grid.nearest_voxels(lesion.peak_mm)
    tissue = np.argwhere(lesion.pet.values[:, :, peak[2]] > AIR_SUV)
    section = Region.of_voxels(grid, np.c_[tissue, np.full(len(tissue), peak[2])])
    part = Region.union(grid, (part for part in section.parts() if len(part & lesion.region)))
    is_cut_off = (part.voxels[:, :2] == 0).any() or (part.voxels[:, :2] + 1 == grid.shape[:2]).any()
    return bool(not is_cut_off and 0 < len(part) * grid.spacing_mm[:2].prod() < 100 * _LIMB_CM2)


def nearness_to_skin(lesion: Lesion) -> float:
    """Give about 1 for a lesion on the skin, and 0 for one that lies deep or in the middle of a thin limb.

    It measures how one-sidedly air surrounds the lesion. What lies beyond the scan's ends is unknown, and so is
    what lies beside a scan that was cut out of a body.
    """
    body = lesion.pet.body_view
    reach_mm = np.cbrt(lesion.volume_ml * 1000 * 3 / (4 * np.pi)) + _BEYOND_LESION_MM
    voxels = body.grid.nearest_voxels(np.add(lesion.center_mm, reach_mm * _DIRECTIONS))
    is_inside = body.grid.contains(voxels)
    if not is_inside.any():
        return 0.0
    suv = body.at(voxels[is_inside])
    is_air = np.zeros(len(voxels), bool)
    is_air[is_inside] = suv < min(AIR_SUV, _OF_TISSUE * np.sort(suv)[len(suv) * 3 // 4])
    is_beside = ~is_inside & (voxels[:, 2] >= 0) & (voxels[:, 2] < body.grid.shape[2])
    if is_beside.any() and body.values[[0, 0, -1, -1], [0, -1, 0, -1]].mean() < AIR_SUV / 2:
        is_air |= is_beside
    return float(4 * np.linalg.norm(_DIRECTIONS[is_air].sum(0)) / len(_DIRECTIONS))
