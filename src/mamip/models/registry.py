"""What `mamip train --arch` offers. Needs no PyTorch."""

from dataclasses import dataclass
from typing import Literal

from mamip.models.detectors.specs import DETECTORS
from mamip.plumbing.errors import Misuse

Size = Literal["paper", "small", "tiny"]


@dataclass(frozen=True)
class Architecture:
    name: str
    kind: Literal["compact", "detector", "outliner", "segmenter", "detector-3d", "nnunet"]
    family: str
    backbone: str
    parameters: int | None
    small_parameters: int | None = None


_SEGMENTERS = (
    ("attention-unet", "its own", 23_625_953, 50_316),
    ("flexible-unet", "EfficientNet-B0", 11_091_413, 6_369_601),
    ("segresnet", "its own", 18_795_969, 108_337),
    ("swin-unetr", "Swin transformer", 62_186_659, 3_736_516),
    ("unet", "its own", 19_219_984, 70_976),
    ("unet-plus-plus", "its own", 6_979_844, 109_876),
    ("vnet", "its own", 45_593_892, 83_513),
    ("unetr", "ViT-B", 92_802_257, 399_221),
)
ARCHITECTURES = {
    entry.name: entry
    for entry in (
        Architecture("compact", "compact", "2D heat map, 3D recheck", "its own U-Net", 797_257),
        *(
            Architecture(
                spec.name, "detector", f"2D {spec.family}", spec.backbone, spec.parameters, spec.small_parameters
            )
            for spec in DETECTORS.values()
        ),
        Architecture("medsam", "outliner", "outline from a box", "SAM ViT-B", 93_735_728),
        *(
            Architecture(name, "segmenter", "3D segmentation", backbone, *sizes)
            for name, backbone, *sizes in _SEGMENTERS
        ),
        Architecture("retinanet-3d", "detector-3d", "3D detection", "ResNet-50", 20_902_741, 90_342),
        Architecture("nnunet", "nnunet", "3D segmentation", "planned from the cohort", None),
    )
}


def architecture(name: str) -> Architecture:
    if name.lower() not in ARCHITECTURES:
        raise Misuse(f"there is no architecture called {name}. `mamip architectures` lists them.")
    return ARCHITECTURES[name.lower()]
