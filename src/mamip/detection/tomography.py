"""This module holds a matched pair of parallel-beam projectors for the camera's views, and OSEM on them."""

import math

import numpy as np

from mamip.imaging.views import Camera
from mamip.plumbing.jit import kernel


class Projector:
    """A projector maps between a volume (x, y, rows) and its projections (views, columns, rows).

    The voxels are cubes of the camera's pixel size.

    Each voxel is shared linearly between the two nearest columns, with the same weights in both directions.
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.shape = tuple(2 * math.ceil(mm / 2 / camera.pixel_mm) + 1 for mm in camera.extent_mm[:2])

    def backward(self, projections: np.ndarray, views: np.ndarray) -> np.ndarray:
        volume = np.zeros((*self.shape, projections.shape[2]), np.float32)
        _trace(volume, np.ascontiguousarray(projections, np.float32), self.camera.angles[views], False)
        return volume

    def forward(self, volume: np.ndarray, views: np.ndarray) -> np.ndarray:
        projections = np.zeros((len(views), self.camera.columns, volume.shape[2]), np.float32)
        _trace(np.ascontiguousarray(volume, np.float32), projections, self.camera.angles[views], True)
        return projections


def osem(projector: Projector, projections: np.ndarray, iterations: int, subsets: int) -> np.ndarray:
    """Reconstruct by ordered-subset expectation maximisation (Hudson and Larkin 1994), from a uniform start.

    Subsets interleave the views, so that each spans all angles. They need not be of equal size.
    """
    volume = np.ones((*projector.shape, projections.shape[2]), np.float32)
    groups = [np.arange(first, len(projections), subsets) for first in range(min(subsets, len(projections)))]
    ones = np.ones((len(projections), projections.shape[1], 1))
    sensitivities = [np.maximum(projector.backward(ones[views], views), 1e-6) for views in groups]
    for _ in range(iterations):
        for views, sensitivity in zip(groups, sensitivities):
            expected = projector.forward(volume, views)
            volume *= projector.backward(projections[views] / np.maximum(expected, 1e-6), views)
            volume /= sensitivity
    return volume


@kernel
def _trace(volume: np.ndarray, projections: np.ndarray, angles: np.ndarray, forward: bool) -> None:
    nx, ny, rows = volume.shape
    columns = projections.shape[1]
    cos, sin = np.cos(angles), np.sin(angles)
    for i in range(nx):
        for j in range(ny):
            for view in range(len(angles)):
                at = (i - (nx - 1) / 2) * cos[view] + (j - (ny - 1) / 2) * sin[view] + (columns - 1) / 2
                if at < 0 or at > columns - 1 or columns < 2:
                    continue
                left = min(int(at), columns - 2)
                b = np.float32(at - left)
                a = np.float32(1) - b
                if forward:
                    for row in range(rows):
                        projections[view, left, row] += a * volume[i, j, row]
                    for row in range(rows):
                        projections[view, left + 1, row] += b * volume[i, j, row]
                else:
                    for row in range(rows):
                        volume[i, j, row] += a * projections[view, left, row] + b * projections[view, left + 1, row]
