"""This module trains the anatomy network.

From a cohort without organ labels it learns disease, and keeps what it knew of organs.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mamip.imaging.grid import Grid
from mamip.imaging.image import AIR_SUV, Image
from mamip.models.card import BUNDLED
from mamip.models.compact import surveys_ct
from mamip.models.compact.coarse import CLASSES, POSITION_CELL, VOXEL_MM
from mamip.models.compact.networks.anatomy import AnatomyNetwork, in_cells
from mamip.models.compact.survey import Surveyor
from mamip.models.weights import load_weights
from mamip.plumbing.files import replacing
from mamip.plumbing.progress import say
from mamip.train.bodies_data import BATCH, Bodies, coarse_anatomy, collate
from mamip.train.export import export_anatomy
from mamip.train.job import TrainingJob
from mamip.train.loop import Task, fit
from mamip.train.muon import Muon
from mamip.train.options import TrainingOptions

_HOT_SUV, _COLD_SHARE = 1.8, 0.12
"""The loss takes every cell with a hot voxel, and this share of the body's others."""
_POSITION_WEIGHT, _ORIENTATION_WEIGHT, _DISEASE_WEIGHT = 2.0, 0.1, 3.0
_MOST_VALIDATED = 30
_RATE, _FINE_RATE = 3e-3, 2e-4
_EPOCHS, _STEPS = 3, 200
"""Fine-tuning takes at most this many epochs, and this many steps in each."""


class AnatomyTask(Task):
    """This task teaches the organs, the disease, each cell's position in the body, and the body's orientation."""

    figure = "validation Dice of organs and disease"
    network: Any

    def optimiser(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.schedule.learning_rate)

    def rate_factor(self, progress: float) -> float:
        """Lower the rate early, since the gradients are noisy with only two bodies in a batch."""
        return min(1, 0.01 + 2.15 * (1 - progress) ** 2)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        features, cells = self._features(batch)
        organs, disease, true_organs, true_disease = self._voxels(features, batch, _COLD_SHARE)
        voxelwise = F.cross_entropy(organs, true_organs, reduction="sum")
        voxelwise += _DISEASE_WEIGHT * F.binary_cross_entropy_with_logits(disease, true_disease, reduction="sum")
        shared, both = _overlaps(organs.softmax(1), disease.sigmoid(), true_organs, true_disease)
        missed = 1 - (2 * shared + 30) / (both + 30)

        in_body = (F.avg_pool3d(batch["suv"][:, None].clamp(max=AIR_SUV), POSITION_CELL) / AIR_SUV) ** 2
        position, misoriented, cells = batch["place"], batch["misoriented"], cells.float()
        position_error = (
            F.smooth_l1_loss(cells[:, :3], position.nan_to_num(), reduction="none", beta=0.05) * position.isfinite()
        )
        orientation_logit = (cells[:, 3:] * in_body).sum((2, 3, 4)) / (in_body.sum((2, 3, 4)) + 1)
        orientation_error = (
            F.binary_cross_entropy_with_logits(orientation_logit, misoriented.nan_to_num(), reduction="none")
            * misoriented.isfinite()
        )
        return (
            voxelwise / (len(organs) + 20_000)
            + 0.5 * missed[1:-1].mean()
            + 0.2 * missed[-1]
            + _POSITION_WEIGHT * (position_error.mean(1, True) * in_body).sum() / (in_body.sum() + 1)
            + _ORIENTATION_WEIGHT * orientation_error.mean()
        )

    def predict_batch(self, batch: dict[str, Tensor]) -> list[Any]:
        organs, disease, *true = self._voxels(self._features(batch)[0], batch, 1)
        return [torch.stack(_overlaps(F.one_hot(organs.argmax(1), CLASSES), disease.sigmoid(), *true)).cpu()]

    def quality(self, outputs: list[Any]) -> float:
        shared, both = torch.stack(outputs).sum(0)
        dice = (2 * shared + 1) / (both + 1)
        return float(dice[1:-1].mean() + dice[-1]) / 2

    def _features(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.network.features(batch["suv"], batch["ct"] / 255 if self.network.takes_ct else None)

    def _voxels(self, features: Tensor, batch: dict[str, Tensor], cold_share: float) -> tuple[Tensor, ...]:
        """Give the logits of organs and of disease in a sample of the voxels, and the truth of both."""
        highest = in_cells(batch["suv"]).amax(4)
        share = cold_share * torch.where(highest > AIR_SUV, 1, 0.15)
        chosen = ((highest > _HOT_SUV) | (torch.rand_like(highest) < share)) & (batch["misoriented"] == 0)[
            ..., None, None
        ]
        logits = self.network.voxels(features[chosen]).reshape(-1, CLASSES + 1).float()
        organs, disease = (in_cells(batch[name])[chosen].flatten() for name in ("organs", "disease"))
        return logits[:, :-1], logits[:, -1], organs.long(), disease / 255


def _overlaps(organs: Tensor, disease: Tensor, true_organs: Tensor, true_disease: Tensor) -> tuple[Tensor, Tensor]:
    """Give for each class and for disease the overlap with the truth, and the sum of prediction and truth."""
    shared = organs.new_zeros(CLASSES).index_add(0, true_organs, organs.gather(1, true_organs[:, None])[:, 0])
    both = organs.sum(0) + torch.bincount(true_organs, minlength=CLASSES)
    return (
        torch.cat([shared, torch.minimum(disease, true_disease).sum()[None]]),
        torch.cat([both, (disease + true_disease).sum()[None]]),
    )


def train_anatomy(job: TrainingJob) -> AnatomyTask:
    """Train the anatomy network, starting from that of the base model or else of the bundled model."""
    say("Training the anatomy network.")
    options, base = job.options, job.options.base_model
    torch.manual_seed(options.seed)
    network = AnatomyNetwork(options.takes_ct_in_3d).to(memory_format=torch.channels_last_3d)
    train, validation = (
        [path.with_suffix(".npz") for path in job.cached(cases)]
        for cases in (job.data.train, job.data.validation[:_MOST_VALIDATED])
    )
    if not options.new_anatomy:
        source = base.folder if base and base.card.surveys else BUNDLED
        load_weights(network, source, "anatomy", new_channel=network.takes_ct)
        surveyor = Surveyor(source, bool(base and surveys_ct(base.card.inputs)))
        train, validation = ([_with_organs(path, surveyor, job) for path in paths] for paths in (train, validation))
    epochs, steps = options.new_anatomy or fine_tuning(options, len(train))
    rate = _RATE if options.new_anatomy else _FINE_RATE
    schedule = options.fixed_schedule(
        epochs, steps, BATCH, rate, clip_norm=2.0, bfloat16_on_cpu=bool(options.new_anatomy)
    )
    task = AnatomyTask(network, schedule)
    fit(
        task,
        Bodies(train, augment=True),
        Bodies(validation, augment=False),
        job.scratch / "anatomy.ckpt",
        collate,
        BATCH,
    )
    export_anatomy(network, job.folder)
    return task


def fine_tuning(options: TrainingOptions, scans: int) -> tuple[int, int]:
    """Give the number of epochs of a fine-tuning, and the number of steps in each."""
    return min(options.epochs or _EPOCHS, _EPOCHS), min(options.steps or _STEPS, scans, _STEPS)


def _with_organs(cached: Path, surveyor: Surveyor, job: TrainingJob) -> Path:
    """Give a cached body with organ labels. If it has none, a copy gets those that the base network predicts."""
    path = job.scratch / cached.name
    with np.load(cached) as stored:
        if "organs" in stored:
            return cached
        if not path.exists():
            suv = Image(stored["suv"].astype(np.float32), Grid.aligned(stored["suv"].shape, VOXEL_MM))
            body = {name: stored[name] for name in ("suv", "disease", "ct") if name in stored}
            survey = surveyor.of_coarse(suv, body["ct"] / np.float32(255) if "ct" in body else None)
            with replacing(path) as partial:
                np.savez(partial, **body, **coarse_anatomy(survey.coarse_anatomy(), suv.grid))  # type: ignore[arg-type]
    return path
