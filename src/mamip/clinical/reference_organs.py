"""This module puts a sphere in each reference organ, clear of its edge, of lesions and of other unusual uptake."""

import numpy as np

from mamip.domain.anatomy import ORGAN_LABELS, Anatomy
from mamip.domain.measurements import Point
from mamip.domain.reference import DIAMETERS_MM, HOST_ORGANS, ReferenceOrgan, References, Sphere
from mamip.imaging.image import Image, window_of
from mamip.imaging.region import Region

_LEAST_ML = {"liver": 250, "spleen": 30, "blood_pool": 150, "parotid": 6}
_VOXEL_MM = {"liver": 6.0, "spleen": 5.0, "blood_pool": 7.0, "parotid": 3.5}
_ALIKE = (0.55, 1.6)
"""Normal tissue has between these shares of the organ's median uptake."""
_PAROTID_MM = 44
"""The submandibular glands lie nearer to the middle than this."""
_INSIDE, _SMALLER = 0.8, 2 / 3
"""A sphere must lie in normal tissue by this share. In a small organ, one of this size is tried too."""


def place_references(pet: Image, anatomy: Anatomy, lesions: Region) -> References:
    labels = anatomy.organs.values.copy()
    labels.ravel()[lesions.flat] = 0
    return {name: _sphere_in(name, pet, labels == ORGAN_LABELS[HOST_ORGANS[name]], anatomy) for name in DIAMETERS_MM}


def _sphere_in(name: ReferenceOrgan, pet: Image, organ: np.ndarray, anatomy: Anatomy) -> Sphere | str:
    window = window_of(organ, margin=3)
    if not window or np.count_nonzero(organ[window]) * pet.grid.voxel_ml < _LEAST_ML[name]:
        return "too little of it is in view" if window else "it is absent, or out of view"
    near = pet.cropped(window)
    step = np.maximum(_VOXEL_MM[name] / near.grid.spacing_mm, 1)
    grid = near.grid.part(np.array(near.grid.shape) // step + 3, step, -step)
    suv, share = (
        Image(values, near.grid).resample(grid, "mean") for values in (near.values, organ[window].astype("f4"))
    )
    if not (inner := share.values > 0.9).any():
        return "too little of it is in view"
    depth = share.smoothed(DIAMETERS_MM[name] / 4).values
    typical = np.median(suv.values[inner & (depth >= np.median(depth[inner]))])
    alike = (suv.values > _ALIKE[0] * typical) & (suv.values < _ALIKE[1] * typical)
    normal = Image(share.values * (alike | (name == "parotid")), grid)
    points_mm = grid.to_world(np.argwhere(inner))
    for diameter_mm in (DIAMETERS_MM[name], round(_SMALLER * DIAMETERS_MM[name])):
        clear, level = (image.smoothed(0.3 * diameter_mm).values[inner] for image in (normal, suv))
        for allowed in _parts_to_try(name, points_mm, anatomy):
            if (best := clear[allowed].max(initial=0)) >= _INSIDE:
                choices = np.flatnonzero(allowed & (clear >= best - 0.02))
                voxel = pet.grid.nearest_voxels(points_mm[choices[np.abs(level[choices] - typical).argmin()]])
                return Sphere(Point.at(pet.grid.to_world(voxel)), diameter_mm)
    return "no part of it is clear of lesions and edges"


def _parts_to_try(name: ReferenceOrgan, points_mm: np.ndarray, anatomy: Anatomy) -> list[np.ndarray]:
    """Give the masks of the points to try first, and of those to try next."""
    everywhere = np.ones(len(points_mm), bool)
    if name == "parotid":
        left_mm = anatomy.in_reference_body(points_mm)[:, 0]
        return [left_mm < -_PAROTID_MM, left_mm > _PAROTID_MM]
    return [points_mm[:, 0] < points_mm[:, 0].mean(), everywhere] if name == "liver" else [everywhere]
