"""What lies round a 3D network: an even grid for it, and candidates from its probabilities or cuboids."""

import numpy as np
from scipy import ndimage

from mamip.detection.lift import group_peaks
from mamip.domain.study import Scan
from mamip.imaging.grid import Grid
from mamip.imaging.peaks import settle
from mamip.imaging.region import NEIGHBOURS_18, flat_lesions
from mamip.imaging.views import Candidates

Drawn = tuple[Candidates, list[np.ndarray] | None]
"""Candidates, and their outlines where the network draws them."""
_AIR_SUV = 0.15


def even_grid(scan: Scan, voxel_mm: float) -> Grid:
    """Cubic voxels along the scan's axes, over the part of it that is not air."""
    body = scan.suv.max(2) > _AIR_SUV
    spans = [np.flatnonzero(body.any(axis)) if body.any() else np.zeros(1) for axis in (1, 0)]
    low, high = np.array([(span[0], span[-1]) for span in spans] + [(0, scan.grid.shape[2] - 1)], float).T
    step = voxel_mm / scan.grid.spacing_mm
    to_scan = Grid.aligned(tuple(np.ceil((high - low) / step) + 1), step, low)
    return Grid(to_scan.shape, scan.grid.affine @ to_scan.affine)


def resample(values: np.ndarray, source: Grid, target: Grid, order: int = 1) -> np.ndarray:
    """Through world coordinates; zero beyond the source."""
    to_source = np.linalg.inv(source.affine) @ target.affine
    matrix = to_source[:3, :3]
    along_axes = np.allclose(matrix, np.diag(matrix.diagonal()), atol=1e-6)
    if along_axes and order == 1:  # three one-dimensional passes are several times as fast
        for axis, size in enumerate(target.shape):
            at = to_source[axis, 3] + matrix[axis, axis] * np.arange(size)
            weights = np.maximum(1 - np.abs(at[:, None] - np.arange(source.shape[axis])), 0).astype(np.float32)
            values = np.tensordot(values, weights, (0, 1))
        return values
    return ndimage.affine_transform(values, matrix, to_source[:3, 3], target.shape, order=order, mode="grid-constant")


def encode_volume(suv: np.ndarray) -> np.ndarray:
    """A 3D network's one input channel."""
    return (np.log1p(2 * suv.astype(np.float32)) / 2)[None]


def components(scan: Scan, probability: np.ndarray, threshold: float) -> Drawn:
    """The 18-connected regions over the threshold. Each one's score is its highest probability."""
    outlines = list(flat_lesions(ndimage.label(probability >= threshold, NEIGHBOURS_18)[0]).values())
    peaks = np.array([flat[scan.suv.reshape(-1)[flat].argmax()] for flat in outlines], int)
    scores = [probability.reshape(-1)[flat].max() for flat in outlines]
    return Candidates.around(scan.grid, np.stack(np.unravel_index(peaks, scan.grid.shape), 1), scores, 0), outlines


def from_cuboids(scan: Scan, edges: np.ndarray, scores: np.ndarray, grid: Grid) -> Candidates:
    """`edges` is (n, 2, 3): opposite corners on `grid`, whose voxel i spans i - 0.5 to i + 0.5."""
    at = np.sort(scan.grid.to_index(grid.to_world(edges)), 1)
    last = np.array(scan.grid.shape) - 1
    cuboids = np.sort(np.rint(at + np.array([[0.49], [-0.49]])).astype(np.int64), 1)
    imaged = ((cuboids[:, 1] >= 0) & (cuboids[:, 0] <= last)).all(1)
    cuboids, peaks = np.clip(cuboids[imaged], 0, last), []
    for low, high in cuboids:
        inset = (high - low + 1) // 4  # a cuboid's rim may reach into a hotter neighbour
        core = scan.suv[tuple(map(slice, low + inset, high - inset + 1))]
        peaks.append(low + inset + np.unravel_index(core.argmax(), core.shape))
    size_mm = ((cuboids[:, 1] - cuboids[:, 0] + 1) * scan.grid.spacing_mm).max(1)
    voxels = settle(scan, np.array(peaks), np.maximum(0.5 * size_mm, 6))
    by_score = np.argsort(-scores[imaged], kind="stable")
    distinct = by_score[np.unique(group_peaks(scan, voxels)[1][by_score], return_index=True)[1]]
    return Candidates(voxels, scores[imaged].astype(float), size_mm, cuboids)[distinct]
