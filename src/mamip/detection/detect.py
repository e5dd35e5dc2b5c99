"""This module runs a 2D detector on each view, and collects its boxes and scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.views import Boxes, Views, body_columns
from mamip.models.inputs import encode_views, view_planes
from mamip.plumbing.threads import thread_map

ViewReader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""A view reader takes one encoded view, (1, channels, rows, columns), and returns n boxes' corners and scores."""


def padded_to(planes: np.ndarray, tile: int) -> np.ndarray:
    return np.pad(planes, [(0, 0), *((0, -side % tile) for side in planes.shape[1:])])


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
    """A detector runs a network on the part of each distinct view that shows the body. It keeps every box."""

    read: ViewReader
    channels: tuple[str, ...]
    tile: int
    threaded: bool = True
    """If this is true, several views are searched at once. PyTorch spreads one view over the cores by itself."""

    def __call__(self, views: Views, ct: Image | None = None) -> Boxes:
        highest, planes = float(views.mips.max()), view_planes(views, ct)

        def search(view: int) -> Boxes:
            columns = body_columns(views.mips[view])
            padded = padded_to(planes[view][..., columns], self.tile)
            corners, score = self.read(encode_views(padded, self.channels, highest)[None])
            corners[:, ::2] += columns.start
            corners = np.clip(corners, 0, np.tile(views.mips.shape[:0:-1], 2)).astype(np.float32)
            has_area = np.flatnonzero((corners[:, 2:] > corners[:, :2]).all(1))
            return Boxes(np.full(len(score), view), corners, score)[has_area]

        searched = (thread_map if self.threaded else map)(search, range(views.camera.unique))
        return with_mirrors(Boxes.join(list(searched)), views)
