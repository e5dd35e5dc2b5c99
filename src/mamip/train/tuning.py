"""Calibrates the scores, and picks the lift, score and outline thresholds on validation."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from mamip.datasets.case import Case, LabelledStudy
from mamip.detection.lift import depth_vote
from mamip.detection.pipeline import Pipeline
from mamip.detection.recheck import add_peaks, unboxed_peaks
from mamip.detection.reconstruct import reconstruct, regions
from mamip.detection.view_finder import ViewFinder
from mamip.domain.candidates import Candidates
from mamip.domain.study import Study
from mamip.evaluate import voxels
from mamip.evaluate.matching import Matching, detection_scores, match
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.imaging.views import Boxes, Views
from mamip.models.card import IN_3D, LiftTuning, Model, Thresholds
from mamip.models.protocol import Proposals, logit
from mamip.models.volumes.candidates import ProbabilityFinder, components
from mamip.outlining.outline import ThresholdOutliner
from mamip.plumbing.progress import track
from mamip.train.candidates import labels_at, on_flank

_DEPTH_THRESHOLDS = (0.03, 0.06, 0.12)
# For each reconstruction that is tried, its settings and the thresholds that are tried on it
_RECONSTRUCTIONS = (
    ("backproject", LiftTuning(threshold=0), (0.03, 0.08, 0.2)),
    ("osem", LiftTuning(threshold=0, iterations=1, subsets=2), (0.05, 0.15, 0.35)),
    ("osem", LiftTuning(threshold=0, box=0.2, iterations=2, subsets=3), (0.05, 0.15, 0.35)),
)
_PROBABILITIES = (0.5, 0.3, 0.15)
_WORTHWHILE_F1 = 0.003
_FRACTIONS = np.round(np.arange(0.3, 0.56, 0.02), 2)
_SCORES = np.round(np.arange(0.05, 0.951, 0.025), 3)
_EVEN_ODDS = 0.5
"""A model that shows its doubts as equivocal foci calls only that a finding which is more likely true than not."""


@dataclass
class _Trial:
    """The candidates of one lift and threshold over all scans. Only a lesion's best candidate counts."""

    logits: list[float] = field(default_factory=list)
    true: list[bool] = field(default_factory=list)

    def add(self, logits: np.ndarray, labels: np.ndarray) -> None:
        best = [logits[labels == label].max() for label in np.unique(labels[labels > 0])]
        self.logits += [*best, *logits[labels == 0]]
        self.true += [True] * len(best) + [False] * int((labels == 0).sum())

    def tune(self, tuning: LiftTuning, lesions: int, least_score: float) -> tuple[float, LiftTuning]:
        """The best F1, smoothed over nearby thresholds so that one lesion does not decide, and what gives it."""
        logits, true = np.array(self.logits), np.array(self.true, bool)

        def cost(line: np.ndarray) -> float:
            z = line[0] * logits + line[1]
            return float((np.logaddexp(0, z) - true * z).sum() + (line[0] - 1) ** 2 + 0.1 * line[1] ** 2)

        slope, offset = minimize(cost, np.array([1.0, 0.0]), bounds=[(0.2, 10), (None, None)]).x
        scores = _SCORES[least_score <= _SCORES]
        kept = expit((slope * logits + offset - logit(scores)[:, None]) / 0.3)
        f1 = 2 * (kept * true).sum(1) / np.maximum(kept.sum(1) + lesions, 1e-9)
        min_score = scores[(f1 - 1e-3 * np.abs(scores - 0.5)).argmax()]
        return f1.max(), tuning.model_copy(
            update={"slope": float(slope), "offset": float(offset), "min_score": float(min_score)}
        )


Trials = dict[tuple[str, LiftTuning], _Trial]


def tune_lifts(model: Model, cases: list[Case]) -> Thresholds:
    """Tune a finder on the MIPs, by trying each lift at several of its thresholds."""
    finder: ViewFinder = Pipeline(model).finder  # type: ignore[assignment]
    trials: Trials = defaultdict(_Trial)
    dice, lesions = [], 0
    for case in track(cases, "Choosing thresholds"):
        labelled = case.load().without_air() if finder.trims else case.load()
        pet = labelled.pet
        lesions += len(labelled.regions)
        evidence = finder.look_at(labelled.study)
        tried = _every_lift(pet, evidence.views, evidence.boxes)
        if finder.rechecker:
            unboxed = unboxed_peaks(evidence, model.card.inputs)
            tried = {key: add_peaks(pet, candidates, unboxed) for key, candidates in tried.items()}
        # What depends on the place alone is worked out once for each place.
        everything = sum(tried.values(), Candidates.empty())
        places, which = np.unique(everything.voxels, axis=0, return_inverse=True)
        logits = finder.recheck(evidence, places)[which] if finder.rechecker else logit(everything.score)
        labels, counted = labels_at(labelled, places)[which], ~on_flank(labelled, places)[which]
        trial = np.repeat(np.arange(len(tried)), [len(candidates) for candidates in tried.values()])
        for number, key in enumerate(tried):
            in_trial = counted & (trial == number)
            trials[key].add(logits[in_trial], labels[in_trial])
        dice += _dice_by_fraction(labelled, next(iter(tried.values())))
    return _choose(trials, lesions, dice, _EVEN_ODDS if model.card.surveys else 0)


def tune_finder(model: Model, cases: list[Case]) -> Thresholds:
    """Tune any finder's calibration, its score threshold, and the outline's fraction."""
    finder = Pipeline(model).finder
    return _tune_proposals(cases, lambda study: {0.0: finder.find(study)})


def tune_segmenter(model: Model, cases: list[Case]) -> Thresholds:
    """One pass of the network over each scan is read at several probabilities."""
    finder: ProbabilityFinder = Pipeline(model).finder  # type: ignore[assignment]

    def propose(study: Study) -> dict[float, Proposals]:
        probabilities = finder.probabilities(study)
        return {threshold: components(study.pet, probabilities, threshold) for threshold in _PROBABILITIES}

    return _tune_proposals(cases, propose)


def _tune_proposals(cases: list[Case], propose: Callable[[Study], dict[float, Proposals]]) -> Thresholds:
    """`propose` gives what a method without a lift finds at each of its own thresholds."""
    trials: Trials = defaultdict(_Trial)
    dice, lesions = [], 0
    for case in track(cases, "Choosing thresholds"):
        labelled = case.load()
        lesions += len(labelled.regions)
        for threshold, proposals in propose(labelled.study).items():
            if proposals.regions is None:
                labels = labels_at(labelled, proposals.candidates.voxels)
                dice += _dice_by_fraction(labelled, proposals.candidates)
            else:
                labels = np.array(
                    [labelled.labels.at(region.voxels).max(initial=0) for region in proposals.regions], int
                )
            trials[IN_3D, LiftTuning(threshold=threshold)].add(proposals.as_logits(), labels)
    return _choose(trials, lesions, dice)


def _choose(trials: Trials, lesions: int, dice: list[np.ndarray], least_score: float = 0) -> Thresholds:
    """For each lift, the trial with the best F1; of equals, the first."""
    best: dict[str, tuple[float, LiftTuning]] = {}
    for (name, tuning), trial in trials.items():
        f1, tuned = trial.tune(tuning, lesions, least_score)
        if name not in best or f1 > best[name][0] + _WORTHWHILE_F1:
            best[name] = f1, tuned
    outline = {"outline": _FRACTIONS[np.mean(dice, 0).argmax()]} if dice else {}
    return Thresholds(lifts={name: tuning for name, (_, tuning) in best.items()}, **outline)


def _every_lift(pet: Image, views: Views, boxes: Boxes) -> dict[tuple[str, LiftTuning], Candidates]:
    votes = depth_vote(pet, views, boxes, LiftTuning(threshold=min(_DEPTH_THRESHOLDS)))
    tried = {("depth", LiftTuning(threshold=t)): votes[votes.score >= t] for t in _DEPTH_THRESHOLDS}
    for name, tuning, thresholds in _RECONSTRUCTIONS:
        volume = reconstruct(views.camera, boxes, tuning, iterate=name == "osem")
        tried |= {
            (name, tuning.model_copy(update={"threshold": t})): regions(pet, views, boxes, volume, t)
            for t in thresholds
        }
    return tried


def _dice_by_fraction(labelled: LabelledStudy, candidates: Candidates) -> list[np.ndarray]:
    """For each reference lesion that has a candidate, the Dice of its outline at each fraction."""
    labels, grid = labels_at(labelled, candidates.voxels), labelled.pet.grid
    candidates, labels = candidates[labels > 0], labels[labels > 0]
    scores: dict[int, list[float | None]] = defaultdict(list)
    for fraction in _FRACTIONS if len(labels) else []:
        outlines = ThresholdOutliner(fraction).outline(labelled.pet, candidates, Region.empty(grid))
        for label in np.unique(labels).tolist():
            whole = Region.union(grid, (outlines[n] for n in np.flatnonzero(labels == label)))
            scores[label].append(voxels.dice(whole, labelled.regions[label]))
    return [np.array(row) for row in scores.values()]


def validate(model: Model, cases: list[Case]) -> dict[str, float]:
    """Lesion counts, F1 and the Dice of found lesions, of the whole pipeline as `detect` runs it."""
    pipeline = Pipeline(model)
    tp = fp = fn = 0
    dice = []
    for case in track(cases, "Validating"):
        labelled = case.load()
        predicted, reference = pipeline(labelled.study).regions(), labelled.regions
        matched = match(Matching().eligible(predicted, reference))
        tp, fp, fn = tp + len(matched), fp + len(predicted) - len(matched), fn + len(reference) - len(matched)
        dice += [2 * shared / (len(predicted[p]) + len(reference[r])) for p, (r, shared) in matched.items()]
    f1 = detection_scores(tp, fp, fn)["f1"] or 0.0
    return {"scans": len(cases), "tp": tp, "fp": fp, "fn": fn, "f1": f1, "lesion_dice": float(np.mean(dice or [0]))}
