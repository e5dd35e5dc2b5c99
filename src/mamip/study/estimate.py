"""How long a method will take, from one timed training step of its network on this machine."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch

from mamip.models.detectors.running import device
from mamip.models.registry import ARCHITECTURES
from mamip.study.experiment import Study
from mamip.train.cohort import Method
from mamip.train.detector import crop_size, detector_schedule
from mamip.train.material import Plan

_BODY_MM = (480, 330, 900)
_FORWARD_SHARE = 0.3
"""Of a training step's time."""
_START_S, _READ_S = 25, 1.5
"""Starting two processes; and reading, lifting and outlining a scan."""
_SCAN_PASSES = 2
"""Over each validation scan: one to choose thresholds, one to report."""


def method_of(study: Study, name: str) -> Method:
    recipe = study.recipe if ARCHITECTURES[name].kind == "detector" else None
    return Method(name, study.size, recipe=recipe, pretrained=study.pretrained)


def plan_of(study: Study) -> Plan:
    return Plan(study.epochs, study.steps, seed=study.seed)


def _step_seconds(network: torch.nn.Module, loss: Callable[[], Any]) -> float:
    network.to(device())
    for _ in range(2):  # the first is slowed by setting up
        start = time.perf_counter()
        total = loss()
        (sum(total.values()) if isinstance(total, dict) else total).backward()  # type: ignore[union-attr]
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return time.perf_counter() - start


def estimate_seconds(study: Study, name: str, train: int, validation: int, test: int) -> float:
    """An upper estimate: early stopping may end a training sooner."""
    design, preprocessing = method_of(study, name).resolve()
    kind, plan, batch = ARCHITECTURES[name].kind, plan_of(study), 2
    network: Any
    if kind in ("compact", "detector"):
        from mamip.models.compact.detector import CompactNetwork
        from mamip.models.detectors.networks import build

        network = CompactNetwork() if kind == "compact" else build(name, size=study.size)
        schedule = detector_schedule(network, design, plan, train, preprocessing)
        side = crop_size(network, preprocessing)
        images = torch.rand(batch, 2 if kind == "compact" else 1, side, side, device=device())
        boxes = [torch.tensor([[20.0, 20, 26, 27]], device=device())] * batch
        seconds = _step_seconds(network, lambda: network.loss(images, boxes))
        items_per_scan = preprocessing.views / 2 * _BODY_MM[0] * _BODY_MM[2] / (preprocessing.pixel_mm * side) ** 2
    else:
        from mamip.models.volumes.finder import build_volume_network
        from mamip.models.volumes.segmenters import VOXEL_MM
        from mamip.train.nnunet import nnunet_steps
        from mamip.train.volumes import volume_schedule

        # nnU-Net has no network before it has planned. MONAI's SegResNet costs about as much for a voxel.
        network = build_volume_network("segresnet" if kind == "nnunet" else name, study.size)
        schedule = volume_schedule(design, plan, study.size)
        volumes = torch.rand(batch, 1, *[network.patch] * 3, device=device())
        seconds = _step_seconds(network, lambda: network.loss(volumes, (volumes > 0.9999).float()))
        items_per_scan = 1.7 * math.prod(_BODY_MM) / (VOXEL_MM[study.size] * network.patch) ** 3
        if kind == "nnunet":
            epochs, steps = nnunet_steps(plan, study.size)
            seconds *= epochs * steps / (schedule.epochs * schedule.steps) * (2.4 if study.size == "paper" else 1)
    per_scan = _READ_S + items_per_scan * seconds / batch * _FORWARD_SHARE
    training = schedule.epochs * schedule.steps * schedule.batch * seconds / batch
    return _START_S + training + (_SCAN_PASSES * validation + test) * per_scan
