"""Every outline grows by a flood from its hottest voxel downwards, with its neighbours fenced off."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from mamip.imaging.layout import sparse_zeros
from mamip.imaging.peaks import around, highest_neighbour
from mamip.outlining.rules import HOTTER, SAME_STRUCTURE
from mamip.plumbing.jit import kernel

OTHER_LESION, NORMAL_ORGAN = 1, 2
"""These marks say that a voxel is known to be a lesion's peak, or to lie in a normal organ."""


class Flooded(NamedTuple):
    """These are the voxels that a flood took, with the level at which it took each."""

    flat: np.ndarray
    """The voxels stand in the order in which they joined. A flood to a higher level gives the start of this list."""
    levels: np.ndarray
    """Each voxel joined at this level. The levels never rise."""


class Terrain:
    """A terrain keeps what is known of each voxel of an image, and which flood has it. Voxels are flat indices."""

    def __init__(self, size: int, fences: np.ndarray) -> None:
        self.owner, self.stamps = sparse_zeros(size, np.int32), sparse_zeros(size, np.int32)
        self.owner[fences] = -1
        self.marks = sparse_zeros(size, np.uint8)
        self.floods = 0
        self._joined, self._levels = sparse_zeros(size, np.int64), sparse_zeros(size, np.float32)

    def flood(
        self,
        suv: np.ndarray,
        start: np.ndarray,
        peak: float,
        level: float,
        *,
        largest_hill: float = math.inf,
        deep_valley: float = -math.inf,
        most: float = math.inf,
    ) -> Flooded:
        """Flood from some voxels down to a level, or until more than `most` have joined.

        A hill beside the lesion is fenced off, with its slopes, if it is hotter than the peak allows, belongs to a
        normal organ or another lesion, or has more voxels than `largest_hill`. Behind a valley below the SUV
        `deep_valley`, it is also fenced off if it is larger than the lesion.
        """
        self.floods += 1
        limits = map(float, (level, HOTTER * peak, largest_hill, deep_valley, most))
        state = self.owner, self.stamps, self.marks, self._joined, self._levels, np.empty(18, np.int64)
        count = _flood(suv, suv.reshape(-1), start, *limits, self.floods, *state)
        return Flooded(self._joined[:count].copy(), self._levels[:count].copy())


@kernel
def _flood(
    suv: np.ndarray,
    flat: np.ndarray,
    start: np.ndarray,
    threshold: float,
    too_hot: float,
    largest_hill: float,
    deep_valley: float,
    most: float,
    label: int,
    owner: np.ndarray,
    stamps: np.ndarray,
    marks: np.ndarray,
    joined: np.ndarray,
    levels: np.ndarray,
    near: np.ndarray,
) -> int:
    """Flood by taking the hottest voxel first. A voxel goes to whichever hilltop its steepest ascent reaches.

    A new hilltop, with all that is connected to it above the present level, is taken in or fenced off as a whole.
    `flat` is the SUV in one row, and `near` has room for a voxel's neighbours. Return how many voxels joined.
    """
    _, ny, nz = suv.shape
    waiting, queued, foreign, counting = 4 * label, 4 * label + 1, 4 * label + 2, 4 * label + 3
    heap = [(-flat[start[0]], start[0])]
    for n in range(len(start)):
        owner[start[n]], stamps[start[n]] = label, waiting
        if n and flat[start[n]] >= threshold:
            heapq.heappush(heap, (-flat[start[n]], start[n]))
    level = -heap[0][0]
    count = spread = 0
    while True:
        for n in range(spread, count):
            levels[n] = level
            for at in near[: around(suv, joined[n], near)]:
                if flat[at] >= threshold and owner[at] == 0 and stamps[at] != queued and stamps[at] != foreign:
                    stamps[at] = queued
                    heapq.heappush(heap, (-flat[at], at))
        spread = count
        if not heap or count > most:
            return count
        voxel = heapq.heappop(heap)[1]
        if (owner[voxel] and stamps[voxel] != waiting) or stamps[voxel] == foreign:
            continue
        level = min(level, flat[voxel])
        top = voxel
        while owner[top] == 0 and stamps[top] != foreign:
            i, j, k = highest_neighbour(suv, top // (ny * nz), top // nz % ny, top % nz)
            if (i * ny + j) * nz + k == top:
                break
            top = (i * ny + j) * nz + k
        is_on_lesion_slope = stamps[voxel] == waiting
        if owner[top] == label and flat[voxel] <= level:
            for at in near[: around(suv, voxel, near)]:
                is_on_lesion_slope |= owner[at] == label and flat[at] > flat[voxel]
        if is_on_lesion_slope:
            owner[voxel], joined[count] = label, voxel
            count += 1
            continue
        if owner[top] == label:  # uphill from the flood's level, or on a plateau: judge all that lies there
            top = voxel
        elif owner[top] or stamps[top] == foreign:
            stamps[voxel] = foreign
            continue

        limit = largest_hill if level >= deep_valley else min(largest_hill, 1.0 * count)
        height, other_lesion, fenced = flat[top], False, False
        joined[count], stamps[top] = top, counting
        n, end = count, count + 1
        while n < end and not fenced:
            here = joined[n]
            height = max(height, flat[here])
            other_lesion |= marks[here] == OTHER_LESION
            is_organ = marks[here] == NORMAL_ORGAN and flat[here] == height
            fenced = end - count > limit or height > too_hot or is_organ
            for at in near[: around(suv, here, near)]:
                if flat[at] >= level and owner[at] == 0 and stamps[at] != counting and stamps[at] != foreign:
                    joined[end], stamps[at] = at, counting
                    end += 1
            n += 1
        if fenced or (other_lesion and level < SAME_STRUCTURE * height):
            for n in range(count, end):
                stamps[joined[n]] = foreign
        else:
            for n in range(count, end):
                owner[joined[n]] = label
            count = end
