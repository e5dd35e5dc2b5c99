"""This module fine-tunes MedSAM's mask decoder alone, on cached embeddings of the slices that hold a lesion."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.ndimage import find_objects
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset
from transformers import SamModel

from mamip.datasets.case import Case
from mamip.models.card import CARD, Model
from mamip.models.medsam import outliner as medsam
from mamip.models.medsam.weights import MEDSAM, load_sam
from mamip.models.weights import device, save_weights
from mamip.plumbing.files import digest, real, replacing
from mamip.plumbing.progress import say, track
from mamip.train.job import Trained, TrainingJob
from mamip.train.loop import Task, fit
from mamip.train.options import Schedule

_MARGIN = 2
"""The loss is taken within this many voxels of a prompt. The outline uses no more of SAM's answer than that."""
Prompt = tuple[Tensor, np.ndarray, np.ndarray, np.ndarray, Tensor]
"""A prompt is a slice's embedding, its pixel size, a box, the window round it, and the truth in that window."""


def _cache_slices(sam: SamModel, case: Case, folder: Path) -> list[Path]:
    """Cache the embedding of each slice with a lesion. MedSAM's minimum of 100 voxels would drop most PSMA lesions."""
    labelled = case.load()
    paths = []
    for index in np.flatnonzero(labelled.labels.values.any((0, 1))).tolist():
        paths.append(folder / f"{case.fingerprint}-{index}.npz")
        if not paths[-1].exists():
            embedding = medsam.embed(sam, labelled.pet, index).half().cpu().numpy()
            with replacing(paths[-1]) as partial:
                np.savez(
                    partial,
                    embedding=embedding,
                    labels=labelled.labels.values[..., index],
                    pixel=medsam.pixel_size(labelled.pet.grid),
                )
    return paths


class _Prompts(Dataset[Prompt]):
    """This data set has a box round each lesion on each slice, loosened by up to two voxels as a lifted cuboid is."""

    def __init__(self, paths: list[Path], draw: bool) -> None:
        self.draw = draw
        self.lesions = []
        for path in paths:
            with np.load(path) as stored:
                self.lesions += [(path, label, at) for label, at in enumerate(find_objects(stored["labels"]), 1) if at]

    def __len__(self) -> int:
        return len(self.lesions)

    def __getitem__(self, index: int) -> Prompt:
        rng = np.random.default_rng(index)
        path, label, at = self.lesions[rng.integers(len(self)) if self.draw else index]
        with np.load(path) as stored:
            labels, embedding, pixel = stored["labels"], stored["embedding"], stored["pixel"]
        outward, last = np.array([[-1], [1]]), np.array(labels.shape) - 1
        tight = np.array([[side.start for side in at], [side.stop - 1 for side in at]])
        box = np.clip(tight + outward * rng.integers(0, 3, (2, 2)), 0, last)
        window = np.clip(box + outward * _MARGIN, 0, last)
        truth = labels[tuple(map(slice, window[0], window[1] + 1))] == label
        return torch.from_numpy(embedding).float(), pixel, box, window, torch.from_numpy(truth).float()


class _DecoderTask(Task):
    figure = "validation Dice"

    def __init__(self, sam: SamModel, schedule: Schedule) -> None:
        super().__init__(sam.mask_decoder, schedule)
        sam.vision_encoder = torch.nn.Identity()  # type: ignore[assignment]
        self.sam = sam.requires_grad_(False)
        self.network.requires_grad_(True)

    def _logits(self, prompt: Prompt) -> Tensor:
        embedding, pixel, box, window, _ = prompt
        return medsam.at_voxels(medsam.decode(self.sam, embedding, box[None], pixel)[0], window, pixel)

    def loss(self, batch: list[Prompt]) -> Tensor:
        """Add the Dice loss and the cross-entropy, as MedSAM was trained."""
        losses = []
        for prompt in batch:
            logits, truth = self._logits(prompt), prompt[-1]
            overlap = 2 * (logits.sigmoid() * truth).sum() / (logits.sigmoid().sum() + truth.sum())
            losses.append(1 - overlap + F.binary_cross_entropy_with_logits(logits, truth))
        return torch.stack(losses).mean()

    def predict_batch(self, batch: list[Prompt]) -> list[Any]:
        masks = [(self._logits(prompt) > 0, prompt[-1]) for prompt in batch]
        return [(2 * (ours * truth).sum() / (ours.sum() + truth.sum())).item() for ours, truth in masks]

    def quality(self, outputs: list[Any]) -> float:
        return float(np.mean(outputs))


def train_medsam(job: TrainingJob) -> Trained:
    source = job.options.base or MEDSAM
    sam = load_sam(source).to(device())
    if (Path(source) / CARD).exists():  # a fine-tuned decoder, whose card names the rest of the network
        source = Model.read(Path(source)).card.options["base"]
    elif Path(source).exists():
        source = str(real(source))
    cache = job.data.cache / digest(source)
    train, validation = (
        _Prompts([path for case in track(cases, "Encoding slices") for path in _cache_slices(sam, case, cache)], draw)
        for cases, draw in ((job.data.train, True), (job.data.validation, False))
    )
    batch = job.options.batch or 4
    task = _DecoderTask(sam.cpu(), job.options.schedule(12, -(-len(train) // batch), batch, 1e-4))
    with torch.no_grad():
        before = task.quality([task.predict_batch([validation[n]])[0] for n in range(len(validation))])
    say(f"Before fine-tuning: validation Dice {before:.3f}.")
    task.start_from(before)
    fit(task, train, validation, job.scratch / "decoder.ckpt", list)
    save_weights(task.network, job.folder, "decoder")
    figures = {"before": {"lesion_dice": before}, "after": {"lesion_dice": task.best_quality}}
    return Trained({"base": source}, history={"decoder": task.history}, validation=figures)
