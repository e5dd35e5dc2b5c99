"""DDOD (Chen et al. 2021) gives scoring and regression separate positives, features and weights for each level."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.atss import ATSS
from mamip.networks.detectors.parts.assignment import Positives, adaptively
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import giou, iou
from mamip.networks.detectors.parts.dense import PAPER, SMALL, Outputs
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import cross_entropy, focal


class DDOD(ATSS):
    name = "ddod"
    paper: ClassVar = PAPER | {"backbone": "resnet50", "scale": 3}
    small: ClassVar = SMALL | {"width": 12, "scale": 2.5}
    deformable: ClassVar = {0: 1}
    seen: Tensor

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.register_buffer("seen", torch.zeros(len(self.levels), dtype=torch.long), persistent=False)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        with torch.no_grad():
            chances, found = outputs["score"][..., 0].sigmoid(), self.decode(outputs, locations)
            overlaps = [iou(truth[:, None], ours) for truth, ours in zip(boxes, found)]

        def assign(share: float) -> tuple[Positives, Tensor]:
            merits = (chance ** (1 - share) * overlap**share for chance, overlap in zip(chances, overlaps))
            positives = Positives([adaptively(truth, locations, merit) for truth, merit in zip(boxes, merits)], boxes)
            return positives, self._balance(locations.levels[positives.locations])[locations.levels] / positives.count

        (scored, score_weight), (regressed, box_weight) = assign(0.8), assign(0.5)
        ours, weight = self.decode_positives(outputs, locations, regressed), box_weight[regressed.locations]
        quality = cross_entropy(outputs["quality"][regressed.mask][:, 0], iou(ours.detach(), regressed.boxes))
        return {
            "score": (focal(outputs["score"][..., 0], scored.mask) * score_weight).sum(),
            "box": 2 * ((1 - giou(ours, regressed.boxes)) * weight).sum(),
            "quality": (quality * weight).sum(),
        }

    def _balance(self, levels: Tensor) -> Tensor:
        """Weigh the levels from 1, for the one with the most positives so far, to 2, for that with the fewest."""
        seen = self.seen + torch.bincount(levels, minlength=len(self.levels))
        if self.training:
            self.seen = seen
        return 2 - (seen - seen.min()) / (seen.max() - seen.min()).clamp(min=1)
