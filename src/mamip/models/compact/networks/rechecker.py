"""The small network that rescores each candidate. It first refines where in the body the candidate lies."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.models.card import Inputs
from mamip.models.compact import CT_CUBES, RECHECK_INPUTS, pet_cubes
from mamip.models.inputs import CUBE, FEATURE_COUNTS

_WAVES = 48
_WIDTHS = {"fine": (24, 32, 64), "middle": (16, 24, 64), "body": (16, 0, 96), "column": (16, 16, 48)}
"""Each cube's branch has so many channels in its blocks, in the convolution that mixes them, and in its output."""


def feature_count(declared: Inputs) -> int:
    return sum(FEATURE_COUNTS[name] for name in declared["features"])


class _Branch(nn.Module):
    """The middle 15 voxels a side of one scale, as 5 x 5 x 5 blocks, to one vector.

    The CT comes last in a block, so that a network without it can be widened.
    """

    def __init__(self, scale: int, width: int, mixed: int, outputs: int, takes_ct: bool = False) -> None:
        super().__init__()
        self.scale, self.takes_ct = scale, takes_ct
        per_block = (3 if takes_ct else 2) * 27
        self.blocks = nn.Sequential(nn.Linear(per_block, width, bias=False), nn.BatchNorm1d(width), nn.ReLU())
        mix = (nn.Conv3d(width, mixed, 3, bias=False), nn.BatchNorm3d(mixed), nn.ReLU()) if mixed else ()
        self.mix = nn.Sequential(*mix)
        self.out = nn.Sequential(nn.Linear(27 * mixed or 125 * width, outputs), nn.LayerNorm(outputs), nn.ReLU())

    def forward(self, patches: Tensor, peak: Tensor) -> Tensor:
        suv = _in_blocks(patches[:, self.scale])
        levels = [(suv / peak).clamp(max=2), torch.log(2 * suv + 0.3) / 1.5]
        if self.takes_ct:
            levels.append(2 * _in_blocks(patches[:, self.scale - len(CT_CUBES)]) - 1)
        blocks = self.blocks(torch.cat(levels, 2).flatten(0, 1))
        mixed = self.mix(blocks.reshape(-1, 5, 5, 5, blocks.shape[1]).permute(0, 4, 1, 2, 3))
        return self.out(mixed.permute(0, 2, 3, 4, 1).flatten(1))


def _in_blocks(cubes: Tensor) -> Tensor:
    middle = cubes[:, 1:-1, 1:-1, 1:-1].reshape(-1, 5, 3, 5, 3, 5, 3)
    return middle.permute(0, 1, 3, 5, 2, 4, 6).reshape(-1, 125, 27)


class Rechecker(nn.Module):
    """Turns the cubes and features that are declared, as (n, cubes, 17, 17, 17) and (n, features), into n logits."""

    waves: Tensor

    def __init__(self, declared: Inputs = RECHECK_INPUTS) -> None:
        super().__init__()
        self.declared, cubes = declared, pet_cubes(declared)
        self.takes_ct = cubes != declared["cubes"]
        self.branches = nn.ModuleList(
            _Branch(scale, *_WIDTHS[name], self.takes_ct and scale < len(CT_CUBES)) for scale, name in enumerate(cubes)
        )
        self.facts = nn.Sequential(
            nn.Linear(feature_count(declared), 256), nn.LayerNorm(256), nn.ReLU(), *_dense(256, 128)
        )
        seen = 128 + sum(_WIDTHS[name][2] for name in cubes)
        self.locate = nn.Sequential(*_dense(seen, 128), nn.Linear(128, 3))
        # Waves of the place let a small network learn where a ureter runs and where ganglia lie.
        self.register_buffer("waves", torch.randn(3, _WAVES) * torch.linspace(0.5, 5, _WAVES))
        self.placed = nn.Sequential(*_dense(2 * _WAVES, 128))
        self.head = nn.Sequential(nn.Dropout(0.2), *_dense(seen + 128, 256), *_dense(256, 128), nn.Linear(128, 1))

    def forward(self, patches: Tensor, facts: Tensor) -> Tensor:
        return self._run(patches, facts)[0]

    def judge(self, patches: Tensor, facts: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the loss for missing `place`: as the last three features give it, or NaN if unknown."""
        logit, located = self._run(patches, facts)
        error = F.smooth_l1_loss(located.float(), place.nan_to_num(), reduction="none", beta=0.1) * place.isfinite()
        return logit, error.mean()

    def _run(self, patches: Tensor, facts: Tensor) -> tuple[Tensor, Tensor]:
        peak = patches[:, 0, CUBE // 2, CUBE // 2, CUBE // 2, None, None] + 0.05
        seen = torch.cat([self.facts(facts), *(branch(patches, peak) for branch in self.branches)], 1)
        located = facts[:, -3:] + 0.2 * self.locate(seen)
        phase = located.detach() @ self.waves
        placed = self.placed(torch.cat([phase.sin(), phase.cos()], 1))
        return self.head(torch.cat([seen, placed], 1))[:, 0], located


def _dense(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return nn.Linear(inputs, outputs), nn.ReLU()
