"""The inputs that a card may declare, by name. Old models depend on them: add one, and never change one."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from mamip.models.card import Model
from mamip.plumbing.errors import Refusal

CUBE = 17
"""Voxels along the side of a cube round a candidate."""
CUBE_VOXEL_MM = {"fine": 2.75, "middle": 5.5, "maxima": 10.0, "body": 24.0, "blank": 1.0}
FEATURE_COUNTS = {"peak": 8, "place": 29, "whole_scan": 7, "shape": 91, "anatomy": 14}
_PAPER_CLIP_SUV = 10


def _grey(mips: np.ndarray, highest: float) -> np.ndarray:
    """The paper's scaling: SUV clipped at 10, then from 0 to 1 by the highest value that is left in the scan."""
    top = np.clip(highest, 1e-6, _PAPER_CLIP_SUV)
    return np.minimum(mips, top) / top


_VIEW_CHANNELS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "faint": lambda mips, _: np.minimum(mips, 6) / 3,
    "logarithm": lambda mips, _: np.log1p(2 * mips) / 2,
    "grey": _grey,
}
_KNOWN: dict[str, Collection[str]] = {
    "study": ("pet", "ct", "anatomy"),
    "views": _VIEW_CHANNELS,
    "cubes": CUBE_VOXEL_MM,
    "features": FEATURE_COUNTS,
}


def encode_views(mips: np.ndarray, channels: Sequence[str], highest: float = _PAPER_CLIP_SUV) -> np.ndarray:
    """(n, rows, columns) SUV to (n, channels, rows, columns). `highest` is the whole scan's highest SUV."""
    return np.stack([_VIEW_CHANNELS[name](mips, highest) for name in channels], 1).astype(np.float32)


def check_inputs(model: Model) -> None:
    for kind, names in model.card.inputs.items():
        if unknown := [name for name in names if name not in _KNOWN.get(kind, ())]:
            raise Refusal(f"{model.folder} takes the {kind} input {unknown[0]!r}, which needs a later mamip.")
