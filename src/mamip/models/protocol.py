"""What the pipeline asks of a model. mamip's own families and a user's keep the same two protocols."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.imaging.views import Views
from mamip.models.card import LiftTuning
from mamip.models.compact.survey import Survey


@dataclass(frozen=True, eq=False)
class Proposals:
    candidates: Candidates
    """Each with a score from 0 to 1. The pipeline calibrates it."""
    regions: list[Region] | None = None
    """One for each candidate, where the finder draws the outlines too. None of them overlap."""
    logits: np.ndarray | None = None
    """The scores as logits, where the finder has them. They keep their order where the scores round to 1."""
    views: Views | None = None
    """The MIPs, where they are the ones that a report shows."""
    survey: Survey | None = None
    """What the finder's own anatomy network saw. Its large disease becomes findings, and its organs stop outlines."""

    def as_logits(self) -> np.ndarray:
        return logit(self.candidates.score) if self.logits is None else self.logits

    def calibrated(self, tuning: LiftTuning) -> "Proposals":
        score = probability(tuning.slope * self.as_logits() + tuning.offset)
        return replace(self, candidates=replace(self.candidates, score=score), logits=None)


@runtime_checkable
class Finder(Protocol):
    def find(self, study: Study) -> Proposals:
        """The same for the same study, whatever was searched before."""


@runtime_checkable
class Outliner(Protocol):
    @property
    def digest(self) -> str:
        """Changes with its weights; empty if it has none."""

    def outline(self, pet: Image, candidates: Candidates, taken: Region) -> list[Region]:
        """A region for each candidate, which may be empty. None overlaps another, or what is taken."""


def logit(score: np.ndarray) -> np.ndarray:
    score = np.clip(score, 1e-5, 1 - 1e-5)
    return np.log(score / (1 - score))


def probability(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
