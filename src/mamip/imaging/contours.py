"""Turns a region into contours on planes. They follow its voxels' edges, so that a small region does not vanish."""

import math
from collections import defaultdict

import numpy as np

from mamip.imaging.region import Region

Corner = tuple[int, int]
_TIE = 1e-3
"""A plane on the face between two voxels takes the upper one, whatever the rounding of its position."""


def contours_on(region: Region, normal: np.ndarray, heights_mm: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Give closed (n, 3) polygons in mm, each with the index of its plane, on every plane that crosses the region.

    The planes lie at ascending heights along the normal, and go on at their last spacing beyond either end. A region
    that falls between two of them is drawn on the nearer one.
    """
    box = region.boxed()
    rise = normal @ box.grid.affine[:3, :3]
    axis = int(np.abs(rise / box.grid.spacing_mm).argmax())
    inside, across, base = np.moveaxis(box.values, axis, 2), np.delete(rise, axis), normal @ box.grid.affine[:3, 3]
    columns = np.indices(inside.shape[:2]).transpose(1, 2, 0)

    def depth(at: np.ndarray, height: float) -> np.ndarray:
        """Give the fractional index along `axis` at which a plane passes the given columns."""
        return (height - base - at @ across) / rise[axis]

    def polygons(section: np.ndarray, height: float) -> list[np.ndarray]:
        return [box.grid.to_world(np.insert(ring, axis, depth(ring, height), axis=1)) for ring in trace(section)]

    levels = box.grid.corners_mm() @ normal
    planes = _planes_over(heights_mm, levels.min() - np.abs(rise).sum(), levels.max() + np.abs(rise).sum())
    found = []
    for index, height in planes.items():
        at = np.floor(depth(columns, height) + 0.5 + _TIE).astype(int)
        within = (at >= 0) & (at < inside.shape[2])
        section = within & np.take_along_axis(inside, np.where(within, at, 0)[..., None], 2)[..., 0]
        found += [(index, polygon) for polygon in polygons(section, height)]
    if found:
        return found
    index = min(planes, key=lambda index: abs(planes[index] - region.center_mm @ normal))
    return [(index, polygon) for polygon in polygons(inside[..., inside.sum((0, 1)).argmax()], planes[index])]


def _planes_over(heights: np.ndarray, low: float, high: float) -> dict[int, float]:
    """Give the height of each plane from the last below `low` to the first above `high`, by its index."""
    first_step, last_step = heights[1] - heights[0], heights[-1] - heights[-2]
    before = np.arange(-max(0, math.ceil((heights[0] - low) / first_step)), 0)
    after = np.arange(max(0, math.ceil((high - heights[-1]) / last_step))) + 1
    every = np.r_[heights[0] + before * first_step, heights, heights[-1] + after * last_step]
    first, last = np.searchsorted(every, (low, high))
    return {n - len(before): float(every[n]) for n in range(max(first - 1, 0), min(last + 1, len(every)))}


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """Give closed (n, 2) polygons round the pixels of a 2D mask, whose centres lie at whole coordinates.

    A hole has a polygon of its own. Pixels that touch only at a corner are traced apart.
    """
    padded = np.pad(mask.astype(bool), 1)
    edges: dict[Corner, list[Corner]] = defaultdict(list)
    # Each open side of a pixel is an arrow with the pixel on its left: (neighbour, start corner, direction).
    for neighbour, start, direction in (
        (padded[1:-1, :-2], (0, 0), (1, 0)),
        (padded[2:, 1:-1], (1, 0), (0, 1)),
        (padded[1:-1, 2:], (1, 1), (-1, 0)),
        (padded[:-2, 1:-1], (0, 1), (0, -1)),
    ):
        for i, j in np.argwhere(padded[1:-1, 1:-1] & ~neighbour).tolist():
            edges[i + start[0], j + start[1]].append(direction)
    polygons = []
    while edges:
        first = at = min(edges)
        heading = (0, 0)
        corners: list[Corner] = []
        while at != first or not corners:
            left = (-heading[1], heading[0])
            direction = left if left in edges[at] else edges[at][0]
            edges[at].remove(direction)
            if not edges[at]:
                del edges[at]
            if direction != heading:
                corners.append(at)
            heading, at = direction, (at[0] + direction[0], at[1] + direction[1])
        polygons.append(np.array(corners) - 0.5)
    return polygons
