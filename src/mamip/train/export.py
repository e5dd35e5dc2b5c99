"""This module writes the compact networks into a model folder, as safetensors and ONNX."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from mamip.models.compact.networks.anatomy import AnatomyNetwork
from mamip.models.compact.networks.detector import CompactNetwork
from mamip.models.compact.networks.rechecker import Rechecker, feature_count
from mamip.models.inputs import CUBE
from mamip.models.weights import save_weights
from mamip.plumbing.files import replacing


def _export(network: nn.Module, inputs: dict[str, Tensor], free: list[int], folder: Path, name: str) -> None:
    save_weights(network, folder, name)
    axes = {key: {axis: f"size{axis}" for axis in free} for key in inputs}
    # The tracing exporter needs no further package, and unlike the newer one it stores no source paths in the file.
    with replacing(folder / f"{name}.onnx") as partial, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            partial,
            input_names=list(inputs),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def export_anatomy(network: AnatomyNetwork, folder: Path) -> None:
    names = ("suv", "ct") if network.takes_ct else ("suv",)
    _export(network, {name: torch.zeros(1, 16, 24, 32) for name in names}, [1, 2, 3], folder, "anatomy")


def export_detector(network: CompactNetwork, folder: Path) -> None:
    _export(network, {"views": torch.zeros(1, network.channels, 64, 64)}, [0, 2, 3], folder, "detector")


def export_rechecker(network: Rechecker, folder: Path) -> None:
    cubes = torch.zeros(2, len(network.declared["cubes"]), CUBE, CUBE, CUBE)
    _export(
        network, {"cubes": cubes, "features": torch.zeros(2, feature_count(network.declared))}, [0], folder, "rechecker"
    )
