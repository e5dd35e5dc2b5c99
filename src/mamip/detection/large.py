"""Disease that is too large to be judged round one peak: what the anatomy network marks, and what no organ explains."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mamip.detection.focus import Focus, covered_by, ranked
from mamip.domain.anatomy import TAKES_UP
from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.models.card import SurveyTuning
from mamip.models.compact.survey import Survey
from mamip.models.protocol import logit, probability
from mamip.outlining.diffuse import above_local_level, outline_diffuse

LARGE_ML = 14.0
_ALMOST_LARGE_ML = 5.0
_TRIMMED_ML, _CORE_MM = 35.0, 8.0
_UNEXPLAINED_SUV, _UNEXPLAINED_ML, _SPILL = 4.0, 30.0, 3
"""Uptake outside the organs is unexplained from this SUV plus so many times their spill, and from this volume."""
_UNEXPLAINED_LOGIT = 2.8
"""This is enough for a finding, whatever is thought of its peaks."""
_PEAK_LOGITS = (-4, 8)
"""The say of a region's best peak is held within these."""
_FILLED, _FAINTEST_SUV = 0.85, 2.0


def large_disease(survey: Survey, pet: Image, fraction: float, peaks: Candidates) -> list[Focus]:
    """Give regions on the PET's grid that do not overlap. In each one's score, the best of its peaks has a say."""
    logits, grid = survey.disease.values.copy(), survey.suv.grid
    for part in _large_parts(Image(_unexplained(survey), grid), _UNEXPLAINED_ML):
        logits.ravel()[part.flat] = np.maximum(logits.ravel()[part.flat], _UNEXPLAINED_LOGIT)
    parts = _large_parts(Image(logits > survey.tuning.disease_logit, grid), LARGE_ML)
    if not parts:
        return []
    disease = Image(logits, grid)
    inside = np.zeros(grid.shape, bool)
    inside.ravel()[Region.union(grid, parts).flat] = True
    found = outline_diffuse(disease, inside, survey.suv, pet, fraction)
    large = [part for part in found.parts() if part.volume_ml >= LARGE_ML / 2 and _is_hot(part, pet)]
    return [Focus(_score(disease, part, peaks, survey.tuning), part) for part in large]


def _unexplained(survey: Survey) -> np.ndarray:
    suv, explained = survey.suv, TAKES_UP[survey.classes]
    hot = ~explained & (suv.values > _UNEXPLAINED_SUV)
    if np.count_nonzero(hot) * suv.grid.voxel_ml < _UNEXPLAINED_ML:
        return hot
    return hot & (suv.values > _UNEXPLAINED_SUV + _SPILL * Image(suv.values * explained, suv.grid).smoothed(8).values)


def _large_parts(mask: Image, least_ml: float) -> list[Region]:
    whole = Region(mask.grid, np.flatnonzero(mask.values))
    return [part for part in whole.parts() if part.volume_ml >= least_ml] if whole.volume_ml >= least_ml else []


def _is_hot(region: Region, pet: Image) -> bool:
    return bool(np.quantile(pet.at(region.voxels), 0.75) >= _FAINTEST_SUV)


def _score(disease: Image, region: Region, peaks: Candidates, tuning: SurveyTuning) -> float:
    """The survey's belief is that in the better half, since a coarse voxel at the edge holds only some disease."""
    points_mm = region.grid.to_world(region.voxels[:: max(1, len(region) // 300)])
    best_peak = peaks.score[region.holds(np.ravel_multi_index(tuple(peaks.voxels.T), region.grid.shape))].max(initial=0)
    believed = np.quantile(disease.sample(points_mm), 0.75)
    believed += tuning.peak_weight * np.clip(logit(best_peak), *_PEAK_LOGITS)
    return float(probability(2 * (believed - tuning.even_odds)))


def with_surveys_say(focus: Focus, survey: Survey, pet: Image) -> Focus:
    """Raise the score of a focus that is almost large disease, if the survey is sure of it.

    The rechecker takes a hot ball of that size for a pouch of the bladder or a loop of bowel.
    """
    if not _ALMOST_LARGE_ML <= focus.region.volume_ml < LARGE_ML:
        return focus
    voxels = focus.region.voxels
    lead = survey.disease.sample(pet.grid.to_world(voxels[[pet.at(voxels).argmax()]]))[0] - survey.tuning.sure_logit
    return replace(focus, score=max(focus.score, float(probability(lead)))) if lead > 0 else focus


def trimmed(foci: list[Focus], survey: Survey, pet: Image, fraction: float) -> list[Focus]:
    """Hold each large outline to its local threshold, and out of faint tissue that the survey finds healthy.

    It may be pieced together from the floods of several peaks, which spill where the background is warm. What lies
    round its hottest voxel always stays.
    """
    large = covered_by(pet.grid, (focus for focus in foci if focus.region.volume_ml >= _TRIMMED_ML))
    if not len(large):
        return foci
    kept = above_local_level(large, survey.suv, pet, fraction)
    points_mm, healthy = pet.grid.to_world(kept.voxels), survey.tuning.healthy_logit
    is_normal = (survey.suv.sample(points_mm) < _UNEXPLAINED_SUV) & (survey.disease.sample(points_mm) < healthy)
    spill = large - Region(pet.grid, kept.flat[~is_normal])

    def without_spill(region: Region) -> Region:
        is_core = region.distances_mm(region.voxels[pet.at(region.voxels).argmax()]) <= _CORE_MM
        return Region(pet.grid, region.flat[is_core | ~spill.holds(region.flat)])

    return [replace(x, region=without_spill(x.region)) if x.region.volume_ml >= _TRIMMED_ML else x for x in foci]


def with_large(small: list[Focus], large: list[Focus]) -> list[Focus]:
    """Join both kinds, with the best score first. A large region takes in the outlines that lie mostly in it.

    Where those already fill it, they stay as they are: they keep neighbours apart that coarse voxels run together.
    """
    for mass in large:
        shared = [len(focus.region & mass.region) for focus in small]
        if sum(shared) >= _FILLED * len(mass.region) and not mass.must_be_shown:
            continue
        is_inside = [count > len(focus.region) / 2 for count, focus in zip(shared, small)]
        parts = [mass, *compress(small, is_inside)]
        beside = [focus for focus, inside in zip(small, is_inside) if not inside]
        whole = covered_by(mass.region.grid, parts) - covered_by(mass.region.grid, beside)
        small = [*beside, Focus(max(part.score for part in parts), whole, mass.must_be_shown)]
    return ranked(small)
