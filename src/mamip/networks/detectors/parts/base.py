"""All the detectors keep the contract that this module defines."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torchvision.ops import nms

from mamip.models.detectors.specs import DETECTORS
from mamip.networks.detectors.parts.backbones import Backbone
from mamip.networks.detectors.parts.boxes import clip, sides, widen

Options = dict[str, Any]
Terms = dict[str, Tensor]
Found = tuple[Tensor, Tensor]


class BoxDetector(nn.Module):
    """A box detector finds boxes in grey images, and gives the loss for learning them.

    Images are (n, 1, rows, columns), from 0 to 1, with sides in multiples of `size_multiple`. Boxes are (k, 4), as x1,
    y1, x2 and y2.

    A subclass gives `_loss` and `_candidates`, and its options: all of them in `paper`, and in `small` and `coco` those
    that differ at the small size and in mmDetection's config.
    """

    name: ClassVar[str]
    paper: ClassVar[Options]
    small: ClassVar[Options]
    coco: ClassVar[Options]
    small_on_timm: ClassVar[Options] = {}
    """These options differ when a small size has one of timm's backbones, whose cost dwarfs a slim head's."""
    clip_norm = 35.0
    nms_iou: float | None = 0.5
    clips_first = True
    """If this is true, boxes are cut to the image before NMS. Otherwise they are cut only after it."""
    exports = True
    """This is true if ONNX has the operators for `detect`."""
    small_rate = 4e-3
    small_head = 1.0
    """The head learns at this share of `small_rate`. A transformer stalls at the full rate."""
    weight_decay = 1e-4
    backbone: Backbone

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options, self.epoch = options, 0

    @property
    def size_multiple(self) -> int:
        return math.lcm(self.backbone.size_multiple, self.options.get("window") or 1)

    def forward(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        """Call `loss`, as wrappers such as DistributedDataParallel expect."""
        return self.loss(images, boxes)

    def loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        """Give the loss's weighted terms, to be summed. Boxes without area are left out, and a view may have none."""
        self._check(images)
        if len(boxes) != len(images):
            raise ValueError(f"There are {len(images)} images, but boxes for {len(boxes)}.")
        boxes = [truth.to(images.device, torch.float32).reshape(-1, 4) for truth in boxes]
        least = self.options.get("min_side", 0)
        return self._loss(images, [widen(truth[(sides(truth) > 0).all(1)], least) for truth in boxes])

    @torch.no_grad()
    def predict(self, images: Tensor, min_score: float = 0.05) -> list[Found]:
        """Give each image's boxes (k, 4) and scores (k,), best first. The result is the same in training mode."""
        self._check(images)
        training = self.training
        try:
            return self.eval().detect(images, min_score)
        finally:
            self.train(training)

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        """Do what `predict` does, without its checks and its change of mode. This is what is traced for ONNX."""
        found = []
        for boxes, scores in self._candidates(images):
            clipped = clip(boxes, images)
            size = sides(clipped)
            keep = torch.nonzero((scores > min_score) & (size[:, 0] > 0) & (size[:, 1] > 0))[:, 0]
            boxes, scores = self._suppress((clipped if self.clips_first else boxes)[keep], scores[keep])
            found.append((clip(boxes, images), scores))
        return found

    def optimiser(self, learning_rate: float | None = None) -> torch.optim.Optimizer:
        """Make the method's published optimiser, or AdamW for the small sizes, which is faster from scratch."""
        spec, paper = DETECTORS[self.name], self.options["size"] == "paper"
        rate = (spec.learning_rate if paper else self.small_rate) if learning_rate is None else learning_rate
        trunk = ("backbone.", "pyramid.", "project.", "hint.")
        members: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                factors = self._factors(name) if paper else (1 if name.startswith(trunk) else self.small_head, 1)
                members.setdefault(factors, []).append(parameter)
        groups = [
            {"params": parameters, "lr": rate * faster, "weight_decay": self.weight_decay * harder}
            for (faster, harder), parameters in members.items()
        ]
        if not paper:  # In mixed precision, Lightning will not clip the gradients of a fused optimiser.
            return torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=self.backbone.mean.is_cpu or None)
        if spec.optimiser == "sgd":
            return torch.optim.SGD(groups, rate, momentum=0.9)
        return (torch.optim.Adam if spec.optimiser == "adam" else torch.optim.AdamW)(groups, rate)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch, counted from 0. TOOD changes its assignment with it."""
        self.epoch = epoch

    def freeze(self) -> Self:
        """Fix the backbone's first stage and its batch statistics, as is usual when fine-tuning in small batches."""
        self.options["frozen"] = True
        self.backbone.freeze()
        return self.train(self.training)

    def _check(self, images: Tensor) -> None:
        step, channels = self.size_multiple, self.options["channels"]
        if images.ndim != 4 or images.shape[1] != channels or images.shape[2] % step or images.shape[3] % step:
            raise ValueError(
                f"Images must be (n, {channels}, rows, columns) in multiples of {step}, not {tuple(images.shape)}."
            )

    def _factors(self, parameter: str) -> tuple[float, float]:
        """Give the factors on the named parameter's learning rate and weight decay."""
        return 1, 1

    def _loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        raise NotImplementedError

    def _candidates(self, images: Tensor) -> list[Found]:
        """Give every box that the network puts forward, before the score floor and NMS."""
        raise NotImplementedError

    def _suppress(self, boxes: Tensor, scores: Tensor) -> Found:
        keep = scores.argsort(descending=True) if self.nms_iou is None else nms(boxes, scores, self.nms_iou)
        return boxes[keep], scores[keep]
