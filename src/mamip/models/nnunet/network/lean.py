"""This module makes an nnU-Net's network quick and small on a CPU, without changing what it computes.

oneDNN's convolutions are fastest with the channels last, and twice as fast again in bfloat16 where the CPU has
instructions for it. PyTorch's instance norm would copy every tensor out of that order.
"""

import itertools
from typing import Any

import numpy as np
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from dynamic_network_architectures.building_blocks.residual import BasicBlockD
from torch import nn
from torch.nn import functional

from mamip.models.weights import cpu_has_bfloat16

_NUMBERS_IN_CACHE = 1 << 18
_SLAB_BYTES = 30_000_000
"""Memory of up to this size is reused by the allocator, and not asked of the system each time."""


def fastest_precision() -> torch.dtype:
    return torch.bfloat16 if cpu_has_bfloat16() else torch.float32


class LeanUNet(nn.Module):
    """A lean U-Net takes over the layers and weights of a 3D U-Net, and runs one window at a time."""

    def __init__(self, network: Any, precision: torch.dtype) -> None:
        super().__init__()
        self.encoder, self.decoder, self.precision = network.encoder, network.decoder, precision
        for module in list(network.modules()):
            for name, layer in module.named_children():
                if isinstance(layer, nn.InstanceNorm3d):
                    setattr(module, name, _InstanceNorm(layer))
                elif isinstance(layer, nn.AvgPool3d):
                    setattr(module, name, _MeanPool(layer))
                elif isinstance(layer, nn.Conv3d):
                    setattr(module, name, _Convolution(layer, precision))
                elif isinstance(layer, nn.ConvTranspose3d):
                    layer.to(precision, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        for block in network.modules():
            if isinstance(block, BasicBlockD):
                block.conv2.all_modules[0].overwrites = True

    @staticmethod
    def suits(network: nn.Module) -> bool:
        return (
            torch.backends.mkldnn.is_available()
            and type(network) in (PlainConvUNet, ResidualEncoderUNet)
            and network.encoder.conv_op is nn.Conv3d  # type: ignore[union-attr]
            and network.encoder.norm_op is nn.InstanceNorm3d  # type: ignore[union-attr]
        )

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        skips = self.encoder(window.to(self.precision, memory_format=torch.channels_last_3d))
        features = skips.pop()
        for upsample, stage in zip(self.decoder.transpconvs, self.decoder.stages):
            convolution, *rest = stage.convs[0].all_modules
            features = convolution.into_last(upsample(features), skips.pop())
            for layer in (*rest, *stage.convs[1:]):
                features = layer(features)
        return self.decoder.seg_layers[-1](features)


class _Convolution(nn.Module):
    """This convolution calls oneDNN directly. For one small window, PyTorch would choose a far slower kernel."""

    def __init__(self, layer: nn.Conv3d, precision: torch.dtype) -> None:
        super().__init__()
        layer.to(precision, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.weight, self.bias = layer.weight, layer.bias
        self.padding, self.stride, self.dilation = layer.padding, layer.stride, layer.dilation
        self.overwrites = False
        """This is true if the input has the shape of the output and is of no further use."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.into_last(features) if self.overwrites else self._convolved(features, self.padding)

    def into_last(self, *inputs: torch.Tensor) -> torch.Tensor:
        """Convolve the joined inputs slab by slab, and write the result over the last, so that no room is needed."""
        target, reach = inputs[-1], int(self.padding[0])
        depth, slice_bytes = target.shape[2], sum(features[:, :, 0].nbytes for features in inputs)
        thickness = max(_SLAB_BYTES // slice_bytes - 2 * reach, reach, 1)
        waiting = []
        for start in range(0, depth, thickness):
            end = min(start + thickness, depth)
            slab = torch.cat([features[:, :, max(start - reach, 0) : end + reach] for features in inputs], 1)
            if any(beyond := (max(reach - start, 0), max(end + reach - depth, 0))):
                slab = functional.pad(slab, (0, 0, 0, 0, *beyond))
            waiting.append((target[:, :, start:end], self._convolved(slab, (0, *self.padding[1:]))))
            if len(waiting) > 1:  # the slab before has now been read for the last time
                torch.Tensor.copy_(*waiting.pop(0))
        torch.Tensor.copy_(*waiting.pop())
        return target

    def _convolved(self, features: torch.Tensor, padding: Any) -> torch.Tensor:
        features = features.contiguous(memory_format=torch.channels_last_3d)
        return torch.mkldnn_convolution(features, self.weight, self.bias, padding, self.stride, self.dilation, 1)


class _MeanPool(nn.Module):
    """This layer averages as AvgPool3d does, which has no kernel for bfloat16."""

    def __init__(self, pool: nn.AvgPool3d) -> None:
        super().__init__()
        self.steps: list[int] = np.broadcast_to(pool.stride, 3).tolist()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        down, across, along = self.steps
        offsets = itertools.product(range(down), range(across), range(along))
        first, *rest = (features[..., i::down, j::across, k::along] for i, j, k in offsets)
        total = first.to(torch.float32, copy=True, memory_format=torch.channels_last_3d)
        for part in rest:
            total += part
        return total.div_(len(rest) + 1).to(features.dtype)


class _InstanceNorm(nn.Module):
    """This norm works in place, piece by piece. It sums in double precision, since a window has millions of voxels."""

    def __init__(self, norm: nn.InstanceNorm3d) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = features.contiguous(memory_format=torch.channels_last_3d)
        channels = features.shape[1]
        voxels = features.permute(0, 2, 3, 4, 1).view(-1, channels)
        pieces = voxels.split(_NUMBERS_IN_CACHE // channels)
        near_mean = voxels[:: len(voxels) // 997 + 1].float().mean(0)
        sums = torch.zeros(2, channels, dtype=torch.float64)
        for piece in pieces:
            centred = piece.to(torch.float32, copy=True).sub_(near_mean)
            sums[0] += centred.sum(0)
            sums[1] += centred.square_().sum(0)
        offset, square = sums / len(voxels)
        mean, variance = (near_mean + offset).float(), (square - offset**2).clamp(min=0).float()
        for piece in pieces:
            piece.copy_(functional.batch_norm(piece, mean, variance, self.weight, self.bias, eps=self.eps))
        return features
