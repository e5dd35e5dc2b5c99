"""Finds the state of a scan folder that a reader had before them when they made a decisions file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.plumbing.errors import Refusal
from mamip.store.carrying import carried_over
from mamip.store.decided import Deciding
from mamip.store.decisions import Decisions
from mamip.store.folder import ScanFolder
from mamip.store.mask_edits import with_mask_edits
from mamip.store.state import State


@dataclass(frozen=True)
class SeenState:
    folder: ScanFolder
    given: Decisions
    state: State
    """This is the latest state of the run that the decisions were made on."""

    @classmethod
    def of(cls, folder: ScanFolder, current: State | None, given: Decisions) -> Self:
        if current and (current.findings.source.voxels, current.findings.run) == (given.scan, given.run):
            if current.findings.revision:
                return cls(folder, given, current)
            states = [current, *(state for state in folder.history() if state.findings.revision)]
        else:
            states = [*filter(None, [current]), *folder.history()]
        same_scan = [state for state in states if state.findings.source.voxels == given.scan]
        if not same_scan:
            raise Refusal(f"the decisions were made for another scan than the one in {folder.path}.")
        same_run = [state for state in same_scan if state.findings.run == given.run]
        if not same_run:
            raise Refusal(
                f"the decisions were made for another run of this scan, which {folder.path} never held. "
                "Apply them to the output folder whose report saved them."
            )
        has_readers_work = [state for state in same_run if state.findings.has_readers_work]
        return cls(folder, given, next(iter(has_readers_work), same_run[0]))

    def applied_to(self, reading: Reading, shown_by: State, *, yields: bool = False) -> tuple[Reading, list[str]]:
        """Apply the decisions to the reading of a state. If that is of another run, they go over to it."""
        deciding = self._deciding(yields)
        if shown_by.findings.run == self.state.findings.run:
            return deciding.applied_to(reading), deciding.notes
        seen, notes = with_mask_edits(self.state.reading(stand_in(self.state, reading.study)), self.state)
        after = carried_over(deciding.applied_to(seen), reading, yields=yields)
        note = "The decisions were made on an earlier result of this scan, and go over to this one."
        return after, [*notes, *deciding.notes, note]

    def _deciding(self, yields: bool) -> Deciding:
        given, findings, last = self.given, self.state.findings, self.state.decisions
        follows_last = last is not None and given.draft in (None, last.draft)
        if given.revision == findings.revision:
            return Deciding(given, Decisions.as_in(findings), yields=yields)
        if follows_last or not given.draft:
            return Deciding(given, last, basis_is_a_file=True, yields=yields)
        history = (state.findings for state in self.folder.history())
        shown = next((x for x in history if (x.run, x.revision) == (given.run, given.revision)), None)
        note = "These decisions come from a report from before the last review, and are added to it."
        return Deciding(given, Decisions.as_in(shown) if shown else None, yields=yields, notes=[note])


def stand_in(state: State, study: Study) -> Study:
    """Give a study for a state whose own SUVs are gone: a later export on the same grid, or else an empty one."""
    if state.grid.matches(study.grid):
        return study
    return Study(Image(np.zeros(state.grid.shape, np.float32), state.grid))
