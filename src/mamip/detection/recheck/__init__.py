"""A second look at each candidate in 3D, and at the peaks that hot organs hide from most views."""

import numpy as np

from mamip.detection.lift import group_peaks
from mamip.detection.recheck.context import CONTEXT, OWN_CONTEXT, context, sight
from mamip.detection.recheck.patches import Cutter
from mamip.detection.recheck.shape import SHAPE, shape
from mamip.domain.study import Scan
from mamip.imaging.peaks import background, local_maxima, settle
from mamip.imaging.views import Boxes, Candidates, Views
from mamip.models.card import Model
from mamip.models.runtime import Network, load_network
from mamip.plumbing.jit import thread_map

FEATURES = CONTEXT + SHAPE
_BATCH = 32


def hidden_peaks(scan: Scan, views: Views) -> np.ndarray:
    """The distinct peaks that show in at most half of the views, where the 2D detector has little to go by."""
    peaks = local_maxima(scan, min_suv=2.3, min_contrast=2.0)
    peaks = peaks[sight(views, peaks)[2].mean(0) <= 0.5]
    peaks = settle(scan, peaks, np.array(12.0))
    return peaks[scan.suv[tuple(peaks.T)] >= 2 * background(scan, peaks)]


def add_hidden_peaks(scan: Scan, views: Views, candidates: Candidates) -> Candidates:
    return add_peaks(scan, candidates, hidden_peaks(scan, views))


def add_peaks(scan: Scan, candidates: Candidates, peaks: np.ndarray) -> Candidates:
    """Add those of the (n, 3) peaks that are not candidates already."""
    leaders, group = group_peaks(scan, np.r_[candidates.voxels, peaks])
    new = np.delete(leaders, group[: len(candidates)]) - len(candidates)
    return candidates + Candidates.around(scan.grid, peaks[new], 0, 0)


class Inputs:
    """What the network is shown of (n, 3) voxels. An index gives those voxels' patches and features."""

    def __init__(self, scan: Scan, views: Views, boxes: Boxes, voxels: np.ndarray) -> None:
        self.voxels, self.cut, self.context = voxels, Cutter(scan), context(scan, views, boxes, voxels)

    def __getitem__(self, chosen: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        patches = self.cut(self.voxels[chosen])
        return patches, np.c_[self.context[chosen], shape(patches)].astype(np.float32)


def load_rechecker(model: Model) -> Network:
    """In a model of format 1, it takes only the first two scales and the first features."""
    network = load_network(model.folder / "rechecker.onnx")
    if model.card.format == 1:
        return lambda patches, features: network(patches[:, :2], features[:, :OWN_CONTEXT])
    return network


def recheck(network: Network, inputs: Inputs) -> np.ndarray:
    """The network's logit for each voxel."""
    starts = range(0, len(inputs.voxels), _BATCH)
    return np.concatenate([np.empty(0), *thread_map(lambda at: network(*inputs[at : at + _BATCH]), starts)])
