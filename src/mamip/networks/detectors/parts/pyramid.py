"""This module holds the feature pyramid (Lin et al. 2017)."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.layers import block

Above = Literal["input", "output", "relu", "pool"]


class Pyramid(nn.Module):
    """A pyramid turns a backbone's maps, from the first of `levels` upwards, into maps of one width at each level.

    Layers are named by their level, so that weights carry over between pyramids that start at different ones. `above`
    says how the levels above the backbone's are made: by convolution of the backbone's last map ("input") or of the
    pyramid's ("output"; "relu" with a ReLU between two such), or by taking every other cell ("pool").
    """

    def __init__(self, widths: Sequence[int], levels: Sequence[int], width: int, above: Above, groups: int = 0) -> None:
        super().__init__()
        self.levels, self.above, self.top = list(levels), above, levels[0] + len(widths) - 1
        self.lateral, self.output = nn.ModuleDict(), nn.ModuleDict()
        for level, inputs in enumerate(widths, levels[0]):
            self.lateral[str(level)] = block(inputs, width, groups, kernel=1, relu=False)
        for level in levels:
            if level <= self.top or above != "pool":
                inputs = widths[-1] if above == "input" and level == self.top + 1 else width
                self.output[str(level)] = block(inputs, width, groups, stride=1 + (level > self.top), relu=False)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        merged = [lateral(features) for lateral, features in zip(self.lateral.values(), maps)]
        for index in reversed(range(len(merged) - 1)):
            merged[index] = merged[index] + F.interpolate(merged[index + 1], scale_factor=2.0)
        results = [self.output[str(level)](features) for level, features in zip(self.levels, merged)]
        for level in self.levels[len(results) :]:
            below = maps[-1] if self.above == "input" and level == self.top + 1 else results[-1]
            if self.above == "relu" and level > self.top + 1:
                below = below.relu()
            results.append(below[..., ::2, ::2] if self.above == "pool" else self.output[str(level)](below))
        return results
