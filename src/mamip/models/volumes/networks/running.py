"""This module runs a trained 3D network, which replaces the steps that project, detect and lift."""

from typing import Any

import numpy as np
import torch

from mamip.domain.study import Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.models.card import Model
from mamip.models.protocol import Proposals
from mamip.models.volumes.candidates import ProbabilityFinder, encode_volume, even_grid, from_cuboids, volume_planes
from mamip.models.volumes.networks.retinanet import RetinaNet3d
from mamip.models.volumes.networks.segmenters import Segmenter
from mamip.models.weights import device, load_weights


def build_segmenter(name: str, size: str, channels: int = 1) -> Segmenter:
    """Build a segmentation network with its channels last, which halves the time of a CPU's 3D convolutions."""
    return Segmenter(name, size, channels).to(memory_format=torch.channels_last_3d)


class _Loaded:
    def __init__(self, network: Any, model: Model) -> None:
        load_weights(network, model.folder, "network")
        self.network, self.card = network.to(device()).eval(), model.card

    def predict(self, study: Study) -> tuple[Any, Grid]:
        grid = even_grid(study.pet, self.card.preprocessing.pixel_mm)
        channels = encode_volume(volume_planes(study, grid, self.card.takes_ct))
        return self.network.predict(torch.from_numpy(channels).to(device())), grid


def segmenter_finder(model: Model) -> ProbabilityFinder:
    network = _Loaded(
        build_segmenter(model.card.architecture, model.card.options["size"], 1 + model.card.takes_ct), model
    )

    def probabilities(study: Study) -> np.ndarray:
        output, grid = network.predict(study)
        return Image(output.cpu().numpy(), grid).resample(study.grid).values

    return ProbabilityFinder(probabilities, model.card.thresholds.of(None).threshold)


class CuboidFinder:
    """This finder runs a trained 3D RetinaNet."""

    def __init__(self, model: Model) -> None:
        self.network = _Loaded(RetinaNet3d(model.card.options["size"], 1 + model.card.takes_ct), model)

    def find(self, study: Study) -> Proposals:
        output, grid = self.network.predict(study)
        boxes, scores = (part.cpu().numpy() for part in output)
        return Proposals(from_cuboids(study.pet, boxes.reshape(-1, 2, 3) - 0.5, scores, grid))
