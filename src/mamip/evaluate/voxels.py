"""Overlap and distance between two masks, each given as flat voxel indices."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from mamip.imaging.grid import Grid
from mamip.imaging.region import NEIGHBOURS_18


def dice(predicted: np.ndarray, reference: np.ndarray) -> float | None:
    """Undefined for an empty reference."""
    shared = len(np.intersect1d(predicted, reference, assume_unique=True))
    return 2 * shared / (len(predicted) + len(reference)) if len(reference) else None


def volume_error_percent(predicted: float, reference: float) -> float | None:
    larger = max(predicted, reference)
    return 100 * abs(predicted - reference) / larger if larger else None


def _surface_mm(flat: np.ndarray, grid: Grid) -> np.ndarray:
    """The voxels that have a face outside the mask."""
    voxels = np.stack(np.unravel_index(flat, grid.shape), 1)
    padded = np.array(grid.shape) + 2
    keys = np.ravel_multi_index(tuple((voxels + 1).T), padded)
    strides = (padded[1] * padded[2], padded[2], 1)
    inner = np.logical_and.reduce([np.isin(keys + sign * stride, keys) for stride in strides for sign in (-1, 1)])
    return grid.to_world(voxels[~inner])


def hd95_mm(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> float | None:
    """The larger of the two directed 95th percentiles of surface distance. Undefined if either mask is empty."""
    if not len(predicted) or not len(reference):
        return None
    a, b = _surface_mm(predicted, grid), _surface_mm(reference, grid)
    return float(max(np.percentile(KDTree(to).query(points)[0], 95) for points, to in ((a, b), (b, a))))


def untouched_ml(mask: np.ndarray, other: np.ndarray, grid: Grid) -> float:
    """The volume of the mask's 18-connected components that share no voxel with the other, as autoPET defines it."""
    if not len(mask):
        return 0.0
    voxels = np.stack(np.unravel_index(mask, grid.shape))
    # Closing up the empty planes keeps the components, and makes the volume to label small.
    for axis in voxels:
        used, position = np.unique(axis, return_inverse=True)
        axis[:] = np.r_[0, np.cumsum(np.minimum(np.diff(used), 2))][position]
    inside = np.zeros(voxels.max(1) + 1, bool)
    inside[tuple(voxels)] = True
    component = ndimage.label(inside, NEIGHBOURS_18)[0][tuple(voxels)]
    return float(np.count_nonzero(~np.isin(component, component[np.isin(mask, other)])) * grid.voxel_ml)
