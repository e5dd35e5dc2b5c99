"""The structures that a CT's labels may name, where they lie in a body, and how programs number them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mamip.domain.place import Side


class Structure(NamedTuple):
    region: str | None
    """This is a key of `BODY_REGIONS`, or None for an organ that places no lesion."""
    words: str = ""
    """A report calls it this, where that says more than its region does."""
    side: Side = "midline"
    usual_mm: tuple[float, float] | None = None
    """Its middle usually lies this far left of the bladder, and this far above it."""


_SIDES: dict[Side, int] = {"left": 1, "right": -1}
_SPINE = [f"{part}{n}" for part, count in (("l", 5), ("t", 12), ("c", 7)) for n in range(count, 0, -1)]
_SPINE_MM = np.interp(range(24), (0, 5, 15, 23), (120, 285, 535, 660)).tolist()
_RIB_MM = np.interp(range(1, 13), (1, 6, 12), (525, 395, 250)).tolist()
_PAIRED = {
    "kidney": (None, "", 70, 240),
    "adrenal_gland": ("adrenal", "", 40, 275),
    "lung": ("lung", "", 75, 415),
    "hip": ("pelvis", "", 75, 40),
    "scapula": ("shoulders", "scapula", 115, 505),
    "clavicula": ("shoulders", "clavicle", 65, 530),
    "femur": ("limbs", "femur", 110, -70),
    "humerus": ("limbs", "humerus", 170, 520),
}
_FAR_BONES = ("patella", "tibia", "fibula", "tarsal", "metatarsal", "ulna", "radius", "carpal", "metacarpal")
ANY_VERTEBRA = "vertebrae"
"""TotalSegmentator's task `total_mr` has one label for the whole spine."""
STRUCTURES = {
    "spleen": Structure(None, usual_mm=(100, 290)),
    "urinary_bladder": Structure(None, usual_mm=(0, 0)),
    "liver": Structure("liver", usual_mm=(-65, 285)),
    "prostate": Structure("prostate", usual_mm=(0, -35)),
    "brain": Structure("brain", usual_mm=(0, 735)),
    "skull": Structure("skull", usual_mm=(0, 710)),
    "sternum": Structure("sternum", usual_mm=(0, 440)),
    "sacrum": Structure("pelvis", "sacrum", usual_mm=(0, 65)),
    "vertebrae_s1": Structure("pelvis", "S1"),
    ANY_VERTEBRA: Structure("spine"),
    **{f"vertebrae_{name}": Structure("spine", name.upper(), usual_mm=(0, mm)) for name, mm in zip(_SPINE, _SPINE_MM)},
    **{
        f"rib_{side}_{n}": Structure("ribs", f"rib {n}", side, (100 * sign, mm))
        for side, sign in _SIDES.items()
        for n, mm in enumerate(_RIB_MM, 1)
    },
    **{
        f"{name}_{side}": Structure(region, words, side, (left_mm * sign, height_mm))
        for name, (region, words, left_mm, height_mm) in _PAIRED.items()
        for side, sign in _SIDES.items()
    },
    **{name: Structure("limbs", name) for name in _FAR_BONES},
    **{f"{name}_{side}": Structure("limbs", name, side) for name in _FAR_BONES for side in _SIDES},
}


def usual_name(name: str) -> str:
    """Give the key of `STRUCTURES` for TotalSegmentator's or MOOSE's name. Any other name stays as it is."""
    name = re.sub(r"[\s-]+", "_", name.strip().lower())
    name = re.sub(r"^vertebra_", "vertebrae_", re.sub(r"^lung_\w+_lobe_", "lung_", name))
    return name.replace("clavicle", "clavicula")


def _numbered(runs: Mapping[int, list[str]]) -> dict[int, str]:
    return {number: name for first, names in runs.items() for number, name in enumerate(names, first)}


_ORGANS = {1: ["spleen", "kidney_right", "kidney_left"], 5: ["liver"]}
_CHEST = ["adrenal_gland_right", "adrenal_gland_left", *["lung_left"] * 2, *["lung_right"] * 3]
_VERTEBRAE = [f"vertebrae_{name}" for name in _SPINE]
_GIRDLES = [f"{bone}_{side}" for bone in ("humerus", "scapula", "clavicula", "femur", "hip") for side in _SIDES]
_RIBS = [f"rib_{side}_{n}" for side in _SIDES for n in range(1, 13)]
_EARLY_RIBS = list(dict.fromkeys(["rib_right_4", "rib_right_3", *_RIBS]))
_VERSION_2 = _ORGANS | {
    8: _CHEST,
    21: ["urinary_bladder", "prostate"],
    25: ["sacrum", "vertebrae_s1", *_VERTEBRAE],
    69: _GIRDLES,
    90: ["brain", "skull"],
    116: ["sternum"],
}
_VERSION_1 = _ORGANS | {
    11: _CHEST + _VERTEBRAE,
    50: ["brain"],
    58: [*_RIBS, *_GIRDLES, "sacrum"],
    104: ["urinary_bladder"],
}
NUMBERINGS = [_numbered(runs) for runs in (_VERSION_2 | {92: _RIBS}, _VERSION_2 | {92: _EARLY_RIBS}, _VERSION_1)]
"""These number TotalSegmentator's task `total`: version 2, its first releases with two ribs moved, and version 1."""
_LEEWAY_MM = (60, 100)
_REACH_MM = {
    **{"prostate": (60, 70), "adrenal": (60, 90), "liver": (165, 160), "lung": (120, 200), "brain": (120, 140)},
    **{"skull": (130, 220), "spine": (80, 120), "sternum": (70, 160), "ribs": (130, 150), "pelvis": (120, 170)},
    **{"shoulders": (130, 170), "limbs": (300, 400)},
}
"""A structure of a region may reach this far from its usual middle, sideways and in height, with room for error."""
_LEG_BONES = ("femur", "patella", "tibia", "fibula", "tarsal", "metatarsal")
_PAST_MIDLINE_MM, _ABOVE_LEGS_MM = 40, 100


def may_lie_at(name: str, in_body_mm: np.ndarray) -> bool:
    """Tell whether any part of a structure may lie at a place in the reference body."""
    structure, (left_mm, _, height_mm) = STRUCTURES[name], in_body_mm
    if left_mm * _SIDES.get(structure.side, 0) < -_PAST_MIDLINE_MM:
        return False
    if name.startswith(_LEG_BONES):
        return bool(height_mm < _ABOVE_LEGS_MM)
    if name == ANY_VERTEBRA:
        return bool(abs(left_mm) <= _REACH_MM["spine"][0])
    if not structure.usual_mm or structure.region not in _REACH_MM:
        return True
    return bool((np.abs(in_body_mm[::2] - structure.usual_mm) <= _REACH_MM[structure.region]).all())


def lying_as_named(middles_mm: Mapping[int, np.ndarray], names: Mapping[int, str]) -> np.ndarray:
    """Tell for each label with a usual place whether it lies there, as seen from the other labels."""
    usual_mm = {n: x.usual_mm for n in middles_mm if (x := STRUCTURES.get(names.get(n, ""))) and x.usual_mm}
    if not usual_mm:
        return np.zeros(0, bool)
    offsets_mm = np.array([middles_mm[number][[0, 2]] - mm for number, mm in usual_mm.items()])
    return (np.abs(offsets_mm - np.median(offsets_mm, 0)) <= _LEEWAY_MM).all(1)
