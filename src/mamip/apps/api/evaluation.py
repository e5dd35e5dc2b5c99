"""`mamip evaluate` scores predictions against a reference, and writes JSON, CSV and a page."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

from mamip.datasets.cohort import TABLE_ENDINGS, Cohort, Unlabelled
from mamip.datasets.split import Split
from mamip.evaluate.leaks import public_leak, seen_patients
from mamip.evaluate.matching import Matching, Rule
from mamip.evaluate.scoring import Prediction, Row
from mamip.evaluate.sources import Expected, Predicted, pair_up, reference_masks
from mamip.evaluate.summary import SIMULATED
from mamip.plumbing.errors import Refusal, spelled
from mamip.plumbing.files import as_text, real
from mamip.plumbing.progress import say, track
from mamip.report.evaluation import Evaluation
from mamip.store.cohort import find_predictions, open_cohort
from mamip.store.output import OutputFolder

_ANCHORED = (
    "The readers began from this model's findings, so its outlines agree better with theirs, and its misses are fewer, "
    "than against an independent reading."
)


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
    first_answer: bool = False,
) -> Row:
    """Score predictions against a reference, and return what metrics.json holds.

    Args:
        prediction: A mask, a folder of masks, or an output folder of `detect`.
        reference: A mask, a folder of masks, a cohort, or an output folder with reviewed scans.
        out: The folder for metrics.json, the tables and the page. Without it, nothing is written.
        match: When two lesions match: they share a voxel, reach `min_iou`, or the prediction holds the hottest voxel.
        min_iou: The lowest intersection over union of a match, with `match="iou"`.
        missing: Whether a scan without a prediction is an error, or has its lesions counted as missed.
        split: A model folder, of which only the held-out patients are scored.
        images: The PET of a bare mask, or a folder of them, for the SUV metrics.
        tracer: Which scans of a mixed cohort to use: "psma", "fdg" or "all".
        structures: A pattern for the names of the structures or segments to read.
        skip_broken: Whether to go on without the scans that cannot be read.
        first_answer: Whether a reviewed prediction is scored as its model gave it, before the review. That is always
            so where `prediction` and `reference` are one output folder.
    """
    matching = Matching(match, min_iou)
    against_its_readers = real(prediction) == real(reference) and bool(OutputFolder(Path(prediction)).results())
    predictions = find_predictions(Path(prediction), first_answer or against_its_readers)
    references, cohort = _references(Path(reference), Path(images) if images else None, tracer, structures)
    warnings = [SIMULATED] if cohort and cohort.simulated else []
    if against_its_readers:
        say("Scoring the model's first answer against the readers.")
        warnings.append(_ANCHORED)
    if cohort:
        say(cohort.describe()[0])
        if cohort.broken and not skip_broken:
            raise Refusal(f"{' '.join(cohort.broken)} Correct that, or skip those scans with `skip_broken=True`.")
        warnings += [f"Left out: {reason}" for reason in cohort.broken]
        warnings += [f"Skipped {spelled(reason)}" for reason in cohort.skipped]
    one_of_each = len(references) == len(predictions) == 1 and (Path(reference).is_file() or Path(prediction).is_file())
    paired: list[Predicted | None] = [predictions[0]] if one_of_each else pair_up(references, predictions)
    if unpaired := len(predictions) - len({id(source) for source in paired if source}):
        warnings.append(f"{unpaired} predictions have no reference, and are not scored.")
    pairs = _held_out(list(zip(references, paired)), Path(split)) if split else list(zip(references, paired))
    if lacking := [expected.name for expected, source in pairs if source is None]:
        names = ", ".join(lacking[:10]) + (", ..." if len(lacking) > 10 else "")
        if missing == "error":
            raise Refusal(
                f"{len(lacking)} scans have no prediction: {names}. Add them, or count them with `missing=miss`."
            )
        warnings.append(f"{len(lacking)} scans have no prediction, and their lesions count as missed: {names}.")

    evaluation = Evaluation(matching, shows_pictures=bool(out))
    for expected, source in track(pairs, "Scoring"):
        try:
            truth = expected.load()
        except Refusal as error:
            if not skip_broken:
                raise Refusal(f"{expected.name}: {error}") from error
            warnings.append(f"Left out: {expected.name}: {spelled(str(error))}")
            continue
        predicted = source.load(truth, structures) if source else Prediction({}, missing=True)
        warnings += [f"{expected.name}: {note}" for note in truth.notes]
        warnings += [f"{expected.name}, its prediction: {note}" for note in predicted.notes]
        evaluation.add(predicted, truth)
    if not evaluation.scored:
        raise Refusal(f"{reference} has no scan that can be scored.")
    models = sorted({source.model.describe() for _, source in pairs if source and source.model})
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
        raise Refusal(f"the folds of {model} have together seen every patient. Their scores are in its pooled/.")
    if absent := wanted - {expected.patient for expected, _ in pairs}:
        raise Refusal(
            f"{len(absent)} of the model's held-out patients, such as {min(absent)}, are not in the reference."
        )
    return [pair for pair in pairs if pair[0].patient in wanted]


def _model_warnings(pairs: list[tuple[Expected, Predicted | None]]) -> list[str]:
    found = [(expected, predicted) for expected, predicted in pairs if predicted]
    scans_by_model = defaultdict(list)
    for expected, predicted in found:
        if predicted.model:
            scans_by_model[predicted.model].append(expected)
    warnings = [public_leak(f"The model {model.name}", model, scans) for model, scans in scans_by_model.items()]
    if seen := {patient for model, scans in scans_by_model.items() for patient in seen_patients(model, scans)}:
        warnings.append(
            f"{len(seen)} scored patients, such as {min(seen)}, were in the model's training or validation split, so "
            f"the figures are too good. Give the model's folder as {spelled('`split=`')} to score its test patients."
        )
    if corrected := sum(predicted.corrected for _, predicted in found):
        warnings.append(
            f"{corrected} predictions were corrected by a reader. "
            f"{spelled('`first_answer=True`')} scores what the model found by itself."
        )
    if unlike := sum(predicted.unlike_training_data for _, predicted in found):
        warnings.append(f"{unlike} scans are unlike the model's training data.")
    return list(filter(None, warnings))
