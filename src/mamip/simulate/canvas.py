"""This module paints irregular, textured shapes with soft edges into a volume."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial.transform import Rotation

from mamip.domain.anatomy import EXCRETED
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.plumbing.jit import kernel
from mamip.simulate.tissues import TISSUES

FWHM_PER_SIGMA = 2.3548


@cache
def _field() -> np.ndarray:
    """Make a smooth, periodic random field of unit variance. Shapes read it at random offsets."""
    field = gaussian_filter(np.random.default_rng(0).standard_normal((64, 64, 64)), 1.0, mode="wrap")
    return (field / field.std()).astype(np.float32)


def wobble(rng: np.random.Generator, count: int, smooth: float) -> np.ndarray:
    """Draw a smooth random sequence of about unit variance."""
    return gaussian_filter1d(rng.standard_normal(count), smooth, mode="wrap") * np.sqrt(3.54 * smooth)


class Canvas:
    """A canvas holds the activity before the scanner's blur, on an axis-aligned grid. All lengths are in mm."""

    def __init__(self, grid: Grid, psf_fwhm_mm: float, rng: np.random.Generator) -> None:
        self.grid, self.rng = grid, rng
        self.values = np.zeros(grid.shape, np.float32)
        self.tissues = np.zeros(grid.shape, np.uint8)
        self._tissue = 0
        self._origin = grid.affine[:3, 3].copy()
        self._voxel = float(grid.spacing_mm.mean())
        self._sigma = math.hypot(psf_fwhm_mm / FWHM_PER_SIGMA, 0.25 * self._voxel)

    @contextmanager
    def marking(self, tissue: str) -> Iterator[None]:
        """Label what is painted inside this block as a tissue. Excreted activity leaves an organ's label as it is."""
        outer, self._tissue = self._tissue, TISSUES[tissue]
        yield
        self._tissue = outer

    @contextmanager
    def sparing(self, voxels: np.ndarray) -> Iterator[None]:
        """Keep the voxels of a mask unchanged inside this block, so that what is painted moulds itself to them."""
        values, tissues = self.values[voxels], self.tissues[voxels]
        yield
        self.values[voxels], self.tissues[voxels] = values, tissues

    def stretched_to(self, grid: Grid, psf_fwhm_mm: float) -> "Canvas":
        """Give the same voxels on a grid of the same shape and another spacing."""
        canvas = Canvas(grid, psf_fwhm_mm, self.rng)
        canvas.values, canvas.tissues = self.values, self.tissues
        return canvas

    def blob(
        self,
        center: ArrayLike,
        radii: ArrayLike,
        value: float,
        *,
        tilt_deg: ArrayLike = (0, 0, 0),
        lumpy: float = 0.06,
        texture: float = 0.0,
        grain_mm: float = 8.0,
        brighten: bool = False,
    ) -> None:
        """Paint an ellipsoid with a lumpy surface. It covers what is there or, with `brighten`, only what is colder."""
        radii = np.broadcast_to(np.asarray(radii, float), 3)
        axes = Rotation.from_euler("xyz", np.asarray(tilt_deg, float), degrees=True).as_matrix()
        reach = np.linalg.norm(axes * radii, axis=1) * (1 + 3 * lumpy) + self._voxel
        shape = np.array([lumpy, 0.45 * radii.mean(), texture, grain_mm, radii.min() / self._voxel, value, brighten])
        at = np.asarray(center, float) - self._origin
        to_unit = np.ascontiguousarray((axes / radii).T)
        marks, offset = (self.tissues, self._tissue), self.rng.uniform(0, 64, 3)
        _blob(self.values, *marks, self.grid.spacing_mm, at, reach, to_unit, shape, _field(), offset)

    def spot(self, center: ArrayLike, radii: ArrayLike, peak: float, tilt_deg: ArrayLike = (0, 0, 0)) -> None:
        """Paint a small structure whose value after the blur is about `peak`."""
        radii = np.maximum(np.broadcast_to(np.asarray(radii, float), 3), 0.7 * self._voxel)
        recovery = math.prod(math.erf(0.8 * radius / (math.sqrt(2) * self._sigma)) for radius in radii)
        self.blob(center, radii, peak / recovery, tilt_deg=tilt_deg, lumpy=0.08, brighten=True)

    def tube(self, path: np.ndarray, radius: ArrayLike, value: ArrayLike, *, brighten: bool = True) -> None:
        """Paint a tube along (n, 3) points. Its radius and its value after the blur may vary from point to point."""
        radii = np.maximum(np.broadcast_to(np.asarray(radius, float), len(path)), 0.6 * self._voxel)
        values = np.asarray(value) / (1 - np.exp(-0.5 * (radii / self._sigma) ** 2))
        marks = self.tissues, self._tissue
        _tube(self.values, *marks, self.grid.spacing_mm, path - self._origin, radii, values, self._voxel, brighten)

    def lumen(self, path: np.ndarray, radius: ArrayLike, value: ArrayLike) -> None:
        """Fill a tube with a fluid that has this value before the blur, so that a narrow stretch looks fainter."""
        true_radii = np.broadcast_to(np.asarray(radius, float), len(path))
        radii = np.maximum(true_radii, 0.6 * self._voxel)
        values, marks = np.asarray(value) * (true_radii / radii) ** 2, (self.tissues, self._tissue)
        _tube(self.values, *marks, self.grid.spacing_mm, path - self._origin, radii, values, self._voxel, False)

    def solid(
        self, depth: Image, value: float, texture: float, grain_mm: float, rim: tuple[float, float] | None = None
    ) -> None:
        """Paint a shape that is given as each voxel's depth below its surface.

        Deeper than `rim[0]` mm, the shape has the share `rim[1]` of its value.
        """
        corners = self.grid.to_index(depth.grid.corners_mm())
        low, high = np.clip([corners.min(0), corners.max(0) + 1], 0, self.grid.shape).astype(int)
        if (high <= low).any():
            return
        mm = depth.resample(self.grid.part(high - low, first=low), outside=-20).values
        inside = np.full(mm.shape, value, np.float32)
        _mottle(inside, self.grid.spacing_mm / grain_mm, texture, _field(), self.rng.uniform(0, 64, 3))
        if rim:
            inside *= 1 - (1 - rim[1]) * np.clip((mm - rim[0]) / self._voxel + 0.5, 0, 1)
        part, tissues = (whole[tuple(map(slice, low, high))] for whole in (self.values, self.tissues))
        if self._tissue == TISSUES["lungs"]:  # another patient's may be too large for this chest
            mm[(tissues == TISSUES["air"]) | (tissues == TISSUES["fat"])] = -20
        if self._tissue:
            tissues[mm > 0] = self._tissue
        part += np.clip(mm / self._voxel + 0.5, 0, 1) * (inside - part)

    def noise_at(self, voxels: np.ndarray, grain_mm: float) -> np.ndarray:
        """Sample a new smooth random field of about unit variance at (n, 3) voxels."""
        return _read_all(_field(), voxels * (self.grid.spacing_mm / grain_mm) + self.rng.uniform(0, 64, 3))

    def mottle(self, strength: float, grain_mm: float) -> None:
        """Vary everything painted so far by a smooth random factor."""
        _mottle(self.values, self.grid.spacing_mm / grain_mm, strength, _field(), self.rng.uniform(0, 64, 3))


@kernel
def _read(field: np.ndarray, x: float, y: float, z: float) -> float:
    """Interpolate the periodic field linearly, at coordinates above zero."""
    i, j, k = int(x), int(y), int(z)
    u, v, w = x - i, y - j, z - k
    i0, i1, j0, j1, k0, k1 = i & 63, (i + 1) & 63, j & 63, (j + 1) & 63, k & 63, (k + 1) & 63
    a = (field[i0, j0, k0] * (1 - w) + field[i0, j0, k1] * w) * (1 - v)
    a += (field[i0, j1, k0] * (1 - w) + field[i0, j1, k1] * w) * v
    b = (field[i1, j0, k0] * (1 - w) + field[i1, j0, k1] * w) * (1 - v)
    b += (field[i1, j1, k0] * (1 - w) + field[i1, j1, k1] * w) * v
    return a * (1 - u) + b * u


@kernel
def _read_all(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.array([_read(field, points[n, 0], points[n, 1], points[n, 2]) for n in range(len(points))])


@kernel
def _mark(tissues: np.ndarray, i: int, j: int, k: int, tissue: int, cover: float) -> None:
    if tissue and cover > 0.5 and not (tissue == EXCRETED and 0 < tissues[i, j, k] < EXCRETED):
        tissues[i, j, k] = tissue


@kernel
def _span(low: float, high: float, spacing: float, size: int) -> range:
    return range(max(0, math.ceil(low / spacing)), min(size, math.floor(high / spacing) + 1))


@kernel
def _blob(
    out: np.ndarray,
    tissues: np.ndarray,
    tissue: int,
    spacing: np.ndarray,
    at: np.ndarray,
    reach: np.ndarray,
    m: np.ndarray,
    shape: np.ndarray,
    field: np.ndarray,
    offset: np.ndarray,
) -> None:
    lumpy, lump_mm, texture, grain_mm, sharpness, value, brighten = shape
    for i in _span(at[0] - reach[0], at[0] + reach[0], spacing[0], out.shape[0]):
        for j in _span(at[1] - reach[1], at[1] + reach[1], spacing[1], out.shape[1]):
            for k in _span(at[2] - reach[2], at[2] + reach[2], spacing[2], out.shape[2]):
                x, y, z = i * spacing[0], j * spacing[1], k * spacing[2]
                p, q, s = x - at[0], y - at[1], z - at[2]
                r = math.sqrt(
                    (m[0, 0] * p + m[0, 1] * q + m[0, 2] * s) ** 2
                    + (m[1, 0] * p + m[1, 1] * q + m[1, 2] * s) ** 2
                    + (m[2, 0] * p + m[2, 1] * q + m[2, 2] * s) ** 2
                )
                if r > 1 + 3 * lumpy + 0.5 / sharpness:
                    continue
                r -= lumpy * _read(field, x / lump_mm + offset[0], y / lump_mm + offset[1], z / lump_mm + offset[2])
                cover = min(1.0, (1 - r) * sharpness + 0.5)
                if cover <= 0:
                    continue
                _mark(tissues, i, j, k, tissue, cover)
                here = value
                if texture:
                    grain = _read(field, x / grain_mm + offset[1], y / grain_mm + offset[2], z / grain_mm + offset[0])
                    here *= math.exp(texture * grain)
                if not brighten or here > out[i, j, k]:
                    out[i, j, k] += cover * (here - out[i, j, k])


@kernel
def _tube(
    out: np.ndarray,
    tissues: np.ndarray,
    tissue: int,
    spacing: np.ndarray,
    path: np.ndarray,
    radii: np.ndarray,
    values: np.ndarray,
    voxel: float,
    brighten: bool,
) -> None:
    for n in range(len(path) - 1):
        a, b = path[n], path[n + 1]
        ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        length2 = ux * ux + uy * uy + uz * uz + 1e-9
        reach = max(radii[n], radii[n + 1]) + voxel
        for i in _span(min(a[0], b[0]) - reach, max(a[0], b[0]) + reach, spacing[0], out.shape[0]):
            for j in _span(min(a[1], b[1]) - reach, max(a[1], b[1]) + reach, spacing[1], out.shape[1]):
                for k in _span(min(a[2], b[2]) - reach, max(a[2], b[2]) + reach, spacing[2], out.shape[2]):
                    x, y, z = i * spacing[0] - a[0], j * spacing[1] - a[1], k * spacing[2] - a[2]
                    t = min(1.0, max(0.0, (x * ux + y * uy + z * uz) / length2))
                    distance = math.sqrt((x - t * ux) ** 2 + (y - t * uy) ** 2 + (z - t * uz) ** 2)
                    cover = min(1.0, (radii[n] + t * (radii[n + 1] - radii[n]) - distance) / voxel + 0.5)
                    if cover > 0:
                        _mark(tissues, i, j, k, tissue, cover)
                        here = values[n] + t * (values[n + 1] - values[n])
                        if brighten:
                            out[i, j, k] = max(out[i, j, k], cover * here)
                        else:
                            out[i, j, k] += cover * (here - out[i, j, k])


@kernel
def _mottle(out: np.ndarray, step: np.ndarray, strength: float, field: np.ndarray, offset: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                if out[i, j, k] > 0:
                    x = strength * _read(
                        field, i * step[0] + offset[0], j * step[1] + offset[1], k * step[2] + offset[2]
                    )
                    out[i, j, k] *= 1 + x + 0.5 * x * x
