"""This module builds an nnU-Net's network and reads its weights, without running code that its folder names."""

import io
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from mamip.io.tree import File
from mamip.plumbing.errors import Refusal, one_line

_TRUSTED = ("dynamic_network_architectures.", "torch.nn.")
_UNUSED = "decoder.organ_seg_layers."
"""This is LesionTracer's second head, which learns the organs in training and takes no part in prediction."""
Weights = dict[str, torch.Tensor]


def read_checkpoint(checkpoint: Path | File) -> dict[str, Any]:
    """Read a checkpoint, admitting only tensors and the NumPy numbers that nnU-Net keeps beside them."""
    file = checkpoint if isinstance(checkpoint, File) else File(checkpoint)
    scalar = np.float32(0).__reduce__()[0]
    numbers = [type(np.dtype(code)) for code in "?bBhHiIlLqQefd"]
    admitted: list[Any] = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *numbers]
    try:
        with file.open() as stream, torch.serialization.safe_globals(admitted):
            source = io.BytesIO(stream.read()) if file.member else stream  # a zip's member is slow to seek in
            return torch.load(source, map_location="cpu", weights_only=True)
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise Refusal(
            f"{file} is damaged, or holds more than tensors and numbers ({one_line(error)[-200:]})."
        ) from error


def check_whole(checkpoint: File) -> None:
    """Refuse at once a checkpoint that was cut off, and not when its fold's turn comes. PyTorch writes a zip."""
    if not checkpoint.member:
        with checkpoint.open() as stream:
            if stream.read(2) in (b"", b"PK") and not zipfile.is_zipfile(stream):
                raise Refusal(f"{checkpoint} is cut off. Copy or fetch it again.")


def used_weights(checkpoint: dict[str, Any]) -> Weights:
    return {key: value for key, value in checkpoint["network_weights"].items() if not key.startswith(_UNUSED)}


def empty_network(architecture: dict[str, Any], channels: int, classes: int) -> nn.Module:
    """Build the network that the plans describe, without its weights."""
    arguments = architecture["arch_kwargs"] | {"deep_supervision": False}
    arguments |= {key: _layer(arguments[key]) for key in architecture["_kw_requires_import"] if arguments[key]}
    return _layer(architecture["network_class_name"])(input_channels=channels, num_classes=classes, **arguments)


def _layer(name: str) -> type[nn.Module]:
    """Look up a class by name, provided that nnU-Net's networks or PyTorch's layers define it."""
    module, _, attribute = name.rpartition(".")
    try:
        found = getattr(import_module(module), attribute) if name.startswith(_TRUSTED) and "__" not in name else None
    except (ImportError, AttributeError):
        found = None
    if not (isinstance(found, type) and issubclass(found, nn.Module) and found.__module__.startswith(_TRUSTED)):
        raise Refusal(f"its plans name {name}, which is not one of nnU-Net's own networks or layers.")
    return found
