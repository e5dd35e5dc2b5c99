"""`mamip train --fold all` trains a model for each fold, pools their scores, and joins them in an ensemble."""

import shutil
from pathlib import Path

import numpy as np

from mamip.datasets.cohort import Cohort
from mamip.datasets.split import Split, predefined_folds
from mamip.detection.pipeline import Pipeline
from mamip.evaluate.matching import Matching
from mamip.evaluate.scoring import Prediction, Reference, Row
from mamip.evaluate.summary import SIMULATED, summarise
from mamip.models.card import CARD, LiftTuning, Model, Thresholds, fold_folder
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, real, write_text
from mamip.plumbing.progress import say, track
from mamip.report.evaluation import Evaluation
from mamip.report.tables import DETECTION, Table, row_of
from mamip.train.cohort import described, say_split, train_cohort
from mamip.train.options import TrainingOptions

POOLED = "pooled"
_SPREAD = ("precision", "recall", "f1", "dice", "lesion_dice")
_FOLDS = Table(
    "folds",
    "Cross-validation",
    {"scans": "Scans", **DETECTION, "f1_interval": "F1, 95%", "dice": "Dice", "lesion_dice": "Dice of found lesions"},
    first="Fold",
)


def cross_validate(cohort: Cohort, out: Path, options: TrainingOptions, folds: int, cache: Path) -> Model:
    """Train and score every fold of a checked cohort, and return their ensemble.

    A fold's held-out patients have no influence on its model or its thresholds.
    """
    folds = len(predefined_folds(cohort.cases)) or folds
    splits = [Split.of_fold(cohort.cases, fold, folds, options.seed) for fold in range(folds)]
    _refuse_another_job(out, digest([case.fingerprint for case in cohort.cases], options.identity, folds))
    for fold, split in enumerate(splits):
        if not (fold_folder(out, fold) / CARD).exists():
            say(f"Training fold {fold}. The folds are numbered from 0 to {folds - 1}.")
            say_split(cohort, split, options, cache)
            train_cohort(cohort, fold_folder(out, fold), options, split, cache)
    members = [Model.read(fold_folder(out, fold)) for fold in range(folds)]
    earlier = Split.load(members[0].folder) or splits[0]
    everyone = sorted({*splits[0].seen(), *splits[0].held_out})
    unseen = sorted(set(splits[0].test) - set(everyone))
    split = Split(seed=options.seed, train=everyone, validation=[], test=unseen, earlier=earlier.earlier)
    write_text(out / "split.json", split.model_dump_json(indent=2))
    figures = _pool(cohort, members, splits, set(split.earlier) & set(everyone), out)
    ensemble = _ensemble(members, out, described(cohort, split.cases(cohort.cases, "train")), figures)
    ensemble.save_card()
    shutil.rmtree(out / "work")
    return ensemble


def _refuse_another_job(out: Path, job: str) -> None:
    path = out / "work" / "folds"
    if any(out.glob(f"fold_*/{CARD}")) and not (path.exists() and path.read_text(encoding="utf-8") == job):
        raise Refusal(f"{out} holds folds of another cohort or of other settings. Choose another folder.")
    write_text(path, job)


def _pool(cohort: Cohort, members: list[Model], splits: list[Split], leaked: set[str], out: Path) -> dict[str, Row]:
    """Score each patient with the one model that has not seen them, and write the tables and the page."""
    evaluation, rows = Evaluation(Matching()), []
    for fold, (member, split) in enumerate(zip(members, splits)):
        pipeline, scored = Pipeline(member), []
        for case in track(split.cases(cohort.cases, "held_out"), f"Scoring fold {fold}"):
            truth = Reference.of(case)
            assert truth.study
            scored.append(evaluation.add(Prediction.of(pipeline(truth.study)), truth))
            scored[-1].scan["fold"] = fold
        rows.append(row_of(f"fold {fold}", summarise(scored)))
    warnings = [SIMULATED] if cohort.simulated else []
    if unchecked := len(cohort.teachers(cohort.cases)):
        warnings.append(f"{unchecked} scans are unreviewed: their figures show agreement, and not accuracy.")
    if leaked:
        warnings.append(
            f"The model that the folds began as had seen {len(leaked)} of the patients, so the figures are too good."
        )
    metrics = evaluation.metrics([], warnings)
    known = {key: [row[key] for row in rows if row[key] is not None] for key in _SPREAD}
    spread = {key: float(np.std(values, ddof=1)) if len(values) > 1 else None for key, values in known.items()}
    rows = [*rows, row_of(POOLED, metrics), {"method": "SD of the folds", **spread}]
    table = _FOLDS.write(rows, out / POOLED, " ".join(warnings))
    evaluation.write(metrics | {"folds": rows}, real(out).name, out / POOLED, [table] if table else [])
    return {row["method"]: {key: row.get(key) for key in ("tp", "fp", "fn", "f1", "lesion_dice")} for row in rows}


def _ensemble(members: list[Model], out: Path, data: str, figures: dict[str, Row]) -> Model:
    """Make the ensemble's card. The members give calibrated scores, so its thresholds are the means of theirs."""
    first, tuned = members[0].card, [member.card.thresholds for member in members]
    lifts = {
        lift: LiftTuning(threshold=0, min_score=round(float(np.mean([one.of(lift).min_score for one in tuned])), 3))
        for lift in first.thresholds.lifts
    }
    thresholds = Thresholds(lifts=lifts, outline=round(float(np.mean([one.outline for one in tuned])), 2))
    after = first.training.data.partition(", after ")[1:]
    training = first.training.model_copy(update={"data": f"{data}, in {len(members)} folds{''.join(after)}"})
    changes = {"thresholds": thresholds, "training": training, "validation": figures, "folds": len(members)}
    return Model(out, first).with_card(name=real(out).name, **changes)
