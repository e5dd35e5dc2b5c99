"""A reading as its page is told it: every figure and sentence, so that the page works nothing out.

report/page/protocol.d.ts describes the same for the page's scripts.
"""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from mamip.clinical.volume_rules import highest_suv
from mamip.domain.edit import undecided_status
from mamip.domain.lesion import Lesion
from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.reading import Reading
from mamip.domain.reference import DIAMETERS_MM, ReferenceOrgan, Sphere
from mamip.domain.study import Study
from mamip.domain.tracers import TRACER_NAMES
from mamip.domain.volume_rule import PUBLISHED, VolumeRule
from mamip.plumbing.files import digest
from mamip.report.referral import SITE_WORDS, Referral

View = dict[str, Any]


def scan_view(referral: Referral, lesions: list[View] | None = None) -> View:
    """`lesions` are the views of those to tell of, and by default of all."""
    reading = referral.reading
    return {
        "run": reading.run,
        "stamp": picture_stamp(reading),
        "ct": _ct_stamp(reading.study),
        "revision": reading.revision,
        "lesions": [lesion_view(lesion, reading) for lesion in reading.everything] if lesions is None else lesions,
        "totals": asdict(reading.totals),
        "by_site": [{"name": SITE_WORDS[site], "totals": asdict(x)} for site, x in reading.totals_by_site.items()],
        "by_region": _totals_by_region(reading),
        "to_check": len(reading.undecided),
        "reviewed": reading.reviewed,
        "mitnm": reading.mitnm,
        "warnings": reading.warnings,
        "rule": reading.recipe.volume_rule or DEFAULT_RULE,
        "rules": _rules(reading),
        "tracer": reading.study.tracer,
        "tracers": TRACER_NAMES,
        "references": [_reference(organ, reading) for organ in DIAMETERS_MM],
        "letter": asdict(reading.letter),
        "therapy": referral.therapy(),
        "text": referral.text(),
    }


def picture_stamp(reading: Reading) -> str:
    """It changes with what a page cannot follow without loading itself again: its patient, date and run."""
    study = reading.study
    return digest(study.patient_id, study.patient_name, study.birth_date, study.date, reading.run)


def lesion_view(lesion: Lesion, reading: Reading) -> View:
    place, remarks = lesion.place, dict(vars(lesion.remarks))
    lowest_suv = lesion.threshold.used_suv if lesion.threshold else float(lesion.pet.at(lesion.region.voxels).min())
    return {
        **{name: getattr(lesion, name) for name in ("id", "score", "origin", "status", "counts", "in_first_read")},
        "undecided_status": undecided_status(lesion, reading.recipe.min_score),
        "redrawn": lesion.redrawn,
        "found_only_by": lesion.found_only_by,
        "equivocal": lesion.equivocal,
        "is_benign": lesion.is_benign,
        "merged_into": remarks.pop("merged_into"),
        "remarks": remarks,
        "place": {name: getattr(place, name) for name in ("site", "region", "side", "uncertain")}
        | {"words": place.describe(), "caution": f"It lies {place.outside_sites}." if place.outside_sites else ""},
        "expression_score": reading.expression_score(lesion),
        "measured_expression_score": reading.measured_expression_score(lesion),
        "figures": vars(lesion.measurements) | vars(lesion.diameters),
        "threshold": {"suv": lowest_suv, "percent": 100 * lowest_suv / (highest_suv(lesion) or 1)},
        "runs": lesion.region.runs(),
    }


def _ct_stamp(study: Study) -> str:
    """Give something that changes when a CT arrives, or takes the place of another. No voxel is read for it."""
    if not study.ct:
        return ""
    series = study.ct.series
    return digest(study.origin.ct, series and (series.uid, len(series.slices)))


def _totals_by_region(reading: Reading) -> dict[str, View]:
    """Each lesion stands whole in the region of its largest part, as it does in the page's table."""
    volumes_ml = defaultdict[str, list[float]](list)
    for lesion in reading.lesions:
        volumes_ml[lesion.place.region or lesion.place.site or "unplaced"].append(lesion.volume_ml)
    return {name: {"lesion_count": len(each), "volume_ml": sum(each)} for name, each in volumes_ml.items()}


def _rules(reading: Reading) -> list[View]:
    rules = dict.fromkeys(map(VolumeRule.named, (*PUBLISHED, reading.recipe.volume_rule or DEFAULT_RULE)))
    default = {"name": DEFAULT_RULE, "words": reading.default_rule_words}
    return [default, *({"name": rule.name, "words": rule.describe()} for rule in rules if rule)]


def _reference(organ: ReferenceOrgan, reading: Reading) -> View:
    placed, named = reading.references.get(organ), {"organ": organ, "name": organ.replace("_", " ")}
    if not isinstance(placed, Sphere):
        return named | {"words": f"Not measured: {placed or 'its sphere is not placed'}", "sphere": None}
    sphere = {"center_mm": placed.center_mm, "diameter_mm": placed.diameter_mm}
    return named | {"words": "{:.1f} ± {:.1f}".format(*reading.reference_suv[organ]), "sphere": sphere}
