"""The anatomy gives a scan's normal organs, and says where each of its voxels lies in the body."""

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
"""This label marks normal uptake in the bowel, the bile, the ureters, the small glands and on the skin."""
TAKES_UP = np.array([False, *(name != "lungs" for name in ORGAN_LABELS)])
"""This says for each label whether it explains a hot voxel."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """An anatomy holds a scan's organ labels, and maps its points into the reference body."""

    organs: Image
    """This holds `ORGAN_LABELS` on the PET's grid. An organ includes the lesions in it."""
    position: tuple[Image, ...]
    """Three coarse images give each point's mm left of, behind and above the bladder of the reference body."""

    def in_reference_body(self, points_mm: np.ndarray) -> np.ndarray:
        """Give where (n, 3) points of the scan lie in the reference body."""
        return sampled((axis.values for axis in self.position), self.position[0].grid, points_mm).astype(float)
