"""From a finder's scored proposals to outlined findings and candidates."""

from dataclasses import dataclass, replace

import numpy as np

from mamip.detection.equivocal import LEAST_SCORE, are_hot_outside_organs, equivocal_among
from mamip.detection.focus import Focus, covered_by, foci_of, ranked
from mamip.detection.large import large_disease, trimmed, with_large, with_surveys_say
from mamip.detection.normal_organs import clear_of_organs
from mamip.domain.anatomy import Anatomy
from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.models.compact.survey import Survey
from mamip.models.protocol import Outliner, Proposals
from mamip.outlining.outline import ThresholdOutliner

_CANDIDATE_SHARE = 0.1
"""Candidates are kept down to this share of the score threshold."""
_ON_A_SLOPE = 0.9
"""A finding that turns out to be an organ's slope keeps at most this share of the score threshold."""


@dataclass(frozen=True)
class Segmentation:
    """Each list has the best score first."""

    findings: list[Focus]
    candidates: list[Focus]
    """They lie under the score threshold. Those that must be shown are the equivocal ones."""
    stand_ins: list[Focus]
    """The threshold's outlines of the findings that another outliner left empty."""


@dataclass(frozen=True)
class Segmenter:
    outliner: Outliner
    threshold: ThresholdOutliner
    min_score: float

    def __call__(self, pet: Image, proposals: Proposals, anatomy: Anatomy) -> Segmentation:
        """The proposals' scores are calibrated."""
        peaks = proposals.candidates
        is_finding = peaks.score >= self.min_score
        is_candidate = ~is_finding & (peaks.score >= _CANDIDATE_SHARE * self.min_score)
        if (drawn := proposals.regions) is not None:
            findings, candidates = (
                foci_of(peaks[chosen], [drawn[n] for n in np.flatnonzero(chosen)])
                for chosen in (is_finding, is_candidate)
            )
            return Segmentation(findings, candidates, [])
        findings, stand_ins = self._findings(pet, peaks[is_finding])
        if not proposals.survey:
            return Segmentation(findings, self._grown(pet, peaks[is_candidate], findings), stand_ins)
        return Segmentation(*self._with_survey(pet, peaks, findings, proposals.survey, anatomy), stand_ins)

    def _findings(self, pet: Image, peaks: Candidates) -> tuple[list[Focus], list[Focus]]:
        """What another outliner leaves empty gets the threshold's outline, so that no finding is lost."""
        regions = self.outliner.outline(pet, peaks, Region.empty(pet.grid))
        findings = foci_of(peaks, regions)
        if self.outliner == self.threshold:
            return findings, []
        stand_ins = self._grown(pet, peaks[np.array([not len(region) for region in regions], bool)], findings)
        return findings + stand_ins, stand_ins

    def _with_survey(
        self, pet: Image, peaks: Candidates, findings: list[Focus], survey: Survey, anatomy: Anatomy
    ) -> tuple[list[Focus], list[Focus]]:
        """Add large disease, keep out of the organs, and choose the equivocal foci."""
        large = large_disease(survey, pet, self.threshold.fraction, peaks)
        findings = with_large(findings, [mass for mass in large if mass.score >= self.min_score])
        findings = trimmed(findings, survey, pet, self.threshold.fraction)
        found = covered_by(pet.grid, findings)
        doubtful = [Focus(mass.score, mass.region - found, True) for mass in large if mass.score < self.min_score]

        weaker = peaks[peaks.score < self.min_score]
        is_hot = are_hot_outside_organs(pet, survey, weaker.voxels)
        is_kept = is_hot | (weaker.score >= min(LEAST_SCORE, _CANDIDATE_SHARE * self.min_score))
        grown = with_large(self._grown(pet, weaker[is_kept], findings, is_hot[is_kept]), doubtful)
        candidates = [with_surveys_say(focus, survey, pet) for focus in grown]
        findings += [focus for focus in candidates if focus.score >= self.min_score]
        candidates = [focus for focus in candidates if focus.score < self.min_score]

        def cleared(focus: Focus) -> Focus:
            return replace(focus, region=clear_of_organs(focus.region, pet, survey, anatomy))

        clear = list(map(cleared, findings))
        slopes = [
            Focus(_ON_A_SLOPE * self.min_score, before.region, True)
            for before, after in zip(findings, clear)
            if not len(after.region)
        ]
        findings, candidates = ranked(clear), ranked([*slopes, *map(cleared, candidates)])
        return findings, [
            replace(focus, must_be_shown=is_equivocal)
            for focus, is_equivocal in zip(candidates, equivocal_among(candidates, findings, pet))
            if is_equivocal or focus.score >= _CANDIDATE_SHARE * self.min_score
        ]

    def _grown(
        self, pet: Image, peaks: Candidates, beside: list[Focus], must_be_shown: np.ndarray | None = None
    ) -> list[Focus]:
        return foci_of(peaks, self.threshold.outline(pet, peaks, covered_by(pet.grid, beside)), must_be_shown)
