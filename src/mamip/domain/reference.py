"""Lesions are compared with the normal uptake of reference organs, which gives their expression score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mamip.domain.measurements import Point
from mamip.domain.tracers import Tracer
from mamip.imaging.image import Image
from mamip.imaging.region import Region

ReferenceOrgan = Literal["liver", "spleen", "blood_pool", "parotid"]
DIAMETERS_MM: dict[ReferenceOrgan, float] = {"liver": 30, "spleen": 30, "blood_pool": 20, "parotid": 15}
HOST_ORGANS = {"liver": "liver", "spleen": "spleen", "blood_pool": "heart", "parotid": "salivary_glands"}
"""Each sphere belongs in this organ of the anatomy."""


@dataclass(frozen=True)
class Sphere:
    """A sphere is the volume in which a reference organ's uptake is measured."""

    center_mm: Point
    diameter_mm: float
    placed_by: Literal["model", "reader"] = "model"

    def region(self, pet: Image) -> Region:
        """Give the voxels whose centres lie in it, once it is centred on a voxel."""
        grid = pet.grid
        reach = (self.diameter_mm / 2 // grid.spacing_mm).astype(int)
        offsets = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        offsets = offsets[np.linalg.norm(offsets * grid.spacing_mm, axis=1) <= self.diameter_mm / 2 + 1e-6]
        voxels = offsets + grid.nearest_voxels(self.center_mm)
        return Region.of_voxels(grid, voxels[grid.contains(voxels)])

    def uptake(self, pet: Image) -> tuple[float, float]:
        """Give the SUV's mean and standard deviation."""
        suv = pet.at(self.region(pet).voxels).astype(float)
        return float(suv.mean()), float(suv.std())


References = Mapping[ReferenceOrgan, Sphere | str]
"""Each organ has its sphere, or the reason why it has none."""


def score_ladders(tracer: Tracer) -> list[tuple[ReferenceOrgan, ...]]:
    """Give the organs that bound the expression scores, for each ligand that the tracer may be.

    The liver excretes PSMA-1007, so the spleen stands in for it. A tracer other than PSMA has no score.
    """
    return [("blood_pool", organ, "parotid") for organ in tracer.reference_organs] if tracer.may_be_staged else []


def expression_score(suv_max: float, ladder: list[float | None]) -> int | None:
    """Score by the first organ whose mean the lesion does not exceed. It is None if a missing organ would decide."""
    lowest = 0
    for score, suv in enumerate(ladder):
        if suv is not None and suv_max <= suv:
            return score if score == lowest else None
        lowest = lowest if suv is None else score + 1
    return lowest if lowest == len(ladder) else None
