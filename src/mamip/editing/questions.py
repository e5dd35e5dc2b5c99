"""Asks a reader to agree to an edit that looks like a slip. A question is empty if there is nothing to ask."""

import numpy as np

from mamip.domain.anatomy import ORGAN_LABELS
from mamip.domain.lesion import BENIGN, Lesion
from mamip.domain.measurements import Point
from mamip.domain.reading import Reading
from mamip.domain.reference import HOST_ORGANS, ReferenceOrgan
from mamip.imaging.nearest import nearest_points

ASK_FROM_ML = 50
"""A point that would give a larger lesion may lie in a normal organ."""
_APART_MM = 30
"""Findings with a wider gap between them are hardly one lesion."""
_HOT_ORGANS = {ORGAN_LABELS[name]: name for name in ("liver", "spleen", "kidneys", "bladder", "salivary_glands")}
_HOLD_NO_METASTASES = ("kidneys", "bladder", "salivary_glands")


def about_point(reading: Reading, lesion: Lesion) -> str:
    """Ask about a lesion that was grown from a point. Its extent is its outline under the default rule."""
    volume_ml = max(lesion.volume_ml, lesion.basis.extent.volume_ml)
    if volume_ml > ASK_FROM_ML:
        return f"That point gives a lesion of {volume_ml:.0f} mL, which may be a normal organ. Take it as a lesion?"
    if organ := normal_organ_of(reading, lesion):
        return f"That point seems to lie in the normal uptake of the {organ}. Take it as a lesion?"
    return ""


def normal_organ_of(reading: Reading, lesion: Lesion) -> str:
    """Name the organ that a reader's point lies in, if uptake there is far more often normal than a lesion."""
    organ = _hot_organ_at(reading, lesion.added_at) if lesion.added_at else ""
    return organ.replace("_", " ") if organ in _HOLD_NO_METASTASES else ""


def about_sphere(reading: Reading, organ: ReferenceOrgan, point: Point) -> str:
    """Ask about a reference sphere that lies in another organ."""
    found = _hot_organ_at(reading, point)
    if found in ("", HOST_ORGANS[organ]):
        return ""
    return f"That point seems to lie in the {found}. Put the {organ}'s sphere there?".replace("_", " ")


def about_merge(lesion: Lesion, other: Lesion) -> str:
    """Ask about a merge that changes the stage, or that joins findings far apart."""
    doubts = []
    if (gap_mm := _gap_mm(lesion, other)) > _APART_MM:
        doubts.append(f"They lie {gap_mm:.0f} mm apart.")
    if lesion.site and other.site and lesion.site != other.site:
        doubts.append(f"Lesion {other.id} ({other.place.describe()}) will count as: {lesion.place.describe()}.")
    is_benign, other_is_benign = (x.remarks.certainty in BENIGN for x in (lesion, other))
    if is_benign and not other_is_benign:
        doubts.append(f"Lesion {lesion.id} is benign, so lesion {other.id} will no longer count.")
    if other_is_benign and not is_benign:
        doubts.append(f"Lesion {other.id} is benign, and will count as tumour.")
    return " ".join([*doubts, f"Merge {other.id} into {lesion.id}?"]) if doubts else ""


def _hot_organ_at(reading: Reading, point: Point) -> str:
    if not reading.anatomy:
        return ""
    return _HOT_ORGANS.get(int(reading.anatomy.organs.at(reading.study.grid.nearest_voxels(point))), "")


def _gap_mm(lesion: Lesion, other: Lesion) -> float:
    """Measure from the voxel of the one that is nearest to the other's centre, which is quick and close enough."""
    first_mm, second_mm = (x.region.grid.to_world(x.region.voxels) for x in (lesion, other))
    start_mm = first_mm[nearest_points(np.array([other.center_mm]), first_mm)[0]]
    return float(np.linalg.norm(second_mm - start_mm, axis=1).min())
