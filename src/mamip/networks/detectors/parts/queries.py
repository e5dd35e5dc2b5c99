"""The query-based detectors share these windows, one-to-one matching, and two layers of a transformer."""

import math
from collections.abc import Callable

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.assignment import BACKGROUND, Positives
from mamip.networks.detectors.parts.base import Terms
from mamip.networks.detectors.parts.boxes import centres, extent, giou
from mamip.networks.detectors.parts.deformable import cells
from mamip.networks.detectors.parts.layers import RARE, predictor
from mamip.networks.detectors.parts.losses import focal, quality_focal


def windows(images: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Give the top left corners (w, 1, 2) and the size (2,) of the windows, each of which gets all the queries.

    A `side` of 0 makes the whole image one window. Queries learn positions and sizes as shares of their window, so with
    a fixed one they carry over from crops to views.
    """
    if not side:
        return images.new_zeros(1, 1, 2, dtype=torch.float32), extent(images)[:2]
    x, y = cells(images[..., ::side, ::side])
    return side * torch.stack([x + 0 * y, y + 0 * x], -1).reshape(-1, 1, 2), x.new_full((2,), side)


def spread_evenly(count: int) -> Tensor:
    """Give the (count, 2) centres of a square grid's cells, from 0 to 1."""
    side, index = math.ceil(math.sqrt(count)), torch.arange(count)
    return (torch.stack([index % side, index // side], 1) + 0.5) / side


def set_terms(logits: Tensor, found: Tensor, boxes: list[Tensor], form: Callable[[Tensor], Tensor]) -> Terms:
    """Give DETR's loss (Carion et al. 2020) for (n, q) logits and (n, q, 4) boxes. L1 compares boxes in `form`."""
    owners = torch.full_like(logits, BACKGROUND, dtype=torch.long)
    with torch.no_grad():
        gain = focal(logits, torch.ones_like(logits)) - focal(logits, torch.zeros_like(logits))
        for at, truth in enumerate(boxes):
            distances = (form(truth)[:, None] - form(found[at])).abs().sum(-1)
            costs = 2 * gain[at] + 5 * distances - 2 * giou(truth[:, None], found[at])
            rows, columns = linear_sum_assignment(costs.nan_to_num(1e6, 1e6, -1e6).cpu().numpy())
            owners[at, columns.tolist()] = owners.new_tensor(rows)
    positives = Positives(list(owners), boxes)
    matched, count = found[positives.mask], max(1, len(positives.boxes))
    return {
        "score": 2 * focal(logits, positives.mask).sum() / count,
        "box": 5 * (form(matched) - form(positives.boxes)).abs().sum() / count,
        "overlap": 2 * (1 - giou(matched, positives.boxes)).sum() / count,
    }


def summed(stages: list[Terms]) -> Terms:
    return {key: torch.stack([terms[key] for terms in stages]).sum() for key in stages[0]}


class Hint(nn.Module):
    """This loss marks the boxes' centres on a feature map. It plays no part in prediction.

    One positive query a box teaches a backbone very slowly, so the small sizes, which start from scratch, add this.
    """

    def __init__(self, width: int, level: int) -> None:
        super().__init__()
        self.stride, self.heat = 2**level, predictor(width, 1, RARE, kernel=1)

    def forward(self, maps: Tensor, boxes: list[Tensor]) -> Tensor:
        logits, (x, y) = self.heat(maps)[:, 0].float(), cells(maps)
        wanted = torch.zeros_like(logits)
        for at, truth in enumerate(boxes):
            if len(truth):
                column, row = (centres(truth) / self.stride - 0.5).T[..., None, None]
                wanted[at] = (1.5 * (-((x - column) ** 2) - (y - row) ** 2).exp()).amax(0).clamp(max=1)
        return 4 * quality_focal(logits, wanted).sum() / max(1, sum(map(len, boxes)))


class SelfAttention(nn.Module):
    """This layer adds the attention among (n, q, c) queries to them, and normalises the sum."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.project, self.merge, self.norm = nn.Linear(width, 3 * width), nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, queries: Tensor, embeddings: Tensor | None = None) -> Tensor:
        asking = queries if embeddings is None else queries + embeddings
        parts = (
            F.linear(tokens, weight, bias).reshape(*queries.shape[:2], self.heads, -1).transpose(1, 2)
            for tokens, weight, bias in zip(
                (asking, asking, queries), self.project.weight.chunk(3), self.project.bias.chunk(3)
            )
        )
        query, key, value = parts
        mixed = F.scaled_dot_product_attention(query, key, value, dropout_p=self.dropout * self.training)
        return self.norm(queries + F.dropout(self.merge(mixed.transpose(1, 2).flatten(2)), self.dropout, self.training))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.drop, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.drop(self.narrow(self.drop(self.widen(tokens).relu()))))


def xavier(network: nn.Module) -> None:
    for parameter in network.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)
