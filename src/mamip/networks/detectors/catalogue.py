"""The catalogue builds a detector from its name and its size."""

import json
from typing import Any

from mamip.networks.detectors.atss import ATSS
from mamip.networks.detectors.cascade_rcnn import CascadeRCNN
from mamip.networks.detectors.centripetalnet import CentripetalNet
from mamip.networks.detectors.dcnv2 import DCNv2
from mamip.networks.detectors.ddod import DDOD
from mamip.networks.detectors.deformable_detr import DeformableDETR
from mamip.networks.detectors.fcos import FCOS
from mamip.networks.detectors.freeanchor import FreeAnchor
from mamip.networks.detectors.fsaf import FSAF
from mamip.networks.detectors.gfl import GFL
from mamip.networks.detectors.paa import PAA
from mamip.networks.detectors.parts.base import BoxDetector
from mamip.networks.detectors.reppoints import RepPoints
from mamip.networks.detectors.sparse_rcnn import SparseRCNN
from mamip.networks.detectors.tood import TOOD
from mamip.networks.detectors.tridentnet import TridentNet
from mamip.networks.detectors.vfnet import VFNet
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
    """Build a new detector. `build(name, **detector.options)` makes the same network again, and downloads nothing.

    `pretrained` loads ImageNet weights into the backbone. `mmdetection` restores the backbone, anchors and strides of
    mmDetection's closest config, so that every tensor of its checkpoints fits. The docs list the options.

    Example:
        >>> detector = build("freeanchor", size="small")
        >>> [(boxes, scores)] = detector.predict(torch.rand(1, 1, 128, 128))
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
