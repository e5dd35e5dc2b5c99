"""Outlines the lesions that a reader has pointed at. Their size comes from the image alone."""

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import settle
from mamip.imaging.region import Region
from mamip.models.protocol import Outliner

_REACH_MM = 9.0


def outline_points(pet: Image, voxels: np.ndarray, outliner: Outliner, taken: Region) -> list[Region]:
    """A region for each of (n, 3) voxels that lie outside what is taken. Points that share a lesion divide it."""
    return outliner.outline(pet, Candidates.around(pet.grid, settle(pet, voxels, np.array(_REACH_MM)), 1, 14), taken)
