"""Label volumes as lists of voxels."""

import numpy as np

NEIGHBOURS_18 = np.abs(np.indices((3, 3, 3)) - 1).sum(0) <= 2
"""The voxels that share a face or an edge, by which a binary mask falls into lesions."""


def flat_lesions(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Each label's flat voxel indices, in one pass."""
    flat = np.flatnonzero(labels)
    values = labels.reshape(-1)[flat]
    order = np.argsort(values, kind="stable")
    ids, starts = np.unique(values[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(flat[order], starts[1:])))
