"""A second look at each candidate in 3D, and at the peaks that the views give no box for."""

from copy import copy

import numpy as np

from mamip.detection.recheck.context import Evidence, context, sight
from mamip.detection.recheck.course import course
from mamip.detection.recheck.cubes import Cutter
from mamip.detection.recheck.noise import noise
from mamip.detection.recheck.shape import shape
from mamip.domain.anatomy import EXCRETED, TAKES_UP
from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.peaks import background, group_peaks, local_maxima, settle
from mamip.models.card import Inputs
from mamip.models.runtime import Network
from mamip.plumbing.threads import thread_map

_BATCH = 32
_CUBE_FEATURES = {
    "shape": (shape, ("fine", "middle")),
    "noise": (noise, ("fine", "middle")),
    "course": (lambda cubes: course(cubes[:, 0]), ("column",)),
}
"""The features that are measured on cubes, each with its function and those cubes."""
_HOT_SUV = 3.5


def unboxed_peaks(evidence: Evidence, declared: Inputs) -> np.ndarray:
    """Give the distinct peaks that are candidates whatever the 2D detector says.

    Those are the peaks that show in at most half of the views, where it has little to go by. Models that declare it
    also take hot peaks in the bowel or the urine, leave out what the survey finds plainly normal, and take every hot
    peak that no organ explains.
    """
    pet = evidence.pet
    peaks = local_maxima(pet, min_suv=2.3, min_contrast=2.0)
    is_wanted = sight(evidence.views, peaks)[2].mean(0) <= 0.5
    if (survey := evidence.survey) and "hot" in declared.get("peaks", ()):
        points_mm, is_hot = pet.grid.to_world(peaks), pet.at(peaks) >= _HOT_SUV
        labels = survey.classes_at(points_mm)
        may_be_disease = survey.disease.sample(points_mm) > survey.tuning.plainly_normal_logit
        is_wanted = (may_be_disease & (is_wanted | (is_hot & (labels == EXCRETED)))) | (is_hot & ~TAKES_UP[labels])
    peaks = settle(pet, peaks[is_wanted], np.array(12.0))
    return peaks[pet.at(peaks) >= 2 * background(pet, peaks)]


def add_peaks(pet: Image, candidates: Candidates, peaks: np.ndarray) -> Candidates:
    """Add those of the (n, 3) peaks that are not candidates already."""
    leaders, group = group_peaks(pet, np.r_[candidates.voxels, peaks])
    new = np.delete(leaders, group[: len(candidates)]) - len(candidates)
    return candidates + Candidates.around(pet.grid, peaks[new], 0, 0)


class RecheckInputs:
    """This is what the network is shown of (n, 3) voxels. An index gives those voxels' cubes and features."""

    def __init__(self, evidence: Evidence, voxels: np.ndarray, declared: Inputs) -> None:
        self.voxels, self.names = voxels, declared["features"]
        self.cut = Cutter(evidence.pet, declared["cubes"], evidence.ct_over_air)
        self.context = {name: context(evidence, voxels, name) for name in self.names if name not in _CUBE_FEATURES}

    def cut_from(self, pet: Image, voxels: np.ndarray) -> "RecheckInputs":
        """Give inputs with the same context and CT, and the cubes of another PET."""
        other = copy(self)
        other.cut, other.voxels = Cutter(pet, self.cut.names, self.cut.ct_over_air), voxels
        return other

    def __getitem__(self, chosen: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cubes = self.cut(self.voxels[chosen])
        features = {name: values[chosen] for name, values in self.context.items()}
        for name in _CUBE_FEATURES.keys() & self.names:
            measure, scales = _CUBE_FEATURES[name]
            features[name] = measure(cubes[:, [self.cut.names.index(scale) for scale in scales]])
        return cubes, np.concatenate([features[name] for name in self.names], 1, dtype=np.float32)


def recheck(network: Network, inputs: RecheckInputs) -> np.ndarray:
    """Give the network's logit for each voxel."""
    starts = range(0, len(inputs.voxels), _BATCH)
    return np.concatenate([np.empty(0), *thread_map(lambda at: network(*inputs[at : at + _BATCH]), starts)])
