"""The images that a page carries, packed so that a browser unpacks them by itself."""

import base64
import io
import math
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL.Image import fromarray

from mamip.domain.study import AIR_HU
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.views import Views, body_columns
from mamip.plumbing.threads import thread_map

Facts = dict[str, Any]
Packed = dict[str, str]
_STEPS, _EXACT_FROM = 4096, 4
"""A lower SUV is kept to one of so many steps in 1, and a higher one exactly."""
_SOFTNESS = 0.4
"""In a MIP, a byte b stands for SUV softness * (exp(b / steps) - 1): fine steps in faint uptake, about 2% in hot."""
_HU_OF_BYTE = np.rint(np.interp(np.arange(256), (0, 42, 208, 255), (-1024, -200, 300, 2000))).astype(int)
"""Soft tissue gets steps of 3 HU."""
_SHEET_ROWS = 8192
_QUALITY_BY_VOXELS = {4e6: 100, 12e6: 92, 50e6: 80, 100e6: 65}
"""The JPEGs' quality falls with the number of voxels, so that a CT takes about 10 MB at most."""


def packed(array: np.ndarray) -> str:
    return base64.b64encode(isal_zlib.compress(np.ascontiguousarray(array).data, 1)).decode()


def grid_facts(grid: Grid) -> Facts:
    matrices = {"affine": grid.affine.tolist(), "inverse": np.linalg.inv(grid.affine).tolist()}
    return {"shape": grid.shape, "spacing": grid.spacing_mm.tolist()} | matrices


def _placed(grid: Grid, on: Grid) -> Facts:
    """Place a grid in the voxels of another, whose axes it shares."""
    matrix = np.linalg.inv(on.affine) @ grid.affine
    return {"origin": matrix[:3, 3].tolist(), "step": matrix.diagonal()[:3].tolist(), "shape": grid.shape}


def suv_pixels(pet: Image) -> tuple[Facts, Packed]:
    codes = np.empty(pet.grid.shape, "<u2")
    for plane, suv in zip(codes, pet.values):  # a plane at a time stays in the cache
        plane[:] = np.minimum(suv, _EXACT_FROM) * np.float32(_STEPS) + np.float32(0.5)
    low, high = codes.view(np.uint8).reshape(-1, 2).T
    hot = pet.values[codes == _STEPS * _EXACT_FROM].astype("<f4")
    return {"steps": _STEPS, "exactFrom": _EXACT_FROM}, {"low": packed(low), "high": packed(high), "hot": packed(hot)}


def suv_bytes(suv: np.ndarray, highest: float) -> tuple[Facts, np.ndarray]:
    steps = 255 / math.log1p(max(highest, 10) / _SOFTNESS)
    levels = np.log1p(suv / np.float32(_SOFTNESS)) * np.float32(steps) + np.float32(0.5)
    return {"softness": _SOFTNESS, "steps": steps}, np.minimum(levels, 255).astype(np.uint8)


def mip_pixels(views: Views, on: Grid) -> tuple[Facts, Packed]:
    camera, columns = views.camera, body_columns(views.mips.max(0))
    first = min(columns.start, max(camera.columns - columns.stop, 0))
    scale, mips = suv_bytes(views.mips[: camera.unique, :, first : camera.columns - first], float(views.mips.max()))
    facts = {
        "count": camera.count,
        "stored": camera.unique,
        "rows": camera.rows,
        "columns": mips.shape[2],
        "pixelMm": camera.pixel_mm,
        "middle": on.to_index(camera.grid.corners_mm().mean(0)).tolist(),
    }
    return facts | scale, {"mips": packed(mips)}


def ct_pixels(ct: Image, on: Grid) -> tuple[Facts, Packed]:
    """Pack the part of the CT that a grid covers, as JPEGs of axial slices. With the same axes it keeps its voxels."""
    ct = ct.upright()
    matrix = (np.linalg.inv(on.affine) @ ct.grid.affine)[:3, :3] * on.spacing_mm[:, None] / ct.grid.spacing_mm
    if np.allclose(matrix, np.eye(3), atol=5e-4) and (window := ct.grid.window_over(on, margin=2)):
        hu, grid = ct.values[window], ct.grid.cropped(window)
    else:
        step = np.maximum(ct.grid.spacing_mm, (1.4, 1.4, 3)) / on.spacing_mm
        grid = on.part(np.ceil(on.shape / step), step)
        hu = ct.resample(grid, outside=AIR_HU).values
    every_hu = np.arange(2**16, dtype=np.uint16).view(np.int16)  # a 16-bit value's bits are its place in the table
    byte_of = np.rint(np.interp(every_hu, _HU_OF_BYTE, np.arange(256))).astype(np.uint8)
    each = max(1, _SHEET_ROWS // grid.shape[1])
    quality = round(np.interp(hu.size, list(_QUALITY_BY_VOXELS), list(_QUALITY_BY_VOXELS.values())))

    def sheet(first: int) -> str:
        planes = hu.T[first : first + each]
        grey = np.empty(planes.shape, np.uint8)
        for number, plane in enumerate(planes):  # a plane at a time stays in the cache
            grey[number] = byte_of.take(plane.astype(np.int16, copy=False).view(np.uint16))
        fromarray(grey.reshape(-1, grid.shape[0])).save(jpeg := io.BytesIO(), "JPEG", quality=quality)
        return base64.b64encode(jpeg.getvalue()).decode()

    firsts = list(range(0, grid.shape[2], each))
    facts = _placed(grid, on) | {"firsts": firsts, "hu": _HU_OF_BYTE.tolist()}
    return facts, {f"ct{first}": jpeg for first, jpeg in zip(firsts, thread_map(sheet, firsts))}
