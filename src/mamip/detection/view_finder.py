"""The two ways from a scan to scored candidates: through its views, or through a 3D network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mamip.detection.detect import Detector
from mamip.detection.lift import depth_vote
from mamip.detection.recheck import Inputs, add_hidden_peaks, load_rechecker, recheck
from mamip.domain.study import Scan
from mamip.imaging.projection import project
from mamip.imaging.views import Boxes, Candidates, Views
from mamip.models.card import Lift, LiftTuning, Model
from mamip.models.registry import ARCHITECTURES
from mamip.models.runtime import load_network
from mamip.plumbing.errors import Refusal, require_extra


@dataclass(frozen=True, eq=False)
class Found:
    candidates: Candidates
    logits: np.ndarray
    """Each candidate's score before calibration."""
    outlines: list[np.ndarray] | None = None
    """Where the network draws them."""
    views: Views | None = None
    """Where they are the ones that a report shows."""


Search = Callable[[Scan], Found]


def logit(score: np.ndarray) -> np.ndarray:
    score = np.clip(score, 1e-5, 1 - 1e-5)
    return np.log(score / (1 - score))


def is_volumetric(model: Model) -> bool:
    name = model.card.architecture
    if name == "medsam":
        raise Refusal(
            f"{model.folder} outlines lesions, and does not find them. Give it with --outline medsam --medsam."
        )
    if name not in (*ARCHITECTURES, "nndetection"):
        raise Refusal(f"{model.folder} has the architecture {name}, which this mamip does not know. Upgrade it.")
    return name == "nndetection" or ARCHITECTURES[name].kind not in ("compact", "detector")


def lift_function(method: Lift) -> Callable[[Scan, Views, Boxes, LiftTuning], Candidates]:
    if method == "depth":
        return depth_vote
    from mamip.detection import reconstruct

    return {"backproject": reconstruct.backproject, "osem": reconstruct.osem}[method]


class ViewSearch:
    """Project, detect, lift, and recheck if the model has a network for that."""

    def __init__(
        self, model: Model, views: int | None = None, lift: Lift = "depth", tuning: LiftTuning | None = None
    ) -> None:
        card, path = model.card, model.folder / "detector.onnx"
        self.preprocessing, self.views = card.preprocessing, views or card.preprocessing.views
        self.lift, self.tuning = lift_function(lift), tuning or card.thresholds.lifts[lift]
        compact = card.architecture == "compact"
        exported = compact or path.exists()
        if exported:
            network = load_network(path)
        else:
            require_extra("train", f"A {card.architecture} model", "torch", "timm")
            from mamip.models.detectors.running import detector_network

            network = detector_network(model)
        self.detect = Detector(network, compact, card.preprocessing.tile, card.thresholds.box, threaded=exported)
        self.rechecker = load_rechecker(model) if card.recheck else None

    def __call__(self, scan: Scan) -> Found:
        views = self.project(scan)
        boxes = self.detect(views)
        candidates = self.lift(scan, views, boxes, self.tuning)
        if self.rechecker:
            candidates = add_hidden_peaks(scan, views, candidates)
        return Found(
            candidates, self.logits(scan, views, boxes, candidates), views=None if self.preprocessing.cubic else views
        )

    def project(self, scan: Scan) -> Views:
        return project(scan, self.views, self.preprocessing.pixel_mm, self.preprocessing.cubic)

    def logits(self, scan: Scan, views: Views, boxes: Boxes, candidates: Candidates) -> np.ndarray:
        if not self.rechecker:
            return logit(candidates.score)
        return recheck(self.rechecker, Inputs(scan, views, boxes, candidates.voxels))


def volume_search(model: Model) -> Search:
    require_extra("train", f"A {model.card.architecture} model", "torch")
    from mamip.models.volumes.finder import VolumeModel

    network = VolumeModel(model)

    def search(scan: Scan) -> Found:
        candidates, outlines = network(scan)
        return Found(candidates, logit(candidates.score), outlines)

    return search
