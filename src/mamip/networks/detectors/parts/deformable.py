"""This module holds deformable convolution (Dai et al. 2017) and its modulated form (Zhu et al. 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import deform_conv2d

from mamip.networks.detectors.parts.boxes import extent


def sample(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Interpolate the maps at cell positions x and y, each (n, a, b), giving (n, c, a, b). Outside they are zero."""
    columns, rows = extent(maps)[:2].unbind()
    grid = torch.stack([(2 * x + 1) / columns - 1, (2 * y + 1) / rows - 1], -1)
    return F.grid_sample(maps.float(), grid, align_corners=False)


def cells(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Give the maps' column numbers (columns,) and row numbers (rows, 1)."""
    x, y = (torch.arange(maps.shape[axis], device=maps.device).float() for axis in (-1, -2))
    return x, y[:, None]


def taps(like: Tensor) -> Tensor:
    """Give the (18, 1, 1) offsets at which a 3 by 3 kernel reads from its centre, as y and then x for each tap."""
    return like.new_tensor([step for y in (-1, 0, 1) for x in (-1, 0, 1) for step in (y, x)])[:, None, None]


def deform(
    maps: Tensor, offsets: Tensor, weight: Tensor, stride: int = 1, dilation: int = 1, mask: Tensor | None = None
) -> Tensor:
    """Convolve 3 by 3, with the taps moved by offsets (n, 18, rows, columns) and weighted by a mask of 9.

    With several sets of offsets and masks, each steers its share of the channels. On a GPU this is torchvision's
    operator. On a CPU, sampling and a matrix product are faster than that, and ONNX has both.
    """
    if not torch.jit.is_tracing() and not len(maps):
        return F.conv2d(maps, weight, None, stride, dilation, dilation, maps.shape[1] // weight.shape[1])
    if maps.is_cuda:
        return deform_conv2d(maps, offsets, weight, None, (stride,) * 2, (dilation,) * 2, (dilation,) * 2, mask)
    count, sets = maps.shape[0], int(offsets.shape[1]) // 18
    moved, (x, y) = offsets.float().reshape(-1, 18, *offsets.shape[2:]), cells(offsets)
    moved = moved + dilation * taps(moved)
    parts = maps if sets == 1 else maps.reshape(count * sets, -1, *maps.shape[2:])
    read = sample(parts, (moved[:, 1::2] + stride * x).flatten(2), (moved[:, ::2] + stride * y).flatten(2))
    if mask is not None:
        read = read * mask.reshape(count * sets, 1, 9, -1)
    groups = int(maps.shape[1]) // int(weight.shape[1])
    kernel = weight.reshape(groups, int(weight.shape[0]) // groups, -1)
    result = kernel @ read.reshape(count, groups, 9 * int(weight.shape[1]), -1)
    return result.reshape(count, int(weight.shape[0]), offsets.shape[2], offsets.shape[3])


class SteeredConv(nn.Module):
    """This deformable 3 by 3 convolution is given its offsets."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Conv2d(width, width, 3).weight

    def forward(self, maps: Tensor, offsets: Tensor) -> Tensor:
        return deform(maps, offsets, self.weight)


class DeformableConv(nn.Module):
    """This layer takes over the weights of a 3 by 3 convolution, and learns offsets for it, starting from none."""

    def __init__(self, plain: nn.Conv2d, modulated: bool, sets: int = 1) -> None:
        super().__init__()
        self.weight, self.bias, self.stride, self.modulated = plain.weight, plain.bias, plain.stride[0], modulated
        self.offsets = nn.Conv2d(plain.in_channels, sets * (27 if modulated else 18), 3, self.stride, 1)
        self.moves = 18 * sets
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, maps: Tensor, dilation: int = 1) -> Tensor:
        steer = F.conv2d(maps, self.offsets.weight, self.offsets.bias, self.stride, dilation, dilation)
        mask = steer[:, self.moves :].sigmoid() if self.modulated else None
        result = deform(maps, steer[:, : self.moves], self.weight, self.stride, dilation, mask)
        return result if self.bias is None else result + self.bias[:, None, None]
