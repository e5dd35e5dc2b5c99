"""A reading's findings as sentences, site by site."""

from collections import Counter

from mamip.domain.lesion import Lesion, is_rated_equivocal
from mamip.domain.place import SITES, Place, Site
from mamip.domain.reading import Reading
from mamip.domain.stage import EQUIVOCAL_FOCUS, PART_OF_STAGE
from mamip.notices import joined, numbered

SITE_WORDS = {
    "local": "Local",
    "regional_node": "Regional nodes",
    "distant_node": "Distant nodes",
    "bone": "Bone",
    "visceral": "Visceral",
}
SITE_HEADINGS: dict[Site | None, str] = {**{site: SITE_WORDS[site] for site in SITES}, None: "Site not named"}
_REGIONS = {
    "prostate": "the prostate or its bed",
    "seminal_vesicle": "the {}seminal vesicle",
    "internal_iliac": "the {}internal iliac nodes",
    "external_iliac": "the {}external iliac nodes",
    "obturator": "the {}obturator nodes",
    "presacral": "the presacral nodes",
    "other_pelvic": "other pelvic nodes",
    "common_iliac": "the {}common iliac nodes",
    "retroperitoneal": "the retroperitoneal nodes",
    "supradiaphragmatic": "nodes above the diaphragm",
    "other_extrapelvic": "inguinal or other nodes",
    "skull": "the skull",
    "spine": "the spine",
    "ribs": "the {}ribs",
    "sternum": "the sternum",
    "shoulders": "the {}shoulder girdle",
    "pelvis": "the {}pelvic bones",
    "limbs": "the {}limb bones",
    "liver": "the liver",
    "lung": "the {}lung",
    "adrenal": "the {}adrenal gland",
    "brain": "the brain",
    "other": "other soft tissue",
}
"""A paired region has a gap for its side."""
_EXPRESSION = ("no", "low", "intermediate", "high")
_MOST_IN_SITE, _MOST_IN_ALL = 4, 10
"""Each lesion has a sentence if there are no more than these in its site, and in the whole body."""


def findings_by_site(reading: Reading) -> list[tuple[str, str]]:
    """Give a heading and some sentences for each site, and for the benign findings if there are any."""
    lines, by_id = [], sorted(reading.lesions, key=lambda lesion: lesion.id)
    most = _MOST_IN_SITE if len(by_id) <= _MOST_IN_ALL else 1
    for site, heading in SITE_HEADINGS.items():
        lesions = [lesion for lesion in by_id if site in lesion.parts]
        sentences = [_summary(lesions, site)] if len(lesions) > most else [_sentence(x, site, reading) for x in lesions]
        if said := _readers_word(site, reading, has_lesions=bool(lesions)):
            sentences.insert(0, said)
        if equivocal := [focus for focus in reading.equivocal if site in focus.parts]:
            sentences += [] if sentences or not site else [_nothing_in(site, reading, "definite")]
            sentences.append(_equivocal(equivocal, site))
        if sentences or site:
            lines.append((heading, " ".join(sentences) or _nothing_in(site, reading, "PSMA-positive")))
    if reading.benign:
        lines.append(("Benign findings", _benign(reading.benign)))
    return lines


def _readers_word(site: Site | None, reading: Reading, has_lesions: bool) -> str:
    if site == "bone" and reading.letter.diffuse_marrow:
        return "The marrow is diffusely involved."
    if site == "local" and reading.letter.t_category and not has_lesions:
        return f"The reader finds local tumour (T{reading.letter.t_category}), which is not outlined."
    return ""


def _nothing_in(site: Site | None, reading: Reading, kind: str) -> str:
    """Say that a site has no lesion of some kind. An open focus without a site may yet turn out to lie in it."""
    if any(not focus.site and not focus.place.outside_sites for focus in reading.equivocal):
        kind = "definite"
    if not reading.stage:
        return "No definite lesion." if reading.equivocal else "No lesion is outlined."
    gap = reading.stage.gaps.get(PART_OF_STAGE[site]) if site else None
    if gap:
        return f"{'No definite lesion is' if kind == 'definite' else 'None'} seen, but {gap}."
    return f"No {kind} lesion."


def _equivocal(foci: list[Lesion], site: Site | None) -> str:
    if len(foci) > _MOST_IN_SITE:
        return f"{numbered((focus.id for focus in foci), *EQUIVOCAL_FOCUS).capitalize()} are not counted."
    return " ".join(
        f"Focus {focus.id}{_in(focus, site)}, with SUVmax {focus.suv_max:.1f}, is equivocal and is not counted."
        for focus in foci
    )


def _sentence(lesion: Lesion, site: Site | None, reading: Reading) -> str:
    part, certainty = lesion.parts[site], lesion.remarks.certainty or ""
    subject = f"Lesion {lesion.id}" if len(lesion.parts) == 1 else f"A part of the confluent lesion {lesion.id}"
    size = f"{part.diameters.long_axis_mm:.0f} × {part.diameters.short_axis_mm:.0f} mm"
    uptake = f"SUVmax {part.measurements.suv_max:.1f}"
    if len(lesion.parts) == 1 and (score := reading.expression_score(lesion)) is not None:
        uptake += f" and {_EXPRESSION[score]} PSMA expression"
    doubts = [f"It is equivocal (PSMA-RADS {certainty})."] if is_rated_equivocal(certainty) else []
    if lesion.place.outside_sites:
        doubts.append(f"It lies {lesion.place.outside_sites}.")
    elif lesion.place.uncertain:
        doubts.append("Its site is uncertain.")
    return " ".join([f"{subject}{_in(lesion, site)} measures {size}, with {uptake}.", *doubts])


def _summary(lesions: list[Lesion], site: Site | None) -> str:
    regions = Counter(place.region for x in lesions for place in x.place.each_region if place.site == site)
    counted = [f"{n} in {_REGIONS[name].format('')}" for name, n in regions.most_common() if name]
    counted += [f"{regions[None]} elsewhere"] if counted and regions[None] else []
    volume_ml = sum(lesion.parts[site].measurements.volume_ml for lesion in lesions)
    hottest = max(lesions, key=lambda lesion: lesion.parts[site].measurements.suv_max)
    uptake = f"SUVmax {hottest.parts[site].measurements.suv_max:.1f}"
    count, volume = f"There are {len(lesions)} lesions", f"of {volume_ml:,.1f} mL in all"
    if len(counted) == 1:
        region = _REGIONS[str(next(iter(regions)))].format("")
        return f"{count} in {region}, {volume}. The most intense is lesion {hottest.id}, with {uptake}."
    spread = f": {joined(counted)}" if counted else ""
    return f"{count}, {volume}{spread}. The most intense is lesion {hottest.id}{_in(hottest, site)}, with {uptake}."


def _benign(findings: list[Lesion]) -> str:
    if len(findings) > _MOST_IN_SITE:
        return f"{len(findings)} findings are benign or likely benign. They count in neither the stage nor the totals."
    verdicts = {"1": "benign (PSMA-RADS 1)", "2": "likely benign (PSMA-RADS 2)"}
    sentences = [f"Finding {x.id}{_in(x, x.site)} is {verdicts[str(x.remarks.certainty)]}." for x in findings]
    subject = "It counts" if len(findings) == 1 else "They count"
    return " ".join([*sentences, f"{subject} in neither the stage nor the totals."])


def _in(lesion: Lesion, site: Site | None) -> str:
    """Give words such as " in the left ribs", or nothing if the region is not named."""
    places = [_named(place) for place in lesion.place.each_region if place.site == site and place.region]
    return f" in {joined(places)}" if places else ""


def _named(place: Place) -> str:
    side, region = f"{place.shown_side} " if place.shown_side else "", str(place.region)
    if not place.structure:
        return _REGIONS[region].format(side)
    if place.structure[-1].isdigit():
        return f"{side}{place.structure}" if region == "ribs" else f"vertebra {place.structure}"
    return f"the {side}{place.structure}"
