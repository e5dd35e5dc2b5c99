"""Applies a reader's decisions, and corrections of the mask, to a scan folder."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mamip.clinical.staging import with_anatomy
from mamip.domain.edit import Decide, edited
from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.io.masks import read_mask
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, real
from mamip.store.carrying import carried_over, differences
from mamip.store.decisions import Decisions
from mamip.store.edits import with_decisions
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.kept_study import kept_study
from mamip.store.mask_edits import with_mask_edits, with_outlines
from mamip.store.output import OutputFolder
from mamip.store.state import DECISIONS, EARLIER_DECISIONS, FINDINGS, FIRST_FINDINGS, FIRST_MASK, KEPT_STUDY, State


@dataclass(frozen=True)
class Applied:
    reading: Reading
    findings: Findings
    notes: list[str]
    """What the reader should know of how it was applied."""


@dataclass(frozen=True)
class Review:
    decisions: Decisions | None = None
    mask: Path | None = None
    """Outlines that were corrected in another program."""
    structures: str | None = None
    moved_to: Path | None = None
    """Where the input is now."""
    force: bool = False
    """Whether older decisions may undo newer ones."""
    ready: tuple[Findings, Study] | None = None
    """A study that was read beforehand. It serves if those findings still stand."""


def apply_review(path: Path, review: Review) -> Applied:
    folder = ScanFolder(real(path))
    if not folder.last_findings():
        raise Refusal(f"{path} has no {FINDINGS}: it is not a scan that `mamip detect` finished.")
    with folder.locked():
        applied = _Applying(folder, review).apply()
    OutputFolder(folder.path.parent).write_summary()
    return applied


class _Applying:
    def __init__(self, folder: ScanFolder, review: Review) -> None:
        self.folder, self.review, self.given, self.current = folder, review, review.decisions, folder.current()
        self.state = self._state_seen()
        self.notes: list[str] = []
        # A series that was exported again has the better SUVs and slices, so the decisions go over to it.
        self.target = self.current if self.current and _is_earlier_export(self.state, self.current) else self.state
        ready = review.ready and review.ready[0] == self.target.findings and review.ready[1]
        self.study = ready or self.target.study(review.moved_to)
        if (
            review.moved_to
            and not self.study.ct
            and (kept := kept_study(folder.path / KEPT_STUDY, self.target.findings))
        ):
            self.study = replace(self.study, find_ct=kept.find_ct)

    def apply(self) -> Applied:
        before = with_anatomy(self.target.reading(self.study))
        if self.target is self.state:
            after = self._edited(before)
        else:
            blank = Study(Image(np.zeros(self.state.grid.shape, np.float32), self.state.grid))
            seen = self.state.reading(self.study if self.state.grid.matches(self.study.grid) else blank)
            after = carried_over(self._edited(seen), self._with_mask_edits(before, self.target))
            self.notes.append("The decisions were made on an earlier export of this series, and go over to this one.")
        if self.review.mask:
            after, notes = with_outlines(
                after, read_mask(self.review.mask, self.study, structures=self.review.structures)
            )
            self.notes += notes
        self._check_what_is_undone(before, after)
        after = replace(after, revision=before.revision + 1)
        if after.undecided:
            numbers = ", ".join(str(lesion.id) for lesion in after.undecided)
            self.notes.append(f"The scan counts as reviewed once every finding is decided. Still to check: {numbers}.")
        findings = self.folder.write(
            after,
            job=self.target.findings.job,
            dicom=bool(self.folder.dicom_objects()) or not self.current,
            first_answer=None if before.revision else (self.target.findings, before),
            files=self._files(),
        )
        return Applied(after, findings, self.notes)

    def _state_seen(self) -> State:
        """The latest state of the run that the decisions were made on."""
        given, states = self.given, [*filter(None, [self.current]), *self.folder.history()]
        if not given:
            if not self.current:
                raise Refusal(f"{self.folder.path} has no current result. Run `mamip detect` on its scan again.")
            return self.current
        same_scan = [state for state in states if state.findings.source.voxels == given.scan]
        if not same_scan:
            raise Refusal(f"the decisions were made for another scan than the one in {self.folder.path}.")
        same_run = [state for state in same_scan if state.findings.run == given.run]
        if not same_run:
            raise Refusal(
                f"the decisions were made for another run of this scan, which {self.folder.path} never held. "
                "Apply them to the output folder whose report saved them."
            )
        return max(same_run, key=lambda state: state.findings.reviews)

    def _edited(self, reading: Reading) -> Reading:
        basis = self._basis(reading)
        redrawn = self._with_mask_edits(reading, self.state)
        if not self.given:
            return redrawn
        erased = [Decide.as_in(x) for x in redrawn.rejected if x.id in reading and reading[x.id].counts]
        decided, notes = with_decisions(redrawn, self.given, basis)
        self.notes += notes
        return edited(decided, (replace(Decide.as_in(decided[own.id]), decision="rejected") for own in erased))

    def _basis(self, reading: Reading) -> Decisions | None:
        """What the reader had before them when they began these decisions."""
        given, last = self.given, self.state.decisions
        if given and given.revision == reading.revision:
            return Decisions.as_in(self.state.findings)
        if given and given.draft and not (last and last.draft == given.draft):
            self.notes.append("These decisions come from a report from before the last review, and are added to it.")
            shown = (own.findings for own in self.folder.history())
            return next((Decisions.as_in(x) for x in shown if (x.run, x.reviews) == (given.run, given.revision)), None)
        return last

    def _with_mask_edits(self, reading: Reading, state: State) -> Reading:
        reading, notes = with_mask_edits(reading, state)
        self.notes += notes
        return reading

    def _check_what_is_undone(self, before: Reading, after: Reading) -> None:
        lost = differences(before, after)
        if self.current and self.target is not self.current:
            self.notes.append("The decisions belong to an earlier run, which is now the current one again.")
            lost += ["the later run had been reviewed"] * self.current.has_readers_work()
        if not lost:
            return
        last = (self.current or self.state).decisions
        saved, applied = self.given and self.given.saved, last and last.saved
        if saved and applied and saved < applied and not self.review.force:
            raise Refusal(
                f"the decisions are older than those that were applied last, and would undo them: {'; '.join(lost)}. "
                "Nothing was changed. To go back to the older ones, give `force=True`."
            )
        self.notes.append(f"This replaces an earlier review, which is kept in history/: {'; '.join(lost)}.")

    def _files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        if self.target is not self.current:  # its first answer comes back with it
            earlier = {name: self.target.file(name) for name in (FIRST_FINDINGS, FIRST_MASK)}
            files |= {
                name: path.read_bytes()
                for name, path in earlier.items()
                if path.exists() and self.target.findings.reviews
            }
        if self.given:
            files[DECISIONS], last = self.given.text().encode(), self.folder.path / DECISIONS
            if last.exists() and (content := last.read_bytes()) != files[DECISIONS]:
                files[EARLIER_DECISIONS.format(digest(content)[:8])] = content
        return files


def _is_earlier_export(state: State, current: State) -> bool:
    """The same series or file, with other SUVs or slices."""
    old, new = state.findings.source, current.findings.source
    if old.voxels == new.voxels:
        return False
    if old.series_uid:
        return old.series_uid == new.series_uid
    try:
        return old.path == new.path and old.read_options != new.read_options and bool(state.study())
    except Refusal:
        return False
