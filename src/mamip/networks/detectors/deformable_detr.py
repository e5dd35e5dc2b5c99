"""Deformable DETR (Zhu et al. 2021) is a transformer whose attention reads a few learned points on every level."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.backbones import Stages
from mamip.networks.detectors.parts.base import BoxDetector, Found, Options, Terms
from mamip.networks.detectors.parts.boxes import around, centres, extent, sides
from mamip.networks.detectors.parts.layers import RARE, block
from mamip.networks.detectors.parts.locations import in_a_row, lay_out
from mamip.networks.detectors.parts.queries import (
    FeedForward,
    Hint,
    SelfAttention,
    set_terms,
    summed,
    windows,
    xavier,
)


class _DeformableAttention(nn.Module):
    """This layer adds the multi-scale deformable attention of `transformers` to its input, and normalises the sum."""

    def __init__(self, options: Options) -> None:
        from transformers.models.deformable_detr import DeformableDetrConfig, modeling_deformable_detr

        super().__init__()
        width, heads, points, levels = options["width"], options["heads"], options["points"], len(options["levels"])
        config = DeformableDetrConfig(d_model=width, num_feature_levels=levels, disable_custom_kernels=True)
        self.core = modeling_deformable_detr.DeformableDetrMultiscaleDeformableAttention(config, heads, points)
        self.drop, self.norm = nn.Dropout(options["dropout"]), nn.LayerNorm(width)
        xavier(self)
        # Each head starts out looking in a different direction, and its points lie one, two and more cells away.
        angles = torch.arange(heads) * 2 * math.pi / heads
        ways = F.normalize(torch.stack([angles.cos(), angles.sin()], 1), math.inf)
        reach = ways[:, None, None] * torch.arange(1, points + 1)[:, None]
        for parameter in (*self.core.attention_weights.parameters(), self.core.sampling_offsets.weight):
            nn.init.zeros_(parameter)
        self.core.sampling_offsets.bias.data.copy_(reach.expand(-1, levels, -1, -1).flatten())

    def forward(self, tokens: Tensor, embeddings: Tensor, points: Tensor, memory: Tensor, maps: list[Tensor]) -> Tensor:
        """Attend from the tokens. `points` (q, 2) run from 0 to 1 across the image, and `memory` is all the maps'
        cells.
        """
        read, _ = self.core(
            tokens + embeddings,
            encoder_hidden_states=memory,
            reference_points=points[None, :, None],
            spatial_shapes=torch.stack([extent(level)[1:3] for level in maps]),
            spatial_shapes_list=[level.shape[2:] for level in maps],
        )
        return self.norm(tokens + self.drop(read))


class _Layer(nn.Module):
    def __init__(self, options: Options, decodes: bool) -> None:
        super().__init__()
        if decodes:
            self.attention = SelfAttention(options["width"], options["heads"], options["dropout"])
        self.feed_forward = FeedForward(options["width"], options["hidden"], options["dropout"])
        xavier(self)
        self.reading = _DeformableAttention(options)


def _waves(shares: Tensor, width: int) -> Tensor:
    """Give the (k, width) sines and cosines of y and then of x, for (k, 2) positions from 0 to 1."""
    periods = 10000 ** (torch.arange(0, width // 2, 2, device=shares.device) / (width // 2))
    angles = 2 * math.pi * shares.flip(1)[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class DeformableDETR(BoxDetector):
    """This is the plain form of the detector, with one stage and no refinement of boxes from layer to layer."""

    name = "deformable-detr"
    paper: ClassVar = {"backbone": "resnet50", "levels": [2, 3, 4, 5], "top": 5, "width": 256, "hidden": 1024}
    paper |= {"groups": 32, "heads": 8, "points": 4, "encoders": 6, "decoders": 6, "dropout": 0.1}
    paper |= {"queries": 300, "window": 160, "hint": False}
    small: ClassVar = {"backbone": "slim", "levels": [2, 3, 4], "top": 4, "width": 32, "hidden": 64}
    small |= {"groups": 0, "heads": 4, "points": 2, "encoders": 1, "decoders": 2, "dropout": 0}
    small |= {"queries": 4, "window": 16, "hint": True}
    coco: ClassVar = {"levels": [3, 4, 5, 6], "window": 0}
    clip_norm = 0.1
    nms_iou = None
    small_head = 0.3

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.levels, self.width, top = options["levels"], options["width"], options["top"]
        width, groups = self.width, options["groups"]
        self.backbone = Stages(options["backbone"], range(self.levels[0], top + 1))
        self.project = nn.ModuleDict()
        for level, inputs in zip(self.levels, [*self.backbone.widths, self.backbone.widths[-1]], strict=False):
            kernel, stride = (1, 1) if level <= top else (3, 2)
            self.project[str(level)] = block(inputs, width, groups, kernel=kernel, stride=stride, relu=False)
        self.level_codes = nn.Parameter(torch.randn(len(self.levels), width))
        self.encoder = nn.ModuleList(_Layer(options, False) for _ in range(options["encoders"]))
        self.decoder = nn.ModuleList(_Layer(options, True) for _ in range(options["decoders"]))
        self.queries = nn.Parameter(torch.randn(options["queries"], 2 * width))
        self.reference, self.score, last = nn.Linear(width, 2), nn.Linear(width, 1), nn.Linear(width, 4)
        self.box = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last)
        self.hint = Hint(width, self.levels[0]) if options["hint"] else None
        xavier(self.reference)
        nn.init.constant_(self.score.bias, RARE)
        nn.init.zeros_(last.weight)
        last.bias.data.copy_(torch.tensor([0, 0, -2, -2]))

    def encode(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Give the encoder's memory (n, k, c), and the maps whose cells it is made from."""
        features, whole = self.backbone(images), extent(images)[:2]
        maps = [project(level) for project, level in zip(self.project.values(), [*features, features[-1]])]
        size = windows(images, self.options["window"])[1]
        memory, grids = (
            in_a_row(maps, 1),
            [lay_out([level], [0], [(1, 1)], 0.5).points / extent(level)[:2] for level in maps],
        )
        points, repeats = torch.cat(grids), whole / size
        codes = torch.cat(
            [_waves(grid * repeats % 1, self.width) + code for grid, code in zip(grids, self.level_codes)]
        )
        layer: Any
        for layer in self.encoder:
            memory = layer.feed_forward(layer.reading(memory, codes, points, memory, maps))
        return memory, maps

    def decode(self, images: Tensor, memory: Tensor, maps: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Give the logits (n, q) and the boxes (n, q, 4) of each layer of the decoder."""
        (corners, size), whole = windows(images, self.options["window"]), extent(images)[:2]
        embeddings, queries = self.queries.chunk(2, 1)
        layer: Any
        start = self.reference(embeddings).float()
        points = ((corners + start.sigmoid() * size) / whole).reshape(-1, 2)
        count, results = len(images), []
        queries, all_embeddings = (
            queries.expand(count * corners.shape[0], -1, -1),
            embeddings.repeat(corners.shape[0], 1),
        )
        for layer in self.decoder:
            queries = layer.attention(queries.reshape(-1, *embeddings.shape), embeddings).reshape(count, -1, self.width)
            queries = layer.feed_forward(layer.reading(queries, all_embeddings, points, memory, maps))
            box = self.box(queries).float().reshape(count, -1, len(embeddings), 4)
            boxes = around(
                corners + (start + box[..., :2]).sigmoid() * size, box[..., 2:].sigmoid() * self._largest(size)
            )
            results.append((self.score(queries)[..., 0].float(), boxes.flatten(1, 2)))
        return results

    def _largest(self, window: Tensor) -> Tensor:
        """Give the largest size of a box, which is that of its window, or 64 pixels in a smaller window."""
        return window.clamp(min=64) if self.options["window"] else window

    def _loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        unit = windows(images, self.options["window"])[1]

        def form(corners: Tensor) -> Tensor:
            return torch.cat([centres(corners) / unit, sides(corners) / unit], -1)

        memory, maps = self.encode(images)
        terms = summed([set_terms(*stage, boxes, form) for stage in self.decode(images, memory, maps)])
        if self.hint:
            finest = memory[:, : maps[0][0, 0].numel()].transpose(1, 2).reshape(maps[0].shape)
            terms["hint"] = self.hint(finest, boxes)
        return terms

    def _candidates(self, images: Tensor) -> list[Found]:
        logits, boxes = self.decode(images, *self.encode(images))[-1]
        return list(zip(boxes, logits.sigmoid()))

    def _factors(self, parameter: str) -> tuple[float, float]:
        slow = parameter.startswith(("backbone.", "reference.")) or "sampling_offsets" in parameter
        return 0.1 if slow else 1, 1
