"""From a study to a reading: find (project, detect, lift, recheck), calibrate, outline, measure."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mamip.datasets.split import Split
from mamip.detection.familiarity import unfamiliar
from mamip.detection.outline import ThresholdOutliner
from mamip.domain.candidates import Candidates
from mamip.domain.lesion import Lesion
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.models.card import LiftTuning, Model
from mamip.models.inputs import check_inputs
from mamip.models.protocol import Finder, Outliner, Proposals, probability
from mamip.models.registry import THRESHOLD, architecture, open_model
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.files import digest
from mamip.version import __version__

_CANDIDATE_SHARE = 0.1
"""Candidates are kept down to this share of the score threshold."""
_Scored = list[tuple[float, Region]]


class Pipeline:
    """A loaded model and a recipe. Call it with any number of studies."""

    def __init__(self, model: str | Path | Model | None = None, recipe: Recipe | None = None) -> None:
        self.model = open_model(model)
        self.recipe, self.tuning = completed(recipe or Recipe(), self.model)
        check_inputs(self.model)
        self.finder: Finder = architecture(self.model.card.architecture).call("load", self.model, self.recipe)
        self.threshold = ThresholdOutliner.of(self.recipe)
        self.outliner = _load_outliner(self.recipe)
        self.digest = digest(self.model.digest, self.recipe, self.outliner.digest, __version__)

    def __repr__(self) -> str:
        return f"<Pipeline of {self.model!r}>"

    def __call__(self, study: Study) -> Reading:
        if "ct" in self.model.card.inputs["study"] and not study.ct:
            raise Refusal(
                "the model needs a CT, and none was found with this PET. Give the DICOM study or the cohort's folder. "
                + " ".join(study.ct_warnings)
            )
        return self._reading(study, self.finder.find(study))

    def _reading(self, study: Study, proposals: Proposals) -> Reading:
        """Calibrate, outline and measure. Lesions are numbered from the best score down, and the candidates after."""
        score = probability(self.tuning.slope * proposals.as_logits() + self.tuning.offset)
        min_score, candidates = self.recipe.min_score or 0, replace(proposals.candidates, score=score)
        over = np.flatnonzero(score >= min_score)
        near = np.flatnonzero((score < min_score) & (score >= _CANDIDATE_SHARE * min_score))
        remarks: list[str] = []
        if proposals.regions is not None:
            found, others = (_ranked(candidates[part], [proposals.regions[n] for n in part]) for part in (over, near))
        else:
            found = self._outlined(study.pet, candidates[over], remarks)
            others = _grown(self.threshold, study.pet, candidates[near], found)
        lesions = tuple(
            Lesion(number, region, study.pet, own_score, "proposed" if number <= len(found) else "candidate")
            for number, (own_score, region) in enumerate(found + others, 1)
        )
        unlike = unfamiliar(study, self.model.card.training)
        return Reading(
            study,
            lesions,
            self.model_info,
            self.recipe,
            run=digest(study.pet.digest, self.digest),
            remarks=(*unlike, *remarks),
            unlike_training_data=bool(unlike),
            ready_views=proposals.views,
        )

    @cached_property
    def model_info(self) -> ModelInfo:
        card, patients = self.model.card, tuple(Split.seen_by(self.model.folder))
        training = card.training
        return ModelInfo(
            card.name, card.architecture, self.model.digest, training.data, training.simulated_only, patients
        )

    def _outlined(self, pet: Image, candidates: Candidates, remarks: list[str]) -> _Scored:
        """What another outliner leaves empty gets the threshold's outline, so that no finding is lost."""
        regions = self.outliner.outline(pet, candidates, Region.empty(pet.grid))
        found = _ranked(candidates, regions)
        if self.outliner == self.threshold:
            return found
        rest = _grown(self.threshold, pet, candidates[np.array([not len(own) for own in regions], bool)], found)
        if rest:
            numbers = ", ".join(str(len(found) + n + 1) for n in range(len(rest)))
            remarks.append(
                f"{self.recipe.outline} drew nothing for lesion {numbers}, so the threshold outline is used."
            )
        return found + rest


def completed(recipe: Recipe, model: Model) -> tuple[Recipe, LiftTuning]:
    """The recipe with the model's own choice for all that it leaves open, and the tuning that goes with it."""
    card, kind = model.card, architecture(model.card.architecture)
    if kind.role == "outliner":
        raise Refusal(f"{model.folder} only outlines lesions. Give it with `outline={kind.name}` and `medsam=`.")
    if not kind.uses_views and recipe.lift != "depth":
        raise Misuse(f"{kind.name} works in 3D, so it takes no `lift=`.")
    if kind.draws_outlines and (recipe.outline != THRESHOLD.name or recipe.outline_fraction):
        raise Misuse(f"{kind.name} draws its own outlines, so it takes neither `outline=` nor `outline_fraction=`.")
    tuning = card.thresholds.of(recipe.lift if kind.uses_views else None)
    own = {
        "views": card.preprocessing.views,
        "min_score": tuning.min_score,
        "outline_fraction": card.thresholds.outline,
    }
    if recipe.lift == "osem":
        own |= {"iterations": tuning.iterations, "subsets": tuning.subsets}
    return recipe.model_copy(update=own | recipe.model_dump(exclude_none=True)), tuning


def _load_outliner(recipe: Recipe) -> Outliner:
    kind = architecture(recipe.outline)
    if kind.role != "outliner":
        raise Misuse(f"`outline=` takes an outliner, such as threshold or medsam, and {kind.name} is none.")
    return kind.call("load", recipe)


def _grown(outliner: Outliner, pet: Image, candidates: Candidates, beside: _Scored) -> _Scored:
    taken = Region.union(pet.grid, (region for _, region in beside))
    return _ranked(candidates, outliner.outline(pet, candidates, taken))


def _ranked(candidates: Candidates, regions: list[Region]) -> _Scored:
    """The best score first, without those that have no voxels."""
    order = np.argsort(-candidates.score, kind="stable")
    return [(float(candidates.score[n]), regions[n]) for n in order if len(regions[n])]
