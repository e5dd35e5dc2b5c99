"""Turns a study into a reading.

    Study ─ find ─▶ Proposals ─ calibrate, segment ─▶ Segmentation ─ number, place ─▶ Reading

The bundled model finds by projecting, detecting on the views, lifting and rechecking: see view_finder.py.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Protocol

from mamip.clinical.staging import with_anatomy, with_places
from mamip.clinical.volume_rules import under_rule
from mamip.datasets.split import Split
from mamip.detection.ensemble import Ensemble
from mamip.detection.familiarity import unfamiliar
from mamip.detection.focus import covered_by
from mamip.detection.segmenting import Segmentation, Segmenter
from mamip.domain.lesion import Lesion
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.models.card import BUNDLED, LiftTuning, Model
from mamip.models.compact.survey import Surveyor
from mamip.models.inputs import check_inputs
from mamip.models.protocol import Finder, Outliner
from mamip.models.registry import THRESHOLD, architecture, open_model
from mamip.notices import Notice
from mamip.outlining.outline import ThresholdOutliner
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.files import digest
from mamip.version import __version__

_EFFORT_WORDS = {"medium": " (medium effort: no mirroring)", "low": " (low effort: one fold, no mirroring)"}


class Reader(Protocol):
    """Turns a study into a reading."""

    digest: str
    """Changes with everything but the study that its readings depend on."""

    def __call__(self, study: Study, anatomy: Path | None = None) -> Reading: ...


class Pipeline:
    """A loaded model and a recipe. Call it with any number of studies."""

    def __init__(self, model: str | Path | Model | None = None, recipe: Recipe | None = None) -> None:
        self.model = open_model(model)
        self.recipe, self.tuning = completed(recipe or Recipe(), self.model)
        self.finder = _load_finder(self.model, recipe or Recipe())
        self.threshold = ThresholdOutliner.of(self.recipe)
        self.outliner = _load_outliner(self.recipe)
        self.segment = Segmenter(self.outliner, self.threshold, self.recipe.min_score or 0)
        self.digest = digest(self.model.digest, self.recipe, self.outliner.digest, __version__)

    def __repr__(self) -> str:
        return f"<Pipeline of {self.model!r}>"

    def __call__(self, study: Study, anatomy: Path | None = None) -> Reading:
        """`anatomy` holds TotalSegmentator's labels of the study's CT."""
        return under_rule(with_places(self.unplaced(study), labels=anatomy))

    def unplaced(self, study: Study) -> Reading:
        """Find and outline. Lesions are numbered from the best score down, and the candidates after."""
        proposals = self.finder.find(study).calibrated(self.tuning)
        survey = proposals.survey or self.surveyor(study.pet)
        with ThreadPoolExecutor(1) as beside:
            checking = beside.submit(unfamiliar, study, self.model.card.training, survey)
            anatomy = survey.anatomy(study.grid)
            segmentation = self.segment(study.pet, proposals, anatomy)
        unlike = checking.result()
        reading = Reading(
            study,
            _numbered(segmentation, study.pet),
            self.model_info,
            self.recipe,
            run=digest(study.pet.digest, self.digest),
            reading_notices=(*unlike, *self._name_stand_ins(segmentation, study.grid)),
            unlike_training_data=bool(unlike),
            ready_views=proposals.views,
        )
        return with_anatomy(reading, anatomy)

    @cached_property
    def surveyor(self) -> Surveyor:
        """This serves a model without an anatomy network. It names organs and places, and changes no finding."""
        return Surveyor(BUNDLED)

    @cached_property
    def model_info(self) -> ModelInfo:
        card, training = self.model.card, self.model.card.training
        patients = (*Split.seen_by(self.model.folder), *training.cohorts)
        lessened = _EFFORT_WORDS.get(self.recipe.effort or "full", "")
        return ModelInfo(
            card.name + lessened,
            card.architecture,
            self.model.digest,
            training.data,
            training.simulated_only,
            patients,
            validated_on="" if lessened else training.validated_on_patients,
        )

    def _name_stand_ins(self, segmentation: Segmentation, grid: Grid) -> list[Notice]:
        stand_ins, findings = covered_by(grid, segmentation.stand_ins), enumerate(segmentation.findings, 1)
        numbers = ", ".join(str(number) for number, finding in findings if not len(finding.region - stand_ins))
        return [Notice.of("outliner_drew_nothing", outliner=self.recipe.outline, numbers=numbers)] if numbers else []


def _numbered(segmentation: Segmentation, pet: Image) -> tuple[Lesion, ...]:
    findings = [
        Lesion(number, focus.region, pet, focus.score, "proposed")
        for number, focus in enumerate(segmentation.findings, 1)
    ]
    candidates = [
        Lesion(number, focus.region, pet, focus.score, "candidate", equivocal=focus.must_be_shown)
        for number, focus in enumerate(segmentation.candidates, len(findings) + 1)
    ]
    return (*findings, *candidates)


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
    defaults = {
        "views": card.preprocessing.views,
        "min_score": tuning.min_score,
        "outline_fraction": None if kind.draws_outlines else card.thresholds.outline,
    }
    if recipe.lift == "osem":
        defaults |= {"iterations": tuning.iterations, "subsets": tuning.subsets}
    effort = {"effort": (recipe.effort or "full") if kind.takes_effort else None}
    return recipe.model_copy(update=defaults | recipe.model_dump(exclude_none=True) | effort), tuning


def _load_finder(model: Model, asked: Recipe) -> Finder:
    if members := model.members():
        members = members[:1] if completed(asked, model)[0].effort == "low" else members
        return Ensemble([(_load_finder(open_model(fold.folder), asked), completed(asked, fold)[1]) for fold in members])
    check_inputs(model)
    return architecture(model.card.architecture).call("load", model, completed(asked, model)[0])


def _load_outliner(recipe: Recipe) -> Outliner:
    kind = architecture(recipe.outline)
    if kind.role != "outliner":
        raise Misuse(f"`outline=` takes an outliner, such as threshold or medsam, and {kind.name} is none.")
    return kind.call("load", recipe)
