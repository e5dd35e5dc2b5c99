"""This module registers nnU-Net, whether mamip or nnU-Net's commands trained it."""

import os
from pathlib import Path
from typing import Any

from mamip.domain.recipe import Recipe
from mamip.io.nnunet import is_pet_name
from mamip.models.architecture import Architecture
from mamip.models.card import IN_3D, LiftTuning, Model, Thresholds
from mamip.models.nnunet.folder import TrainedFolder
from mamip.models.protocol import Finder
from mamip.plumbing.errors import Refusal, one_line, require_extra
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
        takes_effort=True,
        groups=("paper", "3d"),
    ),
)
_LOWEST_SUV = -10


def load(model: Model, recipe: Recipe) -> Finder:
    require_extra("nnunet", "An nnU-Net model", "torch", "nnunetv2")
    # Without huge pages, a third of a large window's time goes to the system's handing out memory.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    from mamip.models.nnunet.network import NnUNet
    from mamip.models.volumes.candidates import ProbabilityFinder

    return ProbabilityFinder(NnUNet(model, recipe.effort), model.card.thresholds.of(None).threshold)


def adopt(folder: Path) -> Model | None:
    """Open a folder or zip that nnU-Net's commands trained, which may be a published model's. Otherwise give None."""
    if not (trained := TrainedFolder.find(folder)):
        return None
    published, name = trained.published, real(folder).name.removesuffix(".zip")
    try:
        channels = published.channels if published else _channels(folder, trained.plans, trained.dataset)
    except (LookupError, TypeError, ValueError) as error:
        raise Refusal(f"the model {folder} is not as nnU-Net writes one ({one_line(error)}).") from error
    files = dict.fromkeys(file.path for file in (trained.plans_file, *trained.folds))
    thresholds = Thresholds(lifts={IN_3D: LiftTuning(threshold=0.5)})
    model = Model.made_elsewhere(folder, name, "nnunet", files, thresholds=thresholds, inputs={"study": channels})
    if not published:
        return model
    if len(trained.folds) >= published.folds:
        return model.with_card(name=published.name, training=published.training)
    return model.with_card(
        name=f"{published.name} with {len(trained.folds)} of {published.folds} folds",
        training=published.training.model_copy(update={"validated_on_patients": ""}),
    )


def _channels(folder: Path, plans: dict[str, Any], dataset: dict[str, Any]) -> tuple[str, ...]:
    """Tell which channel is the PET and which the CT. autoPET calls both "CT", so their training values decide."""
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
    return tuple(kinds)
