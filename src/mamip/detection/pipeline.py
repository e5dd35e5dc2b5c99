"""The stages in a row: search (project, detect, lift), calibrate, outline, measure."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mamip.datasets.split import Split
from mamip.detection.familiarity import unfamiliar
from mamip.detection.outline import outline
from mamip.detection.view_finder import Search, ViewSearch, is_volumetric, volume_search
from mamip.domain.measurements import measure
from mamip.domain.reading import Result
from mamip.domain.study import Scan
from mamip.imaging.projection import project
from mamip.imaging.views import Candidates
from mamip.models.card import Model
from mamip.models.registry import ARCHITECTURES
from mamip.plumbing.errors import Misuse, require_extra
from mamip.plumbing.files import digest
from mamip.store.findings import Findings, Lesion, ModelInfo, Recipe, Source, Totals
from mamip.version import __version__

_CANDIDATE_SHARE = 0.1
"""Candidates are kept down to this share of the score threshold."""
Outlines = dict[int, np.ndarray]


class Pipeline:
    """A loaded model and a recipe. Call it with any number of scans."""

    def __init__(
        self, model: str | Path | Model | None = None, recipe: Recipe | None = None, search: Search | None = None
    ) -> None:
        self.model = Model.open(model)
        card, recipe, volumetric = self.model.card, recipe or Recipe(), is_volumetric(self.model)
        draws = volumetric and not search and ARCHITECTURES[card.architecture].kind != "detector-3d"
        if (volumetric and recipe.lift != "depth") or (
            draws and (recipe.outline != "threshold" or recipe.outline_fraction)
        ):
            raise Misuse(f"{card.architecture} works in 3D, so it takes no --lift{' and no --outline' * draws}.")
        osem = recipe.model_dump(include={"iterations", "subsets"}, exclude_none=True)
        self.tuning = card.thresholds.lifts["volume" if volumetric else recipe.lift].model_copy(update=osem)
        self.views = recipe.views or card.preprocessing.views
        self.min_score = self.tuning.min_score if recipe.min_score is None else recipe.min_score
        self.fraction = recipe.outline_fraction or card.thresholds.outline
        chosen = {"views": self.views, "min_score": self.min_score, "outline_fraction": self.fraction}
        if recipe.lift == "osem":
            chosen |= {"iterations": self.tuning.iterations, "subsets": self.tuning.subsets}
        self.recipe = recipe.model_copy(update=chosen)
        self.search = search or (
            volume_search(self.model) if volumetric else ViewSearch(self.model, self.views, recipe.lift, self.tuning)
        )
        self.medsam: Callable[[Scan, Candidates], list[np.ndarray]] | None
        self.medsam, medsam_digest = _medsam(recipe.medsam) if recipe.outline == "medsam" else (None, "")
        self.digest = digest(self.model.digest, self.recipe, medsam_digest, __version__)

    def __call__(self, scan: Scan) -> Result:
        found = self.search(scan)
        score = 0.5 + 0.5 * np.tanh((self.tuning.slope * found.logits + self.tuning.offset) / 2)
        candidates = replace(found.candidates, score=score)
        over = np.flatnonzero(score >= self.min_score)
        near = np.flatnonzero((score < self.min_score) & (score >= _CANDIDATE_SHARE * self.min_score))
        outlines: Outlines = {}
        notes: list[str] = []
        if found.outlines is not None:
            lesions, others = (
                _measure(scan, candidates[part], [found.outlines[n] for n in part], outlines) for part in (over, near)
            )
        else:
            lesions = self._outline(scan, candidates[over], outlines, notes)
            others = self._threshold(scan, candidates[near], outlines)
        return Result(
            self._findings(scan, lesions, others, notes), scan, found.views or project(scan, self.views), outlines
        )

    def _outline(self, scan: Scan, candidates: Candidates, outlines: Outlines, notes: list[str]) -> list[Lesion]:
        if not self.medsam:
            return self._threshold(scan, candidates, outlines)
        drawn = self.medsam(scan, candidates)
        lesions = _measure(scan, candidates, drawn, outlines)
        if rest := self._threshold(scan, candidates[np.array([not len(voxels) for voxels in drawn], bool)], outlines):
            numbers = ", ".join(str(lesion.id) for lesion in rest)
            notes.append(f"MedSAM drew nothing for lesion {numbers}, so the threshold outline is used.")
        return lesions + rest

    def _threshold(self, scan: Scan, candidates: Candidates, outlines: Outlines) -> list[Lesion]:
        taken = np.concatenate([np.empty(0, int), *outlines.values()])
        return _measure(scan, candidates, outline(scan, candidates, self.fraction, taken), outlines)

    def _findings(self, scan: Scan, lesions: list[Lesion], candidates: list[Lesion], notes: list[str]) -> Findings:
        card = self.model.card
        unlike = unfamiliar(scan, card.training)
        return Findings(
            mamip_version=__version__,
            run=digest(scan.digest, self.digest),
            source=Source(patient_id=scan.patient_id, date=scan.date, tracer=scan.tracer, voxels=scan.digest),
            model=ModelInfo(
                name=card.name,
                architecture=card.architecture,
                digest=self.model.digest,
                trained_on=card.training.data,
                simulated_only=card.training.simulated_only,
                patients=Split.seen_by(self.model.folder),
            ),
            settings=self.recipe,
            suv=scan.derivation,
            warnings=[*unlike, *scan.warnings, *notes],
            unlike_training_data=bool(unlike),
            totals=Totals.of(lesions),
            lesions=lesions,
            candidates=candidates,
        )


def _measure(scan: Scan, candidates: Candidates, drawn: list[np.ndarray], outlines: Outlines) -> list[Lesion]:
    """Number the outlines on from those in `outlines`, the best score first, and add them to it."""
    lesions = []
    for n in np.argsort(-candidates.score, kind="stable"):
        if len(drawn[n]):
            outlines[number := len(outlines) + 1] = drawn[n]
            lesions.append(measure(scan, drawn[n], number, float(candidates.score[n])))
    return lesions


def _medsam(source: str | None) -> tuple[Callable[[Scan, Candidates], list[np.ndarray]], str]:
    """The outline, and a hash that changes when its decoder is fine-tuned."""
    require_extra("train", "MedSAM", "torch", "transformers")
    from mamip.models.detectors.running import device
    from mamip.models.medsam import outliner as medsam
    from mamip.models.medsam.weights import load_sam

    sam = load_sam(source)
    weights = digest([f"{tensor.double().sum():.8g}" for tensor in sam.mask_decoder.state_dict().values()])
    return partial(medsam.outline, sam.to(device())), weights
