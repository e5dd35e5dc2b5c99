"""From boxes on the views to candidates in the volume, by back-projection or OSEM of the boxes as masks."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mamip.detection import tomography
from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.views import Boxes, Camera, Views
from mamip.models.card import LiftTuning
from mamip.plumbing.jit import thread_count, thread_map

_FINEST_MM = 3.0
"""Reconstructing finer than this costs time, and finds nothing more in an image blurred by 5 mm."""
_ROWS_AT_ONCE = 64
_USUAL_BOX_MM = 15.0


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Volumes (x, y, rows) for those of the camera's rows that have a box."""

    camera: Camera
    rows: np.ndarray
    values: np.ndarray
    support: np.ndarray
    """The mean, over the views, of the score of the box that each voxel falls in."""


def backproject(pet: Image, views: Views, boxes: Boxes, tuning: LiftTuning) -> Candidates:
    """Smear each box's score back along its rays, and average the views."""
    return regions(pet, reconstruct(views.camera, boxes, tuning, iterate=False), tuning.threshold)


def osem(
    pet: Image,
    views: Views,
    boxes: Boxes,
    tuning: LiftTuning,
    iterations: int | None = None,
    subsets: int | None = None,
) -> Candidates:
    """The paper's lift: reconstruct the volume whose projections are the boxes as binary masks.

    The threshold was chosen for the tuning's own iterations and subsets. With others, OSEM has converged more or less
    far, so the threshold moves as the level of a lone lesion does. Many updates also erase a lesion that some views
    hide, so whatever the tuned ones find is kept.
    """
    asked = tuning.model_copy(
        update={"iterations": iterations or tuning.iterations, "subsets": subsets or tuning.subsets}
    )
    tuned = regions(pet, reconstruct(views.camera, boxes, tuning, iterate=True), tuning.threshold)
    if asked == tuning:
        return tuned
    threshold = tuning.threshold * _lone_lesion_level(views.camera, asked) / _lone_lesion_level(views.camera, tuning)
    both = regions(pet, reconstruct(views.camera, boxes, asked, iterate=True), threshold) + tuned
    return both[np.unique(group_peaks(pet, both.voxels)[1], return_index=True)[1]]


def _lone_lesion_level(camera: Camera, tuning: LiftTuning) -> float:
    """What a small lesion on the axis reaches when every view has its box."""
    middle, half = np.array([camera.columns, camera.rows]) / 2, _USUAL_BOX_MM / 2 / camera.pixel_mm
    corners = np.tile(np.r_[middle - half, middle + half], (camera.unique, 1))
    boxes = Boxes(np.arange(camera.unique), corners, np.ones(camera.unique))
    return float(reconstruct(camera, boxes, tuning, iterate=True).values.max())


def reconstruct(seen: Camera, boxes: Boxes, tuning: LiftTuning, iterate: bool) -> Reconstruction:
    camera = Camera(seen.grid, seen.count, max(seen.pixel_mm, _FINEST_MM))
    boxes = boxes[(boxes.view < camera.unique) & (boxes.score >= tuning.box)]
    middles = [np.tile([one.columns, one.rows], 2) / 2 for one in (seen, camera)]
    edges = np.rint((boxes.corners - middles[0]) * seen.pixel_mm / camera.pixel_mm + middles[1]).astype(int).clip(0)
    scores, widths = np.zeros((2, camera.unique, camera.columns, camera.rows), np.float32)
    for n in np.argsort(boxes.score, kind="stable"):
        left, top, right, bottom = edges[n]
        part = np.s_[boxes.view[n], left : max(right, left + 1), top : max(bottom, top + 1)]
        scores[part], widths[part] = boxes.score[n], max(right - left, 1)
    rows = np.flatnonzero(scores.any((0, 1)))
    projector = tomography.Projector(camera)

    def slab(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        views = np.arange(camera.unique)
        support = projector.backward(scores[..., own], views) / camera.unique
        if not iterate:
            return support, support
        density = tomography.osem(
            projector, (scores[..., own] > 0).astype(np.float32), tuning.iterations, tuning.subsets
        )
        # A body that fills its boxes has a density of one over their width. Scaled by it, large and small are alike.
        width = (
            projector.backward(scores[..., own] * widths[..., own], views) / camera.unique / np.maximum(support, 1e-6)
        )
        return density * width, support

    slabs = thread_map(slab, np.array_split(rows, max(thread_count(), len(rows) // _ROWS_AT_ONCE)))
    return Reconstruction(camera, rows, *(np.concatenate(parts, 2) for parts in zip(*slabs)))


def regions(pet: Image, reconstruction: Reconstruction, threshold: float) -> Candidates:
    """A candidate for each connected region over the threshold, with its bounding cuboid."""
    camera, rows = reconstruction.camera, reconstruction.rows
    middle = (np.array(reconstruction.values.shape[:2]) - 1) / 2
    found = []
    for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []:
        part = np.s_[..., run[0] : run[-1] + 1]
        labels, _ = ndimage.label(reconstruction.values[part] >= threshold)
        for label, window in enumerate(ndimage.find_objects(labels), 1):
            inside = labels[window] == label
            cells = np.argwhere(inside) + [side.start for side in window]
            across, deep = (cells[:, :2] - middle).T
            column = across + (camera.columns - 1) / 2
            voxels = camera.unproject(np.zeros(1, int), column, rows[run][cells[:, 2]], deep * camera.pixel_mm)
            support = reconstruction.support[part][window][inside]
            core = support >= 0.8 * support.max()  # the region's rim may reach into a hotter neighbour
            peak = voxels[core][pet.values[tuple(voxels[core].T)].argmax()]
            size_mm = (np.ptp(cells[core], axis=0).max() + 1) * camera.pixel_mm
            found.append((peak, min(float(support.max()), 1.0), size_mm, [voxels.min(0), voxels.max(0)]))
    if not found:
        return Candidates.empty()
    peaks, score, size_mm, cuboids = (np.array(column) for column in zip(*found))
    peaks = settle(pet, peaks, np.maximum(0.6 * size_mm, 9))
    _, group = group_peaks(pet, peaks)
    by_score = np.argsort(-score, kind="stable")
    return Candidates(peaks, score, size_mm, cuboids)[by_score[np.unique(group[by_score], return_index=True)[1]]]
