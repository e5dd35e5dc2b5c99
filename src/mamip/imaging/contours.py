"""Traces the edges of voxels. Tracing their centres would shrink a small lesion to nothing."""

from collections import defaultdict

import numpy as np

Corner = tuple[int, int]


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """Closed (n, 2) polygons round the pixels of a 2D mask, whose centres lie at whole coordinates.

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
