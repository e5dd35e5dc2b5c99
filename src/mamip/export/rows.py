"""This module makes the tables' cells from a reading or a comparison.

Text from a header or a user goes only into the columns that are marked with `identifies`.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from dateutil.relativedelta import relativedelta

from mamip.domain.comparison import Comparison, measurable
from mamip.domain.lesion import Lesion
from mamip.domain.measurements import Measurements, Totals
from mamip.domain.place import SITES
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.reference import DIAMETERS_MM
from mamip.domain.stage import Stage
from mamip.domain.study import Study
from mamip.export.free_text import psa_in, scanner_name
from mamip.export.pseudonyms import Key
from mamip.io.ct_structures import STRUCTURES
from mamip.notices import Notice

Row = dict[str, Any]
_OLDEST = 90
"""So few people are older that their age would tell who they are."""
_PSG_LOW, _PSG_HIGH = 0.5, 1.5
_STRUCTURE_WORDS = {structure.words for structure in STRUCTURES.values()}
_PART_OF_STAGE = {"local": "T", "regional_node": "N", "distant_node": "M", "bone": "M", "visceral": "M"}


def scan_cells(reading: Reading, key: Key, stated_psa: str, saved_by: str) -> Row:
    study, letter, model = reading.study, reading.letter, reading.model
    psa, reader = psa_in(stated_psa or letter.psa), " ".join((letter.reader or saved_by).split())
    return {
        **_acquisition(study, key),
        "psa_ng_ml": psa and psa.ng_ml,
        "psa_below_limit": psa and psa.is_below,
        "has_two_psas": bool(stated_psa) and psa_in(letter.psa) not in (None, psa),
        "has_unread_psa": bool(letter.psa.strip()) and not psa,
        "state": reading.state,
        "reader": key.pseudonym("reader", reader.casefold()) if reader else None,
        "model": _model_name(model),
        "caveat": model.caveat() if not model.validated_on else "",
        **finding_cells(reading),
        "warnings": _codes(reading.notices),
        "patient_id": study.patient_id,
        "patient_name": study.patient_name,
        "date": study.date,
        "reader_name": reader,
        "indication": letter.indication,
        "conclusion": letter.conclusion,
    }


def finding_cells(reading: Reading) -> Row:
    """Give the stage, the totals and the reference organs."""
    stage, totals = reading.stage, reading.totals
    cells = _totals("", [lesion.measurements for lesion in reading.lesions]) | {"dmax_mm": totals.dmax_mm}
    for site in SITES:
        parts = [lesion.parts[site].measurements for lesion in reading.lesions if site in lesion.parts]
        if parts or (stage and _PART_OF_STAGE[site] not in stage.gaps):
            cells |= _totals(f"{site}_", parts)
    means = {organ: mean for organ, (mean, _) in reading.reference_suv.items()}
    cells |= {f"{organ}_suv": means.get(organ) for organ in DIAMETERS_MM}
    cells["tumour_to_liver"] = _ratio(totals.suv_max, means.get("liver"))
    if stage:
        cells |= _stage(stage, has_local_lesion=bool(cells.get("local_lesion_count")))
        if (psg := _ratio(totals.suv_mean, means.get("parotid"))) is not None:
            cells |= {
                "psg": psg,
                "psg_score": "high" if psg > _PSG_HIGH else "low" if psg < _PSG_LOW else "intermediate",
            }
    return cells


def lesion_cells(reading: Reading, lesion: Lesion) -> Row:
    return reading.row(lesion) | {
        "lesion": lesion.id,
        "structure": lesion.place.structure if lesion.place.structure in _STRUCTURE_WORDS else None,
        "drawn_by_reader": lesion.redrawn,
        "under_threshold": not measurable(lesion),
    }


def response_cells(comparison: Comparison) -> Row:
    before, after = comparison.whole
    withheld = comparison.withheld
    cells = {
        "recip": comparison.recip,
        "withheld": withheld.code if withheld else None if comparison.recip else "no_disease",
        "ppp": comparison.ppp,
        "partial": comparison.is_partial,
        "cautions": _codes([*comparison.notices, *comparison.earlier.notices, *comparison.later.notices]),
    }
    if withheld:
        return cells
    return cells | {
        "volume_before_ml": before.volume_ml,
        "volume_after_ml": after.volume_ml,
        "volume_change_percent": _change_percent(before.volume_ml, after.volume_ml),
        "tla_change_percent": _change_percent(before.tla, after.tla),
        "new_lesions": len(comparison.new),
    }


def days_between(earlier: str, later: str) -> int:
    return (date.fromisoformat(later) - date.fromisoformat(earlier)).days if earlier != later else 0


def _acquisition(study: Study, key: Key) -> Row:
    tracer, attributes = study.radiotracer, study.dicom.attributes if study.dicom else {}
    maker, model = (attributes.get(keyword, "").strip() for keyword in ("Manufacturer", "ManufacturerModelName"))
    return {
        "age_years": _age(study),
        "weight_kg": study.derivation.get("weight_kg"),
        "tracer": tracer.ligand or (None if tracer.family == "unknown" else tracer.family),
        "tracer_family": tracer.family,
        "nuclide": tracer.nuclide,
        "dose_mbq": _ratio(study.derivation.get("dose_bq"), 1e6),
        "uptake_minutes": study.uptake_minutes,
        "scanner": scanner_name(maker, model),
        "scanner_code": key.pseudonym("scanner", f"{maker}\0{model}".casefold()) if maker or model else None,
    }


def _model_name(model: ModelInfo) -> str | None:
    """Name a model by its architecture and checksum, since its name and a plug-in's import path are free text."""
    kind = "plug-in" if ":" in model.architecture else model.architecture
    return f"{kind} {model.digest[:8]}".strip() if model.trained_on else None


def _age(study: Study) -> int | None:
    try:
        years = relativedelta(date.fromisoformat(study.date), date.fromisoformat(study.birth_date)).years
    except ValueError:
        return None
    return min(years, _OLDEST) if years > 0 else None


def _totals(prefix: str, lesions: Sequence[Measurements]) -> Row:
    figures = {name: value for name, value in vars(Totals.of(lesions)).items() if name != "dmax_mm"}
    figures["suv_peak"] = max((lesion.suv_peak for lesion in lesions), default=None)
    return {f"{prefix}{name}": value for name, value in figures.items()}


def _stage(stage: Stage, has_local_lesion: bool) -> Row:
    """Split the stage into columns. A code is followed by its details, as in "miM1b (oligo: rib left, spine)"."""
    details = {code: rest for code, _, rest in (category.code.partition(" (") for category in stage.categories)}
    t, n, *distant = details
    absent = None if "M" in stage.gaps else False
    return {
        "mitnm": " ".join(details),
        "t": t,
        "local_tumour": True if has_local_lesion else None if t == "miTx" else t != "miT0",
        "n": n,
        "m": distant[-1],
        **{f"m1{letter}": f"miM1{letter}" in distant or absent for letter in "abc"},
        "bone_pattern": details.get("miM1b", "").partition(":")[0].rstrip(")"),
        "stage_uncertain": bool(stage.doubts),
    }


def _codes(notices: Iterable[Notice]) -> str:
    """List the notices' codes, without the one under which a comparison repeats its scans' warnings."""
    return " ".join(sorted({notice.code for notice in notices} - {"scan_warning"}))


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _change_percent(before: float, after: float) -> float | None:
    return 100 * (after / before - 1) if before else None
