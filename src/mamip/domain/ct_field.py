"""A CT shows the patient only within its circle and its ends. Beyond them lies padding, which is unknown, not air."""

import numpy as np

from mamip.imaging.image import Image

_BLANK_HU = -990
"""Scanners pad with -1000 HU or less, and some programs that resample a CT pad with zeros."""
_MARGIN = 1
"""Averaging and interpolation mix this many voxels beside the padding with it."""


def in_ct_field(ct: Image, points_mm: np.ndarray) -> np.ndarray:
    """Tell for each of (n, 3) points whether the CT says what lies there.

    This goes by the voxels alone, so it holds for a volume file too. Padding is what stays blank from a point to an
    edge of its slice. The air round the patient is taken for padding as well, but that in the lungs and bowel is not.
    """
    ct = ct.upright()
    voxels = ct.grid.nearest_voxels(points_mm)
    known = ct.grid.contains(voxels)
    for height in np.unique(voxels[known, 2]).tolist():
        in_slice = known & (voxels[:, 2] == height)
        known[in_slice] = ~_padding(ct.values[:, :, height])[voxels[in_slice, 0], voxels[in_slice, 1]]
    return known


def _padding(plane: np.ndarray) -> np.ndarray:
    blank, padding = ~(plane > _BLANK_HU) | (plane == 0), np.zeros(plane.shape, bool)
    for axis in (0, 1):
        padding |= np.logical_and.accumulate(blank, axis)
        padding |= np.flip(np.logical_and.accumulate(np.flip(blank, axis), axis), axis)
    for _ in range(_MARGIN):
        around = np.pad(padding, 1)
        padding = padding | around[:-2, 1:-1] | around[2:, 1:-1] | around[1:-1, :-2] | around[1:-1, 2:]
    return padding
