"""The anatomy network: a small residual 3D U-Net (Çiçek et al. 2016) that sees the whole body in coarse voxels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.models.compact.coarse import CELL, CLASSES

_WIDTHS = (16, 40, 64)


class _Residual(nn.Module):
    """It has no normalisation, through which uptake anywhere in the scan would change the result everywhere."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv3d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(F.relu(x))


class AnatomyNetwork(nn.Module):
    """From (n, x, y, z) SUV it gives each voxel's logits, and each cell's position and logit that the scan is turned.

    The CT comes last among each layer's inputs, so that a network without it can be widened.
    """

    def __init__(self, takes_ct: bool = False) -> None:
        super().__init__()
        self.takes_ct = takes_ct
        per_cell = (3 if takes_ct else 2) * CELL**3  # a cell's voxels in SUV on two scales, and in the CT
        a, b, c = _WIDTHS
        self.stem = nn.Sequential(nn.Conv3d(per_cell, a, 1), _Residual(a))
        self.middle = nn.Sequential(nn.Conv3d(a, b, 2, 2), _Residual(b), _Residual(b))
        self.wide = nn.Sequential(nn.Conv3d(b, c, 2, 2), *(_Residual(c, dilation) for dilation in (1, 2, 3, 1)))
        self.to_middle, self.up_middle = nn.ConvTranspose3d(c, b, 2, 2), _Residual(b)
        self.to_fine, self.up_fine = nn.ConvTranspose3d(b, a, 2, 2), _Residual(a)
        self.voxels = nn.Sequential(nn.Linear(a + per_cell, 48), nn.ReLU(), nn.Linear(48, CELL**3 * (CLASSES + 1)))
        self.cells = nn.Sequential(nn.ReLU(), nn.Conv3d(b, 32, 1), nn.ReLU(), nn.Conv3d(32, 4, 1))

    def features(self, suv: Tensor, ct: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Give what `voxels` takes for each cell, channels last, and the cells as (n, 4, x / 4, y / 4, z / 4)."""
        suv = in_cells(suv)
        scales = [torch.log(suv + 0.5) / 1.5, suv.clamp(max=2) - 0.5]
        voxels = torch.cat(scales if ct is None else [*scales, 2 * in_cells(ct) - 1], 4)
        fine = self.stem(voxels.permute(0, 4, 1, 2, 3))
        middle = self.middle(fine)
        middle = self.up_middle(middle + self.to_middle(self.wide(middle)))
        fine = self.up_fine(fine + self.to_fine(middle))
        return torch.cat([fine.permute(0, 2, 3, 4, 1), voxels], 4), self.cells(middle)

    def forward(self, suv: Tensor, ct: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Give one scan's logits as (CLASSES + 1, x, y, z), and its cells as (4, x / 4, y / 4, z / 4)."""
        features, cells = self.features(suv, ct)
        logits = self.voxels(features[0]).reshape(*features.shape[1:4], CELL, CELL, CELL, CLASSES + 1)
        return logits.permute(6, 0, 3, 1, 4, 2, 5).reshape(CLASSES + 1, *suv.shape[1:]), cells[0]


def in_cells(volume: Tensor) -> Tensor:
    """Rearrange (n, x, y, z) as (n, x / 2, y / 2, z / 2, 8)."""
    x, y, z = (side // CELL for side in volume.shape[1:])
    return volume.reshape(-1, x, CELL, y, CELL, z, CELL).permute(0, 1, 3, 5, 2, 4, 6).reshape(-1, x, y, z, CELL**3)
