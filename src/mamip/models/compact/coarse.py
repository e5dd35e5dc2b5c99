"""What the anatomy network is shown, and how its output is laid out."""

import numpy as np

from mamip.domain.anatomy import EXCRETED
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.models.inputs import encode_ct

VOXEL_MM = 7.0
CELL, POSITION_CELL = 2, 4
"""Voxels along the side of the cells that the network works on, and of those for which it gives a position."""
TILE = 8
"""It takes volumes whose sides are multiples of this."""
CLASSES = EXCRETED + 1
"""No organ, the organs, and what is excreted. The logit of disease follows theirs."""
POSITION_UNIT_MM, POSITION_ZERO_MM = np.array([100.0, 100, 200]), np.array([0.0, 0, 250])


def coarse(pet: Image) -> Image:
    """The means of even voxels. The top slice is flush with the scan's, and the body stays in the middle."""
    extent = np.array(pet.grid.shape) * pet.grid.spacing_mm
    shape = (TILE * np.ceil(extent / VOXEL_MM / TILE - 0.01)).clip(TILE)
    step, spare = VOXEL_MM / pet.grid.spacing_mm, (shape * VOXEL_MM - extent) / pet.grid.spacing_mm
    return pet.resample(pet.grid.part(shape, step, (step - 1) / 2 - spare * (0.5, 0.5, 1)), "mean")


def coarse_ct(over_air: Image, grid: Grid) -> np.ndarray:
    """Give the CT in the network's voxels, from 0 for air to 1 for bone."""
    return Image(encode_ct(over_air.values), over_air.grid).resample(grid, "mean").values


def position_grid(grid: Grid) -> Grid:
    return grid.part(np.array(grid.shape) // POSITION_CELL, POSITION_CELL, np.full(3, (POSITION_CELL - 1) / 2))
