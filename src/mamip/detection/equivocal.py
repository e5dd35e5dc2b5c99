"""Chooses which foci under the score threshold the reader is asked to decide on."""

import numpy as np

from mamip.detection.focus import Focus, covered_by
from mamip.domain.anatomy import TAKES_UP
from mamip.imaging.image import Image
from mamip.imaging.peaks import background
from mamip.models.compact.survey import Survey
from mamip.outlining.grower import across_faces

LEAST_SCORE = 0.0006
"""Below this, a focus is equivocal only if it must be shown."""
_LEAST_CONCERN = 0.003
"""A focus's concern is its score, times its SUV in units of `_USUAL_SUV`: a hot one is the worse to miss."""
_USUAL_SUV, _MOST_WEIGHT = 3.0, 5.0
_FALSE_MARKS = 3.0
"""By their scores, at most so many of a scan's equivocal foci are expected to be normal uptake."""
_HOT_SUV, _HOT_CONTRAST = 5.0, 3.0
_NOISY_END_MM = 12.0
"""A scan's last slices see few counts, and are full of hot spikes."""
_SMALL_ORGANS_MM = np.array([[(-100, -170, 545), (100, 40, 800)], [(-115, -130, -140), (115, 75, 335)]])
"""The corners, in the reference body, of where the small glands lie, and of where the bowel and the urine run."""


def are_hot_outside_organs(pet: Image, survey: Survey, peaks: np.ndarray) -> np.ndarray:
    """Tell which of (n, 3) voxels stand out as hot where no organ explains it.

    The survey's voxels are too coarse for a ureter or a small gland. Where those lie, it must see disease.
    """
    suv, points_mm = pet.at(peaks), pet.grid.to_world(peaks)
    positions = survey.coarse_anatomy().in_reference_body(points_mm)[:, None]
    is_within: np.ndarray = (positions > _SMALL_ORGANS_MM[:, 0]) & (positions < _SMALL_ORGANS_MM[:, 1])
    by_small_organs = np.any(is_within.all(2), 1)
    looks_healthy = survey.disease.sample(points_mm) < survey.tuning.disease_logit
    is_explained = TAKES_UP[survey.classes_at(points_mm)] | (by_small_organs & looks_healthy)
    is_hot = (suv >= _HOT_SUV) & ~is_explained
    if is_hot.any():
        first, last = np.flatnonzero(pet.values.any((0, 1)))[[0, -1]]
        is_hot &= np.minimum(peaks[:, 2] - first, last - peaks[:, 2]) * pet.grid.spacing_mm[2] > _NOISY_END_MM
        is_hot[is_hot] = suv[is_hot] >= _HOT_CONTRAST * background(pet, peaks[is_hot])
    return is_hot


def equivocal_among(candidates: list[Focus], findings: list[Focus], pet: Image) -> list[bool]:
    """Choose the candidates that must be shown, and then a few more of the greatest concern.

    One that touches a finding is in plain view already, and so uses up no mark.
    """
    found = covered_by(pet.grid, findings)
    chosen = [focus.must_be_shown for focus in candidates]
    marks = _FALSE_MARKS - sum(1 - focus.score for focus in candidates if focus.must_be_shown)
    concerns = [x.score * np.clip(pet.at(x.region.voxels).max() / _USUAL_SUV, 1, _MOST_WEIGHT) for x in candidates]
    for n in np.argsort(np.negative(concerns), kind="stable"):
        focus = candidates[n]
        is_affordable = not chosen[n] and concerns[n] >= _LEAST_CONCERN and 1 - focus.score <= marks
        if is_affordable and not found.holds(across_faces(focus.region.flat, pet.grid).ravel()).any():
            chosen[n], marks = True, marks - (1 - focus.score)
    return chosen
