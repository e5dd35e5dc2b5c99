"""This module runs a detector through PyTorch, for a model folder that has no ONNX file."""

import numpy as np
import torch

from mamip.models.card import Model
from mamip.models.runtime import Network
from mamip.models.weights import device, load_weights
from mamip.networks.detectors.catalogue import build
from mamip.networks.detectors.parts.base import BoxDetector


def load_detector(model: Model) -> BoxDetector:
    detector = build(model.card.architecture, **model.card.options)
    load_weights(detector, model.folder, "detector")
    return detector


def detector_network(model: Model) -> Network:
    detector = load_detector(model).to(device()).eval()

    def run(image: np.ndarray) -> np.ndarray:
        ((corners, scores),) = detector.predict(torch.from_numpy(image).to(device()), model.card.thresholds.box)
        return torch.cat([corners, scores[:, None]], 1).cpu().numpy()

    return run
