"""From a name and a size to a network."""

import json
from typing import Any

from mamip.models.detectors.networks.atss import ATSS
from mamip.models.detectors.networks.cascade_rcnn import CascadeRCNN
from mamip.models.detectors.networks.centripetalnet import CentripetalNet
from mamip.models.detectors.networks.dcnv2 import DCNv2
from mamip.models.detectors.networks.ddod import DDOD
from mamip.models.detectors.networks.deformable_detr import DeformableDETR
from mamip.models.detectors.networks.fcos import FCOS
from mamip.models.detectors.networks.freeanchor import FreeAnchor
from mamip.models.detectors.networks.fsaf import FSAF
from mamip.models.detectors.networks.gfl import GFL
from mamip.models.detectors.networks.paa import PAA
from mamip.models.detectors.networks.parts.base import BoxDetector
from mamip.models.detectors.networks.reppoints import RepPoints
from mamip.models.detectors.networks.sparse_rcnn import SparseRCNN
from mamip.models.detectors.networks.tood import TOOD
from mamip.models.detectors.networks.tridentnet import TridentNet
from mamip.models.detectors.networks.vfnet import VFNet
from mamip.plumbing.errors import Misuse

KINDS: dict[str, type[BoxDetector]] = {
    kind.name: kind
    for kind in (
        CascadeRCNN,
        SparseRCNN,
        DCNv2,
        TridentNet,
        ATSS,
        FreeAnchor,
        PAA,
        GFL,
        VFNet,
        DDOD,
        TOOD,
        RepPoints,
        FSAF,
        FCOS,
        CentripetalNet,
        DeformableDETR,
    )
}
SIZES = ("paper", "small", "tiny")


def build(
    name: str,
    *,
    size: str = "paper",
    backbone: str | None = None,
    pretrained: bool = False,
    mmdetection: bool = False,
    **options: Any,
) -> BoxDetector:
    """A new detector. `build(name, **detector.options)` makes the same network again, and downloads nothing.

    `pretrained` loads ImageNet weights into the backbone. `mmdetection` restores the backbone, anchors and strides of
    mmDetection's closest config, so that every tensor of its checkpoints fits. The docs list the options.
    """
    if name not in KINDS:
        raise Misuse(f"There is no detector called {name}. Choose from: {', '.join(KINDS)}.")
    if size not in SIZES:
        raise Misuse(f"There is no size called {size}. Choose from: {', '.join(SIZES)}.")
    if mmdetection and size != "paper":
        raise Misuse(f"mmDetection's settings belong to the size paper, not to {size}.")
    kind = KINDS[name]
    chosen = (
        {"frozen": False, "channels": 1}
        | kind.paper
        | (kind.small if size != "paper" else kind.coco if mmdetection else {})
    )
    if size != "paper" and backbone and "slim" not in backbone:
        chosen |= kind.small_on_timm
    if unknown := sorted(options.keys() - chosen.keys()):
        raise Misuse(f"{name} has no option {', '.join(unknown)}. It has: {', '.join(sorted(chosen))}.")
    chosen |= options | {"size": size, "backbone": backbone or chosen["backbone"]}
    detector = kind(json.loads(json.dumps(chosen)))
    loaded = pretrained and detector.backbone.load_imagenet()
    if options.get("frozen", loaded and size == "paper"):
        detector.freeze()
    return detector
