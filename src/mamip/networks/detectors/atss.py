"""ATSS (Zhang et al. 2020) has one anchor a cell, and gives each box an IoU threshold from its nearest anchors."""

from typing import ClassVar

from torch import Tensor

from mamip.networks.detectors.parts.assignment import Positives, adaptively
from mamip.networks.detectors.parts.base import Options, Terms
from mamip.networks.detectors.parts.boxes import centreness, from_deltas, giou
from mamip.networks.detectors.parts.dense import COCO, PAPER, SMALL, DenseDetector, Outputs
from mamip.networks.detectors.parts.layers import RARE, gains, predictor, tower
from mamip.networks.detectors.parts.locations import Locations
from mamip.networks.detectors.parts.losses import cross_entropy, focal, weighted_mean

UNITS = (0.1, 0.1, 0.2, 0.2)


class ATSS(DenseDetector):
    """This is the ATSS detector. PAA and DDOD keep its head, and give the output "quality" another meaning."""

    name = "atss"
    paper: ClassVar = PAPER | {"backbone": "resnet101", "scale": 3}
    small: ClassVar = SMALL | {"scale": 2.5}
    coco: ClassVar = COCO | {"scale": 8}
    deformable: ClassVar[dict[int, int]] = {}

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.score_tower = tower(self.width, self.depth, self.groups, self.deformable)
        self.box_tower = tower(self.width, self.depth, self.groups, self.deformable)
        self.score = predictor(self.width, 1, RARE)
        self.box, self.quality = predictor(self.width, 4), predictor(self.width, 1)
        self.gains = gains(len(self.levels))

    def head(self, maps: Tensor, index: int) -> Outputs:
        score, shape = self.score(self.score_tower(maps)), self.box_tower(maps)
        return {"score": score, "box": self.box(shape) * self.gains[index], "quality": self.quality(shape)}

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        return from_deltas(outputs["box"], locations.anchors, UNITS)

    def confidence(self, outputs: Outputs) -> Tensor:
        return (outputs["score"].sigmoid() * outputs["quality"].sigmoid())[..., 0]

    def decode_positives(self, outputs: Outputs, locations: Locations, positives: Positives) -> Tensor:
        return from_deltas(outputs["box"][positives.mask], locations.anchors[positives.locations], UNITS)

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        positives = Positives([adaptively(truth, locations) for truth in boxes], boxes)
        central = centreness(positives.boxes, locations.points[positives.locations])
        misfit = 1 - giou(self.decode_positives(outputs, locations, positives), positives.boxes)
        return {
            "score": focal(outputs["score"][..., 0], positives.mask).sum() / positives.count,
            "box": 2 * weighted_mean(misfit, central),
            "quality": cross_entropy(outputs["quality"][positives.mask][:, 0], central).sum() / positives.count,
        }
