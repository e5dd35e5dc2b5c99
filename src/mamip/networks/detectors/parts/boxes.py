"""This module does box arithmetic. Boxes are (..., 4), as x1, y1, x2, y2 in pixels. Every function broadcasts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

GROWTH = math.log(1000 / 16)
"""One step of regression may change the logarithm of a side by at most this much."""


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: Tensor) -> Tensor:
    size = sides(boxes)
    return size[..., 0] * size[..., 1]


def around(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def widen(boxes: Tensor, least: float) -> Tensor:
    """Grow the sides that are shorter than `least`, about the boxes' centres."""
    return around(centres(boxes), sides(boxes).clamp(min=least)) if least else boxes


def extent(images: Tensor) -> Tensor:
    """Give the images' size as (columns, rows, columns, rows). It stays a variable in a traced graph."""
    one = images.new_ones((), dtype=torch.float32)
    return torch.stack([one * images.shape[-1], one * images.shape[-2]] * 2)


def clip(boxes: Tensor, images: Tensor) -> Tensor:
    return torch.minimum(boxes.clamp(min=0), extent(images))


def _shared(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    width = (torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])).clamp(min=0)
    height = (torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])).clamp(min=0)
    both = width * height
    return both, (areas(a) + areas(b) - both).clamp(min=1e-6)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Give the IoU of each box with its counterpart. `iou(a[:, None], b)` gives that of all pairs."""
    both, either = _shared(a, b)
    return both / either


def giou(a: Tensor, b: Tensor) -> Tensor:
    both, either = _shared(a, b)
    hull = (torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])).clamp(min=0)
    whole = (hull[..., 0] * hull[..., 1]).clamp(min=1e-6)
    return both / either - (whole - either) / whole


def to_deltas(boxes: Tensor, anchors: Tensor, units: Sequence[float]) -> Tensor:
    """Give R-CNN's shift and log scale from anchors to boxes, each in its unit."""
    size = sides(anchors)
    deltas = torch.cat([(centres(boxes) - centres(anchors)) / size, (sides(boxes) / size).log()], -1)
    return deltas / deltas.new_tensor(units)


def from_deltas(deltas: Tensor, anchors: Tensor, units: Sequence[float], growth: float = GROWTH) -> Tensor:
    deltas, size = deltas.float() * anchors.new_tensor(units), sides(anchors)
    return around(centres(anchors) + size * deltas[..., :2], size * deltas[..., 2:].clamp(-growth, growth).exp())


def to_distances(boxes: Tensor, points: Tensor) -> Tensor:
    """Give the distances from points to the left, top, right and bottom edges. All are positive inside the box."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], -1)


def from_distances(distances: Tensor, points: Tensor) -> Tensor:
    return torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)


def centreness(boxes: Tensor, points: Tensor) -> Tensor:
    """Give FCOS's centreness of points inside their boxes, which is 1 at the centre and 0 on an edge."""
    near, far = to_distances(boxes, points).chunk(2, -1)
    return (torch.minimum(near, far) / torch.maximum(near, far)).prod(-1).sqrt()
