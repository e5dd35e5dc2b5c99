"""In RepPoints (Yang et al. 2019), an object is nine points, placed and then refined, whose moments give its box."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.assignment import IGNORED, Positives, best_owner, by_iou
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import areas, around, centres, sides
from mamip.networks.detectors.parts.deformable import SteeredConv, taps
from mamip.networks.detectors.parts.dense import COARSE, COCO, PAPER, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, block, damped, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import focal


class RepPoints(DenseDetector):
    """A box belongs to the level on which it is `scale` to twice `scale` strides wide."""

    name = "reppoints"
    paper: ClassVar = PAPER | {"backbone": "resnet101+dcn", "depth": 3, "scale": 4, "min_side": 0}
    small: ClassVar = COARSE | {"levels": [2, 3], "scale": 2, "min_side": 0}
    coco: ClassVar = COCO
    nms_iou = 0.5
    above = "input"
    normed_pyramid = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.score_tower, self.box_tower = (tower(self.width, self.depth, self.groups) for _ in range(2))
        self.first_conv, self.first = block(self.width, self.width), predictor(self.width, 18, kernel=1)
        self.box_conv, self.box = SteeredConv(self.width), predictor(self.width, 18, kernel=1)
        self.score_conv, self.score = SteeredConv(self.width), predictor(self.width, 1, RARE, kernel=1)
        self.log_spread = nn.Parameter(torch.zeros(2))

    def head(self, maps: Tensor, index: int) -> Outputs:
        """Give the score and both sets of points, as y and then x for each point, in strides from the cell."""
        shape = self.box_tower(maps)
        first = self.first(self.first_conv(shape)).float()
        offsets = damped(first) - taps(first)
        score = self.score(self.score_conv(self.score_tower(maps), offsets).relu())
        return {"score": score, "first": first, "box": first.detach() + self.box(self.box_conv(shape, offsets).relu())}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return self._moments(outputs["box"], locations.points, locations.strides)

    def _moments(self, points: Tensor, origins: Tensor, strides: Tensor) -> Tensor:
        """Give boxes about the points' mean, as wide as a learned multiple of their standard deviation."""
        points = torch.stack([points[..., 1::2], points[..., ::2]], -2)
        mean = points.mean(-1)
        deviation = ((points - mean[..., None]).square().sum(-1) / 8 + 1e-12).sqrt()
        return around(origins + mean * strides, 2 * deviation * damped(self.log_spread, 0.01).exp() * strides)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        with torch.no_grad():
            first = self._moments(outputs["first"], locations.points, locations.strides)
        central = Positives([self._nearest(truth, locations) for truth in boxes], boxes)
        fitting = Positives([by_iou(truth, found, 0.5, 0.4, 0) for truth, found in zip(boxes, first)], boxes)
        scoring = focal(outputs["score"][..., 0], fitting.mask) * (fitting.owners != IGNORED)
        terms = {"score": scoring.sum() / fitting.count}
        for key, positives, weight in (("first", central, 0.5), ("box", fitting, 1)):
            strides = locations.strides[positives.locations]
            found = self._moments(outputs[key][positives.mask], locations.points[positives.locations], strides)
            unit = self.options["scale"] * strides
            misfit = F.smooth_l1_loss(found / unit, positives.boxes / unit, beta=0.11, reduction="sum")
            terms[key] = weight * misfit / positives.count
        return terms

    def _nearest(self, boxes: Tensor, locations: Locations) -> Tensor:
        """Each box takes the one cell of its level that is nearest to its centre."""
        level = (areas(boxes).sqrt() / self.options["scale"]).log2().floor().clamp(self.levels[0], self.levels[-1])
        distances = ((locations.points - centres(boxes)[:, None]) / sides(boxes)[:, None]).norm(dim=-1)
        distances = distances.masked_fill(locations.levels + self.levels[0] != level[:, None], torch.inf)
        nearest = torch.zeros_like(distances, dtype=torch.bool).scatter(1, distances.argmin(1, keepdim=True), True)
        return best_owner(-distances, nearest)
