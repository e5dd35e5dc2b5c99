"""This module finds the reference boxes, which show where each labelled lesion is visible in each view."""

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import regions_of
from mamip.imaging.views import Boxes, Views

_MIN_VISIBLE_SHARE = 0.15
"""A lesion that shows in less of its silhouette than this counts as hidden."""


def visible_boxes(views: Views, labels: Image) -> tuple[Boxes, np.ndarray]:
    """Return a box round the pixels whose maximum lies in each lesion, and the lesion's label for each box.

    A box shrinks where a hotter organ hides part of the lesion, and is dropped where it hides all of it.
    """
    camera = views.camera
    margin = 0.75 * camera.grid.spacing_mm.max() / camera.pixel_mm
    view_index = np.arange(camera.count)
    found: list[tuple[int, int, list[int]]] = []
    for label, region in regions_of(labels).items():
        column, row, _ = camera.project(region.voxels)
        rows = np.arange(max(0, int(row.min() - margin)), min(camera.rows, int(row.max() + margin) + 2))
        first = np.floor(column.min(1) - margin).astype(int)
        columns = first[:, None] + np.arange(int(np.ptp(column, axis=1).max() + 2 * margin) + 3)
        v, r, c = np.broadcast_arrays(view_index[:, None, None], rows[:, None], columns[:, None])
        c = np.clip(c, 0, camera.columns - 1)
        at = camera.unproject(v, c, r, views.depths_mm[v, r, c])
        shows = labels.values[at[..., 0], at[..., 1], at[..., 2]] == label
        silhouette = np.pi / 4 * (np.ptp(column, axis=1) + 1) * (np.ptp(row, axis=1) + 1)
        for view in np.flatnonzero(shows.sum((1, 2)) >= _MIN_VISIBLE_SHARE * silhouette):
            xs, ys = c[view][shows[view]], r[view][shows[view]]
            found.append((int(view), label, [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]))
    found.sort()
    corners = np.array([box for *_, box in found], np.float32).reshape(-1, 4)
    boxes = Boxes(np.array([view for view, *_ in found], int), corners, np.ones(len(found), np.float32))
    return boxes, np.array([label for _, label, _ in found], int)
