"""In GFL (Li et al. 2020), the score is the box's IoU, and each edge is a distribution over bins."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.parts.assignment import Positives, adaptively
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import from_distances, giou, iou, to_distances
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, gains, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import quality_focal, weighted_mean


class GFL(DenseDetector):
    name = "gfl"
    paper: ClassVar = PAPER | {"backbone": "resnext101_32x4d+dcn-c4", "scale": 3, "bins": 17}
    small: ClassVar = SMALL | {"scale": 2.5, "bins": 6}
    coco: ClassVar = COCO | {"scale": 8}

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.bins: int = options["bins"]
        self.score_tower, self.box_tower = (tower(self.width, self.depth, self.groups) for _ in range(2))
        self.score, self.box = predictor(self.width, 1, RARE), predictor(self.width, 4 * self.bins)
        self.gains = gains(len(self.levels))

    def head(self, maps: Tensor, index: int) -> Outputs:
        return {"score": self.score(self.score_tower(maps)), "box": self.box(self.box_tower(maps)) * self.gains[index]}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return from_distances(self._expected(outputs["box"]) * locations.strides, locations.points)

    def _expected(self, logits: Tensor) -> Tensor:
        """Give the mean of each edge's distribution, in strides."""
        chances = logits.reshape(*logits.shape[:-1], 4, self.bins).softmax(-1)
        return (chances * torch.arange(self.bins, device=logits.device)).sum(-1)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        positives = Positives([adaptively(truth, locations) for truth in boxes], boxes)
        points, strides = locations.points[positives.locations], locations.strides[positives.locations]
        logits, edges = outputs["score"][..., 0], outputs["box"][positives.mask]
        found = from_distances(self._expected(edges) * strides, points)
        quality = positives.spread(iou(found.detach(), positives.boxes))
        weight = logits.detach()[positives.mask].sigmoid()
        # The two bins on either side of the true distance share it, the nearer taking more.
        distances = (to_distances(positives.boxes, points) / strides).clamp(0, self.bins - 1.1)
        shares = (1 - (distances[..., None] - torch.arange(self.bins, device=edges.device)).abs()).clamp(min=0)
        spread = -(shares * edges.unflatten(1, (4, self.bins)).log_softmax(-1)).sum(-1).mean(-1)
        return {
            "score": quality_focal(logits, quality).sum() / positives.count,
            "box": 2 * weighted_mean(1 - giou(found, positives.boxes), weight),
            "distribution": 0.25 * weighted_mean(spread, weight),
        }
