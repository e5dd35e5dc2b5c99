"""This module computes the metrics of one scan and of each of its lesions."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from scipy.spatial.distance import pdist

from mamip.datasets.case import Case
from mamip.domain.measurements import Measurements
from mamip.domain.place import Place, Site
from mamip.domain.reading import Reading
from mamip.domain.stage import categories
from mamip.domain.study import Study
from mamip.evaluate import voxels
from mamip.evaluate.matching import Matching, detection_scores, match
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.plumbing.errors import Refusal

Row = dict[str, Any]
BIOMARKERS = ("volume_ml", "tla", "suv_mean", "suv_max", "suv_peak")


@dataclass(frozen=True, eq=False)
class Reference:
    """A reference holds the true lesions of one scan, and its PET if that is known."""

    name: str
    patient: str
    grid: Grid
    lesions: dict[int, Region]
    study: Study | None = None
    sites: dict[int, Site] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """The notes say what was skipped or changed while the reference was read."""

    @classmethod
    def of(cls, case: Case) -> "Reference":
        labelled = case.load()
        return cls(
            case.name,
            case.patient,
            labelled.study.grid,
            labelled.regions,
            labelled.study,
            labelled.sites,
            labelled.warnings,
        )

    @property
    def pet(self) -> Image | None:
        return self.study.pet if self.study else None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A prediction holds the lesions that a method found in one scan, on the reference's grid."""

    lesions: dict[int, Region]
    scores: dict[int, float] = field(default_factory=dict)
    candidates: dict[int, Region] = field(default_factory=dict)
    """The candidates scored under the threshold. They count only in the FROC curve."""
    missing: bool = False
    notes: tuple[str, ...] = ()
    places: dict[int, Place] = field(default_factory=dict)

    @classmethod
    def of(cls, reading: Reading) -> "Prediction":
        scores = {lesion.id: lesion.score or 0 for lesion in reading.everything}
        candidates = {lesion.id: lesion.region for lesion in reading.candidates}
        return cls(
            reading.regions(), scores, candidates, places={lesion.id: lesion.place for lesion in reading.lesions}
        )


@dataclass(frozen=True)
class Scored:
    """This holds the scores of one scan: a row for the scan, and a row for each lesion."""

    scan: Row
    lesions: list[Row]
    ranked: list[tuple[float, bool]]
    """Each entry is a prediction's score, and whether it adds a true positive once the threshold falls to it."""


def score_scan(prediction: Prediction, reference: Reference, matching: Matching) -> Scored:
    if matching.rule == "hottest" and not reference.pet:
        raise Refusal("`match=hottest` needs the PET. Give a cohort as the reference, or `images=`.")
    pairs = match(matching.eligible(prediction.lesions, reference.lesions, reference.pet))
    predicted, expected = (
        {n: _figures(region, reference) for n, region in side.lesions.items()} for side in (prediction, reference)
    )
    rows = []
    by_reference = {r: p for p, (r, _) in pairs.items()}
    for p, r in [*((by_reference.get(r), r) for r in expected), *((p, None) for p in predicted if p not in pairs)]:
        row: Row = {
            "scan": reference.name,
            "patient": reference.patient,
            "outcome": "fp" if r is None else "fn" if p is None else "tp",
        }
        row |= {
            "reference_id": r,
            "predicted_id": p,
            "site": reference.sites.get(r or 0),
            "predicted_site": prediction.places.get(p or 0, Place()).site,
            "score": prediction.scores.get(p or 0),
        }
        row |= _side_by_side(predicted.get(p or 0, {}), expected.get(r or 0, {}))
        row |= dict(
            zip(("left_mm", "posterior_mm", "superior_mm"), (expected[r] if r else predicted[p or 0])["center"])
        )
        if p and r:
            row["dice"] = voxels.dice(prediction.lesions[p], reference.lesions[r])
            row["hd95_mm"] = voxels.hd95_mm(prediction.lesions[p], reference.lesions[r])
        rows.append(row)
    return Scored(
        _scan_row(prediction, reference, len(pairs), predicted, expected),
        rows,
        _ranked(prediction, reference, matching),
    )


def _figures(region: Region, reference: Reference) -> Row:
    figures = vars(Measurements.of(region, reference.pet)) if reference.pet else {"volume_ml": region.volume_ml}
    return {**figures, "center": region.center_mm.tolist()}


def _side_by_side(predicted: Row, reference: Row, names: tuple[str, ...] = BIOMARKERS) -> Row:
    sides = (("reference", reference), ("predicted", predicted))
    return {f"{side}_{name}": figures.get(name) for name in names for side, figures in sides}


def _whole_body(lesions: list[Row], has_image: bool) -> Row:
    volume = sum(lesion["volume_ml"] for lesion in lesions)
    whole = {"volume_ml": float(volume)}
    if lesions:
        whole["dmax_mm"] = float(pdist([lesion["center"] for lesion in lesions]).max(initial=0))
    if has_image:
        whole["tla"] = float(sum(lesion["tla"] for lesion in lesions))
    if has_image and lesions:
        whole |= {name: max(lesion[name] for lesion in lesions) for name in ("suv_max", "suv_peak")}
        whole["suv_mean"] = whole["tla"] / volume
    return whole


def _scan_row(
    prediction: Prediction,
    reference: Reference,
    tp: int,
    predicted_rows: dict[int, Row],
    reference_rows: dict[int, Row],
) -> Row:
    p, r = (Region.union(reference.grid, side.lesions.values()) for side in (prediction, reference))
    counts = {"tp": tp, "fp": len(predicted_rows) - tp, "fn": len(reference_rows) - tp}
    predicted, true = (
        _whole_body(list(side.values()), reference.pet is not None) for side in (predicted_rows, reference_rows)
    )
    return {
        "scan": reference.name,
        "patient": reference.patient,
        "prediction_missing": prediction.missing,
        **counts,
        **detection_scores(**counts),
        "dice": voxels.dice(p, r),
        "sensitivity": len(r & p) / len(r) if len(r) else None,
        "hd95_mm": voxels.hd95_mm(p, r),
        "volume_error_percent": voxels.volume_error_percent(len(p), len(r)),
        "false_positive_ml": voxels.untouched_ml(p, r),
        "false_negative_ml": voxels.untouched_ml(r, p),
        **_side_by_side(predicted, true, (*BIOMARKERS, "dmax_mm")),
        **_side_by_side(
            categories([prediction.places.get(number, Place()).site for number in predicted_rows]),
            categories([reference.sites.get(number) for number in reference_rows]),
            ("t", "n", "m"),
        ),
    }


def _ranked(prediction: Prediction, reference: Reference, matching: Matching) -> list[tuple[float, bool]]:
    """Rank the predictions by score. Each in turn takes the unmatched lesion that it overlaps most."""
    everything = prediction.lesions | prediction.candidates
    options = defaultdict(list)
    for p, r, _ in matching.eligible(everything, reference.lesions, reference.pet):
        options[p].append(r)
    taken, ranked = set(), []
    for p in sorted(everything, key=lambda p: -prediction.scores.get(p, 1.0)):
        free = [r for r in options[p] if r not in taken]
        taken.update(free[:1])
        ranked.append((prediction.scores.get(p, 1.0), bool(free)))
    return ranked
