"""Proposes each lesion's place: from the PET's anatomy, better with a CT, and by name with that CT's labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mamip.clinical.atlas import ORGAN_ODDS, SURE, densities
from mamip.domain.anatomy import ORGAN_LABELS, Anatomy
from mamip.domain.lesion import Lesion
from mamip.domain.place import BODY_REGIONS, SITES, Place, Side, side_at
from mamip.imaging.image import Image
from mamip.imaging.region import NEIGHBOURS_18
from mamip.io.structure_labels import structures_at
from mamip.plumbing.errors import Refusal

_NAMES = list(BODY_REGIONS)
_OF_SITE = np.array([[region.site == site for site in SITES] for region in BODY_REGIONS.values()])
_IS_BONE = _OF_SITE[:, SITES.index("bone")]
_AROUND = np.argwhere(NEIGHBOURS_18) - 1.0
_CORE_SHARE, _MOST_POINTS, _LARGE_ML = 0.75, 12, 10
_BONE_BY_MEDIAN_HU = {20: -3.5, 70: -1.5, 130: 0.5, 250: 3}
_BONE_BY_HIGH_HU = {100: -1.5, 200: 0, 400: 2}
"""Log odds. Marrow can be as dense as a vessel with contrast, but it has no fat in it, and a cortex near it."""
_LUNG_HU = -250
_LUNG_BY_AIR_SHARE = {0.1: -4, 0.5: 0, 0.8: 4}
_LABELLED = {
    r"vertebrae_([ctl]\d+)": "spine",
    r"vertebrae_(s1)|(sacrum)|hip_\w+": "pelvis",
    r"rib_[a-z]+_(\d+)": "ribs",
    r"(scapula|clavicula)_\w+": "shoulders",
    r"(femur|humerus)_\w+": "limbs",
    "sternum": "sternum",
    "skull": "skull",
    "liver": "liver",
    r"lung_\w*(?:left|right)": "lung",
    r"adrenal_gland_\w+": "adrenal",
    "brain": "brain",
    "prostate": "prostate",
}
"""TotalSegmentator's names, with the structure in brackets, and their regions."""
_IN_STRUCTURE = 0.35


def propose_places(lesions: Sequence[Lesion], anatomy: Anatomy, ct: Image | None, labels: Path | None) -> list[Place]:
    cores_mm = [_core_mm(lesion) for lesion in lesions]
    near_mm = [(core[:, None] + 2.5 * _AROUND).reshape(-1, 3) for core in cores_mm]
    named = _structures(labels, near_mm, anatomy) if labels else [None] * len(lesions)
    places = []
    for lesion, core_mm, points_mm, names in zip(lesions, cores_mm, near_mm, named):
        if names and (place := _labelled_place(names)):
            places.append(place)
            continue
        in_body = anatomy.places(core_mm)
        odds = densities(in_body).mean(0) * _organ_odds(lesion, anatomy)
        if names:  # it lies in no bone and in none of those organs
            odds[_IS_BONE | np.isin(_NAMES, ("liver", "lung", "adrenal", "brain"))] *= 0.01
        elif ct and ct.grid.contains(ct.grid.nearest_voxels(points_mm)).all():
            odds *= _ct_odds(lesion, ct, points_mm)
        places.append(_likeliest(odds, in_body[:, 0].mean()))
    return places


def _core_mm(lesion: Lesion) -> np.ndarray:
    """A small lesion's centre, or points all over the hot part of a large one."""
    if lesion.volume_ml < _LARGE_ML:
        return np.array([lesion.center_mm])
    voxels = lesion.region.voxels
    hot = voxels[lesion.pet.at(voxels) >= _CORE_SHARE * lesion.suv_mean]
    return lesion.region.grid.to_world(hot[np.linspace(0, len(hot) - 1, _MOST_POINTS + 2)[1:-1].astype(int)])


def _organ_odds(lesion: Lesion, anatomy: Anatomy) -> np.ndarray:
    label, odds = anatomy.organs.at(anatomy.organs.grid.nearest_voxels(lesion.peak_mm)), np.ones(len(_NAMES))
    for region, (organ, inside, outside) in ORGAN_ODDS.items():
        odds[_NAMES.index(region)] = inside if label == ORGAN_LABELS[organ] else outside
    return odds


def _ct_odds(lesion: Lesion, ct: Image, points_mm: np.ndarray) -> np.ndarray:
    def odds_of(value: float, table: Mapping[Any, float]) -> float:
        return float(np.exp(np.interp(value, list(table), list(table.values()))))

    hu = ct.sample(points_mm)
    median, high = np.percentile(hu[hu >= min(_LUNG_HU, hu.max())], (50, 90))  # a rib's neighbour is air
    odds = np.where(_IS_BONE, odds_of(median, _BONE_BY_MEDIAN_HU) * odds_of(high, _BONE_BY_HIGH_HU), 1.0)
    beyond_mm = np.array(lesion.center_mm) + _AROUND * (5 + lesion.diameters.long_axis_mm / 2)
    odds[_NAMES.index("lung")] = odds_of(float(np.mean(ct.sample(beyond_mm) < _LUNG_HU)), _LUNG_BY_AIR_SHARE)
    return odds


def _likeliest(odds: np.ndarray, left_mm: float) -> Place:
    by_site = odds @ _OF_SITE
    region = _NAMES[np.argmax(odds * _OF_SITE[:, by_site.argmax()])]
    is_sure = by_site.max() >= SURE * by_site.sum() and region != "other"
    return Place(BODY_REGIONS[region].site, region, side_at(left_mm), uncertain=not is_sure)


def _structures(labels: Path, near_mm: list[np.ndarray], anatomy: Anatomy) -> list[list[str] | None]:
    """For each lesion the structure at each of its points, or None if the labels do not reach that far."""
    probes_mm = anatomy.organs.thinned(40).grid.points_mm()
    names = structures_at(labels, np.concatenate([*near_mm, probes_mm]), lambda name: bool(_region_of(name)))
    *own, probed = np.split(names, np.cumsum([len(points) for points in near_mm], dtype=int))
    if all(name is None for name in probed):
        raise Refusal(f"the anatomy {labels} lies outside the PET. Check that the two belong together.")
    return [None if None in part else part.tolist() for part in own]


def _region_of(name: str) -> tuple[str, str] | None:
    """With the structure's own name, where it has one."""
    for pattern, region in _LABELLED.items():
        if match := re.fullmatch(pattern, name):
            own = next(filter(None, match.groups()), "")
            return region, f"rib {own}" if region == "ribs" else own.upper() if len(own) < 4 else own
    return None


def _labelled_place(names: list[str]) -> Place | None:
    counts = Counter(name for name in names if _region_of(name))
    if counts.total() < _IN_STRUCTURE * len(names):
        return None
    ((name, count),) = counts.most_common(1)
    region, structure = _region_of(name) or ("", "")
    side: Side = "left" if "left" in name else "right" if "right" in name else "midline"
    return Place(BODY_REGIONS[region].site, region, side, structure * (count > 0.5 * counts.total()))
