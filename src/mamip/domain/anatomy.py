"""A scan's normal organs, and where each of its voxels lies in the body."""

from dataclasses import dataclass

import numpy as np

from mamip.imaging.image import Image, sampled

ORGAN_LABELS = {
    "liver": 1,
    "spleen": 2,
    "kidneys": 3,
    "bladder": 4,
    "salivary_glands": 5,
    "lungs": 6,
    "heart": 7,
    "brain": 8,
    "other_uptake": 9,
}
EXCRETED = ORGAN_LABELS["other_uptake"]
"""Normal uptake in the bowel, the bile, the ureters, the small glands and on the skin."""
TAKES_UP = np.array([False, *(name != "lungs" for name in ORGAN_LABELS)])
"""For each label, whether it explains a hot voxel."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    organs: Image
    """`ORGAN_LABELS` on the PET's grid. An organ includes the lesions in it."""
    place: tuple[Image, ...]
    """On one coarse grid, where each point lies in the reference body: mm left of, behind and above its bladder."""

    def places(self, points_mm: np.ndarray) -> np.ndarray:
        """(n, 3) points of the scan in the reference body."""
        return sampled((axis.values for axis in self.place), self.place[0].grid, points_mm).astype(float)
