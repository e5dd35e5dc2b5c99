"""What a reader can do to a reading. An edit changes only the lesion that it names."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mamip.domain.lesion import Decision, Lesion, Site, Status
from mamip.domain.measurements import Point
from mamip.domain.reading import Reading
from mamip.imaging.region import Region
from mamip.plumbing.errors import Refusal


@dataclass(frozen=True)
class Decide:
    """Accept or reject a lesion, or take that back, and say what it is."""

    id: int
    decision: Decision = "unreviewed"
    site: Site | None = None
    comment: str = ""

    @classmethod
    def as_in(cls, lesion: Lesion) -> "Decide":
        return cls(lesion.id, lesion.decision, lesion.site, lesion.comment)

    def applied_to(self, reading: Reading) -> Lesion:
        if self.id not in reading:
            raise Refusal(f"the decisions name finding {self.id}, which this run does not have.")
        lesion = reading[self.id]
        status = self.decision if self.decision != "unreviewed" else undecided_status(lesion, reading.recipe.min_score)
        return replace(lesion, status=status, site=self.site, comment=self.comment)


@dataclass(frozen=True)
class Draw:
    """Give a lesion its voxels, which accepts it. An id that the reading lacks adds one."""

    id: int
    region: Region
    added_at: Point | None = None
    """The point that the outline was grown from, unless the reader drew it voxel for voxel."""

    def applied_to(self, reading: Reading) -> Lesion:
        if self.id in reading:
            return replace(reading[self.id], region=self.region, status="accepted", redrawn=True)
        lesion = Lesion(self.id, self.region, reading.study.pet, status="accepted", origin="reader")
        return replace(lesion, added_at=self.added_at, redrawn=self.added_at is None)


Edit = Decide | Draw


def undecided_status(lesion: Lesion, min_score: float | None) -> Status:
    """The status that a lesion has without a reader's decision."""
    if lesion.origin == "model":
        return "proposed" if (lesion.score or 0) >= (min_score or 0) else "candidate"
    return "first_read" if lesion.origin == "first_read" else "rejected"


def edited(reading: Reading, edits: Iterable[Edit]) -> Reading:
    """The reading after some edits, each to another lesion. No voxel ends up in two lesions that count.

    What was just drawn keeps all its voxels, and then what counted before. A lesion that has none left does not count.
    """
    edits = list(edits)
    before, grid = reading.regions(), reading.study.grid
    drawn = {edit.id for edit in edits if isinstance(edit, Draw)}
    reading = reading.with_lesions(edit.applied_to(reading) for edit in edits)
    if not drawn and reading.regions().keys() <= before.keys():
        return reading
    is_taken, trimmed = np.zeros(math.prod(grid.shape), bool), []
    for lesion in sorted(reading.lesions, key=lambda lesion: (lesion.id not in drawn, lesion.id not in before)):
        rest = Region(grid, lesion.region.flat[~is_taken[lesion.region.flat]])
        if rest != lesion.region:
            trimmed.append(replace(lesion, region=rest) if len(rest) else replace(lesion, status="rejected"))
        is_taken[rest.flat] = True
    return reading.with_lesions(trimmed)
