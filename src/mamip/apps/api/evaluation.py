"""`mamip evaluate`: scores every reference, and writes JSON, CSV and a page."""

from pathlib import Path
from typing import Literal

from mamip.datasets.cohort import TABLE_ENDINGS, Cohort, Unlabelled
from mamip.datasets.split import Split, patient_hash
from mamip.evaluate.matching import Matching, Rule
from mamip.evaluate.scoring import Prediction, Row
from mamip.evaluate.sources import Expected, Predicted, pair_up, reference_masks
from mamip.evaluate.summary import SIMULATED
from mamip.plumbing.errors import Refusal, spelled
from mamip.plumbing.files import as_text, real
from mamip.plumbing.progress import say, track
from mamip.report.evaluation import Evaluation
from mamip.store.cohort import find_predictions, open_cohort


def evaluate(
    prediction: str | Path,
    reference: str | Path,
    out: str | Path | None = None,
    *,
    match: Rule = "overlap",
    min_iou: float = 0.1,
    missing: Literal["error", "miss"] = "error",
    split: str | Path | None = None,
    images: str | Path | None = None,
    tracer: str | None = None,
    structures: str | None = None,
    skip_broken: bool = False,
) -> Row:
    """Score predictions against a reference, and return what metrics.json holds.

    Args:
        prediction: A mask, a folder of masks, or an output folder of `detect`.
        reference: A mask, a folder of masks, or a cohort.
        out: The folder for metrics.json, the tables and the page. Without it, nothing is written.
        match: When two lesions match: they share a voxel, reach `min_iou`, or the prediction holds the hottest voxel.
        min_iou: For `match="iou"`.
        missing: Whether a scan without a prediction is an error, or has its lesions counted as missed.
        split: A model folder, of which only the held-out patients are scored.
        images: The PET of a bare mask, or a folder of them, for the SUV metrics.
        tracer: Of a mixed cohort, "psma", "fdg" or "all".
        structures: A pattern for the names of the structures or segments to read.
        skip_broken: Whether to go on without the scans that cannot be read.
    """
    matching = Matching(match, min_iou)
    predictions = find_predictions(Path(prediction))
    references, cohort = _references(Path(reference), Path(images) if images else None, tracer, structures)
    warnings = [SIMULATED] if cohort and cohort.simulated else []
    if cohort:
        say(cohort.describe()[0])
        if cohort.broken and not skip_broken:
            raise Refusal(f"{' '.join(cohort.broken)} Mend that, or leave them out with `skip_broken=True`.")
        warnings += [f"Left out: {reason}" for reason in cohort.broken]
        warnings += [f"Skipped {spelled(reason)}" for reason in cohort.skipped]
    one_of_each = len(references) == len(predictions) == 1 and (Path(reference).is_file() or Path(prediction).is_file())
    paired: list[Predicted | None] = [predictions[0]] if one_of_each else pair_up(references, predictions)
    if unpaired := len(predictions) - len({id(own) for own in paired if own}):
        warnings.append(f"{unpaired} predictions have no reference, and are not scored.")
    pairs = _held_out(list(zip(references, paired)), Path(split)) if split else list(zip(references, paired))
    if lacking := [expected.name for expected, own in pairs if own is None]:
        names = ", ".join(lacking[:10]) + ", ..." * (len(lacking) > 10)
        if missing == "error":
            raise Refusal(
                f"{len(lacking)} scans have no prediction: {names}. Add them, or count them with `missing=miss`."
            )
        warnings.append(f"{len(lacking)} scans have no prediction, and their lesions count as missed: {names}.")

    evaluation = Evaluation(matching, shows_pictures=bool(out))
    for expected, own in track(pairs, "Scoring"):
        try:
            truth = expected.load()
        except Refusal as error:
            if not skip_broken:
                raise Refusal(f"{expected.name}: {error}") from error
            warnings.append(f"Left out: {expected.name}: {spelled(str(error))}")
            continue
        predicted = own.load(truth, structures) if own else Prediction({}, missing=True)
        warnings += [f"{expected.name}: {note}" for note in truth.notes]
        warnings += [f"{expected.name}, its prediction: {note}" for note in predicted.notes]
        evaluation.add(predicted, truth)
    if not evaluation.scored:
        raise Refusal(f"{reference} has no scan that can be scored.")
    models = sorted({own.model.describe() for _, own in pairs if own and own.model})
    metrics = evaluation.metrics(models, warnings + _model_warnings(pairs))
    if out:
        evaluation.write(metrics, as_text(real(prediction).name), Path(out))
    return metrics


def _references(
    path: Path, images: Path | None, tracer: str | None, structures: str | None
) -> tuple[list[Expected], Cohort | None]:
    is_mask = path.is_file() and path.suffix.lower() not in (*TABLE_ENDINGS, ".zip")
    try:
        cohort = None if is_mask else open_cohort(path, tracer, structures)
    except Unlabelled:
        if not (masks := reference_masks(path, images, structures)):
            raise
        return masks, None
    return (list(map(Expected.of, cohort.cases)) if cohort else reference_masks(path, images, structures)), cohort


def _held_out(pairs: list[tuple[Expected, Predicted | None]], model: Path) -> list[tuple[Expected, Predicted | None]]:
    split = Split.load(model.parent if model.is_file() else model)
    if not split:
        raise Refusal(f"{model} has no split.json. Give a folder that `mamip train` wrote.")
    if not (wanted := set(split.test or split.validation)):
        raise Refusal(f"between them, the folds of {model} have seen every patient. Its own report pools their scores.")
    if absent := wanted - {expected.patient for expected, _ in pairs}:
        raise Refusal(
            f"{len(absent)} of the model's held-out patients, such as {min(absent)}, are not in the reference."
        )
    return [pair for pair in pairs if pair[0].patient in wanted]


def _model_warnings(pairs: list[tuple[Expected, Predicted | None]]) -> list[str]:
    found = [(expected.patient, own) for expected, own in pairs if own]
    seen = {patient for patient, own in found if own.model and patient_hash(patient) in own.model.patients}
    counts = {
        f"scored patients, such as {min(seen, default='')}, were in the model's training or validation split, so the "
        f"figures are too good. Give the model's folder as {spelled('`split=`')} to score its test patients.": len(
            seen
        ),
        "predictions were corrected by a reader.": sum(own.corrected for _, own in found),
        "scans are unlike the model's training data.": sum(own.unlike_training_data for _, own in found),
    }
    return [f"{count} {text}" for text, count in counts.items() if count]
