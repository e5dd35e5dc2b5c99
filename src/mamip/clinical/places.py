"""This module proposes each lesion's place: from the PET's anatomy, better with a CT, and by name with its labels.

A small lesion is judged at its centre. A large one is judged at points all over it, and may lie in several regions.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mamip.clinical.atlas import COVERED, ORGAN_ODDS, densities
from mamip.clinical.evidence import (
    IS_BONE,
    REGIONS,
    ct_odds,
    ruled_out,
    shows_no_bone,
    structure_at,
    surroundings,
    with_labels,
)
from mamip.clinical.skin_and_limbs import is_in_slender_part, is_past_elbow, nearness_to_skin
from mamip.domain.anatomy import ORGAN_LABELS, Anatomy
from mamip.domain.lesion import Lesion
from mamip.domain.place import AT_INJECTION_SITE, AT_SKIN, BODY_REGIONS, IN_LIMB_MUSCLE, SITES, Place, Zone, side_at
from mamip.imaging.image import Image
from mamip.io.ct_structures import ANY_VERTEBRA, STRUCTURES, may_lie_at
from mamip.io.structure_labels import StructureNames, structures_at
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_OF_SITE = np.array([[region.site == site for site in SITES] for region in BODY_REGIONS.values()])
_OTHER = REGIONS.index("other")
_LARGE_ML, _CORE_SHARE = 10, 0.75
_ML_PER_POINT, _LEAST_POINTS, _MOST_POINTS = 1.0, 12, 200
_COHERENCE_MM = 8.0
"""The points of a lesion that lie about this near to each other share their evidence."""
_IN_BONE, _EXTENSION_MM = 0.1, 12
"""A lesion of which the CT shows this share in bone may reach this far out of that bone."""
_LEAST_ZONE_ML = 15.0
"""A lesion lies in a further region only if this much of it surely does."""
_SURE_OF_SITE, _SURE_OF_ZONE = 0.7, 0.8
"""A site is not uncertain, and a further region counts, from these probabilities on."""
_IN_NO_REGION = COVERED / 10
"""With less of the atlas's density than this, a region is only the least unlikely one."""
_AT_SKIN = 0.45
"""A lesion lies at the skin from this `nearness_to_skin` on."""
_BONE_IN_DOUBT = (0.05, 0.9)
"""Where no CT shows the bone, a place is uncertain if the probability of bone lies between these."""
_LANDMARKS = [ORGAN_LABELS[name] for name in ("liver", "spleen", "kidneys", "bladder")]
_LANDMARK_ML, _LANDMARK_SUV = 50, 1.5
"""The PET may contradict a label only if it shows this much of those organs, with this uptake."""


def propose_places(lesions: Sequence[Lesion], anatomy: Anatomy, ct: Image | None, labels: Path | None) -> list[Place]:
    return places_with_notices(lesions, anatomy, ct, labels)[0]


def places_with_notices(
    lesions: Sequence[Lesion], anatomy: Anatomy, ct: Image | None, labels: Path | None
) -> tuple[list[Place], list[Notice]]:
    """Propose the places. Where the PET contradicts a label, the labels are ignored, and the place is uncertain."""
    points_mm = [_sample_mm(lesion) for lesion in lesions]
    named = _named(labels, points_mm, anatomy) if labels else [None] * len(lesions)
    places, doubted = [], defaultdict(list)
    for lesion, points, names in zip(lesions, points_mm, named):
        label = _misplaced_label(names, anatomy.in_reference_body(points)) if names else ""
        place = _place(lesion, points, names, anatomy, ct)
        if label and _shows_landmarks(lesion.pet, anatomy):
            unlabelled = _place(lesion, points, None, anatomy, ct)
            if label != ANY_VERTEBRA or unlabelled.region != place.region:  # that label says little more than "bone"
                doubted[label].append(lesion.id)
                place = replace(unlabelled, uncertain=True)
        places.append(place)
    return places, [Notice.of("label_contradicted", label=label, ids=ids) for label, ids in doubted.items()]


def _misplaced_label(named: StructureNames, in_body_mm: np.ndarray) -> str:
    """Name the commonest structure that cannot lie where it is drawn, if most of the labelled points are in such."""
    labelled = [(name, at) for name, at in zip(map(structure_at, named.at_points), in_body_mm) if name]
    misplaced = Counter(name for name, at in labelled if not may_lie_at(name, at))
    return misplaced.most_common(1)[0][0] if misplaced.total() > len(labelled) / 2 else ""


def _shows_landmarks(pet: Image, anatomy: Anatomy) -> bool:
    organs = anatomy.organs.thinned(12)
    is_shown = np.isin(organs.values, _LANDMARKS) & (pet.thinned(12).values > _LANDMARK_SUV)
    return bool(is_shown.sum() * organs.grid.voxel_ml >= _LANDMARK_ML)


def _sample_mm(lesion: Lesion) -> np.ndarray:
    """Give a small lesion's centre, or points all over the hot part of a large one."""
    if lesion.volume_ml < _LARGE_ML:
        return np.array([lesion.center_mm])
    voxels = lesion.region.voxels
    hot = voxels[lesion.pet.at(voxels) >= _CORE_SHARE * lesion.suv_mean]
    count = int(np.clip(lesion.volume_ml / _ML_PER_POINT, _LEAST_POINTS, _MOST_POINTS))
    return lesion.region.grid.to_world(hot[np.linspace(0, len(hot) - 1, count + 2)[1:-1].astype(int)])


def _named(labels: Path, points_mm: list[np.ndarray], anatomy: Anatomy) -> list[StructureNames]:
    """Give, for each lesion, the (points, surroundings) names."""
    near_mm = [surroundings(points) for points in points_mm]
    probes_mm = anatomy.organs.thinned(40).grid.points_mm()
    names, drawn = structures_at(labels, np.concatenate([*(near.reshape(-1, 3) for near in near_mm), probes_mm]))
    *of_lesions, probed = np.split(names, np.cumsum([near.size // 3 for near in near_mm], dtype=int))
    if all(name is None for name in probed):
        raise Refusal(f"the anatomy {labels} lies outside the PET. Check that the two belong together.")
    return [StructureNames(part.reshape(near.shape[:2]), drawn) for part, near in zip(of_lesions, near_mm)]


def _place(
    lesion: Lesion, points_mm: np.ndarray, named: StructureNames | None, anatomy: Anatomy, ct: Image | None
) -> Place:
    in_body_mm = anatomy.in_reference_body(points_mm)
    in_atlas = densities(in_body_mm)
    by_pet = in_atlas * _size_odds(lesion.volume_ml)
    by_pet *= _organ_odds(points_mm if len(points_mm) > 1 else np.array([lesion.peak_mm]), anatomy)
    factors, structures = _evidence(lesion, points_mm, in_body_mm, named, ct)
    chances = _chances(by_pet, _with_extension(factors, points_mm), structures)
    is_bone_shown = bool(np.mean((factors[:, IS_BONE] != 1).any(1) | (np.array(structures) != "")) > 0.5)
    if (is_reached := _regions_reached(chances, points_mm, lesion.volume_ml)).sum() > 1:
        zones = _zones(_chances(by_pet, factors, structures) * is_reached, points_mm, in_body_mm[:, 0])
        sites = [BODY_REGIONS[zone.region].site for zone in zones]
        is_sure = is_bone_shown and len(set(sites)) == 1
        return Place(sites[0], zones[0].region, zones[0].side, uncertain=not is_sure, zones=zones)
    region, is_sure = _likeliest(chances.mean(0), by_pet.mean(0), is_bone_shown)
    if region == "other" and is_in_slender_part(lesion):  # the network may misjudge where a limb lies
        region = "limbs"
    site, side = BODY_REGIONS[region].site, side_at(in_body_mm[:, 0].mean())
    is_seen_in_bone = site == "bone" and np.mean(factors[:, IS_BONE.argmax()] > 1) >= _IN_BONE
    if not is_seen_in_bone and not any(structures):
        is_covered = bool(in_atlas.sum(1).mean() >= COVERED)
        if tissue := _tissue_without_site(lesion, region, in_body_mm.mean(0), is_covered, ct):
            return Place(side=side, structure=tissue, uncertain=True)
        is_sure &= is_covered and region != "limbs"
    return _by_name(Place(site, region, side, uncertain=not is_sure), structures)


def _tissue_without_site(
    lesion: Lesion, region: str, in_body_mm: np.ndarray, is_covered: bool, ct: Image | None
) -> str:
    """Name where a focus lies if it is more likely stray tracer than a metastasis. No bone is seen at this focus.

    A rib, the sternum or a shoulder blade may lie just under the skin, so only a CT takes a focus away from those.
    """
    if is_past_elbow(in_body_mm):
        return AT_INJECTION_SITE
    is_bone = BODY_REGIONS[region].site == "bone"
    lacks_bone = is_bone and ct is not None and shows_no_bone(ct, np.array(lesion.center_mm))
    may_be_skin = lacks_bone or not is_covered or region in ("limbs", "other")
    if may_be_skin and region not in ("skull", "brain") and nearness_to_skin(lesion) >= _AT_SKIN:
        return AT_SKIN
    return IN_LIMB_MUSCLE if lacks_bone and region == "limbs" else ""


def _evidence(
    lesion: Lesion, points_mm: np.ndarray, in_body_mm: np.ndarray, named: StructureNames | None, ct: Image | None
) -> tuple[np.ndarray, list[str]]:
    """Give the (points, regions) factors from the CT and its labels, and the structure that each point lies in."""
    factors, is_shown = np.ones((len(points_mm), len(REGIONS))), np.ones(len(points_mm), bool)
    structures = [structure_at(names) for names in named.at_points] if named else [""] * len(points_mm)
    if ct:
        beyond_mm = surroundings(np.array([lesion.center_mm]), 5 + lesion.diameters.long_axis_mm / 2)[0]
        factors, is_shown = ct_odds(ct, points_mm, beyond_mm)
    if named:
        is_shown &= [None not in names.tolist() for names in named.at_points]
        factors = with_labels(
            factors, structures, np.where(is_shown[:, None], ruled_out(in_body_mm, named.drawn), False)
        )
    return factors, structures


def _chances(by_pet: np.ndarray, factors: np.ndarray, structures: list[str]) -> np.ndarray:
    """Give the (points, regions) probabilities."""
    odds = by_pet * factors
    for point in np.flatnonzero(structures):
        odds[point] = _within(structures[point], by_pet[point])
    return odds / odds.sum(1, keepdims=True)


def _size_odds(volume_ml: float) -> np.ndarray:
    """Give the odds by size. A larger lesion is likelier in bone, and less likely to have begun in soft tissue."""
    size = max(volume_ml / _LARGE_ML, 1)
    return np.where(IS_BONE, size**0.5, np.where(np.arange(len(REGIONS)) == _OTHER, 1 / size, 1))


def _organ_odds(points_mm: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    labels = anatomy.organs.at(anatomy.organs.grid.nearest_voxels(points_mm))
    odds = np.ones((len(labels), len(REGIONS)))
    for region, (organ, inside, outside) in ORGAN_ODDS.items():
        odds[:, REGIONS.index(region)] = np.where(labels == ORGAN_LABELS[organ], inside, outside)
    return odds


def _with_extension(factors: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """Count what lies just beside a lesion's bone as bone: the uptake is blurred, and tumour breaks through."""
    for_bone = factors[:, IS_BONE.argmax()]
    if len(points_mm) == 1 or np.mean(for_bone > 1) < _IN_BONE:
        return factors
    is_beside = _distances_mm(points_mm) <= _EXTENSION_MM
    return np.where(IS_BONE, np.where(is_beside, for_bone, 0).max(1, keepdims=True), factors)


def _distances_mm(points_mm: np.ndarray) -> np.ndarray:
    return np.sqrt(sum(np.subtract.outer(axis, axis) ** 2 for axis in points_mm.T))


def _within(structure: str, by_pet: np.ndarray) -> np.ndarray:
    """Give the odds of a point in a labelled structure. One label for all vertebrae says little more than "bone"."""
    is_its_region = np.array(REGIONS) == STRUCTURES[structure].region
    return by_pet * IS_BONE * np.where(is_its_region, 100, 1) if structure == ANY_VERTEBRA else is_its_region


def _likeliest(chances: np.ndarray, by_pet: np.ndarray, is_bone_shown: bool) -> tuple[str, bool]:
    """Give the region, and whether its site is sure."""
    region, in_bone = _leading_region(chances), chances[IS_BONE].sum()
    is_sure = (chances @ _OF_SITE).max() >= _SURE_OF_SITE and region != _OTHER
    if not is_bone_shown:
        is_sure &= not _BONE_IN_DOUBT[0] < in_bone < _BONE_IN_DOUBT[1]
    without_ct = _leading_region(by_pet)
    if IS_BONE[without_ct] and not IS_BONE[region] and (region == _OTHER or by_pet[region] < _IN_NO_REGION):
        # Far more often than in the soft tissue beside a bone, this is in the bone, and the patient has moved.
        region, is_sure = without_ct, False
    return REGIONS[region], bool(is_sure)


def _leading_region(odds: np.ndarray) -> int:
    """Give the likeliest region of the likeliest site."""
    return int(np.argmax(odds * _OF_SITE[:, np.argmax(odds @ _OF_SITE)]))


def _by_name(place: Place, structures: list[str]) -> Place:
    """Name the exact bone and its side, if most of the labelled points of the place's region lie in one."""
    counts = Counter(name for name in structures if name and STRUCTURES[name].region == place.region)
    for name, count in counts.most_common(1):
        side = place.side if STRUCTURES[name].side == "midline" else STRUCTURES[name].side
        if count > counts.total() / 2:
            return Place(place.site, place.region, side, STRUCTURES[name].words, place.uncertain)
    return place


def _shared(chances: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    nearness = np.exp(-((_distances_mm(points_mm) / _COHERENCE_MM) ** 2) / 2)
    return nearness @ chances / nearness.sum(1, keepdims=True)


def _regions_reached(chances: np.ndarray, points_mm: np.ndarray, volume_ml: float) -> np.ndarray:
    """Tell for each region whether enough of the lesion surely lies in it."""
    if volume_ml < 2 * _LEAST_ZONE_ML:
        return np.zeros(len(REGIONS), bool)
    shared = _shared(chances, points_mm)
    by_site = shared @ _OF_SITE
    regions = (shared * _OF_SITE.T[by_site.argmax(1)]).argmax(1)
    sure_ml = np.bincount(regions[by_site.max(1) >= _SURE_OF_ZONE], minlength=len(REGIONS)) * volume_ml / len(regions)
    return (sure_ml >= _LEAST_ZONE_ML) & (np.arange(len(REGIONS)) != _OTHER)


def _zones(chances: np.ndarray, points_mm: np.ndarray, left_mm: np.ndarray) -> tuple[Zone, ...]:
    """Give each point to its likeliest region. The largest zone comes first."""
    regions = _shared(chances, points_mm).argmax(1)
    return tuple(
        Zone(
            REGIONS[region],
            side_at(left_mm[regions == region].mean()),
            tuple(map(tuple, np.rint(points_mm[regions == region]).astype(int).tolist())),
        )
        for region, _ in Counter(regions.tolist()).most_common()
    )
