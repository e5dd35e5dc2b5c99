"""Trains a 2D detector on cached views: the compact one, or one of the paper's 16."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mamip.detection.detect import decode, encode, encode_grey
from mamip.evaluate.boxes import COCO_IOUS, mean_average_precision
from mamip.models.card import Model, Preprocessing
from mamip.models.compact.detector import CompactNetwork
from mamip.models.detectors.specs import DETECTORS
from mamip.models.registry import Size
from mamip.models.weights import load_weights, save_weights
from mamip.plumbing.progress import say
from mamip.train.curves import History
from mamip.train.export import export_detector
from mamip.train.loop import Schedule, Task, fit
from mamip.train.material import Material, Plan
from mamip.train.views_data import Crops, WholeViews, collate

_LOOSE_IOUS = (0.2, 0.35, 0.5)
"""For views of 3 mm pixels, where most boxes are 3 to 5 pixels wide. Finer views use COCO's."""
_CROP_MM = {"paper": 384, "small": 288, "tiny": 192}
Batch = tuple[Tensor, list[Tensor]]


@dataclass(frozen=True)
class Design:
    """Which network to train, and from what."""

    architecture: str = "compact"
    size: Size = "paper"
    backbone: str | None = None
    base: Model | None = None
    checkpoint: Path | None = None
    """An mmDetection checkpoint."""
    pretrained: bool = True


@dataclass(frozen=True)
class Trained:
    history: History
    options: dict[str, Any]
    tile: int
    origin: str = ""


class _BoxTask(Task):
    figure = "validation box mAP"
    ious: tuple[float, ...] = _LOOSE_IOUS

    def quality(self, outputs: list[Any]) -> float:
        return mean_average_precision(outputs, self.ious)


class _CompactTask(_BoxTask):
    network: CompactNetwork

    def loss(self, batch: Batch) -> Tensor:
        return self.network.loss(*batch)

    def predict_batch(self, batch: Batch) -> list[Any]:
        outputs = self.network(batch[0]).float().cpu().numpy()
        return [(*decode(output, 0.03), boxes.cpu().numpy()) for output, boxes in zip(outputs, batch[1])]


class _PaperTask(_BoxTask):
    network: Any

    def on_train_epoch_start(self) -> None:
        self.network.set_epoch(self.current_epoch)

    def loss(self, batch: Batch) -> Tensor:
        return torch.stack([term.sum() for term in self.network.loss(*batch).values()]).sum()

    def predict_batch(self, batch: Batch) -> list[Any]:
        found = self.network.predict(batch[0], 0.03)
        return [
            (corners.cpu().numpy(), scores.cpu().numpy(), boxes.cpu().numpy())
            for (corners, scores), boxes in zip(found, batch[1])
        ]

    def optimiser(self) -> torch.optim.Optimizer:
        return self.network.optimiser(self.schedule.learning_rate)

    def rate_factor(self, progress: float) -> float:
        """At the paper's size, the usual schedule of 12 epochs: a tenth after the 8th, and again after the 11th."""
        if self.network.options["size"] != "paper":
            return super().rate_factor(progress)
        return 0.1 ** ((progress >= 8 / 12) + (progress >= 11 / 12))


def detector_schedule(network: Any, design: Design, plan: Plan, scans: int, preprocessing: Preprocessing) -> Schedule:
    if isinstance(network, CompactNetwork):
        epochs, steps, batch = 10 if design.base else 20, int(np.clip(3 * scans, 20, 400)), plan.batch or 16
        rate, clip_norm = 5e-4 if design.base else 4e-3, 10.0
    else:
        spec, full_size = DETECTORS[design.architecture], network.options["size"] == "paper"
        batch = plan.batch or (min(spec.batch, 16) if full_size else 8)
        together = batch * plan.ranks.count
        epochs, steps, clip_norm = 12, math.ceil(scans * preprocessing.views / together), network.clip_norm
        rate = (
            spec.learning_rate * (together / spec.batch if spec.optimiser == "sgd" else 1)
            if full_size
            else network.small_rate
        )
        rate /= 10 if design.base else 1
    return Schedule(
        plan.epochs or epochs,
        plan.steps or steps,
        batch,
        plan.learning_rate or rate,
        plan.patience,
        plan.seed,
        clip_norm,
    )


def crop_size(network: Any, preprocessing: Preprocessing) -> int:
    mm = _CROP_MM["paper" if isinstance(network, CompactNetwork) else network.options["size"]]
    return network.size_multiple * math.ceil(mm / preprocessing.pixel_mm / network.size_multiple)


def fit_detector(material: Material, design: Design, plan: Plan, preprocessing: Preprocessing, work: Path) -> Trained:
    """Leaves the weights in `work`, with an ONNX file where the network exports."""
    say("Training the detector.")
    compact = design.architecture == "compact"
    network, origin = (_compact_detector if compact else _paper_detector)(design)
    options, encoder = ({}, encode) if compact else (network.options, encode_grey)
    task = (_CompactTask if compact else _PaperTask)(
        network, detector_schedule(network, design, plan, len(material.train), preprocessing)
    )
    task.ious = _LOOSE_IOUS if preprocessing.pixel_mm > 2 else COCO_IOUS
    crops = Crops(material.paths(material.train), encoder, crop_size(network, preprocessing))
    views = WholeViews(
        material.paths(material.validation),
        encoder,
        network.size_multiple,
        160 if options.get("size", "paper") == "paper" else 24,
    )
    fit(task, crops, views, work / "detector.ckpt", collate, ranks=plan.ranks)
    if compact:
        export_detector(network, work)
    else:
        from mamip.models.detectors.networks import export_onnx

        save_weights(network, work, "detector")
        if not export_onnx(network, work / "detector.onnx"):
            say("ONNX lacks this network's operators, so `detect` will run it through PyTorch.")
    return Trained(task.history, options, network.size_multiple, origin)


def _compact_detector(design: Design) -> tuple[Any, str]:
    network = CompactNetwork().to(memory_format=torch.channels_last)
    if design.base:
        load_weights(network, design.base.folder, "detector")
    return network, ""


def _paper_detector(design: Design) -> tuple[Any, str]:
    """The network to start from, and in words where its weights come from."""
    from mamip.models.detectors.networks import build, import_mmdetection
    from mamip.models.detectors.running import load_detector

    if design.base:
        return load_detector(design.base), ""
    imagenet = design.pretrained and not design.checkpoint and (design.size == "paper" or design.backbone is not None)
    detector = build(design.architecture, size=design.size, backbone=design.backbone, pretrained=imagenet)
    if not design.checkpoint:
        if not imagenet:
            say("Starting from random weights.")
        return detector, ""
    report = import_mmdetection(detector, design.checkpoint)
    for what, names in (
        ("of the checkpoint could not be used", report.unused),
        ("of the network start anew", report.unfilled),
    ):
        say(f"{len(names)} tensors {what}" + (f": {', '.join(names)}" if names else "."))
    return detector.freeze(), f"the checkpoint {design.checkpoint.name}"
