"""This module outlines a known lesion at a threshold, or just above the normal uptake round it if that is higher."""

import math
from collections.abc import Sequence

import numpy as np

from mamip.domain.anatomy import TAKES_UP
from mamip.domain.outline import Outline, Threshold
from mamip.imaging.grid import Window
from mamip.imaging.image import Image
from mamip.imaging.peaks import chords_mm
from mamip.imaging.region import Region, flat_within, window_round
from mamip.outlining.flood import NORMAL_ORGAN, Flooded, Terrain
from mamip.outlining.rules import (
    ORGAN_MM,
    SOFT_TISSUE_SUV,
    organ_ml,
    share_of_height,
    sphere_ml,
    sphere_mm,
)

_RIM_MM = 10.0
"""An outline has spilt once it has gained as much normal tissue as a rim of this thickness round the lesion holds."""
_CLEAR, _HIGHEST_FRACTION = 1.5, 0.45
"""A threshold stays so many times over the level of that spill, or at this share of the lesion's height above it."""
_MARGIN_MM = 45.0
"""The first window reaches this far beyond the extent. It is doubled until the flood stays within it."""
_APART_MM = 40.0
"""Parts of an extent that lie farther apart than this have separate backgrounds."""
_PROBES = 7
_TOUCHING = 0.03
"""An outline touches a normal organ once this share of its voxels was gained there."""
_BLUR_MM, _SHELL_MM, _SHELL_QUANTILE = 8.0, 14.0, 0.75
"""A scanner blurs a lesion this far beyond its extent. From there to the next distance lies the uptake round it."""


def grow_to_level(pet: Image, organs: Image | None, extent: Region, level: float, fences: Sequence[Region]) -> Outline:
    """Take all that is joined to a lesion's extent above a level, and at least its hottest voxel.

    The fences, which are other lesions and what a reader has erased, stay out with their slopes. So do normal organs.
    Where the level would spill into normal tissue, the lesion grows beyond its extent only at a level that is clear of
    that tissue. A higher level never gives a voxel more.
    """
    suv, level = pet.at(extent.voxels), float(level)
    fenced = np.concatenate([np.empty(0, np.int64), *(fence.flat for fence in fences)])
    grown = [_grow(pet, organs, island, float(suv.max()), level, fenced) for island in extent.islands(_APART_MM)]
    hottest = Region(pet.grid, extent.flat[[suv.argmax()]])
    whole = Region.union(pet.grid, [hottest, *(region for region, _ in grown)])
    return Outline(whole, Threshold(level, max(used for _, used in grown)))


def _grow(
    pet: Image, organs: Image | None, extent: Region, peak: float, level: float, fenced: np.ndarray
) -> tuple[Region, float]:
    """Give an outline and its threshold.

    The flood goes a little below the level, so that every level that a spill would raise finds the same spill.
    """
    extent_suv = pet.at(extent.voxels)
    if extent_suv.max() < level:
        return Region.empty(pet.grid), level
    rim = math.ceil((sphere_ml(sphere_mm(extent.volume_ml) + 2 * _RIM_MM) - extent.volume_ml) / pet.grid.voxel_ml)
    margin_mm, most = _MARGIN_MM, len(extent) + 2 * rim
    while True:
        window = window_round(extent.voxels, pet.grid, margin_mm)
        flooded, is_cut_off = _flood_in(window, pet, organs, extent, peak, level / _CLEAR, fenced, most)
        if is_cut_off:
            margin_mm *= 2
            continue
        spill = _spill_level(pet, organs, flooded, extent, rim)
        if spill is not None or len(flooded.flat) <= most:
            break
        most = 4 * len(flooded.flat)
    used, is_in = level, flooded.levels >= level
    if spill is not None:
        used = max(level, min(_CLEAR * spill, share_of_height(_HIGHEST_FRACTION, spill, float(extent_suv.max()))))
        is_in = (flooded.levels >= used) & (flooded.levels > spill)
    if organs:
        is_in &= _clear_of_organs(pet, organs, flooded, extent, fenced, int(is_in.sum()))
    return Region(pet.grid, np.union1d(flooded.flat[is_in], extent.flat[extent_suv >= level])), used


def _flood_in(
    window: Window,
    pet: Image,
    organs: Image | None,
    extent: Region,
    peak: float,
    level: float,
    fenced: np.ndarray,
    most: int,
) -> tuple[Flooded, bool]:
    """Flood within a window, and tell whether its sides stood in the way. The voxels are those of the whole grid."""
    suv = np.ascontiguousarray(pet.values[window], np.float32)
    terrain = Terrain(suv.size, flat_within(window, pet.grid, fenced))
    start = flat_within(window, pet.grid, extent.flat)
    largest_hill = math.inf
    if organs:
        labels = organs.values[window].reshape(-1)
        marks = np.where(TAKES_UP, NORMAL_ORGAN, 0).astype(np.uint8)
        lies_in = np.bincount(labels[start], minlength=len(marks)) > len(start) / 2
        marks[lies_in] = 0  # that organ is no neighbour, but the lesion's background
        terrain.marks = marks.take(labels)
    else:
        largest_hill = organ_ml(extent.volume_ml) / pet.grid.voxel_ml
    flat, levels = terrain.flood(suv, start, peak, level, largest_hill=largest_hill, most=most)
    seen = terrain.stamps.reshape(suv.shape)
    is_cut_off = any(
        (side.start > 0 and planes[0].any()) or (side.stop < size and planes[-1].any())
        for side, size, planes in zip(window, pet.grid.shape, (seen, seen.swapaxes(0, 1), seen.swapaxes(0, 2)))
    )
    voxels = [index + side.start for index, side in zip(np.unravel_index(flat, suv.shape), window)]
    return Flooded(np.ravel_multi_index(voxels, pet.grid.shape), levels), is_cut_off


def _spill_level(pet: Image, organs: Image | None, flooded: Flooded, extent: Region, rim: int) -> float | None:
    """Find the level at which a flood had gained `rim` voxels of normal tissue, if it did.

    Normal tissue is soft tissue, a labelled organ, or other uptake that is as thick as an organ.
    """
    is_gained = ~extent.holds(flooded.flat)
    levels = flooded.levels[is_gained]
    voxels = np.stack(np.unravel_index(flooded.flat[is_gained], pet.grid.shape), 1)
    is_normal = pet.at(voxels) < SOFT_TISSUE_SUV
    if organs:
        is_normal |= TAKES_UP[organs.at(voxels)]
    normal, unexplained = np.flatnonzero(is_normal), np.flatnonzero(~is_normal)
    spills = normal[rim : rim + 1].tolist()
    count = rim
    while count < len(unexplained):
        probes = unexplained[np.linspace(count // 2, count, _PROBES).astype(int)]
        if np.median(chords_mm(pet, voxels[probes])) >= ORGAN_MM:
            spills.append(unexplained[count])
            break
        count *= 2
    return float(levels[min(spills)]) if spills else None


def _clear_of_organs(
    pet: Image, organs: Image, flooded: Flooded, extent: Region, fenced: np.ndarray, count: int
) -> np.ndarray:
    """Tell which voxels may stay, if a flood touches a normal organ within its first `count` voxels.

    The labels of the bowel and the ureters are patchy, so from there on only the blur round the lesion is taken.
    """
    voxels = np.stack(np.unravel_index(flooded.flat, pet.grid.shape), 1)
    in_organ = np.cumsum(TAKES_UP[organs.at(voxels)] & ~extent.holds(flooded.flat))
    is_before = ~np.logical_or.accumulate(in_organ > _TOUCHING * np.arange(1, len(voxels) + 1))
    if is_before[:count].all():
        return is_before
    from scipy.ndimage import distance_transform_edt

    window = window_round(extent.voxels, pet.grid, _SHELL_MM)
    suv = pet.values[window]
    is_outside = np.ones(suv.size, bool)
    is_outside[flat_within(window, pet.grid, extent.flat)] = False
    away_mm = distance_transform_edt(is_outside.reshape(suv.shape), pet.grid.spacing_mm)
    in_shell = (away_mm > _BLUR_MM) & (away_mm <= _SHELL_MM)
    in_shell.flat[flat_within(window, pet.grid, fenced)] = False
    around = np.quantile(suv[in_shell], _SHELL_QUANTILE) if in_shell.any() else 0
    blur = np.argwhere((away_mm <= _BLUR_MM) & (suv >= _CLEAR * around)) + [side.start for side in window]
    return is_before | Region.of_voxels(pet.grid, blur).holds(flooded.flat)
