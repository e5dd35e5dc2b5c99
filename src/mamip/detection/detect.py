"""Boxes and scores for each view, from any 2D detector."""

from dataclasses import dataclass

import numpy as np

from mamip.imaging.views import Boxes, Views
from mamip.models.runtime import Network
from mamip.plumbing.jit import thread_map

STRIDE = 2
"""Pixels for each cell of the compact network's output."""
_PAPER_CLIP_SUV = 10
_AIR_SUV = 0.15


def body_columns(mip: np.ndarray) -> slice:
    """The columns of a view that show anything but air."""
    shown = np.flatnonzero(mip.max(0) > _AIR_SUV)
    return slice(max(shown[0] - 2, 0), shown[-1] + 3) if len(shown) else slice(0, 1)


def encode(mips: np.ndarray) -> np.ndarray:
    """(n, rows, columns) SUV to the compact network's two channels: faint uptake linearly, all of it by logarithm."""
    return np.stack([np.minimum(mips, 6) / 3, np.log1p(2 * mips) / 2], 1).astype(np.float32)


def encode_grey(mips: np.ndarray, highest: float = _PAPER_CLIP_SUV) -> np.ndarray:
    """The paper's scaling: SUV clipped at 10, then from 0 to 1 by the highest value that is left in the scan."""
    top = np.clip(highest, 1e-6, _PAPER_CLIP_SUV)
    return (np.minimum(mips, top) / top)[:, None].astype(np.float32)


def decode(output: np.ndarray, min_score: float) -> tuple[np.ndarray, np.ndarray]:
    """Corners and scores at the local maxima of a (5, rows, columns) map: logit, centre offset, and log size."""
    logit = np.pad(output[0], 1, constant_values=-np.inf)
    row, column = np.nonzero(output[0] >= np.log(min_score / (1 - min_score)))
    around = np.lib.stride_tricks.sliding_window_view(logit, (3, 3))[row, column]
    highest = output[0, row, column] >= around.max((1, 2))
    row, column = row[highest], column[highest]
    cells = output[:, row, column]
    center = (np.stack([column, row]) + 0.5 + cells[1:3]) * STRIDE
    half = np.exp(np.clip(cells[3:5], 0, 6)) / 2
    return np.r_[center - half, center + half].T.astype(np.float32), 1 / (1 + np.exp(-cells[0]))


def with_mirrors(boxes: Boxes, views: Views) -> Boxes:
    """Add the boxes of the views that are mirror images of the ones searched."""
    camera = views.camera
    if camera.unique == camera.count:
        return boxes
    corners = boxes.corners.copy()
    corners[:, [0, 2]] = camera.columns - corners[:, [2, 0]]
    return Boxes.join([boxes, Boxes(boxes.view + camera.unique, corners, boxes.score)])


@dataclass(frozen=True)
class Detector:
    """Runs a network on the part of each distinct view that shows the body. There is no cap on the boxes.

    The compact network gives a heat map. The paper's detectors take a grey image, and give (n, 5) corners and scores.
    """

    network: Network
    compact: bool
    tile: int
    min_score: float
    threaded: bool = True
    """Whether to search several views at once. PyTorch spreads one view over the cores by itself."""

    def __call__(self, views: Views) -> Boxes:
        highest = float(views.mips.max())

        def search(view: int) -> Boxes:
            columns = body_columns(views.mips[view])
            mip = views.mips[view][:, columns]
            padded = np.pad(mip, [(0, -side % self.tile) for side in mip.shape])[None]
            if self.compact:
                corners, score = decode(self.network(encode(padded))[0], self.min_score)
            else:
                found = self.network(encode_grey(padded, highest))
                corners, score = found[found[:, 4] >= self.min_score, :4], found[found[:, 4] >= self.min_score, 4]
            corners[:, ::2] += columns.start
            corners = np.clip(corners, 0, np.tile(views.mips.shape[:0:-1], 2)).astype(np.float32)
            return Boxes(np.full(len(score), view), corners, score)[(corners[:, 2:] > corners[:, :2]).all(1)]

        searched = (thread_map if self.threaded else map)(search, range(views.camera.unique))
        return with_mirrors(Boxes.join(list(searched)), views)
