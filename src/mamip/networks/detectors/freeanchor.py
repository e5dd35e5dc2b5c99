"""FreeAnchor (Zhang et al. 2019) is a RetinaNet in which each box learns which anchor of its bag should find it."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import from_deltas, iou, to_deltas
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, predictor, tower
from mamip.networks.detectors.parts.locations import Locations

UNITS = (0.1, 0.1, 0.2, 0.2)
GOOD_IOU = 0.6


class FreeAnchor(DenseDetector):
    name = "freeanchor"
    paper: ClassVar = PAPER | {"backbone": "resnext101_32x4d", "groups": 0, "min_side": 0, "scale": 1.5, "bag": 50}
    small: ClassVar = SMALL | {"levels": [2, 3], "width": 24, "min_side": 0, "scale": 1, "bag": 12}
    small_on_timm: ClassVar = {"levels": [2, 3, 4], "width": 48, "depth": 2, "scale": 1.5, "bag": 20}
    coco: ClassVar = COCO | {"scale": 4}
    nms_iou = 0.5
    above = "input"
    octave = (1, 2 ** (1 / 3), 2 ** (2 / 3))
    ratios = (0.5, 1, 2)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.score_tower, self.box_tower = (tower(self.width, self.depth, self.groups) for _ in range(2))
        self.score = predictor(self.width, len(self.shapes), RARE)
        self.box = predictor(self.width, 4 * len(self.shapes))

    def head(self, maps: Tensor, index: int) -> Outputs:
        return {"score": self.score(self.score_tower(maps)), "box": self.box(self.box_tower(maps))}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return from_deltas(outputs["box"], locations.anchors, UNITS)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        scores, size = self.confidence(outputs), min(self.options["bag"], len(locations.anchors))
        bags, found = [], []
        for truth, score, deltas in zip(boxes, scores, outputs["box"]):
            bag = iou(truth[:, None], locations.anchors).topk(size, sorted=False).indices
            wanted = to_deltas(truth[:, None], locations.anchors[bag], UNITS)
            misfit = 0.75 * F.smooth_l1_loss(deltas[bag], wanted, beta=0.11, reduction="none").sum(-1)
            bags.append(_mean_max(score[bag] * (-misfit).exp()))
            found.append(_finds_a_box(deltas.detach(), locations.anchors, truth))
        likelihood = torch.cat(bags)
        false = (scores * (1 - torch.stack(found))).clamp(max=1 - 1e-7)
        return {
            "positive": -0.5 * likelihood.clamp(min=1e-30).log().sum() / max(1, len(likelihood)),
            "negative": -0.5 * (false**2 * (-false).log1p()).sum() / max(1, len(likelihood) * size),
        }


def _mean_max(chances: Tensor) -> Tensor:
    """Give a value near a bag's mean while all its anchors are poor, and near its maximum once one is good."""
    weights = 1 / (1 - chances).clamp(min=1e-12)
    return (weights * chances).sum(1) / weights.sum(1)


def _finds_a_box(deltas: Tensor, anchors: Tensor, boxes: Tensor) -> Tensor:
    """Rate each anchor from 0, where its prediction has just a good IoU with a box, to 1, where it has the best."""
    if not len(boxes):
        return torch.zeros_like(anchors[:, 0])
    margin = iou(boxes[:, None], from_deltas(deltas, anchors, UNITS)) - GOOD_IOU
    return (margin / margin.amax(1, keepdim=True).clamp(min=1e-12)).clamp(0, 1).amax(0)
