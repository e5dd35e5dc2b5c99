"""This module outlines the lesion at which a reader has pointed. Its size comes from the image alone."""

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import chords_mm, plateau_mm, settle, uphill
from mamip.imaging.region import NEIGHBOURS_18, Region, flat_within, window_round
from mamip.outlining.hosts import Host, host_of, is_normal_tissue, tissue_round
from mamip.outlining.outline import ThresholdOutliner

_REACH_MM = 9.0
"""A reader's point may miss a lesion's top by this distance."""
_SMOOTHING_MM = 3.0
_WAIST, _THINNEST_MM = 0.75, 4.0
"""Where an outline narrows to this share of its thickness and widens again, it has run into something else."""
_BROAD_MM = 20.0
"""From this width on, a lesion has many peaks of noise, and its top is sought in the smoothed PET."""
_INSIDE = 0.45
"""A point belongs to a broad structure from this share of its top. Lower down it only lies beside it."""
_CUT_OFF, _CUT_OFF_IF_BROAD = 0.85, 1.5
"""An outline is cut off at so many times the lesion's width from its top, which in a broad one may lie at its rim."""
_MARGIN_MM = 30.0
"""A point's window reaches this far beyond the largest outline that its width allows."""


def outline_point(pet: Image, organs: Image | None, voxel: np.ndarray, fraction: float, taken: Region) -> Region:
    """Outline the lesion at a voxel that is not taken, at a share of its height above its background.

    A point on normal tissue gives only the spot that stands out there. The outline always holds the point itself.
    """
    voxel = np.asarray(voxel, np.int64)
    top = _climb(pet, voxel)
    if pet.at(voxel) < _INSIDE * pet.at(top) and np.linalg.norm((top - voxel) * pet.grid.spacing_mm) > _REACH_MM:
        top = voxel
    width_mm = max(_width_mm(pet, top), float(plateau_mm(pet, top[None])[0]))
    host = host_of(pet, organs, top, width_mm) if width_mm > _BROAD_MM else Host()
    region = _outline_over(host, pet, voxel, width_mm, fraction, taken)
    if not host.is_narrow and is_normal_tissue(region, pet, organs, host):
        region = _outline_over(tissue_round(pet, top), pet, voxel, width_mm, fraction, taken)
    return region


def _outline_over(host: Host, pet: Image, voxel: np.ndarray, width_mm: float, fraction: float, taken: Region) -> Region:
    """Outline what rises above the host, in a window round the point."""
    window = window_round(voxel[None], pet.grid, _MARGIN_MM + min(_CUT_OFF_IF_BROAD * width_mm, host.spot_mm))
    corner, grid = np.array([side.start for side in window]), pet.grid.cropped(window)
    near = Image(np.ascontiguousarray(np.maximum(pet.values[window] - host.suv, 0), np.float32), grid)
    point, taken = voxel - corner, Region(grid, flat_within(window, pet.grid, taken.flat))
    top, size_mm = _top_and_width(near, point, taken)
    size_mm = min(size_mm, 2 * host.spot_mm)
    (region,) = ThresholdOutliner(fraction).outline(near, Candidates.around(grid, top, 1, size_mm), taken)
    region = _near(region, top, (_CUT_OFF_IF_BROAD if size_mm > _BROAD_MM else _CUT_OFF) * size_mm)
    region = _up_to_the_waist(_near(region, point, host.spot_mm + _REACH_MM / 2), point)
    if len(region) < 2 or region.distances_mm(point).min() > _REACH_MM:
        region = _alike_neighbours(pet.cropped(window), point) - taken
    return Region.of_voxels(pet.grid, np.r_[region.voxels + corner, voxel[None]])


def _top_and_width(pet: Image, voxel: np.ndarray, taken: Region) -> tuple[np.ndarray, float]:
    """Find the peak that the reader meant, and its width. It is never a hotter neighbour, like the bladder's wall."""

    def is_free(top: np.ndarray) -> bool:
        return not len(Region.of_voxels(pet.grid, top[None]) & taken)

    smoothed, top = pet.smoothed(_SMOOTHING_MM), _climb(pet, voxel)
    is_far = np.linalg.norm((top - voxel) * pet.grid.spacing_mm) > max(_REACH_MM, _width_mm(pet, voxel) / 2)
    is_low = all(image.at(voxel) < _INSIDE * image.at(top) for image in (pet, smoothed))
    if not is_free(top) or (is_low and (is_far or _width_mm(pet, top) > _BROAD_MM)):
        return voxel, min(_width_mm(pet, voxel), _REACH_MM)
    top = voxel if is_far else top
    width = max(_width_mm(pet, top), float(plateau_mm(pet, top[None])[0]))
    if width <= _BROAD_MM:
        higher = settle(pet, top, np.array(_REACH_MM))[0]
        return higher if is_free(higher) and _width_mm(pet, higher) <= _BROAD_MM else top, width
    summit = settle(smoothed, top, np.array(width / 2))[0]
    return (_climb(pet, summit) if is_free(summit) else top), width


def _climb(image: Image, voxel: np.ndarray) -> np.ndarray:
    *_, top = uphill(image.values, tuple(voxel))
    return np.array(top)


def _width_mm(image: Image, voxel: np.ndarray) -> float:
    return float(np.median(chords_mm(image, voxel[None])))


def _near(region: Region, voxel: np.ndarray, mm: float) -> Region:
    return Region(region.grid, region.flat[region.distances_mm(voxel) <= mm])


def _up_to_the_waist(region: Region, voxel: np.ndarray) -> Region:
    """Keep the part that holds the voxel. A lesion that touches the bladder has no valley before it, but a waist."""
    from scipy import ndimage

    if not len(region):
        return region
    corner, spacing = region.voxels.min(0) - 1, region.grid.spacing_mm
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(region.boxed().values, 1)))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(solid, spacing), 0.5)
    start = region.voxels[region.distances_mm(voxel).argmin()] - corner
    *_, middle = uphill(depth, tuple(start))
    cores, count = ndimage.label(depth >= _WAIST * depth[middle], NEIGHBOURS_18)
    if count < 2 or depth[middle] < _THINNEST_MM:
        return region
    nearest = ndimage.distance_transform_edt(cores == 0, spacing, return_distances=False, return_indices=True)
    is_kept = cores[tuple(nearest)] == cores[middle]
    return Region(region.grid, region.flat[is_kept[tuple((region.voxels - corner).T)]])


def _alike_neighbours(pet: Image, voxel: np.ndarray) -> Region:
    """Give the voxels beside a point that are about as hot as it is. This serves a point that has no peak."""
    close = voxel + np.argwhere(NEIGHBOURS_18) - 1
    close = close[pet.grid.contains(close)]
    return Region.of_voxels(pet.grid, close[np.abs(pet.at(close) - pet.at(voxel)) <= pet.at(voxel) / 2])
