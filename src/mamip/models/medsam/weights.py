"""This module loads SAM from a hub name, a folder, MedSAM's checkpoint, or a model that `mamip train` fine-tuned."""

import re
from pathlib import Path

import torch
import transformers
from transformers import SamConfig, SamModel

from mamip.models.card import Model
from mamip.models.weights import load_weights
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.progress import say

MEDSAM = "wanglab/medsam-vit-base"
# These rules turn the names in Segment Anything's checkpoints, which MedSAM keeps, into those of transformers.
_RENAMES = (
    (r"^image_encoder", "vision_encoder"),
    (r"patch_embed\.proj", "patch_embed.projection"),
    (r"\.blocks\.", ".layers."),
    (r"\.norm(?=\d|_final)", ".layer_norm"),
    (r"point_embeddings", "point_embed"),
    (r"pe_layer\.positional_encoding_gaussian_matrix", "shared_embedding.positional_embedding"),
    *((rf"neck\.{n}\.", f"neck.{name}.") for n, name in enumerate(("conv1", "layer_norm1", "conv2", "layer_norm2"))),
    *(
        (rf"mask_downscaling\.{n}\.", f"mask_embed.{name}.")
        for n, name in ((0, "conv1"), (1, "layer_norm1"), (3, "conv2"), (4, "layer_norm2"), (6, "conv3"))
    ),
    *((rf"output_upscaling\.{n}\.", f"upscale_{name}.") for n, name in ((0, "conv1"), (1, "layer_norm"), (3, "conv2"))),
    *(
        (rf"(_mlps\.\d+|iou_prediction_head)\.layers\.{n}\.", rf"\1.{name}.")
        for n, name in ((0, "proj_in"), (2, "proj_out"), (1, "layers.0"))
    ),
)


def load_sam(source: str | None = None) -> SamModel:
    source = source or MEDSAM
    path = Path(source)
    if (path / "model.json").exists():
        card = Model.read(path).card
        if not (path / "decoder.safetensors").exists():
            raise Refusal(f"{path} is a {card.architecture} model. `medsam=` takes a fine-tuned MedSAM.")
        sam = load_sam(card.options["base"])
        load_weights(sam.mask_decoder, path, "decoder")
        return sam
    if path.is_file():
        return _from_checkpoint(path)
    transformers.logging.set_verbosity_error()
    try:
        sam, report = _from_hub_or_folder(source)
    except Exception as error:
        raise Refusal(
            f"the weights {source} cannot be loaded ({one_line(error)[:200]}). Check the name "
            "and the connection, or give a folder or checkpoint with `medsam=`."
        ) from error
    if report["missing_keys"]:
        raise Refusal(f"{source} is not a whole SAM: it lacks {min(report['missing_keys'])}.")
    return sam.eval()


def _from_hub_or_folder(source: str) -> tuple[SamModel, dict[str, list[str]]]:
    """Load SAM from the cache or a folder, or else download it. The hub's client caches only complete files."""
    try:
        return SamModel.from_pretrained(source, local_files_only=True, output_loading_info=True)  # type: ignore[return-value]
    except Exception:
        if Path(source).exists():
            raise
    say(f"Fetching {source} from huggingface.co, once (375 MB for ViT-B).")
    return SamModel.from_pretrained(source, output_loading_info=True)  # type: ignore[return-value]


def transformers_name(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _from_checkpoint(path: Path) -> SamModel:
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        state = {transformers_name(name): tensor for name, tensor in stored.get("model", stored).items()}
        state["shared_image_embedding.positional_embedding"] = state[
            "prompt_encoder.shared_embedding.positional_embedding"
        ]
        sam = SamModel(SamConfig())
        sam.load_state_dict(state)
    except Exception as error:
        raise Refusal(f"{path} is cut off, or is not a SAM ViT-B checkpoint ({one_line(error)[:200]}).") from error
    return sam.eval()
