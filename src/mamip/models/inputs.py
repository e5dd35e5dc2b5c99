"""The inputs that a card may declare, by name. Old models depend on them: add one, and never change one."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from mamip.domain.study import AIR_HU, Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import AIR_SUV, Image
from mamip.imaging.views import Views
from mamip.models.card import Model
from mamip.plumbing.errors import Refusal

CUBE = 17
"""Voxels along the side of a cube round a candidate."""
CUBE_VOXEL_MM: dict[str, float | tuple[float, float, float]] = {
    "fine": 2.75,
    "middle": 5.5,
    "maxima": 10.0,
    "body": 24.0,
    "column": (4.0, 4.0, 10.0),
    "blank": 1.0,
    "ct_fine": 2.75,
    "ct_middle": 5.5,
}
FEATURE_COUNTS = {"peak": 8, "place": 29, "whole_scan": 7, "shape": 91, "noise": 12, "course": 27, "anatomy": 14}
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
    "survey": ("pet", "ct"),
    "views": (*_VIEW_CHANNELS, "ct"),
    "peaks": ("hidden", "hot"),
    "cubes": CUBE_VOXEL_MM,
    "features": FEATURE_COUNTS,
}


def encode_views(planes: np.ndarray, channels: Sequence[str], highest: float = _PAPER_CLIP_SUV) -> np.ndarray:
    """One view's planes, as `view_planes` gives them, to its channels. `highest` is the whole scan's highest SUV."""
    encoded = [encode_ct(planes[1]) if name == "ct" else _VIEW_CHANNELS[name](planes[0], highest) for name in channels]
    return np.array(encoded, np.float32)


def view_planes(views: Views, ct: Image | None) -> np.ndarray:
    """Give the MIP, and any `ct_over_air` where each maximum lies, as (distinct views, planes, rows, columns)."""
    camera = views.camera
    mips = views.mips[: camera.unique]
    if ct is None:
        return mips[:, None]
    rows, columns = np.meshgrid(*map(np.arange, mips.shape[1:]), indexing="ij")
    at_maxima = [ct.at(camera.unproject(np.array(n), columns, rows, views.depths_mm[n])).T for n in range(len(mips))]
    return np.stack([mips, np.where(mips > AIR_SUV, at_maxima, 0)], 1, dtype=np.float32)


def ct_over_air(study: Study, grid: Grid) -> Image:
    """Give the CT in HU above those of air, so that padding with zeros is padding with air."""
    if not study.ct:
        raise Refusal(
            "the model needs a CT, and none was found with this PET. Give the DICOM study or the cohort's folder. "
            + " ".join(map(str, study.ct_notices))
        )
    return Image(np.maximum(study.ct.on(grid).values - np.float32(AIR_HU), 0), grid)


def encode_ct(over_air: np.ndarray) -> np.ndarray:
    """Map the CT to values from 0 to 1, steepest between fat and bone."""
    return 0.5 + 0.5 * np.tanh((over_air.astype(np.float32) + AIR_HU) / 250)


def check_inputs(model: Model) -> None:
    for kind, names in model.card.inputs.items():
        if unknown := [name for name in names if name not in _KNOWN.get(kind, ())]:
            raise Refusal(f"{model.folder} takes the {kind} input {unknown[0]!r}, which needs a later mamip.")
