"""Converts stored pixel values to body-weight SUV."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mamip.domain.study import Study
from mamip.io.dicom.decay import check_scanners_uptake_time, share_left
from mamip.io.dicom.facts import SuvFacts
from mamip.io.dicom.frames import Frame, decimal, tag_name
from mamip.io.overrides import Overrides
from mamip.io.table import words
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

# The UCUM codes of DICOM's context groups 84 and 85, without punctuation, as Units and SUVType
_MAPPED_UNITS = {
    "bqml": ("BQML", ""),
    "gmlsuvbw": ("GML", "BW"),
    "gmlsuvlbm": ("GML", "LBM"),
    "gmlsuvlbmjames128": ("GML", "LBMJAMES128"),
    "gmlsuvlbmjanma": ("GML", "LBMJANMA"),
    "gmlsuvibw": ("GML", "IBW"),
    "cm2mlsuvbsa": ("CM2ML", "BSA"),
}
UNITS = ("BQML", "GML", "CM2ML", "CNTS")
_MOST_OF_DOSE = 2.0
"""A whole body holds 0.7 to 1 of the dose.

The rest allows for calibration and scatter, and still catches a wrong unit.
"""


@dataclass(frozen=True, eq=False)
class Conversion:
    """For each slice, SUV = stored value * slope + intercept."""

    slopes: np.ndarray
    intercepts: np.ndarray
    derivation: dict[str, Any]
    notices: list[Notice]


def conversion(frames: list[Frame], overrides: Overrides) -> Conversion:
    facts = SuvFacts(frames, overrides)
    slopes, intercepts, kinds = zip(*(_scaling(frame, prefer_activity=bool(overrides.figures())) for frame in frames))
    factors = np.empty(len(frames))
    if overrides.suv_factor:
        factors[:], rule = overrides.suv_factor, "multiplied by the given factor"
        facts.used.add("suv_factor")
    else:
        if len(set(kinds)) > 1 and not frames[0].enhanced:
            raise Refusal(f"{tag_name('Units')} or SUVType differs between slices. Export the series again.")
        rules = []
        for kind in dict.fromkeys(kinds):
            rule, factor = _factor(facts, *kind)
            np.copyto(factors, factor, where=[of_frame == kind for of_frame in kinds])
            rules.append(rule)
        rule = "; ".join(rules)
    for name in sorted(overrides.figures().keys() - facts.used):
        facts.note("option_without_effect", option=name.replace("_", " "), rule=rule)
    derivation = {"rule": rule, "units": kinds[0][0], **facts.record, "factor": float(np.median(factors))}
    if facts.used:
        derivation["given_by_user"] = sorted(facts.used)
    derivation |= {} if "dose_bq" in derivation else _injection(frames, overrides)
    return Conversion(np.array(slopes) * factors, np.array(intercepts) * factors, derivation, facts.notices)


def _scaling(frame: Frame, prefer_activity: bool) -> tuple[float, float, tuple[str, str]]:
    """Give a frame's slope and intercept, and the Units and SUVType that they give."""
    mappings = {}
    for item in (frame.get("RealWorldValueMappingSequence") or []) if frame.enhanced else []:
        codes = item.get("MeasurementUnitsCodeSequence") or [{}]
        unit = words(re.sub(r"^(\{.*\})(.*)", r"\2\1", str(codes[0].get("CodeValue") or codes[0].get("LongCodeValue"))))
        if unit in _MAPPED_UNITS and item.get("RealWorldValueSlope") is not None:
            mappings[unit] = item
    for unit in sorted(
        mappings, key=lambda unit: (unit != ("bqml" if prefer_activity else "gmlsuvbw"), unit != "bqml")
    ):
        item = mappings[unit]
        return float(item.RealWorldValueSlope), float(item.get("RealWorldValueIntercept") or 0), _MAPPED_UNITS[unit]
    slope = frame.number("RescaleSlope")
    if slope is None or slope < 0:
        raise Refusal(
            f"{tag_name('RescaleSlope')} is missing or negative in {frame.file.name}. Export the series again."
        )
    units = frame.text("Units") or (frame.text("RescaleType") if frame.enhanced else "")
    kind = _MAPPED_UNITS.get(words(units), (units, frame.text("SUVType") if units != "CNTS" else ""))
    return slope, frame.number("RescaleIntercept") or 0, kind


def _factor(facts: SuvFacts, units: str, suv_type: str) -> tuple[str, np.ndarray | float]:
    """Give the rule in words, and the SUV for each unit of the rescaled image."""
    if units == "BQML":
        return "Bq/mL times weight over decayed dose", _per_bq_ml(facts)
    if units == "CNTS":
        to_bq_ml, to_suv = (_philips(facts, element) for element in (0x09, 0x00))
        if to_bq_ml is not None:
            rule = "Philips counts to Bq/mL by (7053,1009), times weight over decayed dose"
            return rule, to_bq_ml * _per_bq_ml(facts)
        if to_suv is not None and facts.same("SUVType") in ("", "BW"):
            return "Philips counts to SUV by (7053,1000)", to_suv * _from_body_weight(facts)
        raise Refusal(
            "it is in counts (CNTS) without a Philips factor to Bq/mL or body-weight SUV. "
            "Export it in Bq/mL, or give `suv_factor=` if you know the factor to SUV."
        )
    if units == "GML" and suv_type in ("", "BW"):
        return "stored as body-weight SUV", _from_body_weight(facts)
    if units == "GML" and suv_type in ("LBM", "LBMJAMES128", "LBMJANMA", "IBW"):
        scanner = _scanners_figures(facts, "height", "sex")
        mass = _lean_mass_kg(suv_type, scanner.weight_kg(), scanner.height_cm(), scanner.sex())
        rule = f"stored as SUV {suv_type}, times weight over that mass"
        return rule, facts.weight_kg() / mass * _dose_ratio(facts)
    if units == "CM2ML" and suv_type in ("", "BSA"):
        scanner = _scanners_figures(facts, "height")
        area_m2 = 0.007184 * scanner.height_cm() ** 0.725 * scanner.weight_kg() ** 0.425
        rule = "stored as SUV BSA, times weight over body surface"
        return rule, facts.weight_kg() / (10 * area_m2) * _dose_ratio(facts)
    what = f"{units} with SUVType {suv_type}" if units in UNITS else units or "missing"
    raise Refusal(
        f"{tag_name('Units')} is {what}, which cannot be converted to SUV. "
        "Export it in Bq/mL, or give `suv_factor=` if you know the factor to SUV."
    )


def _per_bq_ml(facts: SuvFacts) -> np.ndarray:
    facts.check_dose_fits_weight()
    return 1000 * facts.weight_kg() / (facts.dose_bq() * share_left(facts))


def _philips(facts: SuvFacts, element: int) -> np.ndarray | None:
    factors = np.array([decimal(frame.private(0x7053, element, "PHILIPS") or 0) for frame in facts.frames])
    if not factors.any():
        return None
    if not (np.isfinite(factors) & (factors > 0)).all():
        raise Refusal(f"the Philips factor (7053,10{element:02X}) is missing in some slices. Export the series again.")
    return factors


def _from_body_weight(facts: SuvFacts) -> np.ndarray | float:
    """Give the factor for an image that is stored as body-weight SUV.

    It needs no weight, but one that the header has is checked, since the scanner went by it.
    """
    weights = facts.weight_kg() / facts.as_scanned().weight_kg() if facts.states("weight") else 1
    return weights * _dose_ratio(facts)


def _scanners_figures(facts: SuvFacts, *names: str) -> SuvFacts:
    """Give the figures that the scanner normalised by. Body-weight SUV does not depend on the right height or sex."""
    for name in names:
        if name == "height":
            facts.height_cm()
        else:
            facts.sex()
    return facts.as_scanned()


def _dose_ratio(facts: SuvFacts) -> np.ndarray | float:
    """Give the decayed dose that the scanner normalised an image by, over the one that the user gives."""
    corrected = {name for name in facts.overrides.figures() if facts.states(name)}
    scanner = facts.as_scanned()
    ratio: np.ndarray | float = scanner.dose_bq() / facts.dose_bq() if "dose" in corrected else 1.0
    if corrected & {"injection_time", "half_life"}:
        ratio = ratio * share_left(scanner) / share_left(facts)
    check_scanners_uptake_time(facts)
    return ratio


def check_activity(study: Study) -> None:
    """Refuse an image that holds more activity than was injected.

    Its share of the dose is SUV times volume, over the weight.
    """
    if not (weight_kg := study.derivation.get("weight_kg")):
        return
    share = (
        float(study.pet.thinned(8).values.mean(dtype=float)) * study.suv.size * study.grid.voxel_ml / (1000 * weight_kg)
    )
    if share > _MOST_OF_DOSE:
        raise Refusal(
            f"the image would hold {share:.1f} times the activity that was injected, so its SUVs are too high. "
            "Give the right figure with `dose=` or `injection_time=`, or use `suv_factor=`."
        )


def _lean_mass_kg(suv_type: str, weight: float, height_cm: float, sex: str) -> float:
    ratio = (weight / height_cm) ** 2
    bmi = weight / (height_cm / 100) ** 2
    men, women = {
        "LBM": (1.10 * weight - 120 * ratio, 1.07 * weight - 148 * ratio),
        "LBMJAMES128": (1.10 * weight - 128 * ratio, 1.07 * weight - 148 * ratio),
        "LBMJANMA": (9270 * weight / (6680 + 216 * bmi), 9270 * weight / (8780 + 244 * bmi)),
        "IBW": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }[suv_type]
    mass = {"M": men, "F": women, "O": (men + women) / 2}[sex]
    if mass <= 0:
        raise Refusal(
            f"the {suv_type} formula gives no mass for this weight and height. Check `weight=` and `height=`."
        )
    return mass


def _injection(frames: list[Frame], overrides: Overrides) -> dict[str, Any]:
    """Give the dose and its time, for the report, where the SUV did not need them."""
    facts = SuvFacts(frames, overrides)
    with suppress(Refusal, ValueError):
        facts.dose_bq()
        share_left(facts)
    return {
        name: facts.record[name] for name in ("dose_bq", "injection_time", "reference_time") if name in facts.record
    }
