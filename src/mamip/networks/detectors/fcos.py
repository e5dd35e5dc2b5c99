"""In FCOS (Tian et al. 2019), every point inside a box predicts the distances to its edges, and how central it is."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.parts.assignment import Positives, best_owner
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import areas, centreness, from_distances, to_distances
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, faster_biases, gains, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import cross_entropy, focal, log_iou, weighted_mean


class FCOS(DenseDetector):
    """A level takes the points whose farthest edge is within `scale` strides, unless a finer level does."""

    name = "fcos"
    paper: ClassVar = PAPER | {"backbone": "resnext101_64x4d", "scale": 4}
    small: ClassVar = SMALL | {"scale": 5}
    coco: ClassVar = COCO | {"scale": 8}
    nms_iou = 0.5
    above = "relu"
    shift = 0.5

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.score_tower, self.box_tower = (tower(self.width, self.depth, self.groups) for _ in range(2))
        self.score, self.quality = predictor(self.width, 1, RARE), predictor(self.width, 1)
        self.box, self.gains = predictor(self.width, 4), gains(len(self.levels))

    def head(self, maps: Tensor, index: int) -> Outputs:
        kind = self.score_tower(maps)
        distances = (self.box(self.box_tower(maps)).float() * self.gains[index]).exp()
        return {"score": self.score(kind), "quality": self.quality(kind), "box": distances}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return from_distances(outputs["box"], locations.points)

    def confidence(self, outputs: Outputs) -> Tensor:
        return (outputs["score"].sigmoid() * outputs["quality"].sigmoid())[..., 0]

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        limit, levels = self.options["scale"] * locations.strides[:, 0], locations.levels
        low, high = (limit / 2).masked_fill(levels == 0, 0), limit.masked_fill(levels == levels[-1], torch.inf)
        owners = []
        for truth in boxes:
            nearest, farthest = to_distances(truth[:, None], locations.points).aminmax(dim=-1)
            eligible = (nearest > 0) & (farthest >= low) & (farthest <= high)
            owners.append(best_owner(-areas(truth)[:, None].expand_as(eligible), eligible))
        positives = Positives(owners, boxes)
        points, count = locations.points[positives.locations], max(1, len(positives.boxes))
        central, found = centreness(positives.boxes, points), from_distances(outputs["box"][positives.mask], points)
        return {
            "score": focal(outputs["score"][..., 0], positives.mask).sum() / count,
            "box": weighted_mean(log_iou(found, positives.boxes), central, 1e-6),
            "quality": cross_entropy(outputs["quality"][positives.mask][:, 0], central).sum() / count,
        }

    def _factors(self, parameter: str) -> tuple[float, float]:
        return faster_biases(self, parameter)
