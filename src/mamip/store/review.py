"""Applies a decisions file, and outlines from another program, to a scan folder. `mamip review` uses this."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from mamip.clinical.staging import with_anatomy
from mamip.domain.edit import STANDING, Decide, edited
from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.io.masks import read_mask
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, real
from mamip.store.carrying import differences
from mamip.store.decisions import Decisions
from mamip.store.editor import Editing
from mamip.store.folder import ScanFolder
from mamip.store.kept_study import kept_study
from mamip.store.mask_edits import with_mask_edits, with_outlines
from mamip.store.names import (
    DECISIONS,
    EARLIER_DECISIONS,
    FINDINGS,
    FIRST_FINDINGS,
    FIRST_MASK,
    FIRST_OUTLINES,
    KEPT_STUDY,
)
from mamip.store.open_review import OpenReview
from mamip.store.review_state import ReviewProgress
from mamip.store.seen import SeenState
from mamip.store.state import State

_FIRST_ANSWER = (FIRST_FINDINGS, FIRST_MASK, FIRST_OUTLINES)


@dataclass(frozen=True)
class Review:
    decisions: Decisions | None = None
    mask: Path | None = None
    """This file has outlines that were corrected in another program."""
    structures: str | None = None
    moved_to: Path | None = None
    """This is where the input is now."""
    force: bool = False
    """If this is true, older decisions may undo newer ones."""


@dataclass(frozen=True)
class Applied:
    reading: Reading
    notes: list[str]
    """These tell the reader how the review was applied."""
    needs_a_look: bool
    """This is true if the result may hold more than the reader has seen. Applying it then does not release it."""
    version: object
    """This is the folder's version, once it was written."""


def apply_review(path: Path, review: Review) -> Applied:
    folder = ScanFolder(real(path))
    if not folder.last_findings():
        raise Refusal(f"{path} has no {FINDINGS}: it is not a scan that `mamip detect` finished.")
    with folder.locked():
        return _Applying(folder, review).apply()


class _Applying:
    def __init__(self, folder: ScanFolder, review: Review) -> None:
        self.folder, self.review, self.given, self.current = folder, review, review.decisions, folder.current()
        self.seen = SeenState.of(folder, self.current, self.given) if self.given else None
        self.notes: list[str] = []

    def apply(self) -> Applied:
        current, seen = self.current, self.seen
        had_edits = bool(current and ReviewProgress.of(self.folder.path, current.findings).has_unsaved_edits)
        # A series that was exported again has the better SUVs and slices, so the decisions go over to it.
        if current and (not seen or seen.state is current or _is_earlier_export(seen.state, current)):
            reading = self._apply_to_current(current, had_edits)
        elif seen:
            reading = self._go_back(seen, had_edits)
        else:
            raise Refusal(f"{self.folder.path} has no current result. Run `mamip detect` on its scan again.")
        numbers = ", ".join(str(lesion.id) for lesion in reading.undecided)
        if reading.open_findings:
            self.notes.append(f"The scan counts as reviewed once every finding is decided. Still to check: {numbers}.")
        elif reading.undecided:
            self.notes.append(f"These equivocal foci are still to decide: {numbers}.")
        if (written := self.folder.last_findings()) and written.sign_off.needs_signature:
            self.notes.append("This amends a signed report. It needs a new signature, which `mamip open` takes.")
        return Applied(reading, self.notes, had_edits or self._was_another_patients(reading), self.folder.version)

    def _apply_to_current(self, current: State, had_edits: bool) -> Reading:
        opened = OpenReview(self.folder, self._study(current))
        opened.follow_folder()
        self.notes += opened.notes
        last_edit = next((entry for entry in reversed(opened.journal.entries) if entry.is_change and entry.page), None)
        after = self._edited(opened.value, opened.saved if opened.notes else opened.value, current)
        self._check_what_is_undone(opened.value, after, last_edit.time if last_edit else None)
        if had_edits:
            self.notes.append("The edits that were made in `mamip open` and not saved are saved with it.")
        opened.record(after, "Applied `mamip review`", Editing())
        opened.save(files=self._decision_files())
        return opened.saved

    def _go_back(self, seen: SeenState, had_edits: bool) -> Reading:
        """Make the run that the decisions were made on the current one again."""
        state, files = seen.state, self._decision_files()
        stored = with_anatomy(state.reading(self._study(state)))
        before, notes = with_mask_edits(stored, state)
        self.notes += notes
        after = self._edited(before, stored, state)
        if self.current:
            self.notes.append("The decisions belong to an earlier run, which is now the current one again.")
        is_reviewed = had_edits or bool(self.current and self.current.has_readers_work())
        self._check_what_is_undone(before, after, None, ["the later run had been reviewed"] if is_reviewed else [])
        if had_edits:  # so that they are in the history
            later = OpenReview(self.folder)
            later.follow_folder()
            later.save()
        if state.findings.revision:  # its first answer comes back with it
            files |= {x: state.file(x).read_bytes() for x in _FIRST_ANSWER if state.file(x).exists()}
        after = replace(after, revision=stored.revision + 1)
        self.folder.write(
            after,
            job=state.findings.job,
            dicom=bool(self.folder.dicom_objects()) or not self.current,
            first_answer=None if stored.revision else (state.findings, stored),
            files=files,
            readers=(),
        )
        return after

    def _study(self, state: State) -> Study:
        study = state.study(self.review.moved_to)
        if (
            self.review.moved_to
            and not study.ct
            and (kept := kept_study(self.folder.path / KEPT_STUDY, state.findings))
        ):
            return replace(study, find_ct=kept.find_ct)
        return study

    def _edited(self, reading: Reading, before_the_mask: Reading, state: State) -> Reading:
        """What the reader has erased from the folder's mask stays rejected, whatever the decisions say of it."""
        after = reading
        if self.seen:
            after, notes = self.seen.applied_to(reading, state)
            erased = [x.id for x in before_the_mask.with_status(*STANDING) if reading[x.id].status == "rejected"]
            after = edited(after, (Decide(number, "rejected", after[number].remarks) for number in erased))
            self.notes += notes
        if self.review.mask:
            mask = read_mask(self.review.mask, reading.study, structures=self.review.structures)
            after, notes = with_outlines(after, mask)
            self.notes += notes
        return after

    def _check_what_is_undone(
        self, before: Reading, after: Reading, last_edit: datetime | None, also: list[str] | None = None
    ) -> None:
        if not (lost := differences(before, after) + (also or [])):
            return
        last = self.current.decisions if self.current else None
        applied = max(filter(None, (last.saved if last else None, last_edit)), default=None)
        if self.given and self.given.saved and applied and self.given.saved < applied and not self.review.force:
            raise Refusal(
                f"the decisions are older than the last edits of this scan, and would undo them: {'; '.join(lost)}. "
                "Nothing was changed. To go back to the older ones, give `force=True`."
            )
        self.notes.append(f"This replaces an earlier review, which is kept in history/: {'; '.join(lost)}.")

    def _was_another_patients(self, reading: Reading) -> bool:
        """A decisions file does not say which of its patients it was written about."""
        return any(state.findings.source.patient_id != reading.study.patient_id for state in self.folder.history())

    def _decision_files(self) -> dict[str, bytes]:
        if not self.given:
            return {}
        files, last = {DECISIONS: self.given.text().encode()}, self.folder.path / DECISIONS
        if last.exists() and (content := last.read_bytes()) != files[DECISIONS]:
            files[EARLIER_DECISIONS.format(digest(content)[:8])] = content
        return files


def _is_earlier_export(state: State, current: State) -> bool:
    """Say whether it is the same series or file, with other SUVs or slices."""
    old, new = state.findings.source, current.findings.source
    if old.voxels == new.voxels:
        return False
    if old.series_uid:
        return old.series_uid == new.series_uid
    try:
        return old.path == new.path and old.read_options != new.read_options and bool(state.study())
    except Refusal:
        return False
