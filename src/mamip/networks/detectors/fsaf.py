"""FSAF (Zhu et al. 2019): each box is learned on whichever level of the pyramid has the lowest loss for it."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.parts.assignment import BACKGROUND, IGNORED, Positives, best_owner, inside
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import areas, around, centres, from_distances, sides
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, predictor, tower
from mamip.networks.detectors.parts.losses import focal, log_iou
from mamip.networks.detectors.parts.sites import Sites

CORE = 0.2
"""The share of a box's sides that its positive cells must touch."""


class FSAF(DenseDetector):
    name = "fsaf"
    paper: ClassVar = PAPER | {"backbone": "resnext101_64x4d", "groups": 0, "scale": 1}
    small: ClassVar = SMALL
    coco: ClassVar = COCO
    clip_norm = 10.0
    nms_iou = 0.5
    above = "input"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.score_tower, self.box_tower = (tower(self.width, self.depth, self.groups) for _ in range(2))
        self.score, self.box = predictor(self.width, 1, RARE), predictor(self.width, 4, 0.25)

    def head(self, maps: Tensor, index: int) -> Outputs:
        """The box is the distance to the top, bottom, left and right edge, in units of four strides."""
        return {"score": self.score(self.score_tower(maps)), "box": self.box(self.box_tower(maps)).relu()}

    def decode(self, outputs: Outputs, sites: Sites) -> Tensor:
        return _boxes(outputs["box"], sites.points, sites.strides)

    def terms(self, outputs: Outputs, sites: Sites, boxes: list[Tensor]) -> Terms:
        positives = Positives([_assign(own, sites) for own in boxes], boxes)
        mask, at = positives.mask, positives.sites
        found = _boxes(outputs["box"][mask].clamp(min=1e-4), sites.points[at], sites.strides[at])
        scoring, placing = focal(outputs["score"][..., 0], mask), log_iou(found, positives.boxes)
        owners = torch.nonzero(mask)[:, 0] * max(map(len, boxes)) + positives.owners[mask]
        chosen = _on_best_level((scoring[mask] + placing).detach(), owners, sites.levels[at], len(self.levels))
        counted, count = (positives.owners == BACKGROUND) | positives.spread(chosen), chosen.sum().clamp(min=1)
        return {"score": (scoring * counted).sum() / count, "box": (placing * chosen).sum() / count}


def _boxes(edges: Tensor, points: Tensor, strides: Tensor) -> Tensor:
    return from_distances(4 * strides * edges[..., [2, 0, 3, 1]], points)


def _assign(boxes: Tensor, sites: Sites) -> Tensor:
    """A cell at the core of just one box, with its centre in that box, is positive. The rest there are ignored."""
    cores = around(centres(boxes), CORE * sides(boxes))[:, None]
    shared = torch.minimum(cores[..., 2:], sites.anchors[:, 2:]) - torch.maximum(cores[..., :2], sites.anchors[:, :2])
    touches = shared.clamp(min=0).prod(-1) > 0.01 * areas(sites.anchors)
    owners = best_owner(touches.float(), touches & (touches.sum(0) == 1) & inside(boxes[:, None], sites.points, 0))
    return owners.masked_fill(touches.any(0) & (owners < 0), IGNORED)


def _on_best_level(losses: Tensor, owners: Tensor, levels: Tensor, count: int) -> Tensor:
    """For each positive cell, whether its box has the lowest mean loss on the cell's level."""
    boxes, rows = owners.unique(return_inverse=True)
    means = losses.new_full((len(boxes) * count,), torch.inf)
    means.scatter_reduce_(0, rows * count + levels, losses, "mean", include_self=False)
    return means.reshape(-1, count).argmin(1)[rows] == levels
