"""A backbone is any of timm's that gives feature maps, or a slim one for CPUs. Level k has a stride of 2^k pixels."""

import os
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from mamip.networks.detectors.parts.deformable import DeformableConv
from mamip.networks.detectors.parts.layers import normed
from mamip.plumbing.errors import Misuse, Refusal, one_line
from mamip.plumbing.progress import say

DEFORMABLE = {"dcn": (1, 3), "dcn2": (2, 3), "dcn-c4": (1, 4)}
"""Each suffix of a backbone's name gives a version of deformable convolution, and the first level that has it."""
SLIM_WIDTHS = (12, 24, 32, 48, 64)


class Backbone(nn.Module):
    """A backbone turns grey images from 0 to 1 into a list of feature maps, whose channels are `widths`."""

    widths: list[int]
    size_multiple: int
    mean: Tensor
    spread: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.frozen = name, False
        self._expect((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

    def _expect(self, mean: Sequence[float], spread: Sequence[float]) -> None:
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("spread", torch.tensor(spread)[:, None, None], persistent=False)

    def colour(self, images: Tensor) -> Tensor:
        """Turn grey images into normalised colour images. A second channel, the CT, replaces the last colour."""
        images = images[:, [0, 0, 1]] if images.shape[1] == 2 else images
        return ((images - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)

    @property
    def is_slim(self) -> bool:
        return "slim" in self.name

    def load_imagenet(self) -> bool:
        """Load the ImageNet weights, and tell whether there were any."""
        say(f"The backbone {self.name} has no ImageNet weights: it starts from random ones.")
        return False

    def freeze(self) -> None:
        self.frozen = True

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules() if self.frozen else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self


class _SlimBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)

    def forward(self, maps: Tensor) -> Tensor:
        return (maps + self.bn2(self.conv2(maps))).relu()


def _slim(top: int) -> nn.Sequential:
    """Build a strided convolution and a residual one at each level, named as in a ResNet."""
    stages: OrderedDict[str, nn.Module] = OrderedDict(stem=normed(3, SLIM_WIDTHS[0], stride=2))
    for index in range(1, top):
        narrow, wide = SLIM_WIDTHS[index - 1 : index + 1]
        stages[f"layer{index}"] = nn.Sequential(normed(narrow, wide, stride=2), _SlimBlock(wide))
    return nn.Sequential(stages)


class Stages(Backbone):
    """This backbone is `slim` or one of timm's. A ResNet or `slim` may have suffixes, as in `resnet101+dcn2`."""

    def __init__(self, name: str, levels: Sequence[int]) -> None:
        super().__init__(name)
        self.base, *self.suffixes = name.split("+")
        self.levels, self.size_multiple = list(levels), 2 ** max(levels)
        self.body: Any
        if self.base == "slim":
            self.body, self.widths = _slim(max(levels)), [SLIM_WIDTHS[level - 1] for level in levels]
        else:
            self.body = self._timm(pretrained=False)
            self.widths = list(self.body.feature_info.channels())
            self._expect(self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"])
        for suffix in self.suffixes:
            if suffix == "caffe":
                self._as_in_caffe()
            elif suffix in DEFORMABLE:
                version, first = DEFORMABLE[suffix]
                for unit in (unit for level in range(first, max(levels) + 1) for unit in self.units(level)):
                    unit.conv2 = DeformableConv(unit.conv2, modulated=version == 2)
            else:
                raise Misuse(f"A backbone's name may end in +caffe, +{', +'.join(DEFORMABLE)}, but not in +{suffix}.")

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.colour(images)
        if self.base != "slim":
            return self.body(maps)
        results = []
        for stage in self.body:
            results.append(maps := stage(maps))
        return [results[level - 1] for level in self.levels]

    def units(self, level: int) -> list[Any]:
        """Give the residual units of a level, each of which has a 3 by 3 `conv2`."""
        units = [unit for unit in getattr(self.body, f"layer{level - 1}", ()) if hasattr(unit, "conv2")]
        if not units or not all(isinstance(unit.conv2, nn.Conv2d | DeformableConv) for unit in units):
            raise Misuse(f"The backbone {self.name} cannot be used like this: choose a ResNet, a ResNeXt or slim.")
        return units

    def _as_in_caffe(self) -> None:
        """Caffe's ResNets stride in a unit's first convolution, and take blue, green and red in 0..255."""
        self._expect((103.53 / 255, 116.28 / 255, 123.675 / 255), (1 / 255,) * 3)
        for level in range(3, max(self.levels) + 1):
            stride_first(self.units(level)[0])

    def _timm(self, pretrained: bool) -> Any:
        with warnings.catch_warnings():  # timm uses a deprecated part of TorchScript as it loads.
            warnings.simplefilter("ignore", FutureWarning)
            import timm

        if (
            not timm.is_model(self.base)
            or ":" in self.base
            or ("." in self.base and not timm.list_pretrained(self.base))
        ):
            raise Misuse(f"There is no backbone called {self.base}. Choose slim or one of timm's, such as resnet50.")
        try:
            with torch.device("meta"):
                probe: Any = timm.create_model(self.base, features_only=True)
            strides = probe.feature_info.reduction()
            indices = [strides.index(2**level) for level in self.levels]
        except (RuntimeError, ValueError) as error:
            wanted = ", ".join(str(2**level) for level in self.levels)
            raise Misuse(f"The backbone {self.base} gives no maps at strides {wanted}. Choose another.") from error
        if getattr(probe, "output_fmt", "NCHW") != "NCHW":
            raise Misuse(f"The backbone {self.base} is not convolutional. Choose one that is, such as resnet50.")
        return timm.create_model(self.base, pretrained=pretrained, features_only=True, out_indices=indices)

    def load_imagenet(self) -> bool:
        source = self.base != "slim" and "caffe" not in self.suffixes and self.body.pretrained_cfg.get("hf_hub_id")
        if not source:
            return super().load_imagenet()
        offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
        where = "the local cache, as HF_HUB_OFFLINE is set" if offline else "Hugging Face, unless they are in its cache"
        say(f"Taking the ImageNet weights {source} from {where}.")
        try:
            weights = self._timm(pretrained=True).state_dict()
        except Exception as error:
            raise Refusal(
                f"The ImageNet weights {source} could not be had ({one_line(error)[:200]}). "
                f"{'Unset HF_HUB_OFFLINE' if offline else 'Check the connection'}, or start from a checkpoint."
            ) from error
        self.adopt(weights)
        return True

    def adopt(self, weights: dict[str, Tensor]) -> None:
        """Take the weights of the plain network."""
        self.body.load_state_dict(weights, strict=False)
        for module in self.body.modules():
            if isinstance(module, DeformableConv) and module.modulated:
                module.weight.data *= 2  # The mask starts at one half.

    def freeze(self) -> None:
        super().freeze()
        for name in ("stem", "conv1", "bn1", "layer1"):
            getattr(self.body, name, nn.Identity()).requires_grad_(False)


def stride_first(unit: Any) -> None:
    """Move a bottleneck's stride from its 3 by 3 convolution to the 1 by 1 before it."""
    if not hasattr(unit, "conv3") or not isinstance(unit.conv2, nn.Conv2d):
        raise Misuse("+caffe is for ResNets with bottlenecks, such as resnet50, and comes before any other suffix.")
    unit.conv1.stride, unit.conv2.stride = unit.conv2.stride, (1, 1)
