"""This module saves and loads a network's weights in a model folder, and chooses the device that it runs on."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import replacing


def save_weights(network: nn.Module, folder: Path, name: str) -> None:
    with replacing(folder / f"{name}.safetensors") as partial:
        save_file({key: value.cpu().contiguous().clone() for key, value in network.state_dict().items()}, partial)
        partial.chmod(0o644)


def load_weights(network: nn.Module, folder: Path, name: str, new_channel: bool = False) -> None:
    """Load a network's weights. With `new_channel` it may take one more input, which starts without effect."""
    path = folder / f"{name}.safetensors"
    try:
        stored = load_file(path)
        for key, wanted in network.state_dict().items() if new_channel else ():
            if wanted.ndim > 1 and wanted.shape[1] > stored[key].shape[1]:
                stored[key] = torch.cat([stored[key], torch.zeros_like(wanted[:, stored[key].shape[1] :])], 1)
        network.load_state_dict(stored)
    except Exception as error:
        raise Refusal(f"{path} cannot be loaded ({one_line(error)[:200]}). Copy the model folder again.") from error


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def cpu_has_bfloat16() -> bool:
    """Tell whether this CPU has instructions for bfloat16. Without them, it is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
