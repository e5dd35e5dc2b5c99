"""These rules say which box each location should find. Their result, the owners, is a box's index for each."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mamip.networks.detectors.parts.boxes import centres, iou, to_distances
from mamip.networks.detectors.parts.locations import Locations

BACKGROUND, IGNORED = -1, -2


class Positives:
    """These are a batch's locations that have a box. `tensor[positives.mask]` lists them in the order of `boxes`."""

    def __init__(self, owners: Sequence[Tensor], boxes: Sequence[Tensor]) -> None:
        self.owners = torch.stack(list(owners))
        self.mask = self.owners >= 0
        self.boxes = torch.cat([truth[index[index >= 0]] for truth, index in zip(boxes, owners)])
        self.locations = torch.nonzero(self.mask)[:, 1]
        self.count = self.mask.sum(1).clamp(min=1).sum()
        """Losses are divided by this count, in which a view without any positive counts as one."""

    def spread(self, values: Tensor) -> Tensor:
        """Give an (n, k) tensor with the values at the positive locations, and zero elsewhere."""
        return values.new_zeros(self.mask.shape).masked_scatter(self.mask, values)


def best_owner(merit: Tensor, eligible: Tensor) -> Tensor:
    """Give each location to the eligible box of the highest merit. Both arguments are (boxes, locations)."""
    if not len(merit):
        return torch.full(merit.shape[1:], BACKGROUND, device=merit.device)
    return torch.where(eligible.any(0), merit.masked_fill(~eligible, -torch.inf).argmax(0), BACKGROUND)


def inside(boxes: Tensor, points: Tensor, margin: float = 0.01) -> Tensor:
    return to_distances(boxes, points).amin(-1) > margin


def by_iou(boxes: Tensor, anchors: Tensor, high: float, low: float, least: float | None = None) -> Tensor:
    """Assign anchors by IoU: they are positive from `high` on, and background below `low`.

    Each box also takes its best anchors, if their IoU reaches `least`.
    """
    overlaps = iou(boxes[:, None], anchors)
    owners = best_owner(overlaps, overlaps >= high)
    if not overlaps.numel():
        return owners
    owners[(owners < 0) & (overlaps.amax(0) >= low)] = IGNORED
    if least is not None:
        best = (overlaps == overlaps.amax(1, keepdim=True)) & (overlaps >= least) & (overlaps > 0)
        last = best_owner(torch.arange(len(boxes), device=boxes.device)[:, None].expand_as(best).float(), best)
        owners = torch.where(last >= 0, last, owners)
    return owners


def lowest_by_level(costs: Tensor, locations: Locations, count: int = 9) -> Tensor:
    """Give the indices of each box's `count` cheapest locations on every level, from (boxes, locations) costs."""
    chosen, start = [], 0
    for level_costs in costs.split(locations.counts, 1):
        chosen.append(start + level_costs.topk(min(count, level_costs.shape[1]), largest=False).indices)
        start += level_costs.shape[1]
    return torch.cat(chosen, 1)


def adaptively(boxes: Tensor, locations: Locations, merit: Tensor | None = None) -> Tensor:
    """Assign as ATSS does: a box takes those of its nearest locations inside it whose merit is well above their mean.

    That means by one standard deviation. The merit (boxes, locations) is the anchor's IoU unless it is given.
    """
    merit = iou(boxes[:, None], locations.anchors) if merit is None else merit
    eligible = torch.zeros_like(merit, dtype=torch.bool)
    if len(boxes):
        near = lowest_by_level((centres(boxes)[:, None] - locations.points).square().sum(-1), locations)
        near_merit = merit.gather(1, near)
        good = near_merit >= near_merit.mean(1, keepdim=True) + near_merit.std(1, keepdim=True)
        eligible.scatter_(1, near, good & inside(boxes[:, None], locations.points[near]))
    return best_owner(merit, eligible)


def sample(owners: Tensor, count: int, share: float) -> tuple[Tensor, Tensor]:
    """Draw the indices of positives, at most a `share` of `count`, and of background to make up the rest."""

    def some(mask: Tensor, most: int) -> Tensor:
        indices = torch.nonzero(mask)[:, 0]
        return indices if len(indices) <= most else indices[torch.randperm(len(indices), device=mask.device)[:most]]

    positive = some(owners >= 0, int(count * share))
    return positive, some(owners == BACKGROUND, count - len(positive))
