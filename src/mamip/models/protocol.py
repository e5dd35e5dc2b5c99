"""The pipeline asks a model to keep one of two protocols, which are the same for mamip's models and a user's."""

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
    """The proposals are what a finder found in one scan."""

    candidates: Candidates
    """Each candidate has a score from 0 to 1, which the pipeline calibrates."""
    regions: list[Region] | None = None
    """A finder that segments gives one region for each candidate. The regions do not overlap."""
    logits: np.ndarray | None = None
    """A finder may give its scores as logits too. These keep their order where the scores round to 1."""
    views: Views | None = None
    """A finder may hand over its MIPs, if they are the ones that a report shows."""
    survey: Survey | None = None
    """This is what the finder's anatomy network saw. Its large disease becomes findings, and its organs stop outlines.
    """

    def as_logits(self) -> np.ndarray:
        return logit(self.candidates.score) if self.logits is None else self.logits

    def calibrated(self, tuning: LiftTuning) -> "Proposals":
        score = probability(tuning.slope * self.as_logits() + tuning.offset)
        return replace(self, candidates=replace(self.candidates, score=score), logits=None)


@runtime_checkable
class Finder(Protocol):
    """A finder proposes candidate lesions in a scan."""

    def find(self, study: Study) -> Proposals:
        """Find the candidates. The same study must give the same result, whatever was searched before."""


@runtime_checkable
class Outliner(Protocol):
    """An outliner segments the candidates that a finder has proposed."""

    @property
    def digest(self) -> str:
        """Give a digest that changes with the weights, or an empty text if there are none."""

    def outline(self, pet: Image, candidates: Candidates, taken: Region) -> list[Region]:
        """Give a region for each candidate, which may be empty. No region overlaps another, or what is taken."""


def logit(score: np.ndarray) -> np.ndarray:
    score = np.clip(score, 1e-5, 1 - 1e-5)
    return np.log(score / (1 - score))


def probability(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
