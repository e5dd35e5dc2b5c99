"""This module tells when a scan makes no sense as a body."""

import numpy as np

from mamip.domain.anatomy import ORGAN_LABELS
from mamip.imaging.image import Image
from mamip.models.compact.survey import Survey
from mamip.notices import Notice

_LEAST_BODY_MM = 560
"""A smaller piece of a body tells too little of which way is up."""
_EMPTY, _NARROWEST_GAP_MM, _LONGEST_BED_MM = 0.2, 8, 330


def body_faults(pet: Image, survey: Survey) -> list[Notice]:
    """Say what is wrong with the scan as a body."""
    reasons, body = [], pet.without_air
    if gap_mm := _widest_gap_mm(body):
        reasons.append(Notice.of("empty_bed", gap_mm=gap_mm))
    if max(body.grid.shape * body.grid.spacing_mm) > _LEAST_BODY_MM and survey.misorientation_logit > 0:
        reasons.append(Notice("turned_over"))
    elif _is_mirrored(survey):
        reasons.append(Notice("mirrored"))
    return reasons


def _widest_gap_mm(body: Image) -> float:
    """Give the length of the longest run of slices with far less uptake than those on both sides of it."""
    spacing_mm = body.grid.spacing_mm[2]
    tissue = np.minimum(body.values[::3, ::3], 0.5).sum((0, 1))
    reach = int(_LONGEST_BED_MM / spacing_mm) + 1
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(tissue, reach), reach).max(1)
    empty = tissue < _EMPTY * np.minimum(windows[: len(tissue)], windows[reach + 1 :])
    widest_mm = np.diff(np.flatnonzero(np.r_[True, ~empty, True])).max() * spacing_mm - spacing_mm
    steepest = (np.maximum(tissue[2:], tissue[:-2]) / (np.minimum(tissue[2:], tissue[:-2]) + 1))[empty[1:-1]]
    return float(widest_mm) if widest_mm >= _NARROWEST_GAP_MM and steepest.max(initial=0) > 2 else 0


def _is_mirrored(survey: Survey) -> bool:
    liver, kidneys = (np.nonzero(survey.classes == ORGAN_LABELS[name])[0] for name in ("liver", "kidneys"))
    grid = survey.suv.grid
    if len(liver) * grid.voxel_ml < 700 or len(kidneys) * grid.voxel_ml < 100:
        return False
    middle = np.average(np.arange(grid.shape[0]), weights=np.minimum(survey.suv.values, 0.3).sum((1, 2)))
    return bool((liver.mean() - middle) * grid.spacing_mm[0] > 25)
