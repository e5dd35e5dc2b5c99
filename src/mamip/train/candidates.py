"""Mines the detector's candidates for the rechecker, so that its negatives are the hard ones."""

from pathlib import Path

import numpy as np

from mamip.datasets.case import Case, LabelledStudy
from mamip.detection.recheck import RecheckInputs, add_peaks, unboxed_peaks
from mamip.detection.recheck.context import Evidence
from mamip.detection.view_finder import ViewFinder
from mamip.imaging.image import Image
from mamip.imaging.peaks import settle, uphill
from mamip.imaging.region import FACES
from mamip.models.card import Inputs
from mamip.models.compact import RECHECK_INPUTS, pet_cubes
from mamip.models.compact.networks.rechecker import feature_count
from mamip.models.compact.survey import unsided
from mamip.models.inputs import CUBE
from mamip.plumbing.files import digest, replacing

_LEVELS_PER_LOG = 36
SUV_OF_LEVEL = (np.expm1(np.arange(256) / _LEVELS_PER_LOG) / 6).astype(np.float32)
"""Cubes are cached as bytes, on a logarithmic scale that reaches SUV 200 in steps of 3%. The CT's are in 255ths."""
_HARDEST_BY_DETECTOR, _HARDEST_BY_RECHECKER, _OTHERS, _PER_LESION = 44, 18, 8, 2
"""A large lesion has many peaks, and a noisy scan many false ones. Neither may outweigh the other scans."""
_ML_PER_PEAK, _MOST_MORE = 30, 10
"""But large disease gives some of its lesser peaks too, so that they are not taken for an organ's."""
_COPY_MM, _COPY_GAIN, _SAME_PEAK_MM = (2.3, 5.6), 0.1, 9.0


def _record(declared: Inputs) -> np.dtype[np.void]:
    """Lay out a candidate twice: in its scan, and in a copy on other voxels.

    `place` is in the simulator's reference body, and NaN for any other scan.
    """
    cubes = ("cubes", "u1", (2, len(declared["cubes"]), CUBE, CUBE, CUBE))
    return np.dtype([cubes, ("features", "f4", (2, feature_count(declared))), ("label", "f4"), ("place", "f4", 3)])


def labels_at(labelled: LabelledStudy, voxels: np.ndarray) -> np.ndarray:
    """The lesion that each voxel lies in or next to; 0 for none."""
    beside = np.clip(voxels[:, None] + FACES, 0, np.array(labelled.labels.grid.shape) - 1)
    labels = labelled.labels.at(voxels)
    return np.where(labels > 0, labels, labelled.labels.at(beside).max(0, initial=0))


def on_flank(labelled: LabelledStudy, voxels: np.ndarray) -> np.ndarray:
    """Which voxels lie on the slope below a lesion. They are neither true nor false: its outline absorbs them."""
    slopes = [any(labelled.labels.values[at] for at in uphill(labelled.pet.values, tuple(voxel))) for voxel in voxels]
    return np.array(slopes, bool) & (labels_at(labelled, voxels) == 0)


def resampled_copy(pet: Image, rng: np.random.Generator) -> Image:
    """The scan as another program might export it: on other voxels, and calibrated a little differently."""
    step = rng.uniform(*_COPY_MM) * rng.lognormal(0, 0.05, 3) / pet.grid.spacing_mm
    last = np.array(pet.grid.shape) - 1
    first = rng.random(3) * np.minimum(step, last)
    copy = pet.resample(pet.grid.part((last - first) // step + 1, step, first))
    return Image(copy.values * np.float32(rng.lognormal(0, _COPY_GAIN)), copy.grid)


def _in_copy(inputs: RecheckInputs, evidence: Evidence, rng: np.random.Generator) -> RecheckInputs:
    """The cubes and the shape are the copy's. The other networks would say much the same of it, and are not run."""
    copy = resampled_copy(evidence.pet, rng)
    near = copy.grid.nearest_voxels(evidence.pet.grid.to_world(inputs.voxels)).clip(0, np.array(copy.grid.shape) - 1)
    return inputs.cut_from(copy, settle(copy, near, np.array(_SAME_PEAK_MM)))


def cache_candidates(case: Case, finder: ViewFinder, key: str, folder: Path, declared: Inputs = RECHECK_INPUTS) -> Path:
    """Run the detector on a case, and store its true candidates, its hardest false ones, and a few others.

    The hardest are those that the model's rechecker believes most, or without one, that its detector does.
    """
    path = folder / f"{digest(case.fingerprint, key, _record(declared))}.candidates.npy"
    if path.exists():
        return path
    labelled = case.load().without_air()
    pet, rng = labelled.pet, np.random.default_rng(int(labelled.pet.digest, 16))
    evidence = finder.look_at(labelled.study)
    candidates = add_peaks(pet, finder.lift(evidence), unboxed_peaks(evidence, declared))
    candidates = candidates[~on_flank(labelled, candidates.voxels)]
    voxels = candidates.voxels
    labels, suv = labels_at(labelled, voxels), pet.at(voxels)
    if finder.rechecker:
        hardness, most = finder.recheck(evidence, voxels) / 10, _HARDEST_BY_RECHECKER
    else:
        hardness, most = candidates.score + np.log(suv + 0.1) / 20, _HARDEST_BY_DETECTOR
    false = np.flatnonzero(labels == 0)
    false = false[np.argsort(-hardness[false] - 0.1 * rng.random(len(false)))]
    hottest = np.argsort(-suv)
    true = []
    for label in np.unique(labels[labels > 0]).tolist():
        peaks = hottest[labels[hottest] == label]
        more = min(labelled.regions[label].volume_ml // _ML_PER_PEAK, _MOST_MORE)
        true += [peaks[:_PER_LESION], rng.permutation(peaks[_PER_LESION:])[: int(more)]]
    chosen = np.concatenate([*true, false[:most], rng.permutation(false[most:])[:_OTHERS]])
    records = np.empty(len(chosen), _record(declared))
    inputs = RecheckInputs(evidence, voxels[chosen], declared)
    for side, (cubes, features) in enumerate((inputs[:], _in_copy(inputs, evidence, rng)[:])):
        suv, ct = np.split(cubes, [len(pet_cubes(declared))], 1)
        suv_levels = np.minimum(np.log1p(6 * suv) * _LEVELS_PER_LOG, 255)
        records["cubes"][:, side] = np.concatenate([suv_levels, 255 * ct], 1) + 0.5
        records["features"][:, side] = features
    records["label"] = labels[chosen] > 0
    known = labelled.anatomy
    records["place"] = (
        unsided(known.in_reference_body(pet.grid.to_world(voxels[chosen]))) if known and known.position else np.nan
    )
    with replacing(path) as partial:
        np.save(partial, records)
    return path
