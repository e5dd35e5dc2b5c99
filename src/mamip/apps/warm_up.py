"""Loads all that a scan needs ahead of the first one, so that a server reads that as quickly as any later one."""

import tempfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from mamip.clinical.staging import with_places
from mamip.detection.pipeline import Pipeline
from mamip.domain.candidates import Candidates
from mamip.domain.lesion import Lesion
from mamip.domain.study import AIR_HU, Ct, Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.store.folder import ScanFolder

_LOADED_ON_DEMAND = (
    "nibabel",
    "scipy.ndimage",
    "mamip.io.dicom.choice",
    "mamip.io.dicom.pet",
    "mamip.io.dicom_results",
    "mamip.store.open_review",
)
_GRID = Grid.aligned((56, 40, 64), 6.0)
_TILT = np.array([[1, 0, 0, 0], [0, 1, -0.02, 0], [0, 0.02, 1, 0], [0, 0, 0, 1]])
_LESION_VOXEL = (18, 20, 30)


def warm_up(pipeline: Pipeline | None = None) -> None:
    """Import the libraries and load every kernel, by taking a small phantom through a pipeline to its outputs.

    The default is the bundled model's pipeline. After an install, this also compiles the kernels. It may run in a
    thread while real scans are being read, and it leaves no file behind.
    """
    for name in _LOADED_ON_DEMAND:
        import_module(name)
    if not pipeline or pipeline.recipe.effort:  # an nnU-Net would take minutes, and needs the same kernels
        pipeline = Pipeline()
    study = _phantom()
    # The lesion is outlined here, so that every step has work to do whatever the model makes of a phantom.
    candidate = Candidates.around(_GRID, [_LESION_VOXEL], score=1, size_mm=15)
    (region,) = pipeline.threshold.outline(study.pet, candidate, Region.empty(_GRID))
    reading = with_places(replace(pipeline.unplaced(study), everything=(Lesion(1, region, study.pet, 1.0),)))
    with tempfile.TemporaryDirectory(prefix="mamip-") as folder:
        ScanFolder(Path(folder)).write(reading)


def _phantom() -> Study:
    """Make a PET/CT of a cylinder of soft tissue with one hot spot. The CT is tilted, which needs a further kernel."""
    x, y, z = np.indices(_GRID.shape)
    body = ((x - 27.5) / 25) ** 2 + ((y - 19.5) / 17) ** 2 < 1
    squared_distance = (x - _LESION_VOXEL[0]) ** 2 + (y - _LESION_VOXEL[1]) ** 2 + (z - _LESION_VOXEL[2]) ** 2
    suv = np.where(body, 0.6 + 12 * np.exp(-squared_distance / 3), 0)
    ct = Ct.of(Image(np.where(body, 30, AIR_HU).astype(np.int16), Grid(_GRID.shape, _TILT @ _GRID.affine)))
    return Study.of(Image(suv, _GRID), find_ct=lambda: (ct, ()))
