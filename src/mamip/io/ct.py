"""The CT that belongs to a PET, on the PET's grid, for models that need one."""

import re
from typing import TYPE_CHECKING

import numpy as np

from mamip.imaging.grid import Grid
from mamip.io.tree import File
from mamip.io.volume import read_volume, stem

if TYPE_CHECKING:
    from mamip.io.inputs import Input

_AIR_HU = -1000.0


def ct_on_grid(item: "Input", grid: Grid) -> np.ndarray | None:
    """Hounsfield units from the DICOM study, or from the file that a cohort's layout puts beside the PET."""
    from scipy.ndimage import affine_transform

    found = _from_study(item) if item.series else _from_beside(item.file) if item.file else None
    if found is None:
        return None
    values, source = found
    to_source = np.linalg.inv(source.affine) @ grid.affine
    return affine_transform(
        values, to_source[:3, :3], to_source[:3, 3], grid.shape, np.float32, 1, "grid-constant", _AIR_HU
    )


def _from_study(item: "Input") -> tuple[np.ndarray, Grid] | None:
    from mamip.io.dicom.ct import find_ct

    if not item.series or not (ct := find_ct(item.series, item.study)):
        return None
    return np.stack([ct.hounsfield(index) for index in range(ct.slices.grid.shape[2])]).T, ct.slices.grid


def _from_beside(file: File) -> tuple[np.ndarray, Grid] | None:
    name = stem(file.name)
    if re.search(r"_000[01]$", name):
        others = [name[:-1] + str(1 - int(name[-1]))]
    else:
        others = ["CTres", "CT"] if name.upper() in ("PET", "SUV") else []
    for path in (file.path.with_name(other + file.name[len(name) :]) for other in others):
        if path.exists() and (volume := read_volume(File(path))).values.min() < _AIR_HU / 2:
            return volume.values, volume.grid
    return None
