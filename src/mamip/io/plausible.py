"""Tells values that cannot be SUV."""

import numpy as np

from mamip.imaging.image import Image
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_MOST_LABELS = 300
_TISSUE_ML = 3000
_MAX_TISSUE_SUV = 100
"""No bladder, injection site or tumour load keeps three litres of the body above this."""
_LEAST_BODY_LITRES = 15
_KG_PER_CM2 = 0.055, 0.16
"""A body's weight over its trunk's cross-section, which is about 0.1, lies between these."""
_MEAN_BODY_SUV = 0.6, 1.4
"""A whole body's mean SUV is 1 by definition, less what was voided."""
_KG_PER_POUND = 0.4536


def _sample(values: np.ndarray) -> np.ndarray:
    step = max(1, round((values.size / 200_000) ** (1 / 3)))
    sample = values[::step, ::step, ::step].astype(np.float64).ravel()
    return np.where(np.isfinite(sample), sample, 0)


class NotPet(Refusal):
    """The volume is of another kind, such as a CT or a mask that lies beside a PET."""


def refuse_other_images(values: np.ndarray) -> None:
    """Refuse a CT, a mask or a normalised image, before negative values are cleared."""
    sample = _sample(values)
    mostly_negative = -sample[sample < 0].sum() > 0.5 * sample[sample > 0].sum()
    if mostly_negative and sample.min() < -100:
        raise NotPet(f"it looks like a CT: its values go down to {sample.min():.0f}, as air does. Give the PET.")
    if mostly_negative and sample.max() > 0:
        raise Refusal("it looks z-scored: its values spread around zero. Give the PET in SUV, before normalisation.")
    whole = values.dtype.kind in "biu" or ((sample == np.rint(sample)).all() and _is_whole(values))
    if whole and len(np.unique(sample)) < _MOST_LABELS and np.median(sample) == 0 and values.min() == 0:
        raise NotPet("it looks like a mask: it holds a few whole numbers on a background of zero. Give the PET.")


def _is_whole(values: np.ndarray) -> bool:
    marked = values[values != 0]
    return bool(len(marked) and (marked == np.rint(marked)).all())


def scale_problem(suv: np.ndarray, voxel_ml: float) -> tuple[str, bool] | None:
    """Say what is wrong with the scale of non-negative values, if anything, and tell whether they are too high."""
    sample, highest = _sample(suv), float(suv.max())
    tissue = np.quantile(sample, 1 - min(0.25, _TISSUE_ML / (voxel_ml * suv.size)))
    typical = np.median(sample[sample > 0]) if sample.any() else 0
    if tissue > _MAX_TISSUE_SUV or typical > 2 * _MAX_TISSUE_SUV:
        return f"it looks like Bq/mL or counts, not SUV: ordinary tissue is at {max(tissue, typical):.0f}", True
    if highest == 0:
        return "it is blank: no voxel is above zero", False
    if abs(highest - 1) < 1e-6 and tissue < 0.45:
        return "it looks like a mask, or an image scaled from 0 to 1, not SUV", False
    if highest < 0.2:
        return f"its values are too low to be SUV: the highest is {highest:.2g}", False
    return None


def weight_doubts(pet: Image, weight_kg: float) -> list[Notice]:
    """Doubt a weight that the body's girth and its mean SUV both contradict.

    Either alone would not do: legs are slender, and a scan of the abdomen is bright.
    """
    thin = pet.thinned(12)
    suv, voxel_ml = thin.values, thin.grid.voxel_ml
    if not (suv > 0.1).any():
        return []
    body = suv > 0.25 * np.median(suv[suv > 0.1])
    if body.sum() * voxel_ml < 1000 * _LEAST_BODY_LITRES:
        return []
    trunk_cm2 = np.quantile(body.sum((0, 1)), 0.9, method="higher") * thin.grid.spacing_mm[:2].prod() / 100
    mean = float(suv[body].mean(dtype=float))
    if weight_kg > _KG_PER_CM2[1] * trunk_cm2 and mean > _MEAN_BODY_SUV[1]:
        return [Notice.of("weight_too_high", weight=weight_kg, mean=mean, if_pounds=weight_kg * _KG_PER_POUND)]
    if weight_kg < _KG_PER_CM2[0] * trunk_cm2 and mean < _MEAN_BODY_SUV[0]:
        return [Notice.of("weight_too_low", weight=weight_kg, mean=mean)]
    return []
