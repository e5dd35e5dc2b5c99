"""This module caches whole bodies in coarse voxels, and serves them cropped and augmented to the anatomy network."""

from collections.abc import Container
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from mamip.datasets.case import LabelledStudy
from mamip.domain.anatomy import Anatomy
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.models.compact.coarse import (
    POSITION_CELL,
    POSITION_UNIT_MM,
    POSITION_ZERO_MM,
    TILE,
    VOXEL_MM,
    coarse,
    coarse_ct,
    position_grid,
)

Sample = dict[str, np.ndarray]
BATCH = 2
"""PyTorch's fast 3D convolutions on a CPU need more than one volume."""
_MIRRORED, _MISORIENTED, _SLABS, _BOXES = 0.12, 0.07, 0.3, 0.15
"""These shares of the samples are mirrored, misoriented, cut to a slab, and cut to a box."""
_TURNS = (((0, 1, 2), (2,)), ((0, 1, 2), (1,)), ((0, 1, 2), (1, 2)), ((0, 2, 1), ()), ((2, 1, 0), ()), ((1, 0, 2), ()))
"""A wrong header gives one of these orders and flips of the axes."""
_LIKE_SIZE = 24
"""So many bodies that follow each other in size may share a batch."""
_VOLUMES = ("suv", "disease", "organs", "ct")


def coarse_body(labelled: LabelledStudy, ct_over_air: Image | None = None) -> Sample:
    """Give a scan's SUV, each voxel's share of disease and any CT in 255ths, and its anatomy if that is known."""
    suv = coarse(labelled.pet.without_air)
    disease = Image((labelled.labels.values > 0).astype(np.float32), labelled.pet.grid).resample(suv.grid, "mean")
    body = {
        "suv": np.minimum(suv.values, 1e4).astype(np.float16),
        "disease": np.rint(255 * disease.values).astype("u1"),
    }
    if ct_over_air:
        in_body = ct_over_air.resample(labelled.pet.without_air.grid, "nearest")  # as a finder is given it
        body["ct"] = np.rint(255 * coarse_ct(in_body, suv.grid)).astype("u1")
    return body | (coarse_anatomy(labelled.anatomy, suv.grid) if labelled.anatomy else {})


def coarse_anatomy(anatomy: Anatomy, grid: Grid) -> Sample:
    cells = position_grid(grid)
    centers_mm = cells.points_mm()
    positions_mm = anatomy.in_reference_body(centers_mm) if anatomy.position else np.full(centers_mm.shape, np.nan)
    position = ((positions_mm - POSITION_ZERO_MM) / POSITION_UNIT_MM).T.reshape(3, *cells.shape).astype(np.float32)
    return {"organs": anatomy.organs.resample(grid, "nearest").values, "place": position}


class Bodies(Dataset[Sample]):
    """This data set serves bodies in order or, with `augment`, at random with the index as the seed.

    The samples of one batch are of like size and are cropped alike, so that little time goes to padding.
    """

    def __init__(self, paths: list[Path], augment: bool) -> None:
        self.paths, self.augment = sorted(paths, key=_size) if augment else paths, augment

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample:
        rng, shared = np.random.default_rng(index), np.random.default_rng((index // BATCH, 0))
        drawn = (shared.integers(len(self)) + rng.integers(_LIKE_SIZE)) % len(self)
        with np.load(self.paths[drawn if self.augment else index]) as stored:
            body = {name: stored[name] for name in (*_volumes(stored), "place")}
        body |= {"suv": body["suv"].astype(np.float32), "misoriented": np.zeros(1, np.float32)}
        if not self.augment:
            return body
        if (kind := shared.random()) < _MISORIENTED:
            axes, flips = _TURNS[int(shared.integers(len(_TURNS)))]
            body = _misoriented(body, axes, flips, rng)
        else:
            body = _cropped(body, *_window(body, kind - _MISORIENTED, shared, rng))
        if rng.random() < _MIRRORED:
            body |= {name: np.flip(body[name], -3) for name in (*_volumes(body), "place")}
            body["place"] = body["place"] * np.array([-1, 1, 1], np.float32)[:, None, None, None]
        gain, power = rng.lognormal(0, 0.15), rng.normal(1, 0.05)
        return body | {"suv": np.float32(gain) * body["suv"] ** np.float32(power)}


def _size(path: Path) -> tuple[int, ...]:
    with np.load(path) as stored:
        across, deep, along = stored["place"].shape[1:]
    return along // 4, across, deep


def _volumes(body: Container[str]) -> list[str]:
    return [name for name in _VOLUMES if name in body]


def _window(
    body: Sample, kind: float, shared: np.random.Generator, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the first voxel and the shape of a box round some uptake, of a slab, or of nearly the whole body."""
    whole = np.array(body["suv"].shape)
    first, shape = rng.integers(-1, 2, 3) * (1, 1, -3) - (0, 0, 3), whole.copy()
    if kind < _BOXES:
        shape = np.minimum(TILE * shared.integers(3, 7, 3), whole)
        spots = np.argwhere(body["disease"] > 200 if rng.random() < 0.75 else body["suv"] > 3)
        middle = rng.choice(spots) if len(spots) else whole // 2
        first = np.clip(middle - shape // 2 + rng.integers(-4, 5, 3), 0, whole - shape)
    elif kind < _BOXES + _SLABS:
        shape[2] = min(TILE * shared.integers(3, 12), whole[2])
        first[2] = np.clip(rng.integers(-20, whole[2] - shape[2] + 10), 0, whole[2] - shape[2])
    return first, shape


def _cropped(body: Sample, first: np.ndarray, shape: np.ndarray) -> Sample:
    grid = Grid.aligned(body["suv"].shape, VOXEL_MM)
    part = grid.part(shape, first=first)
    voxels = {name: Image(body[name], grid).resample(part, "nearest").values for name in _volumes(body)}
    # Positions continue in a straight line beyond the edge.
    cells, positions = (
        position_grid(grid),
        np.pad(body["place"], [(0, 0), *[(2, 2)] * 3], "reflect", reflect_type="odd"),
    )
    cells = cells.part(positions.shape[1:], first=(-2, -2, -2))
    return (
        body
        | voxels
        | {"place": np.stack([Image(axis, cells).resample(position_grid(part)).values for axis in positions])}
    )


def _misoriented(body: Sample, axes: tuple[int, ...], flips: tuple[int, ...], rng: np.random.Generator) -> Sample:
    """Turn a body as a wrong header would. One that is too short to tell is labelled neither wrong nor right."""
    is_clear = body["suv"].shape[2] * VOXEL_MM > 400 and body["organs"].any()
    flips = tuple(np.flatnonzero(rng.random(3) < 0.5)) if axes != (0, 1, 2) else flips
    turned = {name: np.flip(body[name].transpose(axes), flips) for name in _volumes(body)}
    position = np.full((3, *(np.array(turned["suv"].shape) // POSITION_CELL)), np.nan, np.float32)
    return turned | {"place": position, "misoriented": np.array([1 if is_clear else np.nan], np.float32)}


def collate(samples: list[Sample]) -> dict[str, Tensor]:
    """Stack samples into a batch, padding the smaller volumes with air beside and below them."""

    def padded(name: str) -> np.ndarray:
        shape = np.max([sample[name].shape for sample in samples], 0)
        out = np.zeros((len(samples), *shape), samples[0][name].dtype)
        for target, sample in zip(out, samples):
            *across, along = sample[name].shape
            target[(*map(slice, across), slice(-along, None))] = sample[name]
        return out

    return {name: torch.from_numpy(padded(name)) for name in samples[0]}
