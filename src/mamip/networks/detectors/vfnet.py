"""In VarifocalNet (Zhang et al. 2021), a first box places a star of nine taps, which refine it and predict its IoU."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.parts.assignment import Positives, adaptively
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import from_distances, giou, iou
from mamip.networks.detectors.parts.deformable import SteeredConv, taps
from mamip.networks.detectors.parts.dense import COARSE, COCO, PAPER, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, block, damped, faster_biases, gains, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import cross_entropy, weighted_mean


class VFNet(DenseDetector):
    name = "vfnet"
    paper: ClassVar = PAPER | {"backbone": "resnext101_64x4d+dcn2", "depth": 3, "scale": 3, "reach": 2, "dcn": 2}
    small: ClassVar = COARSE | {"scale": 1.5, "reach": 0.75, "dcn": 0}
    coco: ClassVar = COCO | {"scale": 8, "reach": 8}
    above = "relu"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        last = {self.depth - 1: options["dcn"]}
        self.score_tower, self.box_tower = (tower(self.width, self.depth, self.groups, last) for _ in range(2))
        self.first_conv, self.first = block(self.width, self.width, self.groups), predictor(self.width, 4)
        self.box_star, self.box = SteeredConv(self.width), predictor(self.width, 4)
        self.score_star, self.score = SteeredConv(self.width), predictor(self.width, 1, RARE)
        self.first_gains, self.gains = gains(len(self.levels)), gains(len(self.levels))

    def head(self, maps: Tensor, index: int) -> Outputs:
        """Give the score and both boxes, which are distances to the four edges, in strides."""
        shape = self.box_tower(maps)
        first = (self.first(self.first_conv(shape)).float() * self.first_gains[index]).exp() * self.options["reach"]
        left, top, right, bottom = damped(first).unbind(1)
        zero = torch.zeros_like(left)
        star = torch.stack([step for y in (-top, zero, bottom) for x in (-left, zero, right) for step in (y, x)], 1)
        offsets = star - taps(star)
        factors = (self.box(self.box_star(shape, offsets).relu()).float() * self.gains[index]).exp()
        score = self.score(self.score_star(self.score_tower(maps), offsets).relu())
        return {"score": score, "first": first, "box": factors * first.detach()}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return from_distances(outputs["box"] * locations.strides, locations.points)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        positives = Positives([adaptively(truth, locations) for truth in boxes], boxes)
        points, strides = locations.points[positives.locations], locations.strides[positives.locations]
        terms = {}
        for key, weight in (("first", 1.5), ("box", 2)):
            found = from_distances(outputs[key][positives.mask] * strides, points)
            overlap = iou(found.detach(), positives.boxes).clamp(min=1e-6)
            terms[key] = weight * weighted_mean(1 - giou(found, positives.boxes), overlap)
        # The varifocal loss: positives weigh as much as their IoU, and only the background is focused.
        logits, quality = outputs["score"][..., 0], positives.spread(overlap)
        focus = torch.where(positives.mask, quality, 0.75 * logits.sigmoid() ** 2)
        return terms | {"score": (cross_entropy(logits, quality) * focus).sum() / max(1, len(positives.boxes))}

    def _factors(self, parameter: str) -> tuple[float, float]:
        return faster_biases(self, parameter)
