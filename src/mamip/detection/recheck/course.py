"""Follows a ureter up and down from a peak. A bead of urine lies on the ureter, and a node lies beside it."""

import numpy as np

from mamip.models.inputs import CUBE
from mamip.plumbing.jit import kernel

_MIDDLE = CUBE // 2
_FLOOR_SUV = 0.15
_RING = 3
"""A tube stands out from the voxels so far to its sides."""
_USUAL_RIDGE, _RIDGE_RANGE = 0.4, 0.7
"""The logarithm of its contrast saturates this far from that, so that a hot node cannot outweigh a faint tube."""
_WIDEST_STEP, _BEND_COST = 2, 0.06
"""From one slice to the next, a course moves at most so many voxels, and pays this for the square of each."""
_DISTANCE = np.hypot(*(np.indices((CUBE, CUBE)) - _MIDDLE))
_BESIDE = 2
"""A course that passes so many voxels from the peak is another structure."""


def course(columns: np.ndarray) -> np.ndarray:
    """Describe the best tube through the centre of each (17, 17, 17) column, and the best tube that passes beside it.

    Mirroring left and right changes none of the figures.
    """
    logs = np.log(np.ascontiguousarray(columns.transpose(0, 3, 1, 2)) + np.float32(_FLOOR_SUV))
    ridges, rows = _ridges(logs), np.arange(len(columns))
    peak, centre = logs[:, _MIDDLE, _MIDDLE, _MIDDLE], np.full(len(columns), CUBE**2 // 2)
    halves = [(logs[:, half], ridges[:, half]) for half in (np.s_[_MIDDLE + 1 :], np.s_[_MIDDLE - 1 :: -1])]
    courses = [best_courses(half_ridges) for _, half_ridges in halves]
    both_ways = (courses[0][0] + ridges[:, _MIDDLE] + courses[1][0]).reshape(len(columns), CUBE**2)
    passing = np.where(_DISTANCE.ravel() >= _BESIDE, both_ways, -np.inf).argmax(1)
    figures = []
    for (half_logs, half_ridges), (_, next_voxels) in zip(halves, courses):
        through, beside = _followed(next_voxels, centre), _followed(next_voxels, passing)
        across, deep = np.array(np.divmod(through[:, -1], CUBE)) / _MIDDLE - 1
        figures += [*(np.clip(_along(half_logs, through) - peak[:, None], -3, 2).T / 1.5), np.abs(across), deep]
        figures += [2 * _along(half_ridges, voxels).mean(1) for voxels in (through, beside)]
    passing_log = logs[:, _MIDDLE].reshape(len(columns), CUBE**2)[rows, passing]
    figures += [_DISTANCE.ravel()[passing] / 4, np.clip(passing_log - peak, -3, 2) / 1.5]
    figures += [(both_ways[rows, passing] - both_ways[rows, centre]) / 2]
    return np.stack(figures, 1)


def _ridges(logs: np.ndarray) -> np.ndarray:
    """Give how far each voxel of (n, slices, x, y) stands out within its slice, along its weaker axis."""
    padded = np.pad(logs, ((0, 0), (0, 0), (_RING, _RING), (_RING, _RING)), "edge")
    low, same, high = np.s_[:CUBE], np.s_[_RING:-_RING], np.s_[-CUBE:]
    sides = np.maximum(
        padded[..., low, same] + padded[..., high, same], padded[..., same, low] + padded[..., same, high]
    )
    return _USUAL_RIDGE + _RIDGE_RANGE * np.tanh((logs - sides / 2 - _USUAL_RIDGE) / _RIDGE_RANGE)


def best_courses(rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the best course through all slices of (n, slices, 17, 17) rewards, from each voxel before the first slice.

    This is Viterbi's algorithm. It gives the sum along each course, and for each slice the flat index of the voxel to
    which each voxel of the slice before leads.
    """
    sums, next_voxels = np.zeros((len(rewards), CUBE, CUBE), np.float32), np.empty(rewards.shape, np.int64)
    scratch = np.empty((CUBE, CUBE), np.float32), np.empty((CUBE, CUBE), np.int64)
    _viterbi(np.ascontiguousarray(rewards, np.float32), sums, next_voxels, *scratch)
    return sums, next_voxels.reshape(*rewards.shape[:2], CUBE**2)


def _followed(next_voxels: np.ndarray, start: np.ndarray) -> np.ndarray:
    voxels = [start]
    for step in next_voxels.swapaxes(0, 1):
        voxels.append(step[np.arange(len(start)), voxels[-1]])
    return np.stack(voxels[1:], 1)


def _along(slices: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    return np.take_along_axis(slices.reshape(*voxels.shape, CUBE**2), voxels[..., None], 2)[..., 0]


@kernel
def _viterbi(
    rewards: np.ndarray, sums: np.ndarray, next_voxels: np.ndarray, row_best: np.ndarray, row_choice: np.ndarray
) -> None:
    """The cost of a bend is a sum over the two axes, so the best step is found along one and then along the other."""
    for n in range(len(rewards)):
        for z in range(rewards.shape[1] - 1, -1, -1):
            for x in range(CUBE):
                for y in range(CUBE):
                    best, choice = -1e9, y
                    for to in range(max(y - _WIDEST_STEP, 0), min(y + _WIDEST_STEP + 1, CUBE)):
                        value = sums[n, x, to] + rewards[n, z, x, to] - _BEND_COST * (to - y) * (to - y)
                        if value > best:
                            best, choice = value, to
                    row_best[x, y], row_choice[x, y] = best, choice
            for x in range(CUBE):
                for y in range(CUBE):
                    best, choice = -1e9, x
                    for to in range(max(x - _WIDEST_STEP, 0), min(x + _WIDEST_STEP + 1, CUBE)):
                        value = row_best[to, y] - _BEND_COST * (to - x) * (to - x)
                        if value > best:
                            best, choice = value, to
                    sums[n, x, y], next_voxels[n, z, x, y] = best, choice * CUBE + row_choice[choice, y]
