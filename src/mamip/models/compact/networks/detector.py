"""The compact 2D detector: a small U-Net that marks lesions' centres, after Objects as Points (Zhou et al. 2019)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.models.compact.heat_map import STRIDE

_LEAST_SIGMA = 0.85


def _conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, dilation * ((kernel - 1) // 2), dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CompactNetwork(nn.Module):
    """It turns (n, channels, rows, columns) encoded MIPs into (n, 5, rows / 2, columns / 2).

    The five channels are the logit, the centre's offset and the logarithm of the size.
    """

    size_multiple = 16

    def __init__(self, channels: int = 2) -> None:
        super().__init__()
        self.channels = channels
        a, b, c, d = 16, 32, 48, 64
        self.down = nn.ModuleList(
            [
                nn.Sequential(_conv(channels, a, 2, kernel=4), _conv(a, a)),
                nn.Sequential(_conv(a, b, 2), _conv(b, b)),
                nn.Sequential(_conv(b, c, 2), _conv(c, c)),
                nn.Sequential(_conv(c, d, 2), _conv(d, d), _conv(d, d, dilation=2)),
            ]
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, slim, 1) for wide, slim in ((d, c), (c, b), (b, a)))
        self.up = nn.ModuleList(_conv(width, width) for width in (c, b, a))
        self.head = nn.Conv2d(a, 5, 1)
        assert self.head.bias is not None
        with torch.no_grad():
            self.head.weight *= 0.2
            self.head.bias.copy_(torch.tensor([-4.5, 0, 0, math.log(4), math.log(4)]))

    def forward(self, images: Tensor) -> Tensor:
        skips, x = [], images
        for level in self.down:
            x = level(x)
            skips.append(x)
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1]):
            x = up(F.interpolate(narrow(x), scale_factor=2.0) + skip)
        return self.head(x)

    def loss(self, images: Tensor, boxes: list[Tensor]) -> Tensor:
        """Quality focal loss against a Gaussian on each box's centre, and L1 on the boxes under the Gaussians."""
        output = self(images.contiguous(memory_format=torch.channels_last)).float()
        heat, share, target = (torch.stack(part) for part in zip(*(_targets(of_image, output) for of_image in boxes)))
        logit = output[:, 0]
        focal = F.binary_cross_entropy_with_logits(logit, heat, reduction="none") * (logit.sigmoid() - heat) ** 2
        weight = share * heat**2 * (heat > 0.3)
        misfit = ((output[:, 1:] - target).abs().mean(1) * weight).sum() / weight.sum().clamp(min=1)
        return (share * focal).sum() / (2 * len(images)) + 0.5 * misfit


def _targets(boxes: Tensor, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The heat map, each cell's weight, and the offset and log size of the box whose Gaussian is highest there.

    The cells of a large box weigh less, or one mass would count as much as a hundred small lesions.
    """
    rows, columns = like.shape[2:]
    if not len(boxes):
        return like.new_zeros(rows, columns), like.new_ones(rows, columns), like.new_zeros(4, rows, columns)
    center, size = (boxes[:, :2] + boxes[:, 2:]) / 2 / STRIDE - 0.5, (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)
    sigma = (size / STRIDE / 5).clamp(min=_LEAST_SIGMA)
    x, y = (torch.arange(n, device=like.device) for n in (columns, rows))
    across = torch.exp(-0.5 * ((x - center[:, :1]) / sigma[:, :1]) ** 2)
    down = torch.exp(-0.5 * ((y - center[:, 1:]) / sigma[:, 1:]) ** 2)
    heat, nearest = (down[:, :, None] * across[:, None] * 1.15).clamp(max=1).max(0)
    offsets = torch.stack([center[nearest, 0] - x, center[nearest, 1] - y[:, None]])
    share = torch.where(heat > 0.02, (_LEAST_SIGMA**2 / sigma.prod(1))[nearest] ** 0.75, 1)
    return heat, share, torch.cat([offsets, size.log()[nearest].permute(2, 0, 1)])
