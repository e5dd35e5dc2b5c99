"""What the pipeline has outlined, before it is numbered as a lesion or a candidate."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.imaging.grid import Grid
from mamip.imaging.region import Region


@dataclass(frozen=True)
class Focus:
    score: float
    region: Region
    must_be_shown: bool = False
    """Whether the reader is asked to look at it even if its score is too low for a finding."""


def ranked(foci: Iterable[Focus]) -> list[Focus]:
    """Put the best score first, and leave out those that have no voxels."""
    return sorted((focus for focus in foci if len(focus.region)), key=lambda focus: -focus.score)


def foci_of(candidates: Candidates, regions: Iterable[Region], must_be_shown: np.ndarray | None = None) -> list[Focus]:
    shown = repeat(False) if must_be_shown is None else must_be_shown.tolist()
    return ranked(map(Focus, candidates.score.tolist(), regions, shown))


def covered_by(grid: Grid, foci: Iterable[Focus]) -> Region:
    return Region.union(grid, (focus.region for focus in foci))
