"""Keeps outlines out of normal organs, and off their slopes."""

from mamip.domain.anatomy import EXCRETED, TAKES_UP, Anatomy
from mamip.imaging.image import Image
from mamip.imaging.peaks import uphill
from mamip.imaging.region import Region
from mamip.models.compact.survey import Survey

_HOTTER = 1.15


def clear_of_organs(region: Region, pet: Image, survey: Survey, anatomy: Anatomy) -> Region:
    """Take away the voxels that lie in an organ and show no disease. Nothing is left of an organ's slope."""
    if not len(region):
        return region
    suv, labels = pet.at(region.voxels), anatomy.organs.at(region.voxels)
    *_, top = uphill(pet.values, tuple(region.voxels[suv.argmax()]))
    in_organ = TAKES_UP[labels] & (labels != EXCRETED)
    is_slope = 0 < anatomy.organs.values[top] < EXCRETED and pet.values[top] > _HOTTER * suv.max()
    if not is_slope and not in_organ.any():
        return region
    healthy = survey.disease.sample(region.grid.to_world(region.voxels)) < survey.tuning.organ_logit
    if is_slope and healthy.all():
        return Region.empty(region.grid)
    return Region(region.grid, region.flat[~(in_organ & healthy) | (suv >= 0.9 * suv.max())])
