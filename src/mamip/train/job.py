"""This module defines what a family's training function takes and returns, and the steps that all families share."""

import shutil
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mamip.datasets.case import Case
from mamip.datasets.split import Split
from mamip.models.card import Inputs, Model, ModelCard, Preprocessing, SurveyTuning, Thresholds, Training
from mamip.models.compact.coarse import VOXEL_MM
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, real, write_text
from mamip.plumbing.progress import say, track_map
from mamip.train.curves import History, write_curves
from mamip.train.options import TrainingOptions
from mamip.train.tuning import validate
from mamip.train.views_data import cache_views, cached_fact

_NOISE_MARGIN = 1.15
_LEAST_LESIONS = 10
"""With fewer validation lesions, one of them moves F1 by more than the settings that are chosen among."""
_MOST_CALIBRATED = 40


@dataclass(frozen=True)
class TrainingData:
    """The training data are the cases to learn from and to validate on, with what the card is to say of them."""

    train: list[Case]
    validation: list[Case]
    cache: Path
    description: str
    """The description goes into the model's card."""
    simulated: bool
    split: Split | None = None
    recheck: tuple[list[Case], list[Case]] | None = None
    """The rechecker's two rounds may use other cases, since the detector is too sure of those that it has seen."""
    cohorts: tuple[str, ...] = ()
    """These marks name the public cohorts that reach the model through whatever labelled the cases."""


@dataclass(frozen=True)
class TrainingJob:
    """A training job is what a family's training function is given."""

    data: TrainingData
    options: TrainingOptions
    scratch: Path
    """Checkpoints go here. After an interruption, the same data and options find this folder as it was left."""

    @property
    def folder(self) -> Path:
        """Give the folder for the weights. Its files become the model's."""
        return self.scratch / "model"

    def cached(self, cases: list[Case]) -> list[Path]:
        """Give the file with each case's views, boxes and facts, and make those that are not cached yet."""
        return track_map(partial(cached_views, options=self.options, cache=self.data.cache), cases, "Projecting")


@dataclass(frozen=True)
class Trained:
    """A training function returns this. It goes into the card, beside the weights in the job's folder."""

    options: dict[str, Any] = field(default_factory=dict)
    """The options hold whatever the family needs to build its network again."""
    inputs: Inputs = field(default_factory=dict)
    """The inputs are given only where they differ from the architecture's usual ones."""
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    history: dict[str, History] = field(default_factory=dict)
    first_weights: str = ""
    """This says in words where the first weights came from, unless that was a model folder."""
    validation: dict[str, Any] = field(default_factory=dict)
    """An outliner reports its validation figures here. A finder is validated in the whole pipeline instead."""

    def as_model(self, job: TrainingJob) -> Model:
        kind, base = job.options.architecture, job.options.base_model
        card = ModelCard(
            name="",
            architecture=kind.name,
            inputs=job.options.with_ct({**kind.inputs, **self.inputs}),
            options=self.options,
            recheck="cubes" in self.inputs,
            preprocessing=self.preprocessing,
            survey=base.card.survey.model_copy(update={"voxel_mm": VOXEL_MM}) if base else SurveyTuning(),
            training=_training(job, self.first_weights),
            validation=self.validation,
        )
        return Model(job.folder, card)


def cached_views(case: Case, options: TrainingOptions, cache: Path) -> Path:
    return cache_views(case, options.preprocessing, cache, options.takes_ct)


def train_model(data: TrainingData, options: TrainingOptions, out: Path) -> Model:
    """Train, choose the thresholds, and write the model folder. An interrupted training resumes."""
    kind = options.architecture
    cases = [[case.fingerprint for case in part] for part in (data.train, data.validation)]
    job = TrainingJob(data, options, out / "work" / digest(cases, options.identity))
    if not any(cached_fact(job.cached(data.train), "lesions")):
        raise Refusal("no training scan has a lesion, so there is nothing to learn. Check the masks.")
    if (lesions := sum(cached_fact(job.cached(data.validation), "lesions"))) < _LEAST_LESIONS:
        say(
            f"The validation set is too small to choose by: it has {lesions} lesions, of the {_LEAST_LESIONS} needed. "
            "The last epoch is kept, and the thresholds come from the model that it began as, or the training scans.",
            "yellow",
        )
        job = replace(job, options=replace(options, validation_chooses=False))
    job.folder.mkdir(parents=True, exist_ok=True)
    trained: Trained = kind.call("train", job)
    model = trained.as_model(job)
    if kind.role == "finder":
        model = _validated(model.with_card(thresholds=_thresholds(model, job)), job)
    return _publish(model, data.split, trained.history, out)


def _training(job: TrainingJob, first_weights: str) -> Training:
    data, base, paths = job.data, job.options.base_model, job.cached(job.data.train)
    earlier = base.card.training if base else Training(data=first_weights, simulated_only=True)
    return Training(
        data=data.description + (f", after {earlier.data}" if earlier.data else ""),
        simulated_only=data.simulated and earlier.simulated_only,
        cohorts=sorted({*earlier.cohorts, *data.cohorts}),
        scans=len(data.train),
        tracers=sorted({*(case.tracer for case in data.train), *earlier.tracers} - {""}),
        noise_limit=max(_NOISE_MARGIN * np.quantile(cached_fact(paths, "noise"), 0.98), earlier.noise_limit or 0),
        validation_chose=job.options.validation_chooses,
        psma_pattern=bool(np.mean(cached_fact(paths, "psma")) > 0.8),
    )


def _thresholds(model: Model, job: TrainingJob) -> Thresholds:
    options, data = job.options, job.data
    if options.validation_chooses:
        say("Choosing thresholds on validation.")
        return options.architecture.call("tune", model, data.validation)
    if (base := options.base_model) and base.card.recheck == model.card.recheck:
        return base.card.thresholds
    return options.architecture.call("tune", model, data.train[:: -(-len(data.train) // _MOST_CALIBRATED)])


def _validated(model: Model, job: TrainingJob) -> Model:
    """Add the validation figures to a model. If fine-tuning made it worse, return the base model instead."""
    base, cases = job.options.base_model, job.data.validation
    after = validate(model, cases)
    if not base:
        return model.with_card(validation={"after": after})
    before = validate(base, cases)
    is_worse = (after["f1"], after["lesion_dice"]) < (before["f1"], before["lesion_dice"])
    if not is_worse or not job.options.validation_chooses:
        return model.with_card(validation={"before": before, "after": after})
    say(
        f"Fine-tuning reached a validation F1 of {after['f1']:.3f}, no better than {before['f1']:.3f} before it. "
        "The model keeps the weights and thresholds that it began with."
    )
    return base.with_card(validation={"before": before, "after": before, "discarded": after})


def _publish(model: Model, split: Split | None, history: dict[str, History], out: Path) -> Model:
    """Write the model folder. The card comes last, so that a folder which has one is complete."""
    for path in model.files():
        shutil.copyfile(path, out / path.name)
    if split:
        write_text(out / "split.json", split.model_dump_json(indent=2))
    if history:
        write_curves(history, out)
    published = Model(out, model.card).with_card(name=real(out).name)
    published.save_card()
    shutil.rmtree(out / "work")
    return published
