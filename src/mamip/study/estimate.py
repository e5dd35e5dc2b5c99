"""This module estimates how long a method will take by timing one training step on this machine."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from mamip.models.weights import device
from mamip.train.detector import BoxTask
from mamip.train.options import Schedule, TrainingOptions

_BODY_MM = (480, 330, 900)
_FORWARD_SHARE = 0.3
"""The forward pass takes this share of a training step's time."""
_START_S, _READ_S = 25, 1.5
"""These are the seconds to start two processes, and to read, lift and outline one scan."""
_SCAN_PASSES = 2
"""Each validation scan is read twice: once to choose the thresholds, and once for the report."""
_TIMED_BATCH, _ANATOMY_STEP_S = 2, 0.4


class Seconds(NamedTuple):
    """These are the estimated times of the whole training and of the network's pass over one scan."""

    training: float
    one_scan: float


def estimate_seconds(options: TrainingOptions, train: int, validation: int, test: int) -> float:
    """Estimate the time to train and score a method. Early stopping may end the training sooner."""
    training, one_scan = options.architecture.call("estimate", options, train)
    return _START_S + training + (_SCAN_PASSES * validation + test) * (_READ_S + one_scan)


def compact_seconds(options: TrainingOptions, scans: int) -> Seconds:
    from mamip.train.anatomy import fine_tuning
    from mamip.train.compact import CompactTask

    training, one_scan = _on_views(CompactTask(options, scans))
    return Seconds(training + _ANATOMY_STEP_S * math.prod(fine_tuning(options, scans)), one_scan)


def box_detector_seconds(options: TrainingOptions, scans: int) -> Seconds:
    from mamip.networks.detectors import build
    from mamip.train.box_detectors import BoxDetectorTask

    return _on_views(
        BoxDetectorTask(
            build(options.architecture.name, size=options.size, channels=1 + options.takes_ct), options, scans
        )
    )


def segmenter_seconds(options: TrainingOptions, scans: int) -> Seconds:
    from mamip.models.volumes.networks.running import build_segmenter

    return _on_volumes(build_segmenter(options.architecture.name, options.size), options)


def retinanet_seconds(options: TrainingOptions, scans: int) -> Seconds:
    from mamip.models.volumes.networks.retinanet import RetinaNet3d

    return _on_volumes(RetinaNet3d(options.size), options)


def nnunet_seconds(options: TrainingOptions, scans: int) -> Seconds:
    """Estimate nnU-Net, which has no network until it has planned, by SegResNet, which costs as much per voxel."""
    from mamip.models.volumes.networks.running import build_segmenter
    from mamip.train.nnunet import nnunet_steps

    epochs, steps = nnunet_steps(options)
    training, one_scan = _on_volumes(
        build_segmenter("segresnet", options.size), replace(options, epochs=epochs, steps=steps)
    )
    larger_patches = 2.4 if options.size == "paper" else 1
    return Seconds(larger_patches * training, one_scan)


def _on_views(task: BoxTask) -> Seconds:
    images = torch.rand(_TIMED_BATCH, len(task.channels), task.crop, task.crop, device=device())
    boxes = [torch.tensor([[20.0, 20, 26, 27]], device=device())] * _TIMED_BATCH
    views, crop_mm = task.preprocessing.views / 2, task.preprocessing.pixel_mm * task.crop
    crops_per_scan = views * _BODY_MM[0] * _BODY_MM[2] / crop_mm**2
    return _scaled(_item_seconds(task.network, lambda: task.loss((images, boxes))), task.schedule, crops_per_scan)


def _on_volumes(network: Any, options: TrainingOptions) -> Seconds:
    from mamip.models.volumes.networks.segmenters import VOXEL_MM
    from mamip.train.volumes import volume_schedule

    volumes = torch.rand(_TIMED_BATCH, 1, *[network.patch] * 3, device=device())
    seconds = _item_seconds(network, lambda: network.loss(volumes, (volumes > 0.9999).float()))
    patches_per_scan = 1.7 * math.prod(_BODY_MM) / (VOXEL_MM[options.size] * network.patch) ** 3
    return _scaled(seconds, volume_schedule(network, options), patches_per_scan)


def _scaled(item_seconds: float, schedule: Schedule, items_per_scan: float) -> Seconds:
    return Seconds(
        schedule.epochs * schedule.steps * schedule.batch * item_seconds,
        items_per_scan * item_seconds * _FORWARD_SHARE,
    )


def _item_seconds(network: torch.nn.Module, loss: Callable[[], torch.Tensor]) -> float:
    network.to(device())
    for _ in range(2):  # the first is slowed by setting up
        start = time.perf_counter()
        loss().backward()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return (time.perf_counter() - start) / _TIMED_BATCH
