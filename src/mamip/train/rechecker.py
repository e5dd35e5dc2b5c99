"""This module trains the rechecker on cached candidates."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Dataset

from mamip.detection.recheck.context import SUV_COLUMNS, VOTE_COLUMNS
from mamip.models.card import Inputs
from mamip.models.compact import pet_cubes
from mamip.train.candidates import SUV_OF_LEVEL
from mamip.train.loop import Task, fit
from mamip.train.muon import Muon
from mamip.train.options import Schedule

Sample = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_STEADINESS = 0.2
"""This weighs the loss for scoring a candidate and its resampled copy differently. From 1 on, it costs F1."""


class Pairs(Dataset[Sample]):
    """This data set serves cached pairs in order or, with `augment`, at random, mirrored and brightened.

    The index is the seed of the random choices.
    """

    def __init__(self, paths: list[Path], declared: Inputs, augment: bool) -> None:
        self.augment, self.first_ct = augment, len(pet_cubes(declared))
        self.offsets: list[tuple[Path, int]] = []
        labels = [np.empty(0)]
        for path in paths:
            records = np.load(path, mmap_mode="r")
            self.record = records.dtype
            start = path.stat().st_size - records.nbytes
            self.offsets += [(path, start + n * self.record.itemsize) for n in range(len(records))]
            labels.append(records["label"].copy())
        self.labels = np.concatenate(labels)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng(index)
        path, offset = self.offsets[rng.integers(len(self)) if self.augment else index]
        with path.open("rb") as file:
            file.seek(offset)
            record = np.frombuffer(file.read(self.record.itemsize), self.record)[0]
        levels, facts, gain = record["cubes"], record["features"].copy(), 0.0
        if self.augment:
            gain = rng.normal(0, 0.1)
            levels = np.stack([_turned(side, self.first_ct, rng) for side in levels])
            facts[:, SUV_COLUMNS] += gain / 2
            facts[:, VOTE_COLUMNS] *= rng.lognormal(0, 0.12, (2, 1))
            facts += 0.03 * rng.standard_normal(facts.shape, np.float32)
        cubes = (SUV_OF_LEVEL * np.float32(np.exp(gain))).take(levels)
        cubes[:, self.first_ct :] = levels[:, self.first_ct :] / 255
        return cubes, facts, record["label"], record["place"].copy()


def _turned(levels: np.ndarray, first_ct: int, rng: np.random.Generator) -> np.ndarray:
    mirror, *turns = 1 - 2 * rng.integers(2, size=4)
    levels = levels[:, ::mirror].copy()
    # Shapes close up have no preferred direction within the slice, nor along the body.
    for fine in range(0, len(levels), first_ct):  # the PET's finest cube, and the CT's
        levels[fine] = levels[fine, :, :: turns[0], :: turns[1]].swapaxes(0, int(turns[2] < 0)).copy()
    return levels


def _singly(batch: list[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    patches, facts, truth, position = batch
    return patches.flatten(0, 1), facts.flatten(0, 1), truth.repeat_interleave(2), position.repeat_interleave(2, 0)


class _RecheckTask(Task):
    figure = "validation log-likelihood"
    network: Any

    def optimiser(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.schedule.learning_rate, self.schedule.weight_decay)

    def loss(self, batch: list[Tensor]) -> Tensor:
        patches, facts, truth, position = _singly(batch)
        logit, position_loss = self.network.judge(patches, facts, position)
        original, copy = logit.float().view(-1, 2).T
        # This is the symmetric Kullback-Leibler divergence.
        unsteady = ((original.sigmoid() - copy.sigmoid()) * (original - copy)).mean()
        return F.binary_cross_entropy_with_logits(logit.float(), truth) + _STEADINESS * unsteady + position_loss

    def predict_batch(self, batch: list[Tensor]) -> list[Any]:
        patches, facts, truth, _ = _singly(batch)
        return [torch.stack([self.network(patches, facts).float(), truth], 1).cpu()]

    def quality(self, outputs: list[Any]) -> float:
        """Give the log-likelihood at the best offset. Calibration will move it, as training scans have many lesions."""
        logit, truth = torch.cat(outputs).T
        return -min(F.binary_cross_entropy_with_logits(logit + shift / 2, truth).item() for shift in range(-8, 5))


def fit_rechecker(
    network: nn.Module, train: Pairs, validation: Pairs, schedule: Schedule, checkpoint: Path
) -> list[dict[str, float]]:
    task = _RecheckTask(network, schedule)
    fit(task, train, validation, checkpoint, val_batch=64)
    return task.history
