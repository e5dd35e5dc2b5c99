"""Trains MONAI's 3D networks on patches round lesions."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from mamip.datasets.case import Case
from mamip.evaluate.boxes import mean_average_precision
from mamip.imaging.region import flat_lesions
from mamip.models.card import Model, ModelCard, Preprocessing
from mamip.models.volumes.candidates import encode_volume, even_grid, resample
from mamip.models.volumes.finder import build_volume_network
from mamip.models.volumes.segmenters import VOXEL_MM
from mamip.models.weights import load_weights, save_weights
from mamip.plumbing.files import digest, replacing
from mamip.plumbing.progress import track
from mamip.train.detector import Design
from mamip.train.fit import finish
from mamip.train.loop import Schedule, Task, fit
from mamip.train.material import Material, Plan
from mamip.train.tuning import tune_volumes

_HOT_PLACES = 300
_HOT_SUV = 2.0
_TRANSFORMERS = ("swin-unetr", "unetr")


def _cache_volume(case: Case, voxel_mm: float, folder: Path) -> Path:
    """SUV and labels as one array, and beside it each lesion's centre and a sample of the hot normal uptake."""
    path = folder / f"{digest(case.fingerprint, voxel_mm)}.volume.npy"
    if not path.with_suffix(".npz").exists():
        labelled = case.load()
        scan = labelled.scan
        grid = even_grid(scan, voxel_mm)
        suv, labels = resample(scan.suv, scan.grid, grid), resample(labelled.labels, scan.grid, grid, order=0)
        lesions = [np.mean(np.unravel_index(flat, grid.shape), 1) for flat in flat_lesions(labels).values()]
        hot = np.argwhere(suv >= min(_HOT_SUV, suv.max()))
        with replacing(path) as partial:
            np.save(
                partial,
                np.stack([np.minimum(suv, 1e4), np.where(labels, (labels - 1) % 2000 + 1, 0)]).astype(np.float16),
            )
        with replacing(path.with_suffix(".npz")) as partial:
            np.savez(partial, lesions=np.reshape(lesions, (-1, 3)), hot=hot[:: max(1, len(hot) // _HOT_PLACES)])
    return path


class _Patches(Dataset[tuple[Tensor, Tensor]]):
    """Of six patches, three hold a lesion, two hold hot normal uptake, and one lies anywhere. An index is a seed."""

    def __init__(self, paths: list[Path], size: int, count: int = 0) -> None:
        self.paths, self.size, self.count = paths, size, count
        self.places = [dict(np.load(path.with_suffix(".npz"))) for path in paths]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng(index)
        scan = rng.integers(len(self.paths))
        volume, places = np.load(self.paths[scan], mmap_mode="r"), self.places[scan]
        shape = np.array(volume.shape[1:])
        choices = places["lesions"] if index % 2 == 0 and len(places["lesions"]) else places["hot"]
        center = rng.uniform(0, shape) if index % 6 == 5 else choices[rng.integers(len(choices))]
        low = np.clip(center - self.size * rng.uniform(0.15, 0.85, 3), 0, np.maximum(shape - self.size, 0)).astype(int)
        patch = volume[(slice(None), *map(slice, low, low + self.size))].astype(np.float32)
        patch = np.pad(patch, [(0, 0), *((0, self.size - side) for side in patch.shape[1:])])
        if not self.count:
            patch = patch[:, :: rng.choice([-1, 1])].copy()
            patch[0] *= rng.lognormal(0, 0.1)
        return torch.from_numpy(encode_volume(patch[0])), torch.from_numpy(patch[1:])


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
        from mamip.models.volumes.retinanet import boxes_of

        return [
            [part.cpu().numpy() for part in (*self.network.predict(volume), boxes_of(labels))]
            for volume, labels in zip(*batch)
        ]

    def quality(self, outputs: list[Any]) -> float:
        return mean_average_precision(outputs, (0.1, 0.3))


def volume_schedule(design: Design, plan: Plan, size: str) -> Schedule:
    rate = 5e-3 if size != "paper" else 1e-4 if design.architecture in _TRANSFORMERS else 1e-3
    epochs, steps, batch = (300, 250, 2) if size == "paper" else (10, 60, 4)
    return Schedule(
        plan.epochs or epochs,
        plan.steps or steps,
        max(2, plan.batch or batch),
        plan.learning_rate or rate / (10 if design.base else 1),
        plan.patience * (8 if size == "paper" else 1),
        plan.seed,
    )


def fit_volumes(material: Material, out: Path, plan: Plan, design: Design) -> Model:
    name, base = design.architecture, design.base
    size = base.card.options["size"] if base else design.size
    torch.manual_seed(plan.seed)
    network = build_volume_network(name, size)
    if base:
        load_weights(network, base.folder, "network")
    train, validation = (
        [_cache_volume(case, VOXEL_MM[size], material.cache) for case in track(cases, "Resampling")]
        for cases in (material.train, material.validation)
    )
    work = material.work(out, plan, name, size, base and base.digest)
    task = (_DetectorTask if name == "retinanet-3d" else _SegmenterTask)(network, volume_schedule(design, plan, size))
    held_out = _Patches(validation, network.patch, count=min(6 * len(validation), 120))
    fit(
        task,
        _Patches(train, network.patch),
        held_out,
        work / "network.ckpt",
        val_batch=task.schedule.batch,
        ranks=plan.ranks,
    )
    save_weights(network, work, "network")
    preprocessing = Preprocessing(pixel_mm=VOXEL_MM[size])
    card = ModelCard(
        name="",
        architecture=name,
        options={"size": size},
        preprocessing=preprocessing,
        training=material.training(base),
    )
    model = Model(work, card)
    return finish(model, lambda: tune_volumes(model, material.validation), material, base, {name: task.history}, out)
