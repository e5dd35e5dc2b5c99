"""report.html: the scan and its findings in one file, for a reader to check."""

import base64
import io
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL.Image import fromarray

from mamip.detection.outline import ThresholdOutliner
from mamip.domain.edit import undecided_status
from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.domain.study import AIR_HU, PREVIEW_MM, Ct
from mamip.imaging.image import Image
from mamip.imaging.views import Views, body_columns
from mamip.plumbing.jit import kernel
from mamip.report.pages import write_page
from mamip.version import __version__

_MAX_VOXELS = 7_000_000
"""A larger volume is shown with coarser voxels. Outlines and figures always come from the scan's own."""
_CT_WINDOW_HU = (-200, 500)
_AIR_SUV = 0.05
_SUV_SOFTNESS = 0.4
"""A byte b stands for SUV softness * (exp(b / steps) - 1): fine steps in faint uptake, about 2% in hot."""


def write_report(reading: Reading, path: Path, title: str, applied: Sequence[tuple[str, datetime]] = ()) -> None:
    """`applied` names each draft that has been applied, and when it was saved, so that a browser can drop it."""
    study, grid = reading.study, reading.study.grid
    steps = 255 / math.log1p(max(float(reading.views.mips.max()), 10) / _SUV_SOFTNESS)
    data = {
        "scan": study.pet.digest,
        "run": reading.run,
        "revision": reading.revision,
        "applied": [{"id": draft, "saved": saved.isoformat()} for draft, saved in applied],
        "title": title,
        "shape": grid.shape,
        "spacing": grid.spacing_mm.tolist(),
        "affine": grid.affine.tolist(),
        "inverse": np.linalg.inv(grid.affine).tolist(),
        "voxelMl": grid.voxel_ml,
        "fraction": ThresholdOutliner.of(reading.recipe).fraction,
        "scale": {"softness": _SUV_SOFTNESS, "steps": steps},
        "views": _views(reading.views, steps),
        "volume": _volume(study.pet, steps),
        "ct": _ct_sheet(study.ct, study.pet) if study.dicom and study.ct else None,
        "lesions": [_lesion(lesion, reading) for lesion in reading.everything],
        "firstRead": reading.has_first_read,
    }
    write_page("report.html", path, title=title, reading=reading, version=__version__, data=data)


def _lesion(lesion: Lesion, reading: Reading) -> dict[str, Any]:
    points = {"peak_mm": lesion.peak_mm._asdict(), "added_at": lesion.added_at and lesion.added_at._asdict()}
    proposed = undecided_status(lesion, reading.recipe.min_score) == "proposed"
    return {**lesion.row(), **points, "proposed": proposed, "runs": _runs(lesion.region.flat)}


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(isal_zlib.compress(np.ascontiguousarray(array).data, 1)).decode()


def _bytes(suv: np.ndarray, steps: float) -> np.ndarray:
    levels = np.log1p(suv / np.float32(_SUV_SOFTNESS)) * np.float32(steps) + np.float32(0.5)
    return np.minimum(levels, 255).astype(np.uint8) * (suv > _AIR_SUV)


def _runs(flat: np.ndarray) -> list[int]:
    """Sorted flat indices as start, length, start, length..."""
    starts = np.flatnonzero(np.diff(flat, prepend=-2) != 1)
    return np.stack([flat[starts], np.diff(starts, append=len(flat))], 1).ravel().tolist()


def _views(views: Views, steps: float) -> dict[str, Any]:
    camera = views.camera
    columns = body_columns(views.mips.max(0))
    first = min(columns.start, max(camera.columns - columns.stop, 0))
    shown = np.s_[: camera.unique, :, first : camera.columns - first]
    depth_step = max(float(np.abs(views.depths_mm[shown]).max()), 1) / 127
    mips = _bytes(views.mips[shown], steps)
    return {
        "count": camera.count,
        "stored": camera.unique,
        "rows": camera.rows,
        "columns": mips.shape[2],
        "pixelMm": camera.pixel_mm,
        "depthStep": depth_step,
        "mips": _packed(mips),
        "depths": _packed(np.rint(views.depths_mm[shown] / depth_step).astype(np.int8) * (mips > 0)),
    }


def _body_window(pet: Image) -> tuple[np.ndarray, np.ndarray]:
    """The first voxel and the size of the box that holds everything but air."""
    body = pet.values.max(2) > 4 * _AIR_SUV
    spans = [np.flatnonzero(body.any(axis)) if body.any() else np.zeros(1, int) for axis in (1, 0)]
    low = np.array([max(span[0] - 2, 0) for span in spans] + [0])
    return low, np.minimum([span[-1] + 3 for span in spans] + [pet.grid.shape[2]], pet.grid.shape) - low


def _volume(pet: Image, steps: float) -> dict[str, Any]:
    low, size = _body_window(pet)
    step = np.ones(3, np.int64)
    while np.ceil(size / step).prod() > _MAX_VOXELS:
        step[(step * pet.grid.spacing_mm).argmin()] += 1
    pooled = np.zeros(-(-size // step), np.float32)
    _pool(pet.values, low, step, pooled)
    levels = np.stack([_bytes(plane, steps) for plane in pooled])
    return {
        "origin": (low + (step - 1) / 2).tolist(),
        "step": step.tolist(),
        "shape": levels.shape,
        "data": _packed(levels),
    }


@kernel
def _pool(suv: np.ndarray, low: np.ndarray, step: np.ndarray, out: np.ndarray) -> None:
    """The highest value of each block, so that a small lesion does not fade."""
    for i in range(low[0], min(low[0] + out.shape[0] * step[0], suv.shape[0])):
        for j in range(low[1], min(low[1] + out.shape[1] * step[1], suv.shape[1])):
            line = out[(i - low[0]) // step[0], (j - low[1]) // step[1]]
            for part in range(step[2]):
                source = suv[i, j, part :: step[2]]
                for k in range(len(source)):
                    line[k] = max(line[k], source[k])


def _ct_sheet(ct: Ct, pet: Image) -> dict[str, Any]:
    """The CT on the PET's axial planes, as the tiles of one JPEG."""
    low, size = _body_window(pet)
    spacing = pet.grid.spacing_mm
    step = np.array([*(PREVIEW_MM / spacing[:2]), max(1, 3 / spacing[2])])
    width, height, count = (int(n) for n in np.ceil(size / step))
    dark, bright = _CT_WINDOW_HU
    hounsfield = ct.load(PREVIEW_MM).resample(pet.grid.part((width, height, count), step, low), outside=AIR_HU).values
    grey = ((np.clip(hounsfield, dark, bright) - dark) * (255 / (bright - dark))).astype(np.uint8)
    across = math.ceil(math.sqrt(count))
    tiles = np.pad(grey.T, ((0, across**2 - count), (0, 0), (0, 0))).reshape(across, across, height, width)
    fromarray(tiles.swapaxes(1, 2).reshape(across * height, -1)).save(jpeg := io.BytesIO(), "JPEG", quality=75)
    return {
        "origin": low.tolist(),
        "step": step.tolist(),
        "shape": [width, height, count],
        "across": across,
        "data": base64.b64encode(jpeg.getvalue()).decode(),
    }
