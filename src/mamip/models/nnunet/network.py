"""Runs a trained nnU-Net through nnunetv2's own predictor, without running any code that its folder names."""

import contextlib
import io
import json
import pydoc
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from safetensors.torch import load_file

from mamip.domain.study import AIR_HU, Study
from mamip.imaging.grid import AxisOrder
from mamip.io.nnunet import label_names
from mamip.io.structures import Structure
from mamip.models.card import Model
from mamip.models.volumes.candidates import encode_volume, volume_planes
from mamip.models.weights import device
from mamip.plumbing.errors import Refusal, one_line

_TRUSTED = ("dynamic_network_architectures.architectures.", "torch.nn.")


def read_checkpoint(path: Path) -> dict[str, Any]:
    """nnU-Net keeps NumPy numbers beside the tensors. Nothing else is admitted."""
    scalar = np.float32(0).__reduce__()[0]
    numbers = [type(np.dtype(code)) for code in "?bBhHiIlLqQefd"]
    try:
        with torch.serialization.safe_globals([scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *numbers]):  # type: ignore[list-item]
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise Refusal(
            f"{path} is damaged, or holds more than tensors and numbers ({one_line(error)[-200:]})."
        ) from error


class NnUNet:
    """A scan to the probability of tumour in each of its voxels."""

    def __init__(self, model: Model) -> None:
        folder, options = model.folder, model.card.options
        plans, dataset = (json.loads((folder / name).read_bytes()) for name in ("plans.json", "dataset.json"))
        if self._ours(model):
            weights, name, mirrors = (
                [load_file(folder / "network.safetensors")],
                options["configuration"],
                options["mirroring"],
            )
        else:
            stored = [read_checkpoint(path) for path in model.weights or ()]
            weights, name = [one["network_weights"] for one in stored], stored[0]["init_args"]["configuration"]
            mirrors = stored[0].get("inference_allowed_mirroring_axes")
        manager = PlansManager(plans)
        configuration, labels = manager.get_configuration(name), manager.get_label_manager(dataset)
        if configuration.previous_stage_name:
            raise Refusal(
                f"{folder} is the second stage of a cascade, which is not supported. Give a 3d_fullres or 2d model."
            )
        arguments, imported = configuration.network_arch_init_kwargs, configuration.network_arch_init_kwargs_req_import
        for named in (configuration.network_arch_class_name, *(arguments[key] for key in imported)):
            if named and (not named.startswith(_TRUSTED) or not isinstance(pydoc.locate(named), type)):
                raise Refusal(
                    f"{folder / 'plans.json'} names {named}, which is not one of nnU-Net's own networks or layers."
                )
        self.channels, self.encodes = model.card.inputs["study"], options.get("encoded", False)
        network = get_network_from_plans(
            configuration.network_arch_class_name,
            arguments,
            imported,
            len(self.channels),
            labels.num_segmentation_heads,
            deep_supervision=False,
        )
        try:
            network.load_state_dict(weights[0])
        except RuntimeError as error:
            raise Refusal(
                f"the weights in {folder} do not fit its plans: its trainer builds a network of its own."
            ) from error
        with contextlib.redirect_stdout(io.StringIO()):
            self.predictor = nnUNetPredictor(use_mirroring=bool(mirrors), device=device(), allow_tqdm=False)
            self.predictor.manual_initialization(
                network, manager, configuration, weights, dataset, "nnUNetTrainer", mirrors
            )
        if labels.has_regions:
            raise Refusal(f"{folder} was trained on regions, which is not supported. Give a model with plain labels.")
        names = label_names(dataset)
        self.tumour = [value for value, name in names.items() if len(names) == 1 or Structure(name).role == "lesion"]
        if not self.tumour:
            raise Refusal(f"{folder / 'dataset.json'} has several labels, and none is named tumour or lesion.")
        # nnU-Net takes arrays as their files store them, unless its reader turned them.
        reorients = "Reorient" in plans.get("image_reader_writer", "")
        self.order = AxisOrder() if self._ours(model) else AxisOrder(flipped=(0, 1)) if reorients else None

    @staticmethod
    def _ours(model: Model) -> bool:
        return model.weights is None

    def __call__(self, study: Study) -> np.ndarray:
        order, planes = self.order or study.stored_order, volume_planes(study, study.grid, "ct" in self.channels)
        if self.encodes:
            channels = list(encode_volume(planes))
        else:
            channels = [planes[0] if name == "pet" else planes[1] + AIR_HU for name in self.channels]
        image = np.stack([order.undo(channel).T for channel in channels])
        spacing = order.undo_grid(study.grid).spacing_mm[::-1].tolist()
        with contextlib.redirect_stdout(io.StringIO()):
            _, probabilities = self.predictor.predict_single_npy_array(image, {"spacing": spacing}, None, None, True)
        return np.ascontiguousarray(order.apply(probabilities[self.tumour].sum(0).T))
