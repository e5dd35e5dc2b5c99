"""Compares a result with the physician's own reading."""

from dataclasses import replace

import numpy as np

from mamip.domain.measurements import measure
from mamip.domain.reading import Result
from mamip.imaging.region import flat_lesions
from mamip.io.masks import Mask


def compare(result: Result, first_read: Mask) -> Result:
    """Mark each finding as in the first read or not, and add the lesions that only the first read has."""
    flat = first_read.labels.reshape(-1)
    findings = result.findings.model_copy(deep=True)
    for lesion in (*findings.lesions, *findings.candidates):
        lesion.in_first_read = bool(flat[result.outlines[lesion.id]].any())
    found = {label for lesion in findings.lesions for label in np.unique(flat[result.outlines[lesion.id]]).tolist()}
    outlines = dict(result.outlines)
    findings.first_read_only = []
    for label, voxels in flat_lesions(first_read.labels).items():
        if label not in found:
            outlines[number := len(outlines) + 1] = voxels
            lesion = measure(result.scan, voxels, number)
            findings.first_read_only.append(lesion.model_copy(update={"origin": "first_read", "in_first_read": True}))
    # The physician's outline stands in for a candidate at the same place, so that it cannot be counted twice.
    missed = np.concatenate([np.empty(0, int), *(outlines[lesion.id] for lesion in findings.first_read_only)])
    findings.candidates = [c for c in findings.candidates if not np.isin(outlines[c.id], missed).any()]
    findings.lesions.sort(key=lambda lesion: bool(lesion.in_first_read))
    findings.warnings += [f"First read: {note}" for note in first_read.notes]
    return replace(result, findings=findings, outlines=outlines)
