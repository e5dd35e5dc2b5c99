"""Writes the compact networks into a model folder, as safetensors and ONNX."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from mamip.detection.recheck.patches import PATCH
from mamip.models.compact.detector import CompactNetwork
from mamip.models.compact.first_rechecker import FirstRechecker
from mamip.models.compact.rechecker import Rechecker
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


def export_detector(network: CompactNetwork, folder: Path) -> None:
    _export(network, {"views": torch.zeros(1, 2, 64, 64)}, [0, 2, 3], folder, "detector")


def export_rechecker(network: Rechecker | FirstRechecker, folder: Path) -> None:
    scales, features = network.takes
    inputs = {"patches": torch.zeros(2, scales, PATCH, PATCH, PATCH), "features": torch.zeros(2, features)}
    _export(network, inputs, [0], folder, "rechecker")
