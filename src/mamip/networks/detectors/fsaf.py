"""In FSAF (Zhu et al. 2019), each box is learned on whichever level of the pyramid has the lowest loss for it."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.parts.assignment import BACKGROUND, IGNORED, Positives, best_owner, inside
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import areas, around, centres, from_distances, sides
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import focal, log_iou

CORE = 0.2
"""A box's positive cells must touch its core, which has this share of its sides."""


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

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return _boxes(outputs["box"], locations.points, locations.strides)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        positives = Positives([_assign(truth, locations) for truth in boxes], boxes)
        mask, at = positives.mask, positives.locations
        found = _boxes(outputs["box"][mask].clamp(min=1e-4), locations.points[at], locations.strides[at])
        scoring, regression = focal(outputs["score"][..., 0], mask), log_iou(found, positives.boxes)
        owners = torch.nonzero(mask)[:, 0] * max(map(len, boxes)) + positives.owners[mask]
        chosen = _on_best_level((scoring[mask] + regression).detach(), owners, locations.levels[at], len(self.levels))
        counted, count = (positives.owners == BACKGROUND) | positives.spread(chosen), chosen.sum().clamp(min=1)
        return {"score": (scoring * counted).sum() / count, "box": (regression * chosen).sum() / count}


def _boxes(edges: Tensor, points: Tensor, strides: Tensor) -> Tensor:
    return from_distances(4 * strides * edges[..., [2, 0, 3, 1]], points)


def _assign(boxes: Tensor, locations: Locations) -> Tensor:
    """Make a cell positive if it lies in a box and at the core of no other. The other cells at a core are ignored."""
    cores = around(centres(boxes), CORE * sides(boxes))[:, None]
    shared = torch.minimum(cores[..., 2:], locations.anchors[:, 2:]) - torch.maximum(
        cores[..., :2], locations.anchors[:, :2]
    )
    touches = shared.clamp(min=0).prod(-1) > 0.01 * areas(locations.anchors)
    owners = best_owner(touches.float(), touches & (touches.sum(0) == 1) & inside(boxes[:, None], locations.points, 0))
    return owners.masked_fill(touches.any(0) & (owners < 0), IGNORED)


def _on_best_level(losses: Tensor, owners: Tensor, levels: Tensor, count: int) -> Tensor:
    """Tell for each positive cell whether its box has the lowest mean loss on the cell's level."""
    boxes, rows = owners.unique(return_inverse=True)
    means = losses.new_full((len(boxes) * count,), torch.inf)
    means.scatter_reduce_(0, rows * count + levels, losses, "mean", include_self=False)
    return means.reshape(-1, count).argmin(1)[rows] == levels
