"""This module measures the overlap and the distance between two regions."""

import numpy as np
from scipy.spatial import KDTree

from mamip.imaging.region import FACES, Region


def dice(predicted: Region, reference: Region) -> float | None:
    """Return the Dice coefficient, or None if the reference is empty."""
    return 2 * len(predicted & reference) / (len(predicted) + len(reference)) if len(reference) else None


def volume_error_percent(predicted: float, reference: float) -> float | None:
    larger = max(predicted, reference)
    return 100 * abs(predicted - reference) / larger if larger else None


def _surface_mm(region: Region) -> np.ndarray:
    """Return the world coordinates of the voxels that have a face outside the region."""
    beside = region.voxels[:, None] + FACES
    flat = np.ravel_multi_index(tuple(beside.T), region.grid.shape, mode="clip").T
    return region.grid.to_world(region.voxels[~(region.holds(flat) & region.grid.contains(beside)).all(1)])


def hd95_mm(predicted: Region, reference: Region) -> float | None:
    """Return the larger of the two directed 95th percentiles of surface distance, or None if a region is empty."""
    if not len(predicted) or not len(reference):
        return None
    a, b = _surface_mm(predicted), _surface_mm(reference)
    return float(max(np.percentile(KDTree(to).query(points)[0], 95) for points, to in ((a, b), (b, a))))


def untouched_ml(region: Region, other: Region) -> float:
    """Sum the volume of the region's 18-connected components that share no voxel with the other, as autoPET does."""
    return float(sum(part.volume_ml for part in region.parts() if not len(part & other)))
