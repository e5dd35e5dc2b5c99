"""This module tells when a scan is unlike those that the model learned from."""

import numpy as np

from mamip.clinical.body_checks import body_faults
from mamip.clinical.stated_tracer import tracer_notices
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.models.card import Training
from mamip.models.compact.survey import Survey
from mamip.notices import Notice
from mamip.notices.scans import FLAGGING

_MAX_VOXEL_MM = 7.0
_SOFT_TISSUE_SUV = (0.13, 1.15)
"""The median SUV of a body, which is mostly muscle and fat, lies in this range."""


def shows_psma_pattern(pet: Image) -> bool:
    """Tell whether the uptake looks like that of a PSMA scan.

    The soft tissue must have a usual SUV. If the scan covers the whole trunk, its hottest 0.8 L must be several times
    as hot, and must not be the brain.
    """
    thin = pet.thinned(9)
    suv, spacing = thin.values, thin.grid.spacing_mm
    body = suv[suv > min(0.1, 0.02 * np.quantile(suv, 0.99))]
    litres = spacing.prod() / 1e6
    if len(body) * litres < 1 or not _SOFT_TISSUE_SUV[0] < np.median(body) < _SOFT_TISSUE_SUV[1]:
        return False
    if pet.grid.shape[2] * pet.grid.spacing_mm[2] < 750 or len(body) * litres < 15:
        return True  # too short to be sure that it holds the liver
    organs = np.partition(body, -int(0.8 / litres))[-int(0.8 / litres)]
    below_top_mm = (suv.shape[2] - np.median(np.nonzero(suv >= organs)[2])) * spacing[2]
    return bool(organs > 5.5 * np.median(body) and below_top_mm > 200)


def unfamiliar(study: Study, training: Training, survey: Survey) -> list[Notice]:
    """Return a notice for each way in which the scan differs from the model's training data."""
    reasons = [f"it is no PET, since {study.not_pet}"] if study.not_pet else []
    if training.psma_pattern and not shows_psma_pattern(study.pet):
        reasons.append("its uptake does not have the pattern of a PSMA scan")
    if training.noise_limit and (noise := study.pet.noise) > training.noise_limit:
        reasons.append(f"its noise is {noise:.0%}, past the {training.noise_limit:.0%} that the model has seen")
    if study.grid.spacing_mm.max() > _MAX_VOXEL_MM:
        reasons.append(f"its voxels measure {study.grid.spacing_mm.max():.1f} mm, over {_MAX_VOXEL_MM:.0f} mm")
    faults = [] if study.not_pet else body_faults(study.pet, survey)
    unlike = [Notice.of("unlike_training_data", reason=reason) for reason in reasons]
    doubts = [notice for notice in study.notices if notice.code in FLAGGING]
    return [*tracer_notices(study, training.tracers), *doubts, *unlike, *faults]
