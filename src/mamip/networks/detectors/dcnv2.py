"""Deformable ConvNets v2 (Zhu et al. 2019) is Faster R-CNN on a backbone that learns where its taps read."""

from typing import ClassVar

from mamip.networks.detectors.parts.base import Options
from mamip.networks.detectors.parts.rcnn import COCO, PAPER, REGIONS, SMALL, PyramidRCNN


class DCNv2(PyramidRCNN):
    name = "dcnv2"
    paper: ClassVar = PAPER | REGIONS | {"backbone": "resnet101+dcn2"}
    small: ClassVar = SMALL | {"backbone": "slim+dcn2"}
    coco: ClassVar = COCO | {"backbone": "resnet50+dcn2"}

    def __init__(self, options: Options) -> None:
        if "+dcn" not in options["backbone"]:  # Without it, this would be plain Faster R-CNN.
            options["backbone"] += "+dcn2"
        super().__init__(options)
