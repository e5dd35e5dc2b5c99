"""A two-stage detector makes proposals, and then one or more heads score and move each region."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.assignment import by_iou, sample
from mamip.networks.detectors.parts.backbones import Stages
from mamip.networks.detectors.parts.base import BoxDetector, Found, Options, Terms
from mamip.networks.detectors.parts.boxes import clip, from_deltas, to_deltas
from mamip.networks.detectors.parts.pyramid import Pyramid
from mamip.networks.detectors.parts.regions import Proposer, pool

PAPER: Options = {"levels": [2, 3, 4, 5, 6], "top": 5, "width": 256, "hidden": 1024, "pooled": 7}
SMALL: Options = {"levels": [2, 3], "top": 4, "width": 24, "hidden": 64, "pooled": 4}
# Proposals for a lesion of 3 pixels hardly ever reach an IoU of 0.5. If true boxes joined them, they would be the only
# positives, and the head would learn to reject every proposal that lies on a lesion.
# Boxes of 3 pixels on one lesion seldom overlap by half either, so NMS must part them at less.
SMALL |= {"nms_iou": 0.15, "ease": 0.25, "adds_truth": False, "min_side": 2.5}
SMALL |= {"region_samples": 64, "training_proposals": [200, 100], "proposals": [400, 200]}
REGIONS: Options = {"scales": [1.5], "least_iou": 0.05, "anchor_samples": 256, "region_samples": 512}
REGIONS |= {"training_proposals": [2000, 1000], "proposals": [1000, 1000], "ease": 0, "adds_truth": True, "min_side": 0}
REGIONS |= {"nms_iou": 0.5}
COCO: Options = {"scales": [8], "least_iou": 0.3}


@dataclass(frozen=True)
class Stage:
    min_iou: float = 0.5
    units: tuple[float, ...] = (0.1, 0.1, 0.2, 0.2)
    weight: float = 1


class RegionHead(nn.Module):
    """This head turns flat features into two logits, lesion and background, and four deltas."""

    def __init__(self, inputs: int, *hidden: int) -> None:
        super().__init__()
        widths = (inputs, *hidden)
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in zip(widths, hidden))
        self.score, self.box = nn.Linear(widths[-1], 2), nn.Linear(widths[-1], 4)
        for last, spread in ((self.score, 0.01), (self.box, 0.001)):
            nn.init.normal_(last.weight, std=spread)
            nn.init.zeros_(last.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        for layer in self.layers:
            features = layer(features).relu()
        return self.score(features).float(), self.box(features).float()


class RegionDetector(BoxDetector):
    """A subclass makes `proposer` and `heads`, one for each of `stages`, and gives `maps` and `describe`."""

    stages: ClassVar[tuple[Stage, ...]] = (Stage(),)
    beta: ClassVar[float] = 0
    positive_share: ClassVar[float] = 0.25
    proposer: Proposer
    heads: nn.ModuleList

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.nms_iou = options["nms_iou"]

    def maps(self, images: Tensor, learning: bool) -> list[Tensor]:
        """Give the feature maps. When learning, they may hold the batch several times over."""
        raise NotImplementedError

    def describe(self, maps: list[Tensor], regions: list[Tensor]) -> Tensor:
        """Give the (k, c) features of the regions of all the images."""
        raise NotImplementedError

    def _loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        maps = self.maps(images, learning=True)
        boxes = boxes * (len(maps[0]) // len(boxes))
        logits, deltas, locations = self.proposer(maps)
        terms = self.proposer.terms(logits, deltas, locations, boxes, images)
        regions = self.proposer.propose(logits, deltas, locations, images, self.options["training_proposals"])
        for number, (stage, head) in enumerate(zip(self.stages, self.heads), 1):
            drawn, wanted, lesion, proposed = zip(*(self._draw(*image, stage) for image in zip(regions, boxes)))
            logits, deltas = head(self.describe(maps, list(drawn)))
            flat, positive = torch.cat(drawn), torch.cat(lesion)
            targets, weight = (
                to_deltas(torch.cat(wanted), flat[positive], stage.units),
                stage.weight / max(1, len(flat)),
            )
            terms[f"score_{number}"] = weight * F.cross_entropy(logits, (~positive).long(), reduction="sum")
            terms[f"box_{number}"] = weight * F.smooth_l1_loss(
                deltas[positive], targets, beta=self.beta, reduction="sum"
            )
            moved = clip(from_deltas(deltas.detach(), flat, stage.units), images).split([len(part) for part in drawn])
            regions = [part[keep] for part, keep in zip(moved, proposed)]
        return terms

    def _draw(self, regions: Tensor, boxes: Tensor, stage: Stage) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Sample regions. Give them, their positives' boxes, which are positive, and which were proposed."""
        added, least = len(boxes) * self.options["adds_truth"], stage.min_iou - self.options["ease"]
        regions = torch.cat([boxes[:added], regions])
        owners = by_iou(boxes, regions, least, least)
        positive, negative = sample(owners, self.options["region_samples"], self.positive_share)
        drawn = torch.cat([positive, negative])
        return regions[drawn], boxes[owners[positive]], owners[drawn] >= 0, drawn >= added

    def _candidates(self, images: Tensor) -> list[Found]:
        maps, found = self.maps(images, learning=False), []
        logits, deltas, locations = self.proposer(maps)
        proposals = self.proposer.propose(logits, deltas, locations, images, self.options["proposals"])
        for at, regions in enumerate(proposals):
            image_maps, votes = [level[at : at + 1] for level in maps], []
            for stage, head in zip(self.stages, self.heads):
                logits, deltas = head(self.describe(image_maps, [regions]))
                regions = clip(from_deltas(deltas, regions, stage.units), images)
                votes.append(logits)
            found.append((regions, torch.stack(votes).mean(0).softmax(1)[:, 0]))
        return found


class PyramidRCNN(RegionDetector):
    """This is Faster R-CNN on a feature pyramid, with heads of two hidden layers."""

    def __init__(self, options: Options, proposal_beta: float = 0, within: bool = False) -> None:
        super().__init__(options)
        levels, width, hidden = options["levels"], options["width"], options["hidden"]
        self.pooled_levels = [level for level in levels if level <= options["top"]]
        self.backbone = Stages(options["backbone"], range(levels[0], options["top"] + 1))
        self.pyramid = Pyramid(self.backbone.widths, levels, width, "pool")
        self.proposer = Proposer(width, levels, options, proposal_beta, within)
        self.heads = nn.ModuleList(RegionHead(width * options["pooled"] ** 2, hidden, hidden) for _ in self.stages)

    def maps(self, images: Tensor, learning: bool) -> list[Tensor]:
        return self.pyramid(self.backbone(images))

    def describe(self, maps: list[Tensor], regions: list[Tensor]) -> Tensor:
        return pool(maps[: len(self.pooled_levels)], self.pooled_levels, regions, self.options["pooled"]).flatten(1)
