"""This module trains MONAI's 3D networks on patches round lesions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from mamip.datasets.case import Case
from mamip.evaluate.boxes import mean_average_precision
from mamip.imaging.image import Image
from mamip.imaging.region import regions_of
from mamip.models.card import Preprocessing
from mamip.models.volumes.candidates import encode_volume, even_grid, volume_planes
from mamip.models.volumes.networks.retinanet import RetinaNet3d, boxes_of
from mamip.models.volumes.networks.running import build_segmenter
from mamip.models.volumes.networks.segmenters import VOXEL_MM
from mamip.models.weights import load_weights, save_weights
from mamip.plumbing.errors import require_extra
from mamip.plumbing.files import digest, replacing
from mamip.plumbing.progress import track
from mamip.train.job import Trained, TrainingJob
from mamip.train.loop import Task, fit
from mamip.train.options import Schedule, TrainingOptions

_HOT_VOXELS = 300
_HOT_SUV = 2.0


def _cache_volume(case: Case, voxel_mm: float, ct: bool, folder: Path) -> Path:
    """Cache the planes and the labels as one array, and beside it the lesions' centres and some hot normal voxels."""
    path = folder / f"{digest(case.fingerprint, voxel_mm, ct)}.volume.npy"
    if not path.with_suffix(".npz").exists():
        labelled = case.load()
        grid = even_grid(labelled.pet, voxel_mm)
        planes, labels = volume_planes(labelled.study, grid, ct), labelled.labels.resample(grid, "nearest").values
        lesions = [region.voxels.mean(0) for region in regions_of(Image(labels, grid)).values()]
        hot = np.argwhere(planes[0] >= min(_HOT_SUV, planes[0].max()))
        with replacing(path) as partial:
            exact_in_half = np.where(labels, (labels.astype(np.int32) - 1) % 2000 + 1, 0)
            np.save(partial, np.array([*np.minimum(planes, 1e4), exact_in_half], np.float16))
        with replacing(path.with_suffix(".npz")) as partial:
            np.savez(partial, lesions=np.reshape(lesions, (-1, 3)), hot=hot[:: max(1, len(hot) // _HOT_VOXELS)])
    return path


class _Patches(Dataset[tuple[Tensor, Tensor]]):
    """Of six patches, three hold a lesion, two hold hot normal uptake, and one lies anywhere. An index is a seed."""

    def __init__(self, paths: list[Path], size: int, count: int = 0) -> None:
        self.paths, self.size, self.count = paths, size, count
        self.centers = [dict(np.load(path.with_suffix(".npz"))) for path in paths]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng(index)
        scan = rng.integers(len(self.paths))
        volume, centers = np.load(self.paths[scan], mmap_mode="r"), self.centers[scan]
        shape = np.array(volume.shape[1:])
        choices = centers["lesions"] if index % 2 == 0 and len(centers["lesions"]) else centers["hot"]
        center = rng.uniform(0, shape) if index % 6 == 5 else choices[rng.integers(len(choices))]
        low = np.clip(center - self.size * rng.uniform(0.15, 0.85, 3), 0, np.maximum(shape - self.size, 0)).astype(int)
        patch = volume[(slice(None), *map(slice, low, low + self.size))].astype(np.float32)
        patch = np.pad(patch, [(0, 0), *((0, self.size - side) for side in patch.shape[1:])])
        if not self.count:
            patch = patch[:, :: rng.choice([-1, 1])].copy()
            patch[0] *= rng.lognormal(0, 0.1)
        return torch.from_numpy(encode_volume(patch[:-1])), torch.from_numpy(patch[-1:])


class _SegmenterTask(Task):
    figure = "validation Dice of patches"
    network: Any

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self.network.loss(*batch)

    def predict_batch(self, batch: tuple[Tensor, Tensor]) -> list[Any]:
        ours, truth = self.network(batch[0]).float().sigmoid(), batch[1] > 0
        return [((ours * truth).sum().item(), (ours**2).sum().item() + truth.sum().item())]

    def quality(self, outputs: list[Any]) -> float:
        shared, total = np.sum(outputs, 0)
        return float(2 * shared / max(total, 1e-6))


class _DetectorTask(_SegmenterTask):
    figure = "validation box mAP"

    def predict_batch(self, batch: tuple[Tensor, Tensor]) -> list[Any]:
        return [
            [part.cpu().numpy() for part in (*self.network.predict(volume), boxes_of(labels))]
            for volume, labels in zip(*batch)
        ]

    def quality(self, outputs: list[Any]) -> float:
        return mean_average_precision(outputs, (0.1, 0.3))


def volume_schedule(network: Any, options: TrainingOptions) -> Schedule:
    full_size = _size(options) == "paper"
    epochs, steps, batch, rate = (300, 250, 2, network.learning_rate) if full_size else (10, 60, 4, 5e-3)
    patience = options.patience * (8 if full_size else 1)
    schedule = options.schedule(epochs, steps, batch, rate / (10 if options.base_model else 1), patience=patience)
    return replace(schedule, batch=max(2, schedule.batch))  # for batch normalisation


def train_segmenter(job: TrainingJob) -> Trained:
    require_extra("train", "A 3D network", "einops")
    torch.manual_seed(job.options.seed)
    network = build_segmenter(job.options.architecture.name, _size(job.options), 1 + job.options.takes_ct)
    return _train(network, _SegmenterTask, job)


def train_retinanet(job: TrainingJob) -> Trained:
    torch.manual_seed(job.options.seed)
    return _train(RetinaNet3d(_size(job.options), 1 + job.options.takes_ct), _DetectorTask, job)


def _size(options: TrainingOptions) -> str:
    return options.base_model.card.options["size"] if options.base_model else options.size


def _train(network: Any, kind: type[Task], job: TrainingJob) -> Trained:
    options, size = job.options, _size(job.options)
    if options.base_model:
        load_weights(network, options.base_model.folder, "network", new_channel=options.takes_ct)
    train, validation = (
        [_cache_volume(case, VOXEL_MM[size], options.takes_ct, job.data.cache) for case in track(cases, "Resampling")]
        for cases in (job.data.train, job.data.validation)
    )
    task = kind(network, volume_schedule(network, options))
    held_out = _Patches(validation, network.patch, count=min(6 * len(validation), 120))
    fit(task, _Patches(train, network.patch), held_out, job.scratch / "network.ckpt", val_batch=task.schedule.batch)
    save_weights(network, job.folder, "network")
    history = {options.architecture.name: task.history}
    return Trained({"size": size}, preprocessing=Preprocessing(pixel_mm=VOXEL_MM[size]), history=history)
