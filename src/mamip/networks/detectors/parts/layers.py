"""Heads are made from these small building blocks."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn

from mamip.networks.detectors.parts.deformable import DeformableConv

RARE = -math.log(99)
"""Every score starts at this logit of 0.01, so that the background does not swamp the first steps."""


def block(
    inputs: int,
    outputs: int,
    groups: int = 0,
    *,
    kernel: int = 3,
    stride: int = 1,
    relu: bool = True,
    dcn: int = 0,
    sets: int = 1,
) -> nn.Sequential:
    """Build a convolution, a group norm if there are `groups`, and a ReLU. `dcn` is a deformable version, or 0."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=not groups)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
    layers: OrderedDict[str, nn.Module] = OrderedDict(conv=DeformableConv(conv, dcn == 2, sets) if dcn else conv)
    if groups:
        layers["norm"] = nn.GroupNorm(groups, outputs)
    if relu:
        layers["relu"] = nn.ReLU(inplace=True)
    return nn.Sequential(layers)


def normed(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> nn.Sequential:
    """Build a convolution, a batch norm and a ReLU."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    last = nn.ReLU(inplace=True) if relu else nn.Identity()
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs), relu=last))


def tower(width: int, depth: int, groups: int, dcn: dict[int, int] | None = None, sets: int = 1) -> nn.Sequential:
    """Build blocks in a row. `dcn` gives the version of deformable convolution for the blocks that have one."""
    return nn.Sequential(*(block(width, width, groups, dcn=(dcn or {}).get(at, 0), sets=sets) for at in range(depth)))


def predictor(inputs: int, outputs: int, bias: float = 0, kernel: int = 3, spread: float = 0.01) -> nn.Conv2d:
    """Build a head's last convolution, whose output is at first little more than its bias."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert conv.bias is not None
    nn.init.normal_(conv.weight, std=spread)
    nn.init.constant_(conv.bias, bias)
    return conv


def gains(count: int) -> nn.ParameterList:
    """Make a learned factor for each level of a pyramid."""
    return nn.ParameterList(nn.Parameter(torch.ones(())) for _ in range(count))


def damped(values: Tensor, share: float = 0.1) -> Tensor:
    """Give the same values, but let only a share of the gradient flow through them."""
    return (1 - share) * values.detach() + share * values


def faster_biases(network: nn.Module, parameter: str) -> tuple[float, float]:
    """Give FCOS's factors on learning rate and weight decay: 2 and 0 for a bias, unless of a norm or an offset."""
    owner, _, kind = parameter.rpartition(".")
    plain = isinstance(network.get_submodule(owner), nn.Conv2d) and not owner.endswith("offsets")
    return (2, 0) if kind == "bias" and plain else (1, 1)
