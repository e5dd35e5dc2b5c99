"""The paper's way from a scan to scored candidates: project, detect on the views, lift, and recheck."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from mamip.detection.detect import Detector, ViewReader
from mamip.detection.lift import depth_vote
from mamip.detection.recheck import RecheckInputs, add_peaks, recheck, unboxed_peaks
from mamip.detection.recheck.context import Evidence
from mamip.domain.candidates import Candidates
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.imaging.projection import project
from mamip.models.card import Model
from mamip.models.compact import surveys_ct
from mamip.models.compact.heat_map import boxes_in
from mamip.models.compact.survey import Surveyor
from mamip.models.inputs import ct_over_air
from mamip.models.protocol import Proposals, probability
from mamip.models.runtime import load_network
from mamip.plumbing.errors import require_extra


class ViewFinder:
    def __init__(self, model: Model, recipe: Recipe, read_view: ViewReader, threaded: bool = True) -> None:
        self.card, self.recipe = model.card, recipe
        self.detect = Detector(read_view, model.card.inputs["views"], model.card.preprocessing.tile, threaded)
        self.rechecker = load_network(model.folder / "rechecker.onnx") if model.card.recheck else None
        self.surveyor = None
        if model.card.surveys:
            self.surveyor = Surveyor(model.folder, surveys_ct(model.card.inputs), model.card.survey)
        self.trims = model.card.surveys or not model.card.recheck
        """This is true if it cuts off the air first. Earlier recheckers learnt from whole scans."""

    def find(self, study: Study) -> Proposals:
        evidence = self.look_at(study)
        pet = evidence.pet
        candidates, logits = self.lift(evidence), None
        if self.rechecker:
            candidates = add_peaks(pet, candidates, unboxed_peaks(evidence, self.card.inputs))
            logits = self.recheck(evidence, candidates.voxels)
            candidates = replace(candidates, score=probability(logits))
        corner = study.grid.nearest_voxels(pet.grid.affine[:3, 3])
        candidates = replace(candidates, voxels=candidates.voxels + corner, cuboids=candidates.cuboids + corner)
        shown = None if self.card.preprocessing.cubic else evidence.views
        return Proposals(candidates, logits=logits, views=shown, survey=evidence.survey)

    def look_at(self, study: Study) -> Evidence:
        preprocessing, pet = self.card.preprocessing, study.pet.without_air if self.trims else study.pet
        ct = ct_over_air(study, pet.grid) if self.card.takes_ct else None
        with ThreadPoolExecutor(1) as beside:
            survey = beside.submit(self.surveyor, pet, ct) if self.surveyor else None
            views = project(pet, self.recipe.views or preprocessing.views, preprocessing.pixel_mm, preprocessing.cubic)
            return Evidence(pet, views, self.detect(views, ct), survey.result() if survey else None, ct)

    def lift(self, evidence: Evidence) -> Candidates:
        given = evidence.pet, evidence.views, evidence.boxes, self.card.thresholds.of(self.recipe.lift)
        if self.recipe.lift == "depth":
            return depth_vote(*given)
        from mamip.detection import reconstruct

        if self.recipe.lift == "backproject":
            return reconstruct.backproject(*given)
        return reconstruct.osem(*given, self.recipe.iterations, self.recipe.subsets)

    def recheck(self, evidence: Evidence, voxels: np.ndarray) -> np.ndarray:
        assert self.rechecker
        return recheck(self.rechecker, RecheckInputs(evidence, voxels, self.card.inputs))


def load_compact(model: Model, recipe: Recipe) -> ViewFinder:
    network, min_score = load_network(model.folder / "detector.onnx"), model.card.thresholds.box
    return ViewFinder(model, recipe, lambda view: boxes_in(network(view)[0], min_score))


def load_box_detector(model: Model, recipe: Recipe) -> ViewFinder:
    """Through ONNX Runtime where the network could be exported, and otherwise through PyTorch."""
    if exported := (model.folder / "detector.onnx").exists():
        network = load_network(model.folder / "detector.onnx")
    else:
        require_extra("train", f"A {model.card.architecture} model", "torch", "timm")
        from mamip.networks.detectors.running import detector_network

        network = detector_network(model)

    def read(view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = network(view)
        found = found[found[:, 4] >= model.card.thresholds.box]
        return found[:, :4], found[:, 4]

    return ViewFinder(model, recipe, read, threaded=exported)
