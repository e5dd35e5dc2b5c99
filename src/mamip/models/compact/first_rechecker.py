"""The rechecker in models of format 1, so that they can still be fine-tuned."""

import torch
from torch import Tensor, nn

from mamip.detection.recheck.context import OWN_CONTEXT
from mamip.detection.recheck.patches import PATCH


def _branch() -> nn.Sequential:
    """17 voxels a side, through 9, 7 and 3, to one vector."""
    layers: list[nn.Module] = []
    for inputs, outputs, stride, padding in ((2, 16, 2, 1), (16, 16, 1, 0), (16, 32, 2, 0)):
        layers += [nn.Conv3d(inputs, outputs, 3, stride, padding, bias=False), nn.BatchNorm3d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 27, 64), nn.ReLU())


class FirstRechecker(nn.Module):
    """It reads the first two scales and the first features."""

    takes = 2, OWN_CONTEXT

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = _branch(), _branch()
        self.facts = nn.Sequential(nn.Linear(OWN_CONTEXT, 64), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(192, 96), nn.ReLU(), nn.Linear(96, 1))

    def forward(self, patches: Tensor, facts: Tensor) -> Tensor:
        c = PATCH // 2
        peak = patches[:, :1, c : c + 1, c : c + 1, c : c + 1] + 0.05
        relative, absolute = (patches / peak).clamp(max=2), torch.log(2 * patches + 1) / 2
        fine, coarse = (torch.stack([relative[:, i], absolute[:, i]], 1) for i in range(2))
        seen = self.fine(fine), self.coarse(coarse), self.facts(facts[:, :OWN_CONTEXT])
        return self.head(torch.cat(seen, 1))[:, 0]

    def judge(self, patches: Tensor, facts: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
        """It does not estimate the place."""
        return self(patches, facts), place.new_zeros(())
