"""Sparse R-CNN (Sun et al. 2021) has a few learned boxes, each with a learned feature that filters what it holds."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from mamip.networks.detectors.parts.backbones import Stages
from mamip.networks.detectors.parts.base import BoxDetector, Found, Options, Terms
from mamip.networks.detectors.parts.boxes import around, from_deltas, widen
from mamip.networks.detectors.parts.layers import RARE
from mamip.networks.detectors.parts.pyramid import Pyramid
from mamip.networks.detectors.parts.queries import (
    FeedForward,
    Hint,
    SelfAttention,
    set_terms,
    spread_evenly,
    summed,
    windows,
    xavier,
)
from mamip.networks.detectors.parts.regions import pool

UNITS = (0.5, 0.5, 1, 1)


def _layers(width: int, count: int) -> nn.Sequential:
    rows = ((nn.Linear(width, width, bias=False), nn.LayerNorm(width), nn.ReLU()) for _ in range(count))
    return nn.Sequential(*(layer for row in rows for layer in row))


class _Interaction(nn.Module):
    """This layer convolves a region's pooled features twice, 1 by 1, with weights made from the region's query."""

    def __init__(self, width: int, pooled: int) -> None:
        super().__init__()
        self.width, self.inner = width, width // 4
        self.weights = nn.Linear(width, 2 * width * self.inner)
        self.first_norm, self.second_norm = nn.LayerNorm(self.inner), nn.LayerNorm(width)
        self.merge, self.merge_norm = nn.Linear(width * pooled**2, width), nn.LayerNorm(width)
        self.norm = nn.LayerNorm(width)

    def forward(self, queries: Tensor, pooled: Tensor) -> Tensor:
        first, second = self.weights(queries).chunk(2, 1)
        features = self.first_norm(pooled.flatten(2).transpose(1, 2) @ first.reshape(-1, self.width, self.inner)).relu()
        features = self.second_norm(features @ second.reshape(-1, self.inner, self.width)).relu()
        return self.norm(queries + self.merge_norm(self.merge(features.flatten(1))).relu())


class _Stage(nn.Module):
    def __init__(self, options: Options) -> None:
        super().__init__()
        width = options["width"]
        self.attention = SelfAttention(width, options["heads"], 0)
        self.interaction = _Interaction(width, options["pooled"])
        self.feed_forward = FeedForward(width, options["hidden"], 0)
        self.score_layers, self.score = _layers(width, 1), nn.Linear(width, 1)
        self.box_layers, self.box = _layers(width, options["depth"]), nn.Linear(width, 4)
        xavier(self)
        nn.init.constant_(self.score.bias, RARE)
        nn.init.normal_(self.box.weight, std=0.01)

    def forward(self, queries: Tensor, pooled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the new queries (windows, q, c), and the logits and deltas of all of them in a row."""
        flat = self.feed_forward(self.interaction(self.attention(queries).flatten(0, 1), pooled))
        return flat.reshape(queries.shape), self.score(self.score_layers(flat)), self.box(self.box_layers(flat))


class SparseRCNN(BoxDetector):
    """A box narrower than `context` is widened for the next stage, which could not see past its edges."""

    name = "sparse-rcnn"
    paper: ClassVar = {"backbone": "resnet101", "levels": [2, 3, 4, 5], "top": 5, "width": 256, "hidden": 2048}
    paper |= {
        "heads": 8,
        "depth": 3,
        "pooled": 7,
        "stages": 6,
        "queries": 100,
        "window": 160,
        "hint": False,
        "context": 0,
    }
    small: ClassVar = {"backbone": "slim", "levels": [2], "top": 4, "width": 24, "hidden": 48}
    small |= {"heads": 2, "depth": 1, "pooled": 3, "stages": 2, "queries": 4, "window": 16, "hint": True, "context": 8}
    coco: ClassVar = {"window": 0}
    clip_norm = 1.0
    nms_iou = None
    small_head = 0.2

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.levels, count = options["levels"], options["queries"]
        self.backbone = Stages(options["backbone"], range(self.levels[0], options["top"] + 1))
        self.pyramid = Pyramid(self.backbone.widths, self.levels, options["width"], "input")
        self.stages = nn.ModuleList(_Stage(options) for _ in range(options["stages"]))
        self.queries = nn.Parameter(torch.randn(count, options["width"]))
        self.hint = Hint(options["width"], self.levels[0]) if options["hint"] else None
        # Centre and size, as shares of the window: tiles of a small one, or else the whole image.
        centre = spread_evenly(count) if options["window"] else torch.full((count, 2), 0.5)
        self.proposals = nn.Parameter(torch.cat([centre, 2 * centre[:1].expand(count, 2)], 1))

    def outputs(self, images: Tensor, maps: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Give the logits (n, q) and the boxes (n, q, 4) of each stage."""
        corners, size = windows(images, self.options["window"])
        shapes = self.proposals[:, 2:].abs() * size + 0 * corners
        boxes = around(corners + self.proposals[:, :2] * size, shapes).reshape(1, -1, 4).expand(len(images), -1, -1)
        queries, results = self.queries.expand(len(images) * corners.shape[0], -1, -1), []
        for stage in self.stages:
            queries, logits, deltas = stage(queries, pool(maps, self.levels, list(boxes), self.options["pooled"], 2))
            boxes = from_deltas(deltas.reshape(len(images), -1, 4), boxes, UNITS)
            results.append((logits.reshape(len(images), -1).float(), boxes))
            boxes = widen(boxes.detach(), self.options["context"])
        return results

    def _loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        unit = windows(images, self.options["window"])[1].repeat(2)
        maps = self.pyramid(self.backbone(images))
        terms = summed(
            [set_terms(*stage, boxes, lambda corners: corners / unit) for stage in self.outputs(images, maps)]
        )
        return terms | ({"hint": self.hint(maps[0], boxes)} if self.hint else {})

    def _candidates(self, images: Tensor) -> list[Found]:
        logits, boxes = self.outputs(images, self.pyramid(self.backbone(images)))[-1]
        return list(zip(boxes, logits.sigmoid()))
