"""This module checks a reader's outlines against the body, and keeps their names with their lesions."""

from dataclasses import replace

import numpy as np

from mamip.domain.anatomy import ORGAN_LABELS
from mamip.domain.reading import Reading
from mamip.imaging.image import Image
from mamip.imaging.region import Region, label_map
from mamip.io.masks import Mask
from mamip.io.structure_names import contradicts, is_default, is_plainly_a_lesion
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_LEAST_ORGAN_ML, _IN_ORGAN, _OF_ORGAN = 30, 0.6, 0.35
"""An outline from this volume on is an organ's if this share of it lies in the organ, and it fills this share."""
_HUGE_ML, _COLD_SUV = 200, 1.5
_ORGANS = {label: name.replace("_", " ") for name, label in ORGAN_LABELS.items() if name != "other_uptake"}


def refuse_organs(reading: Reading, mask: Mask) -> None:
    """Ask which outlines are lesions if one that is not named as such looks like a normal organ."""
    if not mask.may_hold_organs or not reading.anatomy:
        return
    doubts = [
        f"{repr(name) if name else f'value {value}'} ({region.volume_ml:,.0f} mL) {likeness}"
        for (value, region), name in zip(mask.lesions, mask.names or [""] * len(mask.lesions))
        if not is_plainly_a_lesion(name, "")
        and (likeness := _like_an_organ(region, reading.study.pet, reading.anatomy.organs))
    ]
    if doubts:
        raise Refusal(
            f"the mask seems to hold normal organs: {'; '.join(doubts)}. Choose the lesions with `structures=`, "
            "by their names or by their values, as in 11,12. To take them all, give a single dot (.)."
        )


def _like_an_organ(region: Region, pet: Image, organs: Image) -> str:
    """Say what makes an outline look like an organ's, if anything does."""
    if region.volume_ml < _LEAST_ORGAN_ML:
        return ""
    shared = np.bincount(organs.at(region.voxels), minlength=max(_ORGANS) + 1)
    for label, name in _ORGANS.items():
        if shared[label] >= _IN_ORGAN * len(region) and shared[label] >= _OF_ORGAN * np.sum(organs.values == label):
            return f"follows the {name}"
    is_cold = region.volume_ml > _HUGE_ML and np.quantile(pet.at(region.voxels), 0.75) < _COLD_SUV
    return "has hardly any uptake" if is_cold else ""


def with_names(reading: Reading, mask: Mask) -> tuple[Reading, list[Notice]]:
    """Put each structure's name in its lesion's comment. A proposed place that the name contradicts is uncertain."""
    told = {
        number: (name, region)
        for number, (name, (_, region)) in enumerate(zip(mask.names, mask.lesions), 1)
        if not is_default(name)
    }
    if not told:
        return reading, []
    owners = label_map(mask.grid, {number: region for number, (_, region) in told.items()})
    changed, notices = [], []
    for lesion in reading.with_status("accepted", "first_read"):
        if not (number := int(np.bincount(owners.at(lesion.region.voxels)).argmax())):
            continue
        name, place, remarks = told[number][0], lesion.proposed_place, lesion.remarks
        if lesion.site and not (remarks.site or remarks.region) and contradicts(name, lesion.place):
            described = replace(lesion.place, uncertain=False).describe()
            notices.append(Notice.of("name_contradicted", name=name, ids=[lesion.id], place=described))
            place = replace(place, uncertain=True)
        if name not in remarks.comment:
            remarks = replace(remarks, comment=f"{name}. {remarks.comment}" if remarks.comment else name)
        changed.append(lesion.changed(proposed_place=place, remarks=remarks))
    return reading.with_lesions(changed), notices
