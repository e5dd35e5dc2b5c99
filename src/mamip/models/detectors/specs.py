"""This module lists the facts about the paper's 16 detectors that need no PyTorch.

The networks themselves are in `mamip.networks.detectors`.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DetectorSpec:
    """A detector's specification gives its size and the settings with which it is trained."""

    name: str
    family: str
    backbone: str
    """This names the backbone that the paper used."""
    parameters: int
    """This is the number of parameters at the default size."""
    small_parameters: int
    optimiser: Literal["sgd", "adam", "adamw"]
    learning_rate: float
    """This is the learning rate at the default size, for a batch of `batch` views."""
    batch: int = 16


DETECTORS = {
    spec.name: spec
    for spec in (
        DetectorSpec("cascade-rcnn", "multi-stage", "ResNet-50", 69_151_841, 165_365, "sgd", 0.02),
        DetectorSpec("sparse-rcnn", "multi-stage", "ResNet-101", 125_161_198, 104_759, "adamw", 2.5e-5),
        DetectorSpec("dcnv2", "multi-stage", "ResNet-101-DCN", 62_269_567, 126_479, "sgd", 0.02),
        DetectorSpec("tridentnet", "multi-stage", "ResNet-101-DCN", 53_313_709, 69_265, "sgd", 0.02),
        DetectorSpec("atss", "single-stage", "ResNet-101", 51_171_147, 73_621, "sgd", 0.01),
        DetectorSpec("freeanchor", "single-stage", "ResNeXt-101", 55_016_301, 92_393, "sgd", 0.01),
        DetectorSpec("paa", "single-stage", "ResNet-101-DCN", 52_457_319, 73_621, "sgd", 0.01),
        DetectorSpec("gfl", "single-stage", "ResNeXt-101-DCN", 53_350_750, 76_376, "sgd", 0.01),
        DetectorSpec("vfnet", "single-stage", "ResNeXt-101-DCN", 98_512_563, 105_371, "sgd", 0.01),
        DetectorSpec("ddod", "single-stage", "ResNet-50", 32_261_999, 71_789, "sgd", 0.01),
        DetectorSpec("tood", "single-stage", "ResNet-101-DCN", 53_503_457, 92_771, "sgd", 0.01),
        DetectorSpec("reppoints", "anchor-free", "ResNet-101-DCN", 57_173_123, 99_131, "sgd", 0.01),
        DetectorSpec("fsaf", "anchor-free", "ResNeXt-101", 94_201_669, 73_473, "sgd", 0.01),
        DetectorSpec("fcos", "anchor-free", "ResNeXt-101", 90_077_259, 73_621, "sgd", 0.01),
        DetectorSpec("centripetalnet", "anchor-free", "Hourglass-104", 205_676_844, 122_174, "adam", 5e-4, batch=96),
        DetectorSpec("deformable-detr", "query-based", "ResNet-50", 35_445_575, 100_380, "adamw", 2e-4, batch=32),
    )
}
