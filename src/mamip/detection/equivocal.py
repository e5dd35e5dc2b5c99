"""Chooses which foci under the score threshold the reader is asked to decide on."""

import numpy as np

from mamip.detection.focus import Focus, covered_by
from mamip.domain.anatomy import TAKES_UP
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.peaks import background
from mamip.models.compact.survey import Survey
from mamip.outlining.grower import across_faces

LEAST_SCORE = 0.01
"""Below this, a focus is equivocal only if it is hot."""
_FALSE_MARKS = 3.0
"""By their scores, at most so many of a scan's equivocal foci are expected to be normal uptake."""
_HOT_SUV, _HOT_CONTRAST = 5.0, 3.0


def are_hot_outside_organs(pet: Image, survey: Survey, peaks: np.ndarray) -> np.ndarray:
    """Tell which of (n, 3) voxels stand out as hot where neither an organ nor the bowel or the urine explains it."""
    suv = pet.at(peaks)
    is_hot = (suv >= _HOT_SUV) & ~TAKES_UP[survey.classes_at(pet.grid.to_world(peaks))]
    is_hot[is_hot] = suv[is_hot] >= _HOT_CONTRAST * background(pet, peaks[is_hot])
    return is_hot


def equivocal_among(candidates: list[Focus], findings: list[Focus], grid: Grid) -> list[bool]:
    """Choose those that must be shown, and then a few more by their score. The candidates come with the best first.

    One that touches a finding is in plain view already, and so uses up no mark.
    """
    found = covered_by(grid, findings)
    marks = _FALSE_MARKS - sum(1 - focus.score for focus in candidates if focus.must_be_shown)
    chosen = []
    for focus in candidates:
        is_affordable = not focus.must_be_shown and focus.score >= max(LEAST_SCORE, 1 - marks)
        is_taken = is_affordable and not found.holds(across_faces(focus.region.flat, grid).ravel()).any()
        if is_taken:
            marks -= 1 - focus.score
        chosen.append(is_taken or focus.must_be_shown)
    return chosen
