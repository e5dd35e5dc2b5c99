"""This module caches views and their boxes on disk, and serves them as augmented crops."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from mamip.datasets.case import Case
from mamip.detection.boxes import visible_boxes
from mamip.detection.detect import padded_to
from mamip.detection.familiarity import shows_psma_pattern
from mamip.imaging.projection import project
from mamip.imaging.views import body_columns
from mamip.models.card import Preprocessing
from mamip.models.inputs import ct_over_air, view_planes
from mamip.plumbing.files import digest, replacing
from mamip.train.bodies_data import coarse_body
from mamip.version import __version__

_LAYOUT = 4
Sample = tuple[Tensor, Tensor]
Encoder = Callable[[np.ndarray], np.ndarray]


def cache_views(case: Case, preprocessing: Preprocessing, folder: Path, ct: bool = False) -> Path:
    """Project a case unless that is done. The views go to a .npy file; the rest to an .npz beside it, written last."""
    path = folder / f"{digest(case.fingerprint, preprocessing, ct, __version__, _LAYOUT)}.npy"
    if not path.with_suffix(".npz").exists():
        labelled = case.load()
        views = project(labelled.pet, preprocessing.views, preprocessing.pixel_mm, preprocessing.cubic)
        boxes, _ = visible_boxes(views, labelled.labels)
        boxes = boxes[boxes.view < views.camera.unique]
        over_air = ct_over_air(labelled.study, labelled.pet.grid) if ct else None
        planes = view_planes(views, over_air)
        columns = body_columns(planes[:, 0].max(0))
        with replacing(path) as partial:
            np.save(partial, np.minimum(planes[..., columns], 1e4).astype(np.float16))
        with replacing(path.with_suffix(".npz")) as partial:
            np.savez(
                partial,
                boxes=np.c_[boxes.view, boxes.corners - np.array([columns.start, 0] * 2)].astype(np.float32),
                lesions=len(labelled.regions),
                noise=labelled.pet.noise,
                psma=shows_psma_pattern(labelled.pet),
                notes=np.array(labelled.warnings, str),
                **coarse_body(labelled, over_air),  # type: ignore[arg-type]
            )
    return path


def cached_fact(paths: list[Path], name: str) -> list[np.ndarray]:
    facts = []
    for path in paths:
        with np.load(path.with_suffix(".npz")) as stored:
            facts.append(stored[name])
    return facts


class Crops(Dataset[Sample]):
    """This data set draws augmented crops, half of them round a lesion. The index is the seed."""

    def __init__(self, paths: list[Path], encode: Encoder, size: int) -> None:
        self.paths, self.encode, self.size = paths, encode, size
        self.boxes = cached_fact(paths, "boxes")

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng(index)
        scan = rng.integers(len(self.paths))
        views, boxes = np.load(self.paths[scan], mmap_mode="r"), self.boxes[scan]
        span = np.rint(self.size * rng.lognormal(0, 0.06, 2)).astype(int)
        room = np.array(views.shape[:1:-1]) - span
        if len(boxes) and rng.random() < 0.5:
            chosen = boxes[rng.integers(len(boxes))]
            view, corner = int(chosen[0]), (chosen[1:3] + chosen[3:]) / 2 - span * rng.uniform(0.15, 0.85, 2)
            corner = np.clip(corner, np.minimum(room, 0) - 8, np.maximum(room, 0) + 8)
        else:
            view, corner = int(rng.integers(len(views))), rng.uniform(0, 1, 2) * (room + 16) - 8
        left, top = corner.astype(int)
        crop = np.zeros((views.shape[1], *span[::-1]), np.float32)
        part = views[view, :, max(top, 0) : max(top + span[1], 0), max(left, 0) : max(left + span[0], 0)]
        crop[:, max(-top, 0) :, max(-left, 0) :][:, : part.shape[1], : part.shape[2]] = part
        corners = (boxes[boxes[:, 0] == view, 1:] - (left, top) * 2) * np.tile(self.size / span, 2)
        if rng.random() < 0.5:
            crop = F.interpolate(torch.from_numpy(crop)[None], self.size, mode="bilinear")[0].numpy()
        else:  # interpolation smooths the noise, so half of the crops are not interpolated
            corners *= np.tile(span / self.size, 2)
            crop = padded_to(crop[:, : self.size, : self.size], self.size)
        if rng.random() < 0.5:
            crop = crop[..., ::-1]
            corners[:, [0, 2]] = self.size - corners[:, [2, 0]]
        corners = np.clip(corners, 0, self.size)
        corners = corners[(corners[:, 2:] - corners[:, :2] >= 0.8).all(1)]
        crop[0] *= rng.lognormal(0, 0.1)
        return torch.from_numpy(self.encode(crop)), torch.from_numpy(corners).float()


class WholeViews(Dataset[Sample]):
    """This data set serves a few unchanged views of each scan, for validation."""

    def __init__(self, paths: list[Path], encode: Encoder, tile: int, most: int = 160) -> None:
        self.encode, self.tile = encode, tile
        self.paths, self.boxes = paths, cached_fact(paths, "boxes")
        self.each = int(np.clip(most // len(paths), 1, 6))

    def __len__(self) -> int:
        return len(self.paths) * self.each

    def __getitem__(self, index: int) -> Sample:
        scan, turn = divmod(index, self.each)
        views, boxes = np.load(self.paths[scan], mmap_mode="r"), self.boxes[scan]
        view = (scan + turn * len(views) // self.each) % len(views)
        padded = padded_to(views[view].astype(np.float32), self.tile)
        return torch.from_numpy(self.encode(padded)), torch.from_numpy(boxes[boxes[:, 0] == view, 1:])


def collate(samples: list[Sample]) -> tuple[Tensor, list[Tensor]]:
    images, boxes = zip(*samples)
    return torch.stack(images), list(boxes)
