"""This module reads the shapes of real organs from a folder of label maps. mamip ships no such maps."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from mamip.datasets.public import fixed_part
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.io.tree import File
from mamip.io.volume import is_nifti, read_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.simulate.settings import Patients

_LABELS = {"spleen": 1, "kidneys": 2, "liver": 3, "bladder": 4, "lungs": 5, "heart": 7, "glands": 10}
_LEAST_ML = {"spleen": 20, "kidneys": 50, "liver": 600, "bladder": 15, "lungs": 1200, "heart": 300, "glands": 25}
"""Anything smaller is a fragment: the organ was cut off, or its segmentation failed."""
_VOXEL_MM = {"liver": 4.0, "lungs": 7.0, "heart": 6.0}
"""Large organs are kept more coarsely than the others."""
_MARGIN_MM = 15.0
_TRIES = 40


@dataclass(frozen=True, eq=False)
class Shape:
    """A shape is one real organ, in its patient's coordinates."""

    depth: Image
    """Each voxel holds its depth below the surface in mm, which is negative outside."""
    points_mm: np.ndarray
    """These (n, 3) points are a sample of the organ's inside."""

    @property
    def center_mm(self) -> np.ndarray:
        return self.points_mm.mean(0)


def patient_of(path: Path) -> str:
    """Give a label map's patient, which is the file's name without the date that may end it."""
    return re.sub(r"_\d{4}-\d\d-\d\d$", "", stem(path.name))


@cache
def maps_in(folder: str, patients: Patients) -> list[Path]:
    """List the label maps of some patients. A patient's part follows from the name, so adding maps moves nobody."""
    paths = sorted(path for path in Path(folder).rglob("*") if is_nifti(path.name))
    chosen = [p for p in paths if patients in ("all", fixed_part(patient_of(p)))]
    if not chosen:
        whose = f" of the {patients} patients" if paths else ""
        raise Refusal(f"{folder} holds no NIfTI label map{whose}. Give a folder of them.")
    return chosen


def draw_organs(rng: np.random.Generator, maps: list[Path], *needed: str) -> dict[str, Shape]:
    """Draw a study that has the needed organs, and give all its organs."""
    for _ in range(_TRIES):
        if has_organs(path := maps[rng.integers(len(maps))], *needed):
            return _organs_in(path)
    labels = " and ".join(f"{name} ({_LABELS[name]})" for name in needed)
    raise Refusal(f"hardly any label map in {maps[0].parent} has the whole {labels}. Check its labels.")


def has_organs(path: Path, *needed: str) -> bool:
    return _organs_in(path).keys() >= set(needed)


def read_map(path: Path) -> Image:
    try:
        labels = read_volume(File(path)).image.upright()
    except Refusal as error:
        raise Refusal(f"the label map {path}: {error}") from error
    return Image(labels.values.astype(np.uint8), labels.grid)


@lru_cache(maxsize=400)
def _organs_in(path: Path) -> dict[str, Shape]:
    labels = read_map(path)
    windows = dict(enumerate(ndimage.find_objects(labels.values.T, max(_LABELS.values())), 1))
    organs = {}
    for name, label in _LABELS.items():
        if window := windows[label]:
            part = labels.cropped(window[::-1])
            inside = part.values == label
            if inside.sum() * labels.grid.voxel_ml >= _LEAST_ML[name]:
                organs[name] = _shape(Image(inside.astype(np.float32), part.grid), _VOXEL_MM.get(name, 3.0))
    return organs


def _shape(mask: Image, voxel_mm: float) -> Shape:
    corners = mask.grid.corners_mm()
    low, high = corners.min(0) - _MARGIN_MM, corners.max(0) + _MARGIN_MM
    grid = Grid.aligned(tuple((high - low) // voxel_mm + 1), voxel_mm, low)
    inside = mask.resample(grid).values > 0.5
    parts, _ = ndimage.label(inside)
    sizes = np.bincount(parts[inside])
    inside &= sizes[parts] > 0.05 * sizes.max()  # stray islands of the segmentation would be unlabelled lesions
    depth = np.where(
        inside, ndimage.distance_transform_edt(inside) - 0.5, 0.5 - ndimage.distance_transform_edt(~inside)
    )
    depth = ndimage.gaussian_filter(depth * voxel_mm, 0.6).astype(np.float16)
    voxels = np.argwhere(inside)
    return Shape(Image(depth, grid), grid.to_world(voxels[:: max(1, len(voxels) // 1500)]))
