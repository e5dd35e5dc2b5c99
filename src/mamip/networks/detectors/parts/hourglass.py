"""These are stacked hourglasses (Newell et al. 2016), in the form that CornerNet gave them (Law and Deng 2018)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock

from mamip.networks.detectors.parts.backbones import Backbone
from mamip.networks.detectors.parts.layers import normed

SHAPES = {
    "hourglass104": ((256, 256, 384, 384, 384, 512), (2, 2, 2, 2, 2, 4), 2),
    "hourglass-slim": ((16, 24, 32), (1, 1, 1), 1),
}
"""Each shape gives the widths and the numbers of residual units from the outside in, and the number of hourglasses."""


def _unit(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    if inputs == outputs and stride == 1:
        return BasicBlock(inputs, outputs)
    bypass = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
    return BasicBlock(inputs, outputs, stride, bypass)


def _units(width: int, count: int) -> list[nn.Module]:
    return [_unit(width, width) for _ in range(count)]


class _Hourglass(nn.Module):
    def __init__(self, widths: Sequence[int], counts: Sequence[int]) -> None:
        super().__init__()
        (outer, inner), count = widths[:2], counts[0]
        self.skip = nn.Sequential(*_units(outer, count))
        self.down = nn.Sequential(_unit(outer, inner, 2), *_units(inner, count - 1))
        self.middle = (
            _Hourglass(widths[1:], counts[1:]) if len(widths) > 2 else nn.Sequential(*_units(inner, counts[1]))
        )
        self.up = nn.Sequential(*_units(inner, count - 1), _unit(inner, outer))

    def forward(self, maps: Tensor) -> Tensor:
        return self.skip(maps) + F.interpolate(self.up(self.middle(self.down(maps))), maps.shape[2:])


class Hourglasses(Backbone):
    """This backbone gives a map for each hourglass, all at one level, which is 1 or 2."""

    def __init__(self, name: str, level: int) -> None:
        super().__init__(name)
        widths, counts, stacks = SHAPES[name]
        width = widths[0]
        self.widths, self.size_multiple = [width] * stacks, min(32, 2 ** (level + len(widths) - 1))
        self.stem = nn.Sequential(normed(3, width // 2, 7, 2), nn.Sequential(_unit(width // 2, width, level)))
        self.hourglasses = nn.ModuleList(_Hourglass(widths, counts) for _ in range(stacks))
        self.outputs = nn.ModuleList(normed(width, width) for _ in range(stacks))
        self.carry_input = nn.ModuleList(normed(width, width, 1, relu=False) for _ in range(stacks - 1))
        self.carry_output = nn.ModuleList(normed(width, width, 1, relu=False) for _ in range(stacks - 1))
        self.between = nn.ModuleList(_units(width, stacks - 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps, results = self.stem(self.colour(images)), []
        for at, (hourglass, output) in enumerate(zip(self.hourglasses, self.outputs)):
            results.append(output(hourglass(maps)))
            if at < len(self.between):
                maps = self.between[at]((self.carry_input[at](maps) + self.carry_output[at](results[-1])).relu())
        return results
