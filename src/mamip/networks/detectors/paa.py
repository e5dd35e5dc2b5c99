"""PAA (Kim and Lee 2020) splits each box's anchors by a mixture of two Gaussians of their loss, and votes on boxes."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from mamip.networks.detectors.atss import ATSS
from mamip.networks.detectors.parts.assignment import BACKGROUND, Positives, by_iou, lowest_by_level
from mamip.networks.detectors.parts.base import Found, Terms
from mamip.networks.detectors.parts.boxes import giou, iou
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, Outputs
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import cross_entropy, focal, weighted_mean

FLOOR = 0.02
"""A candidate needs this class score. Otherwise the square root would lift the whole background over min_score."""


class PAA(ATSS):
    name = "paa"
    paper: ClassVar = PAPER | {"backbone": "resnet101+dcn", "scale": 2, "min_side": 0}
    small: ClassVar = SMALL | {"scale": 2.5, "min_side": 0}
    coco: ClassVar = COCO | {"backbone": "resnet101", "scale": 8}

    def confidence(self, outputs: Outputs) -> Tensor:
        return super().confidence(outputs).sqrt() * (outputs["score"][..., 0].sigmoid() > FLOOR)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        logits = outputs["score"][..., 0]
        with torch.no_grad():
            owners = [_assign(*image, locations) for image in zip(boxes, logits, self.decode(outputs, locations))]
        positives = Positives(owners, boxes)
        found, count = self.decode_positives(outputs, locations, positives), len(positives.boxes)
        overlap = iou(found.detach(), positives.boxes)
        return {
            "score": focal(logits, positives.mask).sum() / max(count, len(boxes)),
            "box": 1.3 * weighted_mean(1 - giou(found, positives.boxes), overlap.clamp(min=1e-12), 1e-7),
            "quality": 0.5 * cross_entropy(outputs["quality"][positives.mask][:, 0], overlap).sum() / max(count, 1),
        }

    def _suppress(self, boxes: Tensor, scores: Tensor) -> Found:
        """Each box that NMS keeps moves to the mean of the candidates, weighted by score and by IoU with it."""
        kept, kept_scores = super()._suppress(boxes, scores)
        voted = []
        for some in (kept,) if torch.jit.is_tracing() else kept.split(128):
            overlap = iou(some[:, None], boxes)
            votes = (-((1 - overlap) ** 2) / 0.025).exp() * scores * (overlap > 0.01)
            with torch.autocast(boxes.device.type, enabled=False):
                voted.append(votes @ boxes / votes.sum(1, keepdim=True))
        return torch.cat(voted), kept_scores


def _assign(boxes: Tensor, logits: Tensor, found: Tensor, locations: Locations) -> Tensor:
    loose = by_iou(boxes, locations.anchors, 0.1, 0.1, 0)
    near = torch.nonzero(loose >= 0)[:, 0]
    losses = logits.new_full((len(boxes), len(logits)), torch.inf)
    misfit = 1.3 * (1 - giou(found[near], boxes[loose[near]]))
    losses[loose[near], near] = focal(logits[near], torch.ones_like(near)) + misfit
    candidates = lowest_by_level(losses, locations)
    ranked, order = losses.gather(1, candidates).sort()
    owners = torch.full_like(loose, BACKGROUND)
    for index, (box_losses, indices) in enumerate(zip(ranked.cpu().double().numpy(), candidates.gather(1, order))):
        owners[indices[low_mode(box_losses[np.isfinite(box_losses)]).tolist()]] = index
    return owners


def low_mode(losses: np.ndarray) -> np.ndarray:
    """Fit two Gaussians to sorted losses, and give the indices of the lower one's members, up to the likeliest."""
    if len(losses) < 2:
        return np.arange(len(losses))
    mean, variance, weight = losses[[0, -1], None], np.ones((2, 1)), np.full((2, 1), 0.5)
    likelihoods = [-np.inf]
    while True:
        joint = np.log(weight) - (np.log(2 * np.pi * variance) + (losses - mean) ** 2 / variance) / 2
        density = np.logaddexp(*joint)
        if len(likelihoods) > 100 or (len(likelihoods) > 1 and abs(likelihoods[-1] - likelihoods[-2]) < 1e-3):
            break
        likelihoods.append(density.mean())
        share = np.exp(joint - density)
        mass = share.sum(1, keepdims=True) + 1e-14
        mean, weight = share @ losses[:, None] / mass, mass / len(losses)
        variance = (share * (losses - mean) ** 2).sum(1, keepdims=True) / mass + 1e-6
    members = np.flatnonzero(joint[0] >= joint[1])
    return members[: density[members].argmax() + 1] if len(members) else members
