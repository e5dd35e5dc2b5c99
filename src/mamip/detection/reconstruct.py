"""This module lifts boxes on the views to candidates in the volume, by back-projection or by OSEM."""

from dataclasses import dataclass

import numpy as np

from mamip.detection import tomography
from mamip.detection.lift import reach_mm, tally
from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks, settle, tops_of
from mamip.imaging.views import Boxes, Camera, Views
from mamip.models.card import LiftTuning
from mamip.plumbing.threads import thread_count, thread_map

_FINEST_MM = 3.0
"""Reconstructing finer than this costs time, and finds nothing more in an image blurred by 5 mm."""
_ROWS_AT_ONCE = 64
_FAINT = 0.1
"""A slice whose reconstruction stays under this holds only a stray box, and is not scaled up to 1."""
_MIDDLE, _SHOWN = 0.3, 0.85
"""A box's middle reaches `_MIDDLE` of its sides from its centre. A peak is visible at `_SHOWN` of the MIP's value."""


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A reconstruction holds a volume (x, y, rows) for those rows of the camera that have a box."""

    camera: Camera
    rows: np.ndarray
    values: np.ndarray


def backproject(pet: Image, views: Views, boxes: Boxes, tuning: LiftTuning) -> Candidates:
    """Smear each box's score back along its rays, and average the views."""
    return regions(pet, views, boxes, reconstruct(views.camera, boxes, tuning, iterate=False), tuning.threshold)


def osem(
    pet: Image,
    views: Views,
    boxes: Boxes,
    tuning: LiftTuning,
    iterations: int | None = None,
    subsets: int | None = None,
) -> Candidates:
    """Lift as the paper does, by reconstructing the volume whose projections are the boxes as binary masks.

    Many updates erase a lesion that some views hide, so whatever the tuned iterations and subsets find is kept.
    """
    asked = tuning.model_copy(
        update={"iterations": iterations or tuning.iterations, "subsets": subsets or tuning.subsets}
    )
    tuned = regions(pet, views, boxes, reconstruct(views.camera, boxes, tuning, iterate=True), tuning.threshold)
    if asked == tuning:
        return tuned
    both = regions(pet, views, boxes, reconstruct(views.camera, boxes, asked, iterate=True), tuning.threshold) + tuned
    return both[np.unique(group_peaks(pet, both.voxels)[1], return_index=True)[1]]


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

    def slab(slab_rows: np.ndarray) -> np.ndarray:
        views = np.arange(camera.unique)
        support = projector.backward(scores[..., slab_rows], views) / camera.unique
        if not iterate:
            return support
        density = tomography.osem(
            projector, (scores[..., slab_rows] > 0).astype(np.float32), tuning.iterations, tuning.subsets
        )
        # A body that fills its boxes has a density of one over their width. Scaled by it, large and small are alike.
        width = (
            projector.backward(scores[..., slab_rows] * widths[..., slab_rows], views)
            / camera.unique
            / np.maximum(support, 1e-6)
        )
        # OSEM converges more slowly in a crowded slice, so each is scaled by its own highest value.
        return density * width / (density * width).max((0, 1), initial=_FAINT)

    slabs = thread_map(slab, np.array_split(rows, max(thread_count(), len(rows) // _ROWS_AT_ONCE)))
    return Reconstruction(camera, rows, np.concatenate(slabs, 2))


def regions(pet: Image, views: Views, boxes: Boxes, reconstruction: Reconstruction, threshold: float) -> Candidates:
    """Make a candidate of each PET peak where the reconstruction reaches the threshold, scored by its boxes.

    Where the rays of different lesions cross, the reconstruction has a ghost. No box shows what lies there.
    """
    camera = reconstruction.camera
    x, y, row = np.nonzero(reconstruction.values >= threshold)
    across, deep = np.array([x, y]) - (np.array(reconstruction.values.shape[:2])[:, None] - 1) / 2
    column = across + (camera.columns - 1) / 2
    voxels = camera.unproject(np.zeros(1, int), column, reconstruction.rows[row], deep * camera.pixel_mm)
    peaks = tops_of(pet, voxels)
    boxes = boxes[boxes.view < views.camera.unique]
    box, peak = _peaks_behind_boxes(pet, views, boxes, peaks)
    if not len(box):
        return Candidates.empty()
    settled = settle(pet, peaks[peak], reach_mm(views, boxes[box]))
    leaders, group = group_peaks(pet, settled)
    return tally(pet, views, settled[leaders], boxes[box], group)


def _peaks_behind_boxes(pet: Image, views: Views, boxes: Boxes, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each box with the peak that it shows: the hottest behind its middle, if nothing there is much hotter."""
    columns, rows, _ = views.camera.project(peaks)
    by_row, suv = np.argsort(rows[0], kind="stable"), pet.at(peaks)
    middles = boxes.middles
    reach = np.maximum(_MIDDLE * boxes.sides, pet.grid.spacing_mm.max() / views.camera.pixel_mm)
    spans = np.searchsorted(rows[0, by_row], middles[:, 1:] + reach[:, 1:] * (-1, 1))
    pairs = []
    for box, (view, span) in enumerate(zip(boxes.view, spans)):
        behind = by_row[slice(*span)]
        behind = behind[np.abs(columns[view, behind] - middles[box, 0]) <= reach[box, 0]]
        if len(behind):
            peak = behind[suv[behind].argmax()]
            if suv[peak] >= _SHOWN * views.mips[view, round(rows[view, peak]), round(columns[view, peak])]:
                pairs.append((box, peak))
    box_numbers, peak_numbers = np.array(pairs, int).reshape(-1, 2).T
    return box_numbers, peak_numbers
