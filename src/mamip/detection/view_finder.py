"""The paper's way from a scan to scored candidates: project, detect on the views, lift, and recheck."""

from dataclasses import replace

import numpy as np

from mamip.detection.detect import Detector, ViewReader
from mamip.detection.lift import depth_vote
from mamip.detection.recheck import RecheckInputs, add_peaks, hidden_peaks, recheck
from mamip.domain.candidates import Candidates
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.projection import project
from mamip.imaging.views import Boxes, Views
from mamip.models.card import Model
from mamip.models.compact.heat_map import boxes_in
from mamip.models.protocol import Proposals, probability
from mamip.models.runtime import load_network
from mamip.plumbing.errors import require_extra


class ViewFinder:
    def __init__(self, model: Model, recipe: Recipe, read_view: ViewReader, threaded: bool = True) -> None:
        self.card, self.recipe = model.card, recipe
        self.detect = Detector(read_view, model.card.inputs["views"], model.card.preprocessing.tile, threaded)
        self.rechecker = load_network(model.folder / "rechecker.onnx") if model.card.recheck else None

    def find(self, study: Study) -> Proposals:
        views = self.project(study.pet)
        boxes = self.detect(views)
        candidates = self.lift(study.pet, views, boxes)
        shown = None if self.card.preprocessing.cubic else views
        if not self.rechecker:
            return Proposals(candidates, views=shown)
        candidates = add_peaks(study.pet, candidates, hidden_peaks(study.pet, views))
        logits = self.recheck(study.pet, views, boxes, candidates.voxels)
        return Proposals(replace(candidates, score=probability(logits)), logits=logits, views=shown)

    def project(self, pet: Image) -> Views:
        own = self.card.preprocessing
        return project(pet, self.recipe.views or own.views, own.pixel_mm, own.cubic)

    def lift(self, pet: Image, views: Views, boxes: Boxes) -> Candidates:
        tuning = self.card.thresholds.of(self.recipe.lift)
        if self.recipe.lift == "depth":
            return depth_vote(pet, views, boxes, tuning)
        from mamip.detection import reconstruct

        if self.recipe.lift == "backproject":
            return reconstruct.backproject(pet, views, boxes, tuning)
        return reconstruct.osem(pet, views, boxes, tuning, self.recipe.iterations, self.recipe.subsets)

    def recheck(self, pet: Image, views: Views, boxes: Boxes, voxels: np.ndarray) -> np.ndarray:
        assert self.rechecker
        return recheck(self.rechecker, RecheckInputs(pet, views, boxes, voxels, self.card.inputs))


def load_compact(model: Model, recipe: Recipe) -> ViewFinder:
    network, min_score = load_network(model.folder / "detector.onnx"), model.card.thresholds.box
    return ViewFinder(model, recipe, lambda view: boxes_in(network(view)[0], min_score))


def load_box_detector(model: Model, recipe: Recipe) -> ViewFinder:
    """Through ONNX Runtime where the network could be exported, and otherwise through PyTorch."""
    if exported := (model.folder / "detector.onnx").exists():
        network = load_network(model.folder / "detector.onnx")
    else:
        require_extra("train", f"A {model.card.architecture} model", "torch", "timm")
        from mamip.models.detectors.networks.running import detector_network

        network = detector_network(model)

    def read(view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = network(view)
        found = found[found[:, 4] >= model.card.thresholds.box]
        return found[:, :4], found[:, 4]

    return ViewFinder(model, recipe, read, threaded=exported)
