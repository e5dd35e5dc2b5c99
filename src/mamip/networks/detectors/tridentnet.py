"""In TridentNet (Li et al. 2019), one stage's weights learn at three dilations, and predict at the middle one."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.backbones import Stages
from mamip.networks.detectors.parts.base import Options
from mamip.networks.detectors.parts.deformable import DeformableConv
from mamip.networks.detectors.parts.rcnn import COCO, REGIONS, RegionDetector, RegionHead
from mamip.networks.detectors.parts.regions import Proposer, pool
from mamip.plumbing.errors import Misuse

DILATIONS = (1, 2, 3)


class _TridentConv(nn.Module):
    """This layer splits its batch into as many branches as it has dilations, and runs the same weights on each."""

    def __init__(self, inner: nn.Conv2d | DeformableConv) -> None:
        super().__init__()
        self.inner = inner
        self.dilations: tuple[int, ...] = DILATIONS

    def forward(self, maps: Tensor) -> Tensor:
        branches = maps.chunk(len(self.dilations)) if len(self.dilations) > 1 else (maps,)
        return torch.cat([self._branch(*branch) for branch in zip(branches, self.dilations)])

    def _branch(self, maps: Tensor, dilation: int) -> Tensor:
        if isinstance(self.inner, DeformableConv):
            return self.inner(maps, dilation)
        return F.conv2d(maps, self.inner.weight, None, self.inner.stride, dilation, dilation, self.inner.groups)


class _Trident(Stages):
    """The stage of level `top` is the trident. The stage after it runs on each region, not on the image."""

    def __init__(self, name: str, top: int, level: int) -> None:
        super().__init__(name, [top, top + 1])
        if level not in (top - 1, top):
            raise Misuse(f"TridentNet's level must be {top - 1} or {top}, not {level}.")
        self.top, self.size_multiple = top, 2**top
        for unit in self.units(top):
            unit.conv2 = _TridentConv(unit.conv2)
        for module in self.body.get_submodule(f"layer{top - 1}").modules() if level < top else ():
            if isinstance(module, DeformableConv):
                module.stride = 1
            elif isinstance(module, nn.Conv2d):
                module.stride = (1, 1)
            elif isinstance(module, nn.AvgPool2d):
                raise Misuse(f"TridentNet cannot take the stride out of {name}. Choose a plain ResNet or ResNeXt.")

    def branches(self, images: Tensor, dilations: tuple[int, ...]) -> Tensor:
        *trunk, trident, _ = self.body.children()
        for module in trident.modules():
            if isinstance(module, _TridentConv):
                module.dilations = dilations
        maps = self.colour(images)
        for stage in trunk:
            maps = stage(maps)
        return trident(torch.cat([maps] * len(dilations)))

    def tail(self, pooled: Tensor) -> Tensor:
        return self.body.get_submodule(f"layer{self.top}")(pooled).mean((2, 3))

    def adopt(self, weights: dict[str, Tensor]) -> None:
        stage = f"layer{self.top - 1}."
        super().adopt(
            {k.replace(".conv2.", ".conv2.inner.") if k.startswith(stage) else k: v for k, v in weights.items()}
        )


class TridentNet(RegionDetector):
    """This is the fast form, in which every branch learns every box. It has no pyramid: its one map is at `level`."""

    name = "tridentnet"
    paper: ClassVar = REGIONS | {"backbone": "resnet101+dcn", "top": 4, "level": 3, "pooled": 14, "region_samples": 128}
    paper |= {"scales": [0.75, 1.5, 3, 6, 12], "training_proposals": [12000, 500], "proposals": [6000, 1000]}
    paper |= {"adds_truth": False}
    small: ClassVar = {"backbone": "slim", "top": 3, "level": 2, "pooled": 4, "scales": [1.5]}
    small |= {"region_samples": 24, "training_proposals": [100, 48], "proposals": [400, 200], "nms_iou": 0.15}
    coco: ClassVar = COCO | {"backbone": "resnet50+caffe", "level": 4, "scales": [2, 4, 8, 16, 32]}
    positive_share = 0.5
    backbone: _Trident

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.backbone = _Trident(options["backbone"], options["top"], options["level"])
        self.proposer = Proposer(self.backbone.widths[0], [options["level"]], options, beta=0, within=False)
        self.heads = nn.ModuleList([RegionHead(self.backbone.widths[1])])

    def maps(self, images: Tensor, learning: bool) -> list[Tensor]:
        return [self.backbone.branches(images, DILATIONS if learning else DILATIONS[1:2])]

    def describe(self, maps: list[Tensor], regions: list[Tensor]) -> Tensor:
        return self.backbone.tail(pool(maps, [self.options["level"]], regions, self.options["pooled"]))
