"""This module registers MONAI's 3D networks."""

from dataclasses import replace

from mamip.domain.recipe import Recipe
from mamip.models.architecture import Architecture
from mamip.models.card import Model
from mamip.models.protocol import Finder
from mamip.plumbing.errors import require_extra

_SEGMENTER = Architecture(
    "",
    load="mamip.models.volumes:load_segmenter",
    train="mamip.train.volumes:train_segmenter",
    tune="mamip.train.tuning:tune_segmenter",
    estimate="mamip.study.estimate:segmenter_seconds",
    family="3D segmentation",
    draws_outlines=True,
    may_take_ct=True,
    groups=("paper", "3d"),
)
ARCHITECTURES = (
    *(
        replace(_SEGMENTER, name=name, backbone=backbone, parameters=parameters, small_parameters=small)
        for name, backbone, parameters, small in (
            ("attention-unet", "its own", 23_625_953, 50_316),
            ("flexible-unet", "EfficientNet-B0", 11_091_413, 6_369_601),
            ("segresnet", "its own", 18_795_969, 108_337),
            ("swin-unetr", "Swin transformer", 62_186_659, 3_736_516),
            ("unet", "its own", 19_219_984, 70_976),
            ("unet-plus-plus", "its own", 6_979_844, 109_876),
            ("vnet", "its own", 45_593_892, 83_513),
            ("unetr", "ViT-B", 92_802_257, 399_221),
        )
    ),
    Architecture(
        "retinanet-3d",
        load="mamip.models.volumes:load_retinanet",
        train="mamip.train.volumes:train_retinanet",
        estimate="mamip.study.estimate:retinanet_seconds",
        family="3D detection",
        backbone="ResNet-50",
        parameters=20_902_741,
        small_parameters=90_342,
        may_take_ct=True,
        groups=("paper", "3d"),
    ),
)


def load_segmenter(model: Model, recipe: Recipe) -> Finder:
    require_extra("train", f"A {model.card.architecture} model", "torch", "monai", "einops")
    from mamip.models.volumes.networks.running import segmenter_finder

    return segmenter_finder(model)


def load_retinanet(model: Model, recipe: Recipe) -> Finder:
    require_extra("train", f"A {model.card.architecture} model", "torch", "monai")
    from mamip.models.volumes.networks.running import CuboidFinder

    return CuboidFinder(model)
