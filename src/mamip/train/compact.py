"""This module trains the compact model: its detector, its anatomy network, and then its rechecker."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mamip.detection.view_finder import load_compact
from mamip.domain.recipe import Recipe
from mamip.models.compact import RECHECK_INPUTS, recheck_inputs, survey_inputs
from mamip.models.compact.heat_map import boxes_in
from mamip.models.compact.networks.detector import CompactNetwork
from mamip.models.compact.networks.rechecker import Rechecker
from mamip.models.weights import load_weights
from mamip.plumbing.files import digest
from mamip.plumbing.progress import say, track_map
from mamip.train.anatomy import train_anatomy
from mamip.train.candidates import cache_candidates
from mamip.train.curves import History
from mamip.train.detector import Batch, BoxTask, fit_detector
from mamip.train.export import export_detector, export_rechecker
from mamip.train.job import Trained, TrainingJob
from mamip.train.muon import Muon
from mamip.train.options import TrainingOptions
from mamip.train.rechecker import Pairs, fit_rechecker

_ROUNDS, _FINE_TUNING = ((4, 3e-3, 0.03), (9, 2.5e-3, 0.2)), (12, 5e-4, 0.03)
"""These are the rechecker's epochs, learning rates and weight decays, in its two rounds and in fine-tuning.

With less decay, the long second round learns its candidates by heart.
"""
_PAIRS = 64
_MIN_CANDIDATES = 150
"""With fewer true or false candidates than this, a rechecker is not trained from scratch."""


class CompactTask(BoxTask):
    """This task trains the compact model's 2D detector."""

    def __init__(self, options: TrainingOptions, scans: int) -> None:
        network = CompactNetwork(2 + options.takes_ct).to(memory_format=torch.channels_last)
        if base := options.base_model:
            load_weights(network, base.folder, "detector", new_channel=options.takes_ct)
        epochs, rate = (10, 5e-4) if base else (20, 4e-3)
        schedule = options.schedule(epochs, int(np.clip(3 * scans, 20, 400)), 16, rate, bfloat16_on_cpu=not base)
        super().__init__(network, schedule, options, crop_mm=384, validation_views=160)

    def loss(self, batch: Batch) -> Tensor:
        return self.network.loss(*batch)

    def optimiser(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.schedule.learning_rate)

    def predict_batch(self, batch: Batch) -> list[Any]:
        outputs = self.network(batch[0]).float().cpu().numpy()
        return [(*boxes_in(output, 0.03), boxes.cpu().numpy()) for output, boxes in zip(outputs, batch[1])]


def train_compact(job: TrainingJob) -> Trained:
    detector, anatomy = train_detector(job), train_anatomy(job)
    history, base = {"detector": detector.history, "anatomy": anatomy.history}, job.options.base_model
    inputs = survey_inputs(job.options.takes_ct_in_3d)
    trained = Trained(inputs=inputs, preprocessing=detector.preprocessing, history=history)
    if not base and not job.options.new_anatomy:
        trained = replace(trained, first_weights="the bundled model's anatomy network")
    return _with_rechecker(job, trained)


def train_detector(job: TrainingJob) -> CompactTask:
    torch.manual_seed(job.options.seed)
    task = CompactTask(job.options, len(job.data.train))
    fit_detector(task, job)
    export_detector(task.network, job.folder)
    return task


def _with_rechecker(job: TrainingJob, trained: Trained) -> Trained:
    """Train the rechecker on the detector's hardest candidates, and then also on those that fool the first round.

    Fine-tuning starts from a trained rechecker, and so has only the second round. A rechecker that does not use the
    anatomy network is replaced.
    """
    data, options, base = job.data, job.options, job.options.base_model
    torch.manual_seed(options.seed)
    fine_tuning = base is not None and "anatomy" in base.card.inputs.get("features", ())
    declared = recheck_inputs(options.takes_ct_in_3d, base.card.inputs if base and fine_tuning else RECHECK_INPUTS)
    network = Rechecker(declared)
    history: History = []
    rounds = list(zip(data.recheck or (data.train, data.train), _ROUNDS))
    if base and fine_tuning:
        load_weights(network, base.folder, "rechecker", new_channel=network.takes_ct)
        export_rechecker(network, job.folder)
        trained, rounds = replace(trained, inputs=trained.inputs | declared), [(rounds[-1][0], _FINE_TUNING)]
    paths: list[Path] = []
    for number, (cases, (epochs, rate, decay)) in enumerate(rounds, 1):
        finder, key = load_compact(trained.as_model(job), Recipe()), digest(job.scratch.name, number)
        mine = partial(cache_candidates, finder=finder, key=key, folder=data.cache, declared=declared)
        mined = track_map(mine, cases + data.validation, "Finding candidates")
        paths += mined[: len(cases)]
        train, validation = Pairs(paths, declared, augment=True), Pairs(mined[len(cases) :], declared, augment=False)
        true = int(train.labels.sum())
        if not len(validation) or min(true, len(train) - true) < (1 if fine_tuning else _MIN_CANDIDATES):
            say(f"With {true} true and {len(train) - true} false candidates, the 3D rechecker is not trained.")
            break
        say(f"Training the 3D rechecker on {true} true and {len(train) - true} false candidates.")
        steps = options.recheck_steps or options.steps or int(np.clip(math.ceil(len(train) / _PAIRS), 10, 1000))
        epochs, seed = min(options.epochs or epochs, epochs), options.seed + number - 1
        schedule = options.fixed_schedule(epochs, steps, _PAIRS, rate, seed=seed, weight_decay=decay)
        rows = fit_rechecker(network, train, validation, schedule, job.scratch / f"rechecker-{number}.ckpt")
        history += [{**row, "epoch": len(history) + row["epoch"]} for row in rows]
        export_rechecker(network, job.folder)
        trained = replace(trained, inputs=trained.inputs | declared, history=trained.history | {"rechecker": history})
    return trained
