"""Gives what the views and the whole scan say of each candidate."""

from dataclasses import dataclass

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.peaks import background
from mamip.imaging.views import Boxes, Views
from mamip.models.compact.survey import Survey

_SAME_DEPTH_MM = 14.0
_BANDS_MM = np.array([-520, -380, -270, -180, -110, -55, -15, 15, 55, 110, 180, 270, 380, 520])
_PERCENTILES = (50, 85, 97, 99.5, 99.95)
SUV_COLUMNS, VOTE_COLUMNS = [0, 1], [4, 5, 6]
"""Among the peak's features, the first are half the logarithm of an SUV, and the second the detector's scores."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """A scan, and what the networks before the rechecker made of it."""

    pet: Image
    views: Views
    boxes: Boxes
    survey: Survey | None = None
    ct_over_air: Image | None = None


def context(evidence: Evidence, voxels: np.ndarray, name: str) -> np.ndarray:
    """One group of features. Only models without an anatomy network take the place and the whole scan's."""
    if name == "peak":
        return _peak(evidence.pet, evidence.views, evidence.boxes, voxels)
    if name == "place":
        return _place(evidence.views, voxels, sight(evidence.views, voxels)[1][0])
    if name == "whole_scan":
        return np.tile(_whole_scan(evidence.pet, evidence.views, evidence.boxes), (len(voxels), 1))
    assert evidence.survey
    return evidence.survey.features(evidence.pet.grid.to_world(voxels))


def _peak(pet: Image, views: Views, boxes: Boxes, voxels: np.ndarray) -> np.ndarray:
    """Each peak's uptake, what the views said of it, and how near it lies to the scan's end."""
    camera = views.camera
    column, row, visible = sight(views, voxels)
    said = np.zeros(visible.shape)
    for view in range(camera.unique):
        in_view = boxes[boxes.view == view]
        left, top, right, bottom = in_view.corners.T[:, :, None]
        inside = (left <= column[view] + 1) & (column[view] <= right) & (top <= row[view] + 1) & (row[view] <= bottom)
        said[view] = (inside * in_view.score[:, None]).max(0, initial=0) * visible[view]
    peak, around = pet.at(voxels), background(pet, voxels)
    best_third = np.sort(said, 0)[-max(1, camera.unique // 3) :].mean(0)
    columns = [np.log(peak + 0.1) / 2, np.log(around + 0.1) / 2, np.log((peak + 0.1) / (around + 0.1)) / 2]
    columns += [visible.mean(0), said.max(0, initial=0), best_third, said.sum(0) / np.maximum(visible.sum(0), 1)]
    to_end_mm = np.minimum(voxels[:, 2], pet.grid.shape[2] - 1 - voxels[:, 2]) * pet.grid.spacing_mm[2]
    columns += [np.exp(-to_end_mm / 10)]
    return np.stack(columns, 1)


def sight(views: Views, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each voxel's pixel in each distinct view, and whether that pixel's maximum lies at the voxel's depth."""
    camera = views.camera
    column, row, depth = (part[: camera.unique] for part in camera.project(voxels))
    column = np.clip(np.rint(column).astype(int), 0, camera.columns - 1)
    row = np.clip(np.rint(row).astype(int), 0, camera.rows - 1)
    return column, row, np.abs(views.depths_mm[np.arange(camera.unique)[:, None], row, column] - depth) < _SAME_DEPTH_MM


def _place(views: Views, voxels: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The offset from the body's axis, the body's girth there, and the uptake in bands above and below."""
    camera = views.camera
    mips, angles = views.mips[: camera.unique], camera.angles[: camera.unique]
    shadow = np.minimum(mips, 0.4)
    across_mm = ((np.arange(camera.columns) - (camera.columns - 1) / 2) * camera.pixel_mm).astype(np.float32)
    width = shadow.sum(2)
    axis_mm = np.linalg.pinv(np.c_[np.cos(angles), np.sin(angles)]) @ (shadow @ across_mm / (width + 1e-3))
    x, y = (voxels[:, :2] * camera.grid.spacing_mm[:2] - camera.extent_mm[:2] / 2).T - axis_mm[:, row]
    columns = [np.abs(x) / 100, y / 100, width.mean(0)[row] * camera.pixel_mm / 0.4 / 300]
    edges = np.clip(np.rint(row + _BANDS_MM[:, None] / camera.pixel_mm).astype(int), 0, camera.rows)
    for profile in (np.log1p(mips[0].max(1)) / 2, np.minimum(mips[0], 8).sum(1) * camera.pixel_mm / 600):
        total = np.r_[0, np.cumsum(profile)]
        columns += list(np.diff(total[edges], axis=0) / np.maximum(np.diff(edges, axis=0), 1))
    return np.stack(columns, 1)


def _whole_scan(pet: Image, views: Views, boxes: Boxes) -> np.ndarray:
    """Give how warm a scan's tissue and organs are, its noise, and how much disease the detector sees in it."""
    suv = pet.thinned(9).values
    levels = np.percentile(np.r_[0.1, suv[suv > 0.1]], _PERCENTILES)
    sure = np.count_nonzero((boxes.score > 0.5) & (boxes.view < views.camera.unique)) / views.camera.unique
    return np.r_[np.log(levels) / 2, 2 * pet.noise, np.log(1 + sure / 10)]
