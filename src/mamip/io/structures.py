"""Tells which of a file's named structures, segments or labels are lesions: by type and name, size and uptake."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import Region, window_round
from mamip.io.structure_names import Role, is_denied, is_plainly_a_lesion, role_of
from mamip.notices import Notice
from mamip.plumbing.errors import Misuse, Refusal

_Verdict = Literal["read", "skip", "ask"]
_TINY_ML, _LARGE_ML = 5.0, 50.0
"""Few organs are smaller than the first volume, and few lesions are larger than the second."""
_STANDS_OUT, _ROUND_MM, _HOT_SUV = 1.5, 12.0, 2.0
"""A hot structure's upper quartile is so many times the median this far round it.

In a large structure, or among organs, it is also over this SUV.
"""
_MOST_NAMED = 30


@dataclass(frozen=True)
class Structure:
    name: str
    kind: str
    """This is DICOM's RTROIInterpretedType, such as GTV, PTV or ORGAN. It is empty if the file gives none."""
    voxels: Callable[[], Region | None]
    """It is called only where the name and the type leave a doubt."""

    @cached_property
    def role(self) -> Role:
        return role_of(self.name, self.kind)

    @cached_property
    def region(self) -> Region | None:
        return self.voxels() or None

    @property
    def is_large(self) -> bool:
        return self.region is not None and self.region.volume_ml > _LARGE_ML


def choose_lesions(
    structures: list[Structure], pattern: str | None, pet: Image | None
) -> tuple[list[bool], list[Notice]]:
    """Tell which structures are read as lesions, and name the others. Where the evidence is unclear, ask."""
    chosen = _by_evidence(structures, pet) if pattern is None else _by_pattern(structures, pattern)
    skipped = [structure for structure, is_read in zip(structures, chosen) if not is_read]
    code = "structures_skipped" if pattern is None else "structures_unmatched"
    return chosen, [Notice.of(code, names=", ".join(repr(one.name) for one in skipped))] if skipped else []


def _by_pattern(structures: list[Structure], pattern: str) -> list[bool]:
    try:
        chosen = [bool(re.search(pattern, structure.name, re.I)) for structure in structures]
    except re.error as error:
        raise Misuse(f"`structures=` is not a regular expression: {error}.") from None
    if structures and not any(chosen):
        raise Refusal(f"`structures=` matches none of its structures, which are {_names(structures)}.")
    return chosen


def _by_evidence(structures: list[Structure], pet: Image | None) -> list[bool]:
    has_organs = any(map(_shows_a_plan_or_organs, structures))
    drawn = [one for one in structures if one.role != "reference"]
    if not has_organs and [one.role for one in drawn] == ["unknown"] and not is_denied(drawn[0].name):
        return [one.role == "unknown" for one in structures]
    verdicts = [_verdict(structure, has_organs, pet) for structure in structures]
    if unclear := [structure for structure, verdict in zip(structures, verdicts) if verdict == "ask"]:
        raise Refusal(
            f"it is unclear whether these are lesions: {_names(unclear)}. Its structures are {_names(structures)}. "
            "Choose with `structures=`, where . takes them all."
        )
    if structures and "read" not in verdicts and any(one.region for one in structures if one.role != "reference"):
        raise Refusal(
            f"none of its structures is named or typed as a lesion: {_names(structures)}. Choose with `structures=`."
        )
    return [verdict == "read" for verdict in verdicts]


def _shows_a_plan_or_organs(structure: Structure) -> bool:
    if structure.role in ("avid_organ", "organ"):
        return structure.is_large
    return structure.role in ("planning", "typed_organ") or "gtv" in structure.name.lower()


def _verdict(structure: Structure, has_organs: bool, pet: Image | None) -> _Verdict:
    """Read what is plainly a lesion or only numbered, and skip what is cold among organs. Ask about the rest."""
    role, is_plain = structure.role, is_plainly_a_lesion(structure.name, structure.kind)
    if role == "lesion" or (role == "node" and not structure.is_large):
        return "read" if is_plain else "ask"
    if role == "unnamed" and not has_organs:
        return "ask" if is_denied(structure.name) else "read"
    if role in ("planning", "reference") or not structure.region:
        return "skip"
    if role in ("typed_organ", "avid_organ"):
        largest_ml = _TINY_ML if has_organs else _LARGE_ML
        if structure.region.volume_ml > largest_ml:
            return "skip"
        is_hot = _is_hot(structure, has_organs, pet)
        # A small, even region that is named after an organ alone is its reference sphere.
        return "ask" if is_hot or not (has_organs or structure.name.strip().isalpha()) else "skip"
    if not _is_hot(structure, has_organs, pet):
        return "skip" if has_organs else "ask"
    return "read" if is_plain else "ask"


def _is_hot(structure: Structure, has_organs: bool, pet: Image | None) -> bool:
    """Tell whether a structure stands out in the PET. Without the PET, any small one may."""
    from scipy import ndimage

    if not pet or not structure.region:
        return not structure.is_large
    voxels = pet.grid.nearest_voxels(structure.region.grid.to_world(structure.region.voxels))
    voxels = voxels[pet.grid.contains(voxels)]
    if not len(voxels):
        return False
    window = window_round(voxels, pet.grid, _ROUND_MM)
    inside = np.zeros(pet.values[window].shape, bool)
    inside[tuple((voxels - [side.start for side in window]).T)] = True
    reach = 2 * np.ceil(_ROUND_MM / pet.grid.spacing_mm).astype(int) + 1
    beside = pet.values[window][ndimage.maximum_filter(inside, reach) & ~inside]
    least = _STANDS_OUT * np.median(beside) if len(beside) else 0
    if has_organs or structure.is_large:
        least = max(least, _HOT_SUV)
    return bool(np.quantile(pet.values[window][inside], 0.75) > least)


def _names(structures: Iterable[Structure]) -> str:
    names = [repr(structure.name) for structure in structures]
    return ", ".join(names if len(names) <= _MOST_NAMED else [*names[:_MOST_NAMED], "..."])
