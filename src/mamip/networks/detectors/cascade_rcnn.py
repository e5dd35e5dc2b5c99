"""Cascade R-CNN (Cai and Vasconcelos 2018) has three heads in a row, each stricter than the one that feeds it."""

from typing import ClassVar

from mamip.networks.detectors.parts.base import Options
from mamip.networks.detectors.parts.rcnn import COCO, PAPER, REGIONS, SMALL, PyramidRCNN, Stage


class CascadeRCNN(PyramidRCNN):
    name = "cascade-rcnn"
    paper: ClassVar = PAPER | REGIONS | {"backbone": "resnet50", "training_proposals": [2000, 2000]}
    small: ClassVar = SMALL | {"backbone": "slim"}
    coco: ClassVar = COCO
    stages = (
        Stage(0.5, (0.1, 0.1, 0.2, 0.2), 1),
        Stage(0.6, (0.05, 0.05, 0.1, 0.1), 0.5),
        Stage(0.7, (0.033, 0.033, 0.067, 0.067), 0.25),
    )
    beta = 1

    def __init__(self, options: Options) -> None:
        super().__init__(options, proposal_beta=1 / 9, within=True)
