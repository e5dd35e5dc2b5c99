"""In TOOD (Feng et al. 2021), one tower serves both tasks, and positives are the cells that are good at both."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.assignment import Positives, adaptively, best_owner, inside
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import centreness, giou, iou
from mamip.networks.detectors.parts.deformable import cells, sample
from mamip.networks.detectors.parts.dense import COARSE, COCO, PAPER, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, block, gains, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import focal, quality_focal, weighted_mean

CANDIDATES = 13


class _TaskFeatures(nn.Module):
    """This layer weighs the tower's layers by attention, for one task, and reduces them to the width of one."""

    def __init__(self, width: int, depth: int, groups: int) -> None:
        super().__init__()
        self.width, hidden = width, max(4, width // 8)
        self.attention = nn.Sequential(
            nn.Conv2d(width * depth, hidden, 1), nn.ReLU(), predictor(hidden, depth, kernel=1), nn.Sigmoid()
        )
        self.reduce = block(width * depth, width, groups, kernel=1)

    def forward(self, layers: Tensor, means: Tensor) -> Tensor:
        return self.reduce(layers * self.attention(means).repeat_interleave(self.width, 1))


class TOOD(DenseDetector):
    """For the first `warm_epochs`, while its predictions are too poor to go by, positives are those of ATSS."""

    name = "tood"
    paper: ClassVar = PAPER | {"backbone": "resnet101+dcn2", "depth": 6, "scale": 3, "dcn_layers": 2, "warm_epochs": 4}
    small: ClassVar = COARSE | {"depth": 2, "scale": 1.5, "dcn_layers": 0, "warm_epochs": 1}
    coco: ClassVar = COCO | {"scale": 8}
    clips_first = False

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        width, stacked, hidden = self.width, self.width * self.depth, self.width // 4
        self.tower = tower(width, self.depth, self.groups, dict.fromkeys(range(options["dcn_layers"]), 2), sets=4)
        self.score_features, self.box_features = (_TaskFeatures(width, self.depth, self.groups) for _ in range(2))
        self.score, self.box = predictor(width, 1, RARE), predictor(width, 4)
        self.score_alignment = nn.Sequential(nn.Conv2d(stacked, hidden, 1), nn.ReLU(), predictor(hidden, 1, RARE))
        self.box_alignment = nn.Sequential(nn.Conv2d(stacked, hidden, 1), nn.ReLU(), predictor(hidden, 8, spread=1e-3))
        self.gains = gains(len(self.levels))

    def head(self, maps: Tensor, index: int) -> Outputs:
        """Give the score, and the box as its corners in strides."""
        layers = torch.cat([maps := layer(maps) for layer in self.tower], 1)
        means = layers.mean((2, 3), keepdim=True)
        both = self.score(self.score_features(layers, means)), self.score_alignment(layers)
        log_mean = ((F.logsigmoid(both[0].float()) + F.logsigmoid(both[1].float())) / 2).clamp(-50, -1e-6)
        left, top, right, bottom = (
            self.box(self.box_features(layers, means)).float().exp() * self.gains[index]
        ).unbind(1)
        x, y = cells(maps)
        rough = torch.stack([x - left, y - top, x + right, y + bottom], 1)
        # Each edge is taken from whichever cell nearby the head believes to see it best.
        moves = self.box_alignment(layers).float().reshape(-1, 2, *maps.shape[2:])
        edges = rough.reshape(-1, 1, *maps.shape[2:])
        aligned = sample(edges, x + moves[:, 1], y + moves[:, 0]).reshape(-1, 4, *maps.shape[2:])
        crossed = (aligned[:, :1] > aligned[:, 2:3]) | (aligned[:, 1:2] > aligned[:, 3:])
        return {"score": log_mean - (1 - log_mean.exp()).log(), "box": torch.where(crossed, rough, aligned)}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return outputs["box"] * locations.strides

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        logits, found = outputs["score"][..., 0], self.decode(outputs, locations)
        if self.epoch < self.options["warm_epochs"]:
            positives = Positives([adaptively(truth, locations) for truth in boxes], boxes)
            weight = centreness(positives.boxes, locations.points[positives.locations])
            scoring = focal(logits, positives.mask).sum() / max(1, len(weight))
        else:
            owners, targets = zip(*(_align(*image, locations) for image in zip(boxes, logits.detach(), found.detach())))
            positives, quality = Positives(owners, boxes), torch.stack(targets)
            weight = quality[positives.mask]
            scoring = quality_focal(logits, quality).sum() / weight.sum().clamp(min=1)
        return {"score": scoring, "box": 2 * weighted_mean(1 - giou(found[positives.mask], positives.boxes), weight)}


def _align(boxes: Tensor, logits: Tensor, found: Tensor, locations: Locations) -> tuple[Tensor, Tensor]:
    """Give the owners and each cell's target: its score times IoU^6, scaled so that a box's best cell gets its best
    IoU.
    """
    overlaps = iou(boxes[:, None], found)
    alignment = logits.sigmoid() * overlaps**6
    best = alignment.topk(min(CANDIDATES, len(logits)))
    good = (best.values > 0) & inside(boxes[:, None], locations.points[best.indices])
    owners = best_owner(overlaps, torch.zeros_like(overlaps, dtype=torch.bool).scatter(1, best.indices, good))
    owned = owners == torch.arange(len(boxes), device=boxes.device)[:, None]
    alignment, overlaps = alignment * owned, overlaps * owned
    return owners, (alignment / (alignment.amax(1, keepdim=True) + 1e-7) * overlaps.amax(1, keepdim=True)).sum(0)
