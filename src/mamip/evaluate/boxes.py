"""This module computes the overlap and the average precision of boxes."""

import numpy as np

COCO_IOUS = tuple(np.linspace(0.5, 0.95, 10))


def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the (n, m) intersection over union of 2D or 3D boxes, each given as its low and its high corner."""
    d = a.shape[1] // 2
    sides = np.minimum(a[:, None, d:], b[:, d:]) - np.maximum(a[:, None, :d], b[:, :d])
    shared = np.maximum(sides, 0).prod(2)
    area_a, area_b = ((boxes[:, d:] - boxes[:, :d]).prod(1) for boxes in (a, b))
    return shared / np.maximum(area_a[:, None] + area_b - shared, 1e-9)


def mean_average_precision(
    images: list[tuple[np.ndarray, np.ndarray, np.ndarray]], ious: tuple[float, ...] = COCO_IOUS
) -> float:
    """Return COCO's 101-point average precision, averaged over the thresholds in `ious`.

    Each image is given as its predicted corners, their scores, and its reference corners.
    """
    references = sum(len(reference) for *_, reference in images)
    scores, hits = [], []
    for corners, score, reference in images:
        order = np.argsort(-score, kind="stable")
        overlap = box_iou(corners[order], reference)
        hit = np.zeros((len(ious), len(order)), bool)
        for level, least in enumerate(ious):
            free = np.ones(len(reference), bool)
            for n in np.flatnonzero((overlap >= least).any(1)):
                best = (overlap[n] * free).argmax()
                if free[best] and overlap[n, best] >= least:
                    hit[level, n], free[best] = True, False
        scores.append(score[order])
        hits.append(hit)
    if not references or not sum(map(len, scores)):
        return 0.0
    found = np.concatenate(hits, 1)[:, np.argsort(-np.concatenate(scores), kind="stable")].cumsum(1)
    precision = np.maximum.accumulate((found / np.arange(1, found.shape[1] + 1))[:, ::-1], 1)[:, ::-1]
    steps = np.linspace(0, 1, 101)
    return float(np.mean([np.r_[p, 0][np.searchsorted(f / references, steps)] for p, f in zip(precision, found)]))
