"""`mamip evaluate`: scores every reference, and writes JSON, CSV and a page."""

import json
from pathlib import Path
from typing import Literal

from mamip.datasets.split import Split, patient_hash
from mamip.evaluate.matching import Matching
from mamip.evaluate.scoring import Prediction, Reference, Row, Scored, score_scan
from mamip.evaluate.sources import Expected, Predicted, find_predictions, find_references, pair_up
from mamip.evaluate.summary import summarise
from mamip.io.csv_files import write_csv
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.plumbing.progress import say, track
from mamip.report import figures
from mamip.report.pages import write_page

SIMULATED = "The reference is simulated. These figures are not clinical accuracy."
_GALLERY = 24
"""The most misses, and the most false findings, that the page shows: those with the highest TLA."""


def evaluate(
    prediction: str | Path,
    reference: str | Path,
    out: str | Path | None = None,
    *,
    matching: Matching | None = None,
    missing: Literal["error", "miss"] = "error",
    split: str | Path | None = None,
    images: str | Path | None = None,
    tracer: str | None = None,
    structures: str | None = None,
    skip_broken: bool = False,
) -> Row:
    """Returns what metrics.json holds. Without `out`, nothing is written."""
    matching = matching or Matching()
    predictions = find_predictions(Path(prediction))
    references, cohort = find_references(Path(reference), Path(images) if images else None, tracer, structures)
    warnings = [SIMULATED] if cohort and cohort.simulated else []
    if cohort:
        for line in cohort.describe():
            say(line)
        if cohort.broken and not skip_broken:
            raise Refusal(f"{' '.join(cohort.broken)} Mend that, or leave them out with --skip-broken.")
        warnings += [f"Left out: {reason}" for reason in cohort.broken]
    one_of_each = len(references) == len(predictions) == 1 and (Path(reference).is_file() or Path(prediction).is_file())
    paired: list[Predicted | None] = [predictions[0]] if one_of_each else pair_up(references, predictions)
    if unpaired := len(predictions) - len({id(own) for own in paired if own}):
        warnings.append(f"{unpaired} predictions have no reference, and are not scored.")
    pairs = _held_out(list(zip(references, paired)), Path(split)) if split else list(zip(references, paired))
    if lacking := [expected.name for expected, own in pairs if own is None]:
        names = ", ".join(lacking[:10]) + ", ..." * (len(lacking) > 10)
        if missing == "error":
            raise Refusal(
                f"{len(lacking)} scans have no prediction: {names}. Add them, or count them with --missing miss."
            )
        warnings.append(f"{len(lacking)} scans have no prediction, and their lesions count as missed: {names}.")

    scored: list[Scored] = []
    gallery: dict[str, list[Row]] = {"fn": [], "fp": []}
    for expected, own in track(pairs, "Scoring"):
        try:
            truth = expected.load()
        except Refusal as error:
            if not skip_broken:
                raise Refusal(f"{expected.name}: {error}") from error
            warnings.append(f"Left out: {expected.name}: {error}")
            continue
        predicted = own.load(truth, structures) if own else Prediction({}, missing=True)
        scored.append(score_scan(predicted, truth, matching))
        _add_to_gallery(gallery, scored[-1], predicted, truth)
    if not scored:
        raise Refusal(f"{reference} has no scan that can be scored.")
    found = [own.findings for _, own in pairs if own and own.findings]
    metrics = {
        "format": 1,
        "matching": matching.describe(),
        "models": sorted({findings.model.describe() for findings in found}),
        "warnings": warnings + _model_warnings(pairs),
        **summarise(scored),
    }
    if out:
        _write(metrics, gallery, Path(out))
    return metrics


def _held_out(pairs: list[tuple[Expected, Predicted | None]], model: Path) -> list[tuple[Expected, Predicted | None]]:
    split = Split.load(model.parent if model.is_file() else model)
    if not split:
        raise Refusal(f"{model} has no split.json. Give a folder that `mamip train` wrote.")
    wanted = set(split.test or split.validation)
    if absent := wanted - {expected.patient for expected, _ in pairs}:
        raise Refusal(
            f"{len(absent)} of the model's held-out patients, such as {min(absent)}, are not in the reference."
        )
    return [pair for pair in pairs if pair[0].patient in wanted]


def _model_warnings(pairs: list[tuple[Expected, Predicted | None]]) -> list[str]:
    found = [(expected, own.findings) for expected, own in pairs if own and own.findings]
    seen = {
        expected.patient for expected, findings in found if patient_hash(expected.patient) in findings.model.patients
    }
    counts = {
        f"scored patients, such as {min(seen, default='')}, were in the model's training or validation split, so the "
        "figures are too good. Score its test patients with --split MODEL.": len(seen),
        "predictions were corrected by a reader.": sum(findings.reviewed for _, findings in found),
        "scans are unlike the model's training data.": sum(findings.unlike_training_data for _, findings in found),
    }
    return [f"{count} {text}" for text, count in counts.items() if count]


def _add_to_gallery(gallery: dict[str, list[Row]], scored: Scored, predicted: Prediction, truth: Reference) -> None:
    if truth.scan is None:
        return
    for outcome, side, lesions in (("fn", "reference", truth.lesions), ("fp", "predicted", predicted.lesions)):
        new = [{**row, "tla": row[f"{side}_tla"], "side": side} for row in scored.lesions if row["outcome"] == outcome]
        gallery[outcome] = sorted(gallery[outcome] + new, key=lambda row: -row["tla"])[:_GALLERY]
        for row in gallery[outcome]:
            if "picture" not in row:
                row["picture"] = figures.close_up(truth.scan, lesions[row[f"{side}_id"]])


def _write(metrics: Row, gallery: dict[str, list[Row]], out: Path) -> None:
    for name in ("scans", "lesions"):
        columns = list(dict.fromkeys(key for row in metrics[name] for key in row)) or ["scan"]
        write_csv(out / f"{name}.csv", columns, metrics[name])
    plots = {
        "errors": figures.error_plot({"": metrics["scans"]}),
        "agreement": figures.agreement_plot(metrics["scans"]),
        "froc": figures.froc_plot({"": metrics["froc"]["curve"]}),
    }
    write_page("evaluation.html", out / "report.html", **metrics, plots=plots, gallery=gallery)
    write_text(out / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))
