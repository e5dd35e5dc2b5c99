"""This module pairs predicted lesions with reference lesions, one to one."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import Region

Rule = Literal["overlap", "iou", "hottest"]


class Overlap(NamedTuple):
    """An overlap names a predicted and a reference lesion, and counts the voxels that they share."""

    predicted: int
    reference: int
    shared_voxels: int


@dataclass(frozen=True)
class Matching:
    """A matching is the rule that says when a predicted lesion may count as a reference lesion."""

    rule: Rule = "overlap"
    min_iou: float = 0.1

    def describe(self) -> str:
        condition = {
            "overlap": "that share a voxel",
            "iou": f"with an IoU of at least {self.min_iou:g}",
            "hottest": "where the prediction holds the reference's hottest voxel",
        }[self.rule]
        return f"one-to-one matching of lesions {condition}, the largest overlap first"

    def eligible(
        self, predicted: dict[int, Region], reference: dict[int, Region], pet: Image | None = None
    ) -> list[Overlap]:
        """List the pairs of lesions that the rule admits, with the largest overlap first.

        The predicted lesions must not overlap each other, and neither must the reference lesions.
        """
        if not predicted or not reference:
            return []
        sides = [
            (
                np.concatenate([region.flat for region in side.values()]),
                np.repeat(list(side), [len(voxels) for voxels in side.values()]),
            )
            for side in (predicted, reference)
        ]
        _, ours, theirs = np.intersect1d(sides[0][0], sides[1][0], assume_unique=True, return_indices=True)
        shared = Counter(zip(sides[0][1][ours].tolist(), sides[1][1][theirs].tolist()))
        pairs = []
        for (p, r), count in sorted(shared.items(), key=lambda item: (-item[1], item[0])):
            if self.rule == "iou" and count / (len(predicted[p]) + len(reference[r]) - count) < self.min_iou:
                continue
            if self.rule == "hottest":
                assert pet is not None
                if not predicted[p].holds(reference[r].flat[pet.at(reference[r].voxels).argmax()]):
                    continue
            pairs.append(Overlap(p, r, count))
        return pairs


def match(eligible: list[Overlap]) -> dict[int, tuple[int, int]]:
    """Map each matched prediction to its reference lesion and the number of voxels that they share."""
    matched: dict[int, tuple[int, int]] = {}
    taken = set()
    for p, r, count in eligible:
        if p not in matched and r not in taken:
            matched[p] = r, count
            taken.add(r)
    return matched


def detection_scores(tp: int, fp: int, fn: int) -> dict[str, float | None]:
    def ratio(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    return {"precision": ratio(tp, tp + fp), "recall": ratio(tp, tp + fn), "f1": ratio(2 * tp, 2 * tp + fp + fn)}
