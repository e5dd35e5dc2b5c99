"""This module trains one of the paper's 16 detectors."""

import math
from typing import Any

import torch
from torch import Tensor

from mamip.models.detectors.specs import DETECTORS
from mamip.models.weights import save_weights
from mamip.networks.detectors import build, export_onnx, import_mmdetection
from mamip.networks.detectors.parts.base import BoxDetector
from mamip.networks.detectors.running import load_detector
from mamip.plumbing.progress import say
from mamip.train.detector import Batch, BoxTask, fit_detector
from mamip.train.job import Trained, TrainingJob
from mamip.train.options import TrainingOptions

_CROP_MM = {"paper": 384, "small": 288, "tiny": 192}


class BoxDetectorTask(BoxTask):
    """This task trains one of the paper's detectors with that detector's loss and optimiser."""

    def __init__(self, network: Any, options: TrainingOptions, scans: int) -> None:
        spec, size = DETECTORS[options.architecture.name], network.options["size"]
        batch = options.batch or (min(spec.batch, 16) if size == "paper" else 8)
        together = batch * options.devices * options.nodes
        scaled_rate = spec.learning_rate * (together / spec.batch if spec.optimiser == "sgd" else 1)
        is_slim = size != "paper" and network.backbone.is_slim
        small_rate = network.small_rate / (1 if is_slim else 4)  # the full rate would erase ImageNet's features
        rate = (scaled_rate if size == "paper" else small_rate) / (10 if options.base_model else 1)
        steps = math.ceil(scans * options.preprocessing.views / together)
        schedule = options.schedule(12, steps, batch, rate, clip_norm=network.clip_norm)
        super().__init__(network, schedule, options, _CROP_MM[size], 24 if is_slim else 160)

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
        """At the paper's size, divide the rate by ten after 8 of 12 epochs, and again after 11."""
        if self.network.options["size"] != "paper":
            return super().rate_factor(progress)
        return 0.1 ** ((progress >= 8 / 12) + (progress >= 11 / 12))


def train_box_detector(job: TrainingJob) -> Trained:
    options = job.options
    torch.manual_seed(options.seed)
    network = load_detector(options.base_model) if options.base_model else _new_detector(options)
    network.options["channels"] = 1 + options.takes_ct
    task = BoxDetectorTask(network, options, len(job.data.train))
    fit_detector(task, job)
    save_weights(network, job.folder, "detector")
    if not export_onnx(network, job.folder / "detector.onnx"):
        say("ONNX lacks this network's operators, so `detect` will run it through PyTorch.")
    first_weights = f"the checkpoint {options.checkpoint.name}" if options.checkpoint else ""
    history = {"detector": task.history}
    return Trained(network.options, preprocessing=task.preprocessing, history=history, first_weights=first_weights)


def _new_detector(options: TrainingOptions) -> BoxDetector:
    has_imagenet_weights = options.size == "paper" or options.backbone is not None
    imagenet = options.pretrained and has_imagenet_weights and not options.checkpoint
    detector = build(options.architecture.name, size=options.size, backbone=options.backbone, pretrained=imagenet)
    if not options.checkpoint:
        if not imagenet:
            say("Starting from random weights.")
        return detector
    report = import_mmdetection(detector, options.checkpoint)
    for what, names in (
        ("of the checkpoint could not be used", report.unused),
        ("of the network start anew", report.unfilled),
    ):
        say(f"{len(names)} tensors {what}" + (f": {', '.join(names)}" if names else "."))
    return detector.freeze()
