"""Runs the model folder of a 3D network."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mamip.domain.study import Scan
from mamip.models.card import Model
from mamip.models.detectors.running import device
from mamip.models.volumes.candidates import Drawn, components, encode_volume, even_grid, from_cuboids, resample
from mamip.models.weights import load_weights
from mamip.plumbing.errors import require_extra


def build_volume_network(name: str, size: str) -> Any:
    require_extra("train", name, "monai", "einops")
    if name == "retinanet-3d":
        from mamip.models.volumes.retinanet import RetinaNet3d

        return RetinaNet3d(size)
    from mamip.models.volumes.segmenters import Segmenter

    # With the channels innermost, a CPU's 3D convolutions take about half the time.
    return Segmenter(name, size).to(memory_format=torch.channels_last_3d)


class VolumeModel:
    """Takes the place of project, detect and lift; a segmenter, of the outline too."""

    def __init__(self, model: Model) -> None:
        self.card = model.card
        self._nnunet: Callable[[Scan], np.ndarray] | None = None
        if self.card.architecture == "nnunet":
            require_extra("nnunet", "An nnU-Net model", "nnunetv2")
            from mamip.models.nnunet.network import NnUNet

            self._nnunet = NnUNet(model)
        else:
            self.network = build_volume_network(self.card.architecture, self.card.options["size"])
            load_weights(self.network, model.folder, "network")
            self.network.to(device()).eval()

    def __call__(self, scan: Scan) -> Drawn:
        return self.search(scan, (self.card.thresholds.lifts["volume"].threshold,))[0]

    def search(self, scan: Scan, thresholds: tuple[float, ...]) -> list[Drawn]:
        """One pass of the network, read at each threshold."""
        if self._nnunet:
            probability = self._nnunet(scan)
        else:
            grid = even_grid(scan, self.card.preprocessing.pixel_mm)
            output = self.network.predict(
                torch.from_numpy(encode_volume(resample(scan.suv, scan.grid, grid))).to(device())
            )
            if isinstance(output, tuple):
                boxes, scores = (part.cpu().numpy() for part in output)
                candidates = from_cuboids(scan, boxes.reshape(-1, 2, 3) - 0.5, scores, grid)
                return [(candidates[candidates.score >= threshold], None) for threshold in thresholds]
            probability = resample(output.cpu().numpy(), grid, scan.grid)
        return [components(scan, probability, threshold) for threshold in thresholds]
