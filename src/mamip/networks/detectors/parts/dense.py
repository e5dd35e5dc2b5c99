"""A single-stage detector is a backbone, a pyramid, and one head that slides over every level."""

from typing import ClassVar

import torch
from torch import Tensor

from mamip.networks.detectors.parts.backbones import Stages
from mamip.networks.detectors.parts.base import BoxDetector, Found, Options, Terms
from mamip.networks.detectors.parts.locations import Locations, anchor_shapes, in_a_row, lay_out
from mamip.networks.detectors.parts.pyramid import Above, Pyramid

Outputs = dict[str, Tensor]

PAPER: Options = {"levels": [2, 3, 4, 5, 6], "top": 5, "width": 256, "depth": 4, "groups": 32, "min_side": 4.5}
SMALL: Options = {"backbone": "slim", "levels": [1, 2, 3], "top": 4, "width": 16, "depth": 1, "groups": 0}
SMALL |= {"min_side": 2.5}
COARSE: Options = SMALL | {"levels": [2, 3, 4], "width": 24, "min_side": 4.5}
"""These options are for heads that cost a CPU too much at a stride of 2."""
COCO: Options = {"levels": [3, 4, 5, 6, 7], "min_side": 0}


class DenseDetector(BoxDetector):
    """A subclass gives `head`, `decode` and `terms`. `scale` among its options is an anchor's side, in strides."""

    nms_iou: float | None = 0.6
    above: ClassVar[Above] = "output"
    octave: ClassVar[tuple[float, ...]] = (1,)
    ratios: ClassVar[tuple[float, ...]] = (1,)
    shift: ClassVar[float] = 0
    normed_pyramid: ClassVar[bool] = False

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.levels: list[int] = options["levels"]
        self.width, self.depth, self.groups = options["width"], options["depth"], options["groups"]
        self.shapes = anchor_shapes([options["scale"] * step for step in self.octave], self.ratios)
        self.backbone = Stages(options["backbone"], range(self.levels[0], options["top"] + 1))
        groups = self.groups * self.normed_pyramid
        self.pyramid = Pyramid(self.backbone.widths, self.levels, self.width, self.above, groups)

    def head(self, maps: Tensor, index: int) -> Outputs:
        """Give the head's named maps for the level at `index`. One of them, "score", is a logit."""
        raise NotImplementedError

    def decode(self, outputs: Outputs, locations: Locations) -> Tensor:
        """Give the box that each location predicts, as (n, k, 4)."""
        raise NotImplementedError

    def confidence(self, outputs: Outputs) -> Tensor:
        """Give each location's score from 0 to 1, as (n, k)."""
        return outputs["score"][..., 0].sigmoid()

    def terms(self, outputs: Outputs, locations: Locations, boxes: list[Tensor]) -> Terms:
        raise NotImplementedError

    def outputs(self, images: Tensor) -> tuple[Outputs, Locations]:
        """Give the head's outputs, each (n, k, c), and the k locations that they belong to."""
        maps = self.pyramid(self.backbone(images))
        heads = [self.head(level, index) for index, level in enumerate(maps)]
        outputs = {key: in_a_row([head[key] for head in heads], len(self.shapes)) for key in heads[0]}
        return outputs, lay_out(maps, self.levels, self.shapes, self.shift)

    def _loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        outputs, locations = self.outputs(images)
        with torch.autocast(images.device.type, enabled=False):
            return self.terms(outputs, locations, boxes)

    def _candidates(self, images: Tensor) -> list[Found]:
        outputs, locations = self.outputs(images)
        return list(zip(self.decode(outputs, locations), self.confidence(outputs)))
