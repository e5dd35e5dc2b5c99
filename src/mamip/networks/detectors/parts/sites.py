"""The places at which a dense head predicts: every anchor of every cell of every level, in one row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mamip.networks.detectors.parts.boxes import around
from mamip.networks.detectors.parts.deformable import cells


@dataclass(frozen=True)
class Sites:
    points: Tensor
    """(k, 2): x and y in pixels."""
    anchors: Tensor
    """(k, 4)."""
    strides: Tensor
    """(k, 1)."""
    counts: list[int]
    """How many belong to each level."""

    @property
    def levels(self) -> Tensor:
        """(k,): each site's place among the levels, counted from 0."""
        return torch.repeat_interleave(torch.tensor(self.counts, device=self.points.device))


def anchor_shapes(scales: Sequence[float], ratios: Sequence[float]) -> list[tuple[float, float]]:
    """Width and height, in strides, for each ratio of height to width and each scale."""
    return [(scale / math.sqrt(ratio), scale * math.sqrt(ratio)) for ratio in ratios for scale in scales]


def lay_out(
    maps: Sequence[Tensor], levels: Sequence[int], shapes: Sequence[tuple[float, float]], shift: float = 0
) -> Sites:
    """Sites by level, row, column and shape. Points lie `shift` strides from their cells' top left corners."""
    points, anchors, strides = [], [], []
    for own, level in zip(maps, levels):
        x, y = cells(own)
        size = x.new_tensor(shapes) * 2**level
        centre = (torch.stack([x + 0 * y, y + 0 * x], -1).reshape(-1, 1, 2) + shift) * 2**level + 0 * size
        points.append(centre.reshape(-1, 2))
        anchors.append(around(centre, size).reshape(-1, 4))
        strides.append(torch.full_like(points[-1][:, :1], 2**level))
    return Sites(torch.cat(points), torch.cat(anchors), torch.cat(strides), [own.shape[0] for own in points])


def in_a_row(maps: Sequence[Tensor], anchors: int) -> Tensor:
    """Each level's (n, anchors * c, rows, columns) to (n, k, c), in the order of the sites."""
    rows = [own.permute(0, 2, 3, 1).reshape(own.shape[0], -1, int(own.shape[1]) // anchors) for own in maps]
    return torch.cat(rows, 1).float()
