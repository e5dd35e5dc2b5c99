"""Reads boxes off the compact detector's output."""

import numpy as np

STRIDE = 2
"""Pixels for each cell of the output."""


def boxes_in(output: np.ndarray, min_score: float) -> tuple[np.ndarray, np.ndarray]:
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
