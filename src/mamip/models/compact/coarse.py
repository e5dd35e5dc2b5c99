"""Defines what the anatomy network is shown, and how its output is laid out."""

import numpy as np

from mamip.domain.anatomy import EXCRETED
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.models.card import SurveyTuning
from mamip.models.inputs import encode_ct

VOXEL_MM = SurveyTuning().voxel_mm
"""Training uses voxels of this size. A trained network's are in its card."""
CELL, POSITION_CELL = 2, 4
"""So many voxels lie along a cell that the network works on, and along one for which it gives a position."""
TILE = 8
"""It takes volumes whose sides are multiples of this."""
CLASSES = EXCRETED + 1
"""The classes are no organ, the organs, and what is excreted. The logit of disease follows theirs."""
POSITION_UNIT_MM, POSITION_ZERO_MM = np.array([100.0, 100, 200]), np.array([0.0, 0, 250])


def coarse(pet: Image, voxel_mm: float = VOXEL_MM) -> Image:
    """Average the PET into even voxels. The top slice is flush with the scan's, and the body stays in the middle."""
    extent = np.array(pet.grid.shape) * pet.grid.spacing_mm
    shape = (TILE * np.ceil(extent / voxel_mm / TILE - 0.01)).clip(TILE)
    step, spare = voxel_mm / pet.grid.spacing_mm, (shape * voxel_mm - extent) / pet.grid.spacing_mm
    return pet.resample(pet.grid.part(shape, step, (step - 1) / 2 - spare * (0.5, 0.5, 1)), "mean")


def coarse_ct(over_air: Image, grid: Grid) -> np.ndarray:
    """Give the CT in the network's voxels, from 0 for air to 1 for bone."""
    return Image(encode_ct(over_air.values), over_air.grid).resample(grid, "mean").values


def position_grid(grid: Grid) -> Grid:
    return grid.part(np.array(grid.shape) // POSITION_CELL, POSITION_CELL, np.full(3, (POSITION_CELL - 1) / 2))
