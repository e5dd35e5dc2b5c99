"""An ensemble joins the models of a cross-validation into one finder."""

from dataclasses import replace

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.peaks import group_peaks
from mamip.imaging.region import Region
from mamip.models.card import LiftTuning
from mamip.models.protocol import Finder, Proposals


class Ensemble:
    """An ensemble scores a candidate by the mean of its members' calibrated scores, with 0 for one that misses it."""

    def __init__(self, members: list[tuple[Finder, LiftTuning]]) -> None:
        self.members = members

    def find(self, study: Study) -> Proposals:
        each = [finder.find(study).calibrated(tuning) for finder, tuning in self.members]
        candidates = sum((proposals.candidates for proposals in each), Candidates.empty())
        member = np.repeat(np.arange(len(each)), [len(proposals.candidates) for proposals in each])
        if each[0].regions is None:
            leaders, group = group_peaks(study.pet, candidates.voxels)
            together, regions = candidates[leaders], None
        else:
            drawn = [region for proposals in each for region in proposals.regions or ()]
            kept = np.flatnonzero(list(map(len, drawn)))
            candidates, member = candidates[kept], member[kept]
            regions, group = _agreed([drawn[n] for n in kept], study.pet)
            together = Candidates.around(
                study.grid, [region.voxels[study.pet.at(region.voxels).argmax()] for region in regions], 0, 0
            )
        scores = np.zeros((len(together), len(each)))
        np.maximum.at(scores, (group, member), candidates.score)
        surveys = [proposals.survey for proposals in each if proposals.survey]
        survey = replace(surveys[0], logits=np.mean([one.logits for one in surveys], 0)) if surveys else None
        return Proposals(replace(together, score=scores.mean(1)), regions, views=each[0].views, survey=survey)


def _agreed(regions: list[Region], pet: Image) -> tuple[list[Region], np.ndarray]:
    """Merge the regions that touch, keeping the voxels with at least half as many votes as the best voxel.

    Return the merged regions, and for each given region the index of the one that it went into.
    """
    if not regions:
        return [], np.empty(0, int)
    flat, votes = np.unique(np.concatenate([region.flat for region in regions]), return_counts=True)
    groups, agreed = np.empty(len(flat), int), []
    for number, part in enumerate(Region(pet.grid, flat).parts()):
        at = np.searchsorted(flat, part.flat)
        groups[at] = number
        agreed.append(Region(pet.grid, part.flat[2 * votes[at] >= votes[at].max()]))
    return agreed, groups[np.searchsorted(flat, [region.flat[0] for region in regions])]
