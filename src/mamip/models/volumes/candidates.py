"""This module prepares a 3D network's input, and turns its probabilities or cuboids into candidates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.domain.study import Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import AIR_SUV, Image
from mamip.imaging.peaks import group_peaks, settle
from mamip.imaging.region import Region
from mamip.models.inputs import ct_over_air, encode_ct
from mamip.models.protocol import Proposals


def even_grid(pet: Image, voxel_mm: float) -> Grid:
    """Give a grid of cubic voxels along the scan's axes, over the part of it that is not air."""
    body = pet.values.max(2) > AIR_SUV
    spans = [np.flatnonzero(body.any(axis)) if body.any() else np.zeros(1) for axis in (1, 0)]
    low, high = np.array([(span[0], span[-1]) for span in spans] + [(0, pet.grid.shape[2] - 1)], float).T
    step = voxel_mm / pet.grid.spacing_mm
    return pet.grid.part(np.ceil((high - low) / step) + 1, step, low)


def volume_planes(study: Study, grid: Grid, ct: bool) -> np.ndarray:
    """Resample the SUV to a grid, and also the CT (in HU over air) if that is asked for."""
    images = [study.pet.resample(grid), *([ct_over_air(study, grid)] if ct else [])]
    return np.array([image.values for image in images], np.float32)


def encode_volume(planes: np.ndarray) -> np.ndarray:
    """Scale the planes into a 3D network's input channels."""
    return np.array([np.log1p(2 * planes[0].astype(np.float32)) / 2, *map(encode_ct, planes[1:])])


@dataclass(frozen=True)
class ProbabilityFinder:
    """This finder runs a network that gives the probability of tumour in each voxel of the PET."""

    probabilities: Callable[[Study], np.ndarray]
    threshold: float

    def find(self, study: Study) -> Proposals:
        return components(study.pet, self.probabilities(study), self.threshold)


def components(pet: Image, probabilities: np.ndarray, threshold: float) -> Proposals:
    """Propose the 18-connected regions over the threshold, each scored by its highest probability."""
    regions = Region(pet.grid, np.flatnonzero(probabilities >= threshold)).parts()
    peaks = [region.voxels[pet.at(region.voxels).argmax()] for region in regions]
    scores = [probabilities.reshape(-1)[region.flat].max() for region in regions]
    return Proposals(Candidates.around(pet.grid, peaks, scores, 0), regions)


def from_cuboids(pet: Image, edges: np.ndarray, scores: np.ndarray, grid: Grid) -> Candidates:
    """Make candidates from cuboids.

    `edges` is (n, 2, 3), and holds opposite corners on `grid`, whose voxel i spans i - 0.5 to i + 0.5.
    """
    at = np.sort(pet.grid.to_index(grid.to_world(edges)), 1)
    last = np.array(pet.grid.shape) - 1
    cuboids = np.sort(np.rint(at + np.array([[0.49], [-0.49]])).astype(np.int64), 1)
    imaged = ((cuboids[:, 1] >= 0) & (cuboids[:, 0] <= last)).all(1)
    cuboids, peaks = np.clip(cuboids[imaged], 0, last), []
    for low, high in cuboids:
        inset = (high - low + 1) // 4  # a cuboid's rim may reach into a hotter neighbour
        core = pet.values[tuple(map(slice, low + inset, high - inset + 1))]
        peaks.append(low + inset + np.unravel_index(core.argmax(), core.shape))
    size_mm = ((cuboids[:, 1] - cuboids[:, 0] + 1) * pet.grid.spacing_mm).max(1)
    voxels = settle(pet, np.array(peaks), np.maximum(0.5 * size_mm, 6))
    by_score = np.argsort(-scores[imaged], kind="stable")
    distinct = by_score[np.unique(group_peaks(pet, voxels)[1][by_score], return_index=True)[1]]
    return Candidates(voxels, scores[imaged].astype(float), size_mm, cuboids)[distinct]
