"""Rules that say which box each site should find. Their result, the owners, holds a box's index for each site."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mamip.networks.detectors.parts.boxes import centres, iou, to_distances
from mamip.networks.detectors.parts.sites import Sites

BACKGROUND, IGNORED = -1, -2


class Positives:
    """The sites of a batch that have a box. `tensor[positives.mask]` lists them in the order of `boxes`."""

    def __init__(self, owners: Sequence[Tensor], boxes: Sequence[Tensor]) -> None:
        self.owners = torch.stack(list(owners))
        self.mask = self.owners >= 0
        self.boxes = torch.cat([own[index[index >= 0]] for own, index in zip(boxes, owners)])
        self.sites = torch.nonzero(self.mask)[:, 1]
        self.count = self.mask.sum(1).clamp(min=1).sum()
        """What losses are divided by: a view without any counts as one."""

    def spread(self, values: Tensor) -> Tensor:
        """(n, k): the values at the positive sites, and zero elsewhere."""
        return values.new_zeros(self.mask.shape).masked_scatter(self.mask, values)


def best_owner(merit: Tensor, eligible: Tensor) -> Tensor:
    """From (boxes, sites): each site goes to the eligible box of the highest merit."""
    if not len(merit):
        return torch.full(merit.shape[1:], BACKGROUND, device=merit.device)
    return torch.where(eligible.any(0), merit.masked_fill(~eligible, -torch.inf).argmax(0), BACKGROUND)


def inside(boxes: Tensor, points: Tensor, margin: float = 0.01) -> Tensor:
    return to_distances(boxes, points).amin(-1) > margin


def by_iou(boxes: Tensor, anchors: Tensor, high: float, low: float, least: float | None = None) -> Tensor:
    """Positive from an IoU of `high`, background below `low`. Each box also takes its best anchors, from `least`."""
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


def lowest_by_level(costs: Tensor, sites: Sites, count: int = 9) -> Tensor:
    """From (boxes, sites): the indices of each box's `count` cheapest sites on every level."""
    chosen, start = [], 0
    for own in costs.split(sites.counts, 1):
        chosen.append(start + own.topk(min(count, own.shape[1]), largest=False).indices)
        start += own.shape[1]
    return torch.cat(chosen, 1)


def adaptively(boxes: Tensor, sites: Sites, merit: Tensor | None = None) -> Tensor:
    """ATSS: of a box's nearest sites, those inside it whose merit is a standard deviation above their mean.

    The merit (boxes, sites) is the anchor's IoU unless it is given.
    """
    merit = iou(boxes[:, None], sites.anchors) if merit is None else merit
    eligible = torch.zeros_like(merit, dtype=torch.bool)
    if len(boxes):
        near = lowest_by_level((centres(boxes)[:, None] - sites.points).square().sum(-1), sites)
        own = merit.gather(1, near)
        good = own >= own.mean(1, keepdim=True) + own.std(1, keepdim=True)
        eligible.scatter_(1, near, good & inside(boxes[:, None], sites.points[near]))
    return best_owner(merit, eligible)


def sample(owners: Tensor, count: int, share: float) -> tuple[Tensor, Tensor]:
    """The indices of random positives, at most a `share` of `count`, and of random background to make up the rest."""

    def some(mask: Tensor, most: int) -> Tensor:
        indices = torch.nonzero(mask)[:, 0]
        return indices if len(indices) <= most else indices[torch.randperm(len(indices), device=mask.device)[:most]]

    positive = some(owners >= 0, int(count * share))
    return positive, some(owners == BACKGROUND, count - len(positive))
