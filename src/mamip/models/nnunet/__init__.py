"""nnU-Net, trained by mamip or by its own commands."""

import json
from pathlib import Path
from typing import Any

from mamip.domain.recipe import Recipe
from mamip.io.nnunet import is_pet_name
from mamip.models.architecture import Architecture
from mamip.models.card import IN_3D, LiftTuning, Model, Thresholds
from mamip.models.protocol import Finder
from mamip.plumbing.errors import Refusal, require_extra
from mamip.plumbing.files import real

ARCHITECTURES = (
    Architecture(
        "nnunet",
        load="mamip.models.nnunet:load",
        train="mamip.train.nnunet:train_nnunet",
        tune="mamip.train.tuning:tune_segmenter",
        adopt="mamip.models.nnunet:adopt",
        estimate="mamip.study.estimate:nnunet_seconds",
        family="3D segmentation",
        backbone="planned from the cohort",
        draws_outlines=True,
        may_take_ct=True,
        groups=("paper", "3d"),
    ),
)
_LOWEST_SUV = -10


def load(model: Model, recipe: Recipe) -> Finder:
    require_extra("nnunet", "An nnU-Net model", "torch", "nnunetv2")
    from mamip.models.nnunet.network import NnUNet
    from mamip.models.volumes.candidates import ProbabilityFinder

    return ProbabilityFinder(NnUNet(model), model.card.thresholds.of(None).threshold)


def adopt(folder: Path) -> Model | None:
    """A folder that nnU-Net's own commands trained."""
    if not (folder / "plans.json").exists() or not (weights := _checkpoints(folder)):
        return None
    plans, dataset = (json.loads((folder / name).read_bytes()) for name in ("plans.json", "dataset.json"))
    inputs = {"study": tuple(_channels(folder, plans, dataset))}
    thresholds = Thresholds(lifts={IN_3D: LiftTuning(threshold=0.5)})
    return Model.made_elsewhere(folder, real(folder).name, "nnunet", weights, thresholds=thresholds, inputs=inputs)


def _checkpoints(folder: Path) -> list[Path]:
    """One for each trained fold. The folds' ensemble is preferred to a model trained on all cases."""
    for pattern in ("fold_[0-9]*/checkpoint_final.pth", "fold_all/checkpoint_final.pth", "fold_*/checkpoint_best.pth"):
        if found := sorted(folder.glob(pattern)):
            return found
    return []


def _channels(folder: Path, plans: dict[str, Any], dataset: dict[str, Any]) -> list[str]:
    """What each channel is. autoPET calls both "CT", so the training values must tell them apart."""
    named = dataset.get("channel_names") or dataset["modality"]
    values = plans["foreground_intensity_properties_per_channel"]
    kinds = []
    for key in sorted(named, key=int):
        is_ct = str(named[key]).upper() == "CT" and values[key]["min"] < _LOWEST_SUV
        kinds.append(
            "ct" if is_ct else "pet" if is_pet_name(named[key]) or str(named[key]).upper() == "CT" else named[key]
        )
    if sorted(kinds) not in (["pet"], ["ct", "pet"]):
        raise Refusal(
            f"{folder} needs the channels {', '.join(named.values())}. Only a PET, or a PET and a CT, can be given."
        )
    return kinds
