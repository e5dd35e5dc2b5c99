"""A dense head predicts at every anchor of every cell of every level. This module lists those in one row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mamip.networks.detectors.parts.boxes import around
from mamip.networks.detectors.parts.deformable import cells


@dataclass(frozen=True)
class Locations:
    """These are the k locations at which a dense head predicts."""

    points: Tensor
    """The points are (k, 2), as x and y in pixels."""
    anchors: Tensor
    """The anchors are (k, 4) boxes."""
    strides: Tensor
    """The strides are (k, 1), in pixels."""
    counts: list[int]
    """This many belong to each level."""

    @property
    def levels(self) -> Tensor:
        """Give the index of each location's level, counted from 0."""
        return torch.repeat_interleave(torch.tensor(self.counts, device=self.points.device))


def anchor_shapes(scales: Sequence[float], ratios: Sequence[float]) -> list[tuple[float, float]]:
    """Give an anchor's width and height, in strides, for each ratio of height to width and each scale."""
    return [(scale / math.sqrt(ratio), scale * math.sqrt(ratio)) for ratio in ratios for scale in scales]


def lay_out(
    maps: Sequence[Tensor], levels: Sequence[int], shapes: Sequence[tuple[float, float]], shift: float = 0
) -> Locations:
    """List the locations by level, row, column and shape. Points lie `shift` strides from their cells' top left."""
    points, anchors, strides = [], [], []
    for features, level in zip(maps, levels):
        x, y = cells(features)
        size = x.new_tensor(shapes) * 2**level
        centre = (torch.stack([x + 0 * y, y + 0 * x], -1).reshape(-1, 1, 2) + shift) * 2**level + 0 * size
        points.append(centre.reshape(-1, 2))
        anchors.append(around(centre, size).reshape(-1, 4))
        strides.append(torch.full_like(points[-1][:, :1], 2**level))
    return Locations(torch.cat(points), torch.cat(anchors), torch.cat(strides), [xy.shape[0] for xy in points])


def in_a_row(maps: Sequence[Tensor], anchors: int) -> Tensor:
    """Join each level's (n, anchors * c, rows, columns) into (n, k, c), in the order of the locations."""
    rows = [level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, int(level.shape[1]) // anchors) for level in maps]
    return torch.cat(rows, 1).float()
