"""report.html: the scan and its findings in one file, for a reader to check."""

import base64
import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from isal import isal_zlib
from PIL import Image

from mamip.detection.detect import body_columns
from mamip.domain.reading import Result
from mamip.domain.study import Scan
from mamip.imaging.views import Views
from mamip.plumbing.files import digest
from mamip.plumbing.jit import kernel
from mamip.report.pages import write_page

if TYPE_CHECKING:
    from mamip.io.dicom.ct import Ct

_MAX_VOXELS = 7_000_000
"""A larger volume is shown with coarser voxels. Outlines and figures always come from the scan's own."""
_CT_PIXEL_MM = 2.0
_CT_WINDOW_HU = (-200, 500)
_AIR_SUV = 0.05
_SUV_SOFTNESS = 0.4
"""A byte b stands for SUV softness * (exp(b / steps) - 1): fine steps in faint uptake, about 2% in hot."""


def write_report(result: Result, path: Path, title: str, ct: dict[str, Any] | None = None) -> None:
    findings, scan = result.findings, result.scan
    steps = 255 / math.log1p(max(float(result.views.mips.max()), 10) / _SUV_SOFTNESS)
    groups = (findings.lesions, findings.rejected, findings.candidates, findings.first_read_only or [])
    lesions = [
        {**lesion.model_dump(), "runs": _runs(result.outlines[lesion.id])} for group in groups for lesion in group
    ]
    for lesion in lesions:
        lesion["proposed"] = lesion["origin"] == "model" and lesion["score"] >= findings.settings.min_score
    data = {
        "scan": findings.source.voxels,
        "run": findings.run,
        "state": digest(findings.run, *groups),
        "title": title,
        "shape": scan.grid.shape,
        "spacing": scan.grid.spacing_mm.tolist(),
        "affine": scan.grid.affine.tolist(),
        "inverse": np.linalg.inv(scan.grid.affine).tolist(),
        "voxelMl": scan.grid.voxel_ml,
        "fraction": findings.settings.outline_fraction,
        "scale": {"softness": _SUV_SOFTNESS, "steps": steps},
        "views": _views(result.views, steps),
        "volume": _volume(scan, steps),
        "ct": ct,
        "lesions": lesions,
        "firstRead": findings.first_read_only is not None,
    }
    write_page("report.html", path, title=title, findings=findings, data=data)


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


def _body_window(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The first voxel and the size of the box that holds everything but air."""
    body = scan.suv.max(2) > 4 * _AIR_SUV
    spans = [np.flatnonzero(body.any(axis)) if body.any() else np.zeros(1, int) for axis in (1, 0)]
    low = np.array([max(span[0] - 2, 0) for span in spans] + [0])
    return low, np.minimum([span[-1] + 3 for span in spans] + [scan.grid.shape[2]], scan.grid.shape) - low


def _volume(scan: Scan, steps: float) -> dict[str, Any]:
    low, size = _body_window(scan)
    step = np.ones(3, np.int64)
    while np.ceil(size / step).prod() > _MAX_VOXELS:
        step[(step * scan.grid.spacing_mm).argmin()] += 1
    pooled = np.zeros(-(-size // step), np.float32)
    _pool(scan.suv, low, step, pooled)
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


def ct_sheet(ct: "Ct", scan: Scan) -> dict[str, Any] | None:
    """The CT on the PET's axial planes, as the tiles of one JPEG. None if its slices are tilted against them."""
    low, size = _body_window(scan)
    spacing = scan.grid.spacing_mm
    step = np.array([*(_CT_PIXEL_MM / spacing[:2]), max(1, 3 / spacing[2])])
    width, height, count = (int(n) for n in np.ceil(size / step))
    to_pet = np.diag([*step, 1.0])
    to_pet[:3, 3] = low
    to_ct = np.linalg.inv(ct.slices.grid.affine) @ scan.grid.affine @ to_pet
    if np.abs(to_ct[2, :2]) @ (width, height) > 2:
        return None
    across = math.ceil(math.sqrt(count))
    sheet = Image.new("L", (across * width, across * height))
    shrink = max(1, int(_CT_PIXEL_MM / ct.slices.grid.spacing_mm[0]))
    for plane in range(count):
        corner = to_ct @ (-0.5, -0.5, plane, 1)  # Pillow counts from a pixel's corner, not its centre
        index = round(corner[2] + to_ct[2, :2] @ (width / 2, height / 2))
        if 0 <= index < ct.slices.grid.shape[2]:
            dark, bright = _CT_WINDOW_HU
            grey = ((np.clip(ct.hounsfield(index), dark, bright) - dark) * (255 / (bright - dark))).astype(np.uint8)
            matrix = tuple(np.c_[to_ct[:2, :2], corner[:2] + 0.5].ravel() / shrink)
            image = Image.fromarray(grey).reduce(shrink)
            tile = image.transform((width, height), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
            sheet.paste(tile, (plane % across * width, plane // across * height))
    jpeg = io.BytesIO()
    sheet.save(jpeg, "JPEG", quality=75)
    data = base64.b64encode(jpeg.getvalue()).decode()
    return {
        "origin": low.tolist(),
        "step": step.tolist(),
        "shape": [width, height, count],
        "across": across,
        "data": data,
    }
