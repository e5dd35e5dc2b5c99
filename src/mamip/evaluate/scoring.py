"""The metrics of one scan, and of each of its lesions."""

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
    name: str
    patient: str
    grid: Grid
    lesions: dict[int, Region]
    study: Study | None = None
    sites: dict[int, Site] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was skipped or changed in reading it."""

    @classmethod
    def of(cls, case: Case) -> "Reference":
        own = case.load()
        return cls(case.name, case.patient, own.study.grid, own.regions, own.study, own.sites, own.warnings)

    @property
    def pet(self) -> Image | None:
        return self.study.pet if self.study else None


@dataclass(frozen=True, eq=False)
class Prediction:
    """On the reference's grid."""

    lesions: dict[int, Region]
    scores: dict[int, float] = field(default_factory=dict)
    candidates: dict[int, Region] = field(default_factory=dict)
    """Under the threshold. They only lengthen the FROC curve."""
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
    scan: Row
    lesions: list[Row]
    ranked: list[tuple[float, bool]]
    """Each scored prediction, and whether it adds a true positive when the threshold comes down to it."""


def score_scan(prediction: Prediction, reference: Reference, matching: Matching) -> Scored:
    if matching.rule == "hottest" and not reference.pet:
        raise Refusal("`match=hottest` needs the PET. Give a cohort as the reference, or `images=`.")
    pairs = match(matching.eligible(prediction.lesions, reference.lesions, reference.pet))
    ours, theirs = (
        {n: _figures(own, reference) for n, own in side.lesions.items()} for side in (prediction, reference)
    )
    rows = []
    by_reference = {r: p for p, (r, _) in pairs.items()}
    for p, r in [*((by_reference.get(r), r) for r in theirs), *((p, None) for p in ours if p not in pairs)]:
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
        row |= _both(ours.get(p or 0, {}), theirs.get(r or 0, {}))
        row |= dict(zip(("left_mm", "posterior_mm", "superior_mm"), (theirs[r] if r else ours[p or 0])["center"]))
        if p and r:
            row["dice"] = voxels.dice(prediction.lesions[p], reference.lesions[r])
            row["hd95_mm"] = voxels.hd95_mm(prediction.lesions[p], reference.lesions[r])
        rows.append(row)
    return Scored(
        _scan_row(prediction, reference, len(pairs), ours, theirs), rows, _ranked(prediction, reference, matching)
    )


def _figures(region: Region, reference: Reference) -> Row:
    figures = vars(Measurements.of(region, reference.pet)) if reference.pet else {"volume_ml": region.volume_ml}
    return {**figures, "center": region.center_mm.tolist()}


def _both(predicted: Row, reference: Row, names: tuple[str, ...] = BIOMARKERS) -> Row:
    sides = (("reference", reference), ("predicted", predicted))
    return {f"{side}_{name}": figures.get(name) for name in names for side, figures in sides}


def _whole(lesions: list[Row], has_image: bool) -> Row:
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
    prediction: Prediction, reference: Reference, tp: int, ours: dict[int, Row], theirs: dict[int, Row]
) -> Row:
    p, r = (Region.union(reference.grid, side.lesions.values()) for side in (prediction, reference))
    counts = {"tp": tp, "fp": len(ours) - tp, "fn": len(theirs) - tp}
    predicted, true = (_whole(list(side.values()), reference.pet is not None) for side in (ours, theirs))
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
        **_both(predicted, true, (*BIOMARKERS, "dmax_mm")),
        **_both(
            categories([prediction.places.get(number, Place()).site for number in ours]),
            categories([reference.sites.get(number) for number in theirs]),
            ("t", "n", "m"),
        ),
    }


def _ranked(prediction: Prediction, reference: Reference, matching: Matching) -> list[tuple[float, bool]]:
    """From the best score down, each prediction takes the free lesion that it overlaps most."""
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
