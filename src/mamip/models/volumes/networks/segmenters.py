"""This module builds MONAI's 3D segmentation networks, each at its usual size and at a small one for a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from monai.losses import DiceLoss
from monai.networks import nets
from monai.networks.nets import vnet
from torch import Tensor, nn
from torch.nn import functional as F

PATCH = {"paper": 96, "small": 32, "tiny": 32}
VOXEL_MM = {"paper": 3.0, "small": 4.0, "tiny": 4.0}
_PRIOR_LOGIT = -3.0
"""This is added to every output, so that training starts from "hardly any voxel is tumour"."""


class _SmallVNet(nn.Module):
    """This V-Net has MONAI's blocks, a quarter as wide and two levels deep. MONAI's has no setting for its width."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = vnet.InputTransition(3, channels, 4, "elu")
        self.down = nn.ModuleList(vnet.DownTransition(3, width, 1, "elu") for width in (4, 8))
        self.up = nn.ModuleList(vnet.UpTransition(3, 16, width, 1, "elu") for width in (16, 8))
        self.last = nn.Conv3d(8, 1, 1)
        for level in self.up:
            level.dropout2 = nn.Identity()  # dropping half of so few channels would leave too little to learn from

    def forward(self, volumes: Tensor) -> Tensor:
        full = self.first(volumes)
        half = self.down[0](full)
        return self.last(self.up[1](self.up[0](self.down[1](half), half), full))


def _swin(small: bool, ends: dict[str, Any]) -> nn.Module:
    if not small:
        return nets.SwinUNETR(**ends, feature_size=48)
    # Its deepest stage is a single voxel at this patch size, which instance normalisation cannot take.
    return nets.SwinUNETR(
        **ends, feature_size=12, depths=(1, 1, 1, 1), num_heads=(1, 2, 2, 4), window_size=4, norm_name="batch"
    )


def _flexible(small: bool, ends: dict[str, Any]) -> nn.Module:
    channels = (32, 24, 16, 8, 8) if small else (256, 128, 64, 32, 16)
    return nets.FlexibleUNet(**ends, backbone="efficientnet-b0", decoder_channels=channels)


_BUILDERS: dict[str, Callable[[bool, dict[str, Any]], nn.Module]] = {
    "attention-unet": lambda small, ends: nets.AttentionUnet(
        **ends,
        channels=(6, 12, 24) if small else (32, 64, 128, 256, 512),
        strides=(2, 2) if small else (2, 2, 2, 2),
    ),
    "flexible-unet": _flexible,
    "segresnet": lambda small, ends: nets.SegResNet(
        **ends,
        **(
            {"init_filters": 8, "blocks_down": (1, 1, 1), "blocks_up": (1, 1), "norm": "batch"}
            if small
            else {"init_filters": 32}
        ),
    ),
    "swin-unetr": _swin,
    "unet": lambda small, ends: nets.UNet(
        **ends,
        channels=(8, 16, 32) if small else (32, 64, 128, 256, 512),
        strides=(2, 2) if small else (2, 2, 2, 2),
        num_res_units=2,
        norm="batch",
    ),
    "unet-plus-plus": lambda small, ends: nets.BasicUNetPlusPlus(
        **ends, **({"features": (4, 4, 8, 16, 32, 4), "norm": "batch"} if small else {})
    ),
    "vnet": lambda small, ends: _SmallVNet(ends["in_channels"]) if small else nets.VNet(**ends),
    "unetr": lambda small, ends: nets.UNETR(
        **ends,
        img_size=PATCH["small" if small else "paper"],
        **(
            {"feature_size": 4, "hidden_size": 32, "mlp_dim": 64, "num_heads": 2, "norm_name": "batch"} if small else {}
        ),
    ),
}


class Segmenter(nn.Module):
    """A segmenter maps volumes (n, channels, x, y, z) to logits (n, 1, x, y, z)."""

    def __init__(self, name: str, size: str, channels: int = 1) -> None:
        super().__init__()
        self.patch = PATCH[size]
        self.network = _BUILDERS[name](size != "paper", {"spatial_dims": 3, "in_channels": channels, "out_channels": 1})
        self.learning_rate = 1e-4 if isinstance(self.network, nets.SwinUNETR | nets.UNETR) else 1e-3
        self._dice = DiceLoss(sigmoid=True, batch=True, squared_pred=True)

    def forward(self, volumes: Tensor) -> Tensor:
        output = self.network(volumes)
        return (output[0] if isinstance(output, list) else output) + _PRIOR_LOGIT

    def loss(self, volumes: Tensor, labels: Tensor) -> Tensor:
        logits, truth = self(volumes).float(), (labels > 0).float()
        return self._dice(logits, truth) + F.binary_cross_entropy_with_logits(logits, truth)

    @torch.no_grad()
    def predict(self, volume: Tensor) -> Tensor:
        """Give the probabilities of one (channels, x, y, z) volume, by a sliding window."""
        from monai.inferers import sliding_window_inference

        windows = 2 if self.patch > 32 else 16
        logits = sliding_window_inference(
            volume[None], self.patch, windows, self, 0.25 if self.patch > 32 else 0.125, "gaussian"
        )
        return logits[0, 0].float().sigmoid()
