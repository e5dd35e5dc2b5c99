"""This module gives each lesion its outline under a volume rule."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mamip.domain.edit import STANDING, rule_name
from mamip.domain.lesion import Lesion
from mamip.domain.outline import DEFAULT_RULE, Outline
from mamip.domain.reading import Reading
from mamip.domain.recipe import Recipe
from mamip.imaging.region import Region
from mamip.outlining.levels import grow_to_level


def with_rule(reading: Reading, name: str) -> Reading:
    """Measure a reading under another rule. The result is the same whichever rule it had."""
    recipe = Recipe.model_validate(reading.recipe.model_dump() | {"volume_rule": name})
    aside = [x for x in reading.everything if x.status not in STANDING and x.explicit_basis]
    reading = replace(reading, recipe=recipe)
    rule = rule_name(reading)
    as_found = (x.outlined(x.basis.drawn.get(rule, Outline(x.basis.extent)), x.basis, rule) for x in aside)
    return under_rule(reading.with_lesions(as_found))


def under_rule(reading: Reading, ids: Collection[int] | None = None) -> Reading:
    """Outline those lesions, or all that stand, under the reading's rule. No voxel ends up in two lesions."""
    name, standing = rule_name(reading), reading.with_status(*STANDING)
    chosen = [lesion for lesion in standing if ids is None or lesion.id in ids]
    if name == DEFAULT_RULE and not any(lesion.explicit_basis for lesion in chosen):
        return reading
    is_taken = np.zeros(reading.study.suv.size, bool)
    for lesion in standing:
        is_taken[lesion.region.flat] = ids is not None and lesion.id not in ids
    peaks = {}
    for lesion in chosen:  # whatever its neighbours take, each keeps its hottest voxel
        free = (flat[~is_taken[flat]] for flat in (lesion.basis.extent.flat, lesion.region.flat))
        peaks[lesion.id] = _hottest_voxel(lesion, next((flat for flat in free if len(flat)), lesion.region.flat))
        is_taken[peaks[lesion.id]] = True
    outlined = []
    for lesion in sorted(chosen, key=lambda lesion: (name not in lesion.basis.drawn, lesion.id)):
        basis, peak = lesion.basis, peaks[lesion.id]
        region, threshold = basis.drawn.get(name) or _by_rule(lesion, reading)
        kept = region.flat[~is_taken[region.flat] | (region.flat == peak)]
        is_taken[kept] = True
        region = region if len(kept) == len(region) else Region(region.grid, kept if len(kept) else np.array([peak]))
        outlined.append(lesion.outlined(Outline(region, threshold), basis, name))
    return reading.with_lesions(outlined)


def at_level(lesion: Lesion, level: float, reading: Reading) -> Outline:
    """Grow a lesion from its extent to a threshold. It takes in no other finding, accepted or rejected."""
    others = (other for other in reading.with_status(*STANDING, "rejected") if other.id != lesion.id)
    fences = [other.basis.extent for other in others if not other.remarks.merged_into]
    organs = reading.anatomy.organs if reading.anatomy else None
    return grow_to_level(reading.study.pet, organs, lesion.basis.extent, level, [lesion.basis.limits, *fences])


def highest_suv(lesion: Lesion) -> float:
    """Give the SUV that a share is taken of. No threshold changes it."""
    return float(lesion.pet.values.reshape(-1)[_hottest_voxel(lesion, lesion.basis.extent.flat)])


def _by_rule(lesion: Lesion, reading: Reading) -> Outline:
    if not (rule := reading.recipe.rule):
        return Outline(lesion.basis.extent)
    return at_level(lesion, rule.level(highest_suv(lesion), lesion.site, reading.reference_suv.get("liver")), reading)


def _hottest_voxel(lesion: Lesion, flat: np.ndarray) -> int:
    return int(flat[lesion.pet.values.reshape(-1)[flat].argmax()])
