"""With the Muon optimiser (Jordan et al. 2024), the compact networks need about half of AdamW's steps.

The implementations in PyTorch and timm work in bfloat16, which on most CPUs takes longer than the rest of a step.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_MOMENTUM, _THINNEST = 0.93, 8
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


class Muon(torch.optim.AdamW):
    """Muon moves weight matrices along their orthogonalised momentum, and leaves the other parameters to AdamW."""

    def __init__(self, network: nn.Module, rate: float, decay: float = 0.03) -> None:
        weights = list(network.parameters())
        groups = [{"params": [weight for weight in weights if _is_matrix(weight) == kind]} for kind in (True, False)]
        super().__init__(groups, rate, betas=(0.9, 0.98), weight_decay=decay)

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        loss = closure() if closure else None
        matrices = self.param_groups[0]
        with torch.no_grad():
            for weight in matrices["params"]:
                if weight.grad is not None:
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    self.state[weight].setdefault("step", torch.zeros(()))  # AdamW looks for it in a checkpoint
                    momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                    update = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                    weight.mul_(1 - matrices["lr"] * matrices["weight_decay"])
                    weight.sub_(update.reshape(weight.shape), alpha=0.2 * matrices["lr"] * max(update.shape) ** 0.5)
                    weight.grad = None
        super().step()
        return loss


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.flatten(1).shape) >= _THINNEST


def _orthogonal(matrix: Tensor) -> Tensor:
    """Orthogonalise a matrix by the Newton-Schulz iteration, which brings every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    (a, b, c), x = _QUINTIC, matrix / (matrix.norm() + 1e-9)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
