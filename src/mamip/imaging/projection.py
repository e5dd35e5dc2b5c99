"""Makes rotating maximum-intensity projections, with the depth of each maximum."""

import math

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.layout import as_columns
from mamip.imaging.views import Camera, Views
from mamip.plumbing.jit import kernel
from mamip.plumbing.threads import thread_map


def project(pet: Image, count: int = 36, pixel_mm: float = 3.0, cubic: bool = False) -> Views:
    """Cast a ray for each pixel, sampled linearly once for each voxel's width. No rotated volume is made.

    With `cubic`, the axial slices are first upsampled to the pixel size, as in the paper.
    """
    camera = Camera(pet.grid, count, pixel_mm)
    mips = np.empty((count, camera.rows, camera.columns), np.float32)
    depths = np.empty_like(mips)
    dx, dy, dz = pet.grid.spacing_mm
    suv = pet.values
    if cubic:
        suv, dx, dy = upsample(pet, pixel_mm), float(pixel_mm), float(pixel_mm)
    heights = ((camera.rows - 1) / 2 - np.arange(camera.rows)) * pixel_mm + camera.extent_mm[2] / 2
    slices = np.clip(heights / dz, 0, pet.grid.shape[2] - 1)
    filled = np.ascontiguousarray(suv.max(2) > 0)  # rays skip the empty columns outside the scanner's field of view
    memory, x_step, y_step = as_columns(suv)

    def cast(view: int) -> None:
        cos, sin = math.cos(camera.angles[view]), math.sin(camera.angles[view])
        best, best_at = np.empty((2, suv.shape[2]), np.float32)
        geometry = dx, dy, cos, sin, float(pixel_mm), slices
        _cast(memory, x_step, y_step, filled, *geometry, best, best_at, mips[view], depths[view])
        if camera.unique < count:
            mips[view + camera.unique] = mips[view, :, ::-1]
            depths[view + camera.unique] = -depths[view, :, ::-1]

    thread_map(cast, range(camera.unique))
    return Views(camera, mips, depths)


def upsample(pet: Image, pixel_mm: float) -> np.ndarray:
    """Give the axial slices, resampled about their centre by cubic splines."""
    shape, step = np.array(pet.grid.shape), np.r_[pixel_mm / pet.grid.spacing_mm[:2], 1]
    size = np.maximum(np.rint(shape / step), 1)
    return np.maximum(pet.resample(pet.grid.part(size, step, (shape - 1 - (size - 1) * step) / 2), "cubic").values, 0)


@kernel
def _cast(
    suv: np.ndarray,
    x_step: int,
    y_step: int,
    filled: np.ndarray,
    dx: float,
    dy: float,
    cos: float,
    sin: float,
    pixel_mm: float,
    slices: np.ndarray,
    best: np.ndarray,
    best_at: np.ndarray,
    mip: np.ndarray,
    depth: np.ndarray,
) -> None:
    """Make one view of a volume from `as_columns`. An image column's rays share their weights, so z vectorises."""
    (nx, ny), nz = filled.shape, len(best)
    rows, columns = mip.shape
    step = min(dx, dy)
    reach = int(columns * pixel_mm / 2 / step) + 1
    for column in range(columns):
        across = (column - (columns - 1) / 2) * pixel_mm
        for z in range(nz):
            best[z] = 0
            best_at[z] = 0
        for sample in range(-reach, reach + 1):
            along = sample * step
            x = (across * cos - along * sin) / dx + (nx - 1) / 2
            y = (across * sin + along * cos) / dy + (ny - 1) / 2
            if x <= -1 or y <= -1 or x >= nx or y >= ny:
                continue
            i, j = math.floor(x), math.floor(y)
            left, right = (i + 1 - x) * (i >= 0), (x - i) * (i + 1 < nx)
            front, back = (j + 1 - y) * (j >= 0), (y - j) * (j + 1 < ny)
            i0, i1, j0, j1 = max(i, 0), min(i + 1, nx - 1), max(j, 0), min(j + 1, ny - 1)
            if not (filled[i0, j0] or filled[i0, j1] or filled[i1, j0] or filled[i1, j1]):
                continue
            w00, w01 = np.float32(left * front), np.float32(left * back)
            w10, w11 = np.float32(right * front), np.float32(right * back)
            here = np.float32(along)
            suv00, suv01 = suv[i0 * x_step + j0 * y_step :], suv[i0 * x_step + j1 * y_step :]
            suv10, suv11 = suv[i1 * x_step + j0 * y_step :], suv[i1 * x_step + j1 * y_step :]
            for z in range(nz):
                value = w00 * suv00[z] + w01 * suv01[z] + w10 * suv10[z] + w11 * suv11[z]
                old, old_at = best[z], best_at[z]
                best_at[z] = here if value > old else old_at
                best[z] = max(value, old)
        for row in range(rows):
            below = int(slices[row])
            above = min(below + 1, nz - 1)
            upper = (slices[row] - below) * best[above]
            lower = (below + 1 - slices[row]) * best[below]
            mip[row, column] = lower + upper
            depth[row, column] = best_at[above] if upper > lower else best_at[below]
