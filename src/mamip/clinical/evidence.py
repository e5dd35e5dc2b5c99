"""A CT and its labels give evidence of the region at some points, as factors on each region's odds.

Where they show nothing, as in a CT's padding or for a bone that was not labelled, the factor is one.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from mamip.domain.ct_field import in_ct_field
from mamip.domain.place import BODY_REGIONS
from mamip.imaging.image import Image
from mamip.imaging.region import NEIGHBOURS_18
from mamip.io.ct_structures import ANY_VERTEBRA, STRUCTURES

REGIONS = list(BODY_REGIONS)
IS_BONE = np.array([region.site == "bone" for region in BODY_REGIONS.values()])
_AROUND = np.argwhere(NEIGHBOURS_18) - 1.0
_NEAR_MM = 2.5
_BONE_BY_MEDIAN_HU = {20: -3.5, 70: -1.5, 130: 0.5, 250: 3}
_BONE_BY_HIGH_HU = {100: -1.5, 200: 0, 400: 2}
"""These are log odds. Marrow can be as dense as a vessel with contrast, but has no fat, and a cortex nearby."""
_BONE_BY_ENCLOSURE = {0.55: 0, 0.85: 4}
_RAY_STEPS_MM, _FAT_HU = np.arange(1.5, 26, 1.5), -40
_LUNG_HU, _BLANK_HU = -250, -990
_LUNG_BY_AIR_SHARE = {0.1: -4, 0.5: 0, 0.8: 4}
_LEAST_SHOWN = 0.8
"""The CT says nothing of a point unless it shows this share of what lies round it."""
_CORTEX_HU, _MOVED_MM = 180, 10
"""Any bone has a voxel this dense. A limb may move this far between the CT and the PET."""
_IN_STRUCTURE = 0.35
_OUTSIDE_STRUCTURES = 0.01
_REACH_MM = 140
"""A structure whose middle usually lies within this distance of a point may be the one that the point is in."""
_OFTEN_ABSENT = ("rib_left_12", "rib_right_12")
_EXPECTED = {
    name: structure
    for name, structure in STRUCTURES.items()
    if structure.region not in (None, "prostate") and structure.usual_mm and name not in _OFTEN_ABSENT
}


def surroundings(points_mm: np.ndarray, reach_mm: float = _NEAR_MM) -> np.ndarray:
    """Give (n, 19, 3) points on and round (n, 3) points."""
    return points_mm[:, None] + reach_mm * _AROUND


def ct_odds(ct: Image, points_mm: np.ndarray, beyond_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the (n, regions) factors, and which of the points the CT shows. `beyond_mm` lie round the whole lesion."""
    hu, is_known = _hounsfield(ct, surroundings(points_mm))
    is_shown = is_known.mean(1) >= _LEAST_SHOWN
    # A rib's neighbour is air, which says nothing of the rib.
    ranked, count = np.sort(hu, 1), hu.shape[1]
    in_air = np.minimum((hu < _LUNG_HU).sum(1), count - 1)
    median, high = (
        ranked[np.arange(len(hu)), np.rint(in_air + share * (count - 1 - in_air)).astype(int)] for share in (0.5, 0.9)
    )
    for_bone = _odds_of(median, _BONE_BY_MEDIAN_HU) * _odds_of(high, _BONE_BY_HIGH_HU)
    for_bone *= _odds_of(_enclosure(ct, points_mm), _BONE_BY_ENCLOSURE)
    odds = np.where(IS_BONE, for_bone[:, None], 1.0)
    hu, is_known = _hounsfield(ct, beyond_mm[None])
    if is_known.mean() > 0.5:
        odds[:, REGIONS.index("lung")] = _odds_of(np.mean(hu[is_known] < _LUNG_HU), _LUNG_BY_AIR_SHARE)
    return np.where(is_shown[:, None], odds, 1.0), is_shown


def shows_no_bone(ct: Image, point_mm: np.ndarray) -> bool:
    """Tell whether the CT shows the patient's soft tissue at a point, and no bone anywhere near it."""
    voxel, reach = ct.grid.nearest_voxels(point_mm), np.ceil(_MOVED_MM / ct.grid.spacing_mm).astype(int)
    if not in_ct_field(ct, point_mm[None])[0]:
        return False
    return bool(ct.values[tuple(map(slice, np.maximum(voxel - reach, 0), voxel + reach + 1))].max() < _CORTEX_HU)


def structure_at(names: np.ndarray) -> str:
    """Name the structure that most of a point's surroundings lie in, if enough of them lie in any that has a region."""
    counts = Counter(name for name in names.tolist() if name in STRUCTURES and STRUCTURES[name].region)
    return counts.most_common(1)[0][0] if counts.total() >= _IN_STRUCTURE * len(names) else ""


def with_labels(factors: np.ndarray, structures: list[str], is_ruled_out: np.ndarray) -> np.ndarray:
    """Let the labels overrule the CT's factors. `structures` has the one that each point lies in, if any."""
    in_bone = np.array([bool(name) and IS_BONE[REGIONS.index(str(STRUCTURES[name].region))] for name in structures])
    factors = np.where(is_ruled_out, _OUTSIDE_STRUCTURES * np.minimum(factors, 1), factors)
    return np.where(in_bone[:, None] & IS_BONE, 1 / _OUTSIDE_STRUCTURES, factors)


def ruled_out(in_body_mm: np.ndarray, drawn: frozenset[str]) -> np.ndarray:
    """Tell which (points, regions) a lesion is not in if it lies in no labelled structure.

    A region is ruled out only where the labels show every structure of it that may lie there.
    """
    usual_mm = np.array([structure.usual_mm for structure in _EXPECTED.values()])
    is_near = np.linalg.norm(in_body_mm[:, None, ::2] - usual_mm, axis=2) <= _REACH_MM
    of_region = np.array([[structure.region == name for name in REGIONS] for structure in _EXPECTED.values()])
    whole_spine = "spine" if ANY_VERTEBRA in drawn else None
    is_drawn = np.array([name in drawn or x.region == whole_spine for name, x in _EXPECTED.items()])
    return ((is_near & is_drawn) @ of_region) & ~((is_near & ~is_drawn) @ of_region)


def _enclosure(ct: Image, points_mm: np.ndarray) -> np.ndarray:
    """Give for each point the share of directions in which bone comes before any fat. Marrow has cortex all round."""
    lengths = np.linalg.norm(_AROUND, axis=1, keepdims=True)
    directions = (_AROUND / lengths.clip(1))[lengths[:, 0] > 0]
    voxels = ct.grid.nearest_voxels(points_mm[:, None, None] + directions[:, None] * _RAY_STEPS_MM[:, None])
    hu = ct.values[*np.moveaxis(voxels.clip(0, np.array(ct.grid.shape) - 1), 3, 0)]
    return ((hu > _CORTEX_HU) & np.logical_and.accumulate(hu > _FAT_HU, 2)).any(2).mean(1)


def _hounsfield(ct: Image, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the HU at (n, m, 3) points, and whether each is the patient's and not padding."""
    voxels = ct.grid.nearest_voxels(points_mm)
    hu = ct.at(voxels.reshape(-1, 3).clip(0, np.array(ct.grid.shape) - 1)).reshape(voxels.shape[:2])
    is_known = ct.grid.contains(voxels)
    may_be_padding = is_known & (~(hu > _BLANK_HU) | ((hu == 0) & (np.mean(hu == 0, 1, keepdims=True) > 0.15)))
    if may_be_padding.any():
        is_known[may_be_padding] = in_ct_field(ct, points_mm[may_be_padding])
    return hu, is_known


def _odds_of(values: Any, table: Mapping[Any, float]) -> np.ndarray:
    return np.exp(np.interp(values, list(table), list(table.values())))
