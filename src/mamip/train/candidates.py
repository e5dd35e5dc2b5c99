"""Mines the detector's own candidates for the rechecker, so that its negatives are the hard ones."""

from pathlib import Path

import numpy as np

from mamip.datasets.case import Case
from mamip.detection.recheck import FEATURES, Inputs, add_hidden_peaks, recheck
from mamip.detection.recheck.patches import PATCH, SCALES_MM
from mamip.detection.view_finder import ViewSearch
from mamip.domain.study import LabelledScan, Scan
from mamip.imaging.grid import Grid
from mamip.imaging.peaks import settle, uphill
from mamip.models.volumes.candidates import resample
from mamip.plumbing.files import digest, replacing

RECORD = np.dtype(
    [
        ("patch", "u1", (2, len(SCALES_MM), PATCH, PATCH, PATCH)),
        ("features", "f4", (2, FEATURES)),
        ("label", "f4"),
        ("place", "f4", 3),
    ]
)
"""A candidate twice: in its scan, and in a copy on other voxels.

`place` is in the simulator's reference body, and NaN for any other scan.
"""
_LEVELS_PER_LOG = 36
SUV_OF_LEVEL = (np.expm1(np.arange(256) / _LEVELS_PER_LOG) / 6).astype(np.float32)
"""Patches are cached as bytes, on a logarithmic scale that reaches SUV 200 in steps of 3%."""
_HARDEST_BY_DETECTOR, _HARDEST_BY_RECHECKER, _OTHERS, _PER_LESION = 44, 18, 8, 2
"""A large lesion has many peaks, and a noisy scan many false ones. Neither may outweigh the other scans."""
_COPY_MM, _COPY_GAIN, _SAME_PEAK_MM = (2.3, 5.6), 0.1, 9.0


def labels_at(labelled: LabelledScan, voxels: np.ndarray) -> np.ndarray:
    """The lesion that each voxel lies in or next to; 0 for none."""
    steps = np.r_[np.zeros((1, 3), int), np.eye(3, dtype=int), -np.eye(3, dtype=int)]
    around = np.clip(voxels[:, None] + steps, 0, np.array(labelled.labels.shape) - 1)
    labels = labelled.labels[around[..., 0], around[..., 1], around[..., 2]]
    return np.where(labels[:, 0] > 0, labels[:, 0], labels.max(1, initial=0))


def on_flank(labelled: LabelledScan, voxels: np.ndarray) -> np.ndarray:
    """Which voxels lie on the slope below a lesion. They are neither true nor false: its outline absorbs them."""
    slopes = [any(labelled.labels[at] for at in uphill(labelled.scan.suv, tuple(voxel))) for voxel in voxels]
    return np.array(slopes, bool) & (labels_at(labelled, voxels) == 0)


def resampled_copy(scan: Scan, rng: np.random.Generator) -> Scan:
    """The scan as another program might export it: on other voxels, and calibrated a little differently."""
    step = rng.uniform(*_COPY_MM) * rng.lognormal(0, 0.05, 3) / scan.grid.spacing_mm
    last = np.array(scan.grid.shape) - 1
    first = rng.random(3) * np.minimum(step, last)
    to_scan = Grid.aligned(tuple((last - first) // step + 1), step, first)
    grid = Grid(to_scan.shape, scan.grid.affine @ to_scan.affine)
    return Scan(resample(scan.suv, scan.grid, grid) * np.float32(rng.lognormal(0, _COPY_GAIN)), grid)


def _in_copy(scan: Scan, voxels: np.ndarray, search: ViewSearch, rng: np.random.Generator) -> Inputs:
    copy = resampled_copy(scan, rng)
    near = np.clip(np.rint(copy.grid.to_index(scan.grid.to_world(voxels))), 0, np.array(copy.grid.shape) - 1)
    views = search.project(copy)
    return Inputs(copy, views, search.detect(views), settle(copy, near, np.array(_SAME_PEAK_MM)))


def cache_candidates(case: Case, search: ViewSearch, key: str, folder: Path) -> Path:
    """Run the detector on a case, and store its true candidates, its hardest false ones, and a few others.

    The hardest are those that the model's rechecker believes most, or without one, that its detector does.
    """
    path = folder / f"{digest(case.fingerprint, key, RECORD)}.candidates.npy"
    if path.exists():
        return path
    labelled = case.load()
    scan, rng = labelled.scan, np.random.default_rng(int(labelled.scan.digest, 16))
    views = search.project(scan)
    boxes = search.detect(views)
    candidates = add_hidden_peaks(scan, views, search.lift(scan, views, boxes, search.tuning))
    candidates = candidates[~on_flank(labelled, candidates.voxels)]
    voxels, inputs = candidates.voxels, Inputs(scan, views, boxes, candidates.voxels)
    labels, suv = labels_at(labelled, voxels), scan.suv[tuple(voxels.T)]
    if search.rechecker:
        hardness, most = recheck(search.rechecker, inputs) / 10, _HARDEST_BY_RECHECKER
    else:
        hardness, most = candidates.score + np.log(suv + 0.1) / 20, _HARDEST_BY_DETECTOR
    false = np.flatnonzero(labels == 0)
    false = false[np.argsort(-hardness[false] - 0.1 * rng.random(len(false)))]
    hottest = np.argsort(-suv)
    true = [hottest[labels[hottest] == label][:_PER_LESION] for label in np.unique(labels[labels > 0])]
    chosen = np.concatenate([*true, false[:most], rng.permutation(false[most:])[:_OTHERS]])
    records = np.empty(len(chosen), RECORD)
    for side, (patches, features) in enumerate((inputs[chosen], _in_copy(scan, voxels[chosen], search, rng)[:])):
        records["patch"][:, side] = np.minimum(np.log1p(6 * patches) * _LEVELS_PER_LOG + 0.5, 255)
        records["features"][:, side] = features
    records["label"] = labels[chosen] > 0
    records["place"] = labelled.to_reference(scan.grid.to_world(voxels[chosen])) if labelled.to_reference else np.nan
    with replacing(path) as partial:
        np.save(partial, records)
    return path
