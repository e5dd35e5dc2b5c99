"""The region-based detectors share the proposal network of Faster R-CNN (Ren et al. 2015), and pooling."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms, roi_align

from mamip.networks.detectors.parts.assignment import BACKGROUND, Positives, by_iou, sample
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import areas, clip, extent, from_deltas, sides, to_deltas
from mamip.networks.detectors.parts.layers import block, predictor
from mamip.networks.detectors.parts.locations import Locations, anchor_shapes, in_a_row, lay_out
from mamip.networks.detectors.parts.losses import cross_entropy

PLAIN_UNITS = (1, 1, 1, 1)


def pool(maps: Sequence[Tensor], levels: Sequence[int], boxes: Sequence[Tensor], size: int, samples: int = 0) -> Tensor:
    """Pool (k, c, size, size) features for all boxes. Those under 28 strides of the first level are read from it."""
    rois = torch.cat(
        [torch.cat([torch.full_like(regions[:, :1], at), regions.detach()], 1) for at, regions in enumerate(boxes)]
    )
    if len(maps) == 1:
        return roi_align(maps[0], rois, size, 2.0 ** -levels[0], samples, aligned=True)
    scale = areas(rois[:, 1:]).sqrt() / (14 * 2 ** levels[0])
    homes = (scale + 1e-6).log2().floor().clamp(0, len(maps) - 1)
    members = [torch.nonzero(homes == index)[:, 0] for index in range(len(maps))]
    pooled = [
        roi_align(features, rois[indices], size, 2.0**-level, samples, aligned=True)
        for features, level, indices in zip(maps, levels, members)
    ]
    return torch.cat(pooled).index_select(0, torch.cat(members).argsort())


class Proposer(nn.Module):
    """A proposer scores and moves anchors. `beta` sets the smooth L1 loss, and `within` ignores those over an edge."""

    def __init__(self, width: int, levels: Sequence[int], options: Options, beta: float, within: bool) -> None:
        super().__init__()
        self.levels, self.options, self.beta, self.within = levels, options, beta, within
        self.shapes = anchor_shapes(options["scales"], (0.5, 1, 2))
        self.conv = block(width, width)
        self.score, self.box = (predictor(width, count * len(self.shapes), kernel=1) for count in (1, 4))

    def forward(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, Locations]:
        """Give the logits (n, k), the deltas (n, k, 4), and the locations that they belong to."""
        hidden = [self.conv(level) for level in maps]
        logits, deltas = (
            in_a_row([last(level) for level in hidden], len(self.shapes)) for last in (self.score, self.box)
        )
        return logits[..., 0], deltas, lay_out(maps, self.levels, self.shapes)

    def terms(self, logits: Tensor, deltas: Tensor, locations: Locations, boxes: list[Tensor], images: Tensor) -> Terms:
        usable = (locations.anchors[:, :2] >= 0).all(1) & (locations.anchors[:, 2:] < extent(images)[2:]).all(1)
        indices = torch.nonzero(usable | (not self.within))[:, 0]
        anchors, drawn = locations.anchors[indices], torch.zeros_like(logits, dtype=torch.bool)
        owners, count = torch.full_like(logits, BACKGROUND, dtype=torch.long), 0
        for at, truth in enumerate(boxes):
            assigned = by_iou(truth, anchors, 0.7, 0.3, self.options["least_iou"])
            positive, negative = sample(assigned, self.options["anchor_samples"], 0.5)
            owners[at, indices[positive]] = assigned[positive]
            drawn[at, indices[torch.cat([positive, negative])]] = True
            count += max(1, len(positive)) + max(1, len(negative))
        positives = Positives(list(owners), boxes)
        wanted = to_deltas(positives.boxes, locations.anchors[positives.locations], PLAIN_UNITS)
        return {
            "proposal_score": cross_entropy(logits[drawn], positives.mask[drawn]).sum() / count,
            "proposal_box": F.smooth_l1_loss(deltas[positives.mask], wanted, beta=self.beta, reduction="sum") / count,
        }

    def propose(
        self, logits: Tensor, deltas: Tensor, locations: Locations, images: Tensor, limits: list[int]
    ) -> list[Tensor]:
        """Give each image's best boxes. The limits apply to each level before NMS, and to all levels after it."""
        proposals = []
        for image_logits, moves in zip(logits.detach(), deltas.detach()):
            boxes, scores, start = [], [], 0
            for count in locations.counts:
                best = start + image_logits[start : start + count].argsort(descending=True)[: limits[0]]
                found = clip(from_deltas(moves[best], locations.anchors[best], PLAIN_UNITS), images)
                size = sides(found)
                whole = torch.nonzero((size[:, 0] > 0) & (size[:, 1] > 0))[:, 0]
                keep = whole[nms(found[whole], image_logits[best][whole].sigmoid(), 0.7)]
                boxes.append(found[keep])
                scores.append(image_logits[best][keep])
                start = start + count
            proposals.append(torch.cat(boxes)[torch.cat(scores).argsort(descending=True)[: limits[1]]])
        return proposals
