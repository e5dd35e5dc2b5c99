"""Holds one scan's review in memory, while its journal and its folder stay the truth."""

import zlib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mamip.clinical.staging import with_anatomy
from mamip.clinical.volume_rules import under_rule
from mamip.domain.edit import STANDING, Decide, Draw, Edit, edited
from mamip.domain.measurements import Point
from mamip.domain.reading import Reading
from mamip.domain.sign_off import Signature, SignOff
from mamip.domain.stage import EQUIVOCAL_FOCUS
from mamip.domain.study import Study
from mamip.editing.base import Result, Stated
from mamip.editing.edits import RestoreText
from mamip.editing.outlines import added, thresholded
from mamip.editing.parts import Changes, Parts, changes_between, lesions_named, parts_of, with_parts
from mamip.imaging.region import Region
from mamip.imaging.views import Views
from mamip.notices import numbered
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import Version, digest, version_of
from mamip.report.referral import Referral
from mamip.report.scan_page import ScanPixels, scan_page, scan_pixels
from mamip.store.decisions import Decisions
from mamip.store.editor import Editing, Editor
from mamip.store.folder import ScanFolder
from mamip.store.journal import Author, Entry, Journal, local_user, readers_of
from mamip.store.mask_edits import with_mask_edits
from mamip.store.migrations import FINDINGS_FORMAT, old_drafts, retire_draft
from mamip.store.names import JOURNAL, KEPT_STUDY, MASK
from mamip.store.review_state import ReviewProgress
from mamip.store.seen import SeenState
from mamip.store.state import State

_BESIDE = ThreadPoolExecutor(1)


class _Prepared(NamedTuple):
    """Every Save of a scan needs this, and no edit changes it."""

    study: Study
    views: Views
    pixels: ScanPixels


class OpenReview(Editor[Reading]):
    """Use it within `current()`, or by the methods that take the folder's lock themselves."""

    state: State

    def __init__(self, folder: ScanFolder, study: Study | None = None) -> None:
        """`study` serves in place of the one that the folder would give, for the result that it has now."""
        super().__init__(Journal(folder.path / JOURNAL))
        self.folder, self.notes = folder, list[str]()
        """The notes say what was taken over from a mask or a draft, until somebody has shown them."""
        self._given_study = study
        self._version: Version = None
        self._mask_version: Version = None
        self._keeping: Future[None] | None = None
        self._prepared: _Prepared | None = None

    @property
    def progress(self) -> ReviewProgress:
        return ReviewProgress(self.state.findings, self.journal)

    @property
    def is_behind(self) -> bool:
        """Say whether another process has changed the folder. This needs no lock."""
        has_other_mask = self._mask_version != version_of(self.folder.path / MASK)
        return self.folder.version != self._version or self.journal.is_behind or has_other_mask

    @property
    def text_aside(self) -> Entry | None:
        """This entry set a reader's text aside. It is None once that is restored, or the result is released."""
        for entry in reversed(self.journal.entries):
            if entry.kind == "released" or (entry.edit or {}).get("kind") == "restore_text":
                return None
            if entry.kind == "held" and entry.changes:
                return entry
        return None

    def follow_folder(self) -> None:
        super().follow_folder()
        self._note_signature()
        self._take_over_mask()
        for path in old_drafts(self.folder.path):
            self._take_over_draft(path)

    def preview(self, edit: Stated) -> Result[Reading]:
        if not isinstance(edit, RestoreText):
            return super().preview(edit)
        if not (aside := self.text_aside):
            raise Refusal("No text has been set aside.")
        names = [name for name in aside.changes if aside.run == self.run or not lesions_named([name])]
        names = [name for name in names if all(number in self.value for number in lesions_named([name]))]
        now = parts_of(self.value, names)
        parts = {name: _joined(now[name], aside.changes[name].after) for name in names}
        return Result(with_parts(self.value, parts), "Restored the text")

    def apply_locked(self, edit: Stated, by: Editing) -> Result[Reading]:
        result = super().apply_locked(edit, by)
        if not self._keeping and not self.folder.keeps_study():  # so that the edits outlast the scan's source
            self._keeping = _BESIDE.submit(self.folder.keep, self.value.study)
        return result

    def page(self) -> str:
        """Make report.html anew, as for a folder that another release wrote."""
        referral = Referral.of(self.saved, self.folder.name)
        return scan_page(replace(referral, sign_off=self.state.findings.sign_off), self.folder.name)

    @property
    def sign_off(self) -> SignOff:
        """This is the sign-off of the review with every edit, so a change that is not saved has no signature."""
        saved = self.state.findings.sign_off
        return replace(saved.after("edited"), readers=self.progress.readers) if self.has_unsaved_edits else saved

    @property
    def stamp(self) -> str:
        """This changes whenever the result is written, so it tells whether a page has shown the one that is here."""
        return digest(self._version)

    @property
    def why_not_signable(self) -> str:
        """Say what must happen before the review can be signed. It is empty if nothing must."""
        if undecided := self.value.undecided:
            lesions = [finding.id for finding in undecided if finding.status != "candidate"]
            foci = [finding.id for finding in undecided if finding.status == "candidate"]
            named = (numbered(lesions) if lesions else "", numbered(foci, *EQUIVOCAL_FOCUS) if foci else "")
            to_check = "; ".join(filter(None, named))
            return f"Decide on every lesion and equivocal focus before you sign. Still to check: {to_check}."
        return "Save the review before you sign it." if self.needs_saving else ""

    def sign(self, signature: Signature) -> None:
        """Write every output again, with the signature. The caller holds the lock."""
        if obstacle := self.why_not_signable:
            raise Refusal(obstacle)
        self._write(Author(signature.login, signature.name), signature=signature)
        self._note_signature()

    def read_ahead(self) -> None:
        """Do now, while the reader looks, what the first edits and Save would otherwise wait for."""
        reading = self.saved
        if self._prepared_for(reading):
            return
        with suppress(Refusal):  # this only loads what outlining needs
            hottest = np.unravel_index(reading.study.suv.argmax(), reading.study.grid.shape)
            trial, number = added(replace(reading, everything=()), Point.at(reading.study.grid.to_world(hottest)))
            thresholded(trial, trial[number], trial[number].suv_mean)
        self._prepared = _Prepared(reading.study, reading.views, scan_pixels(reading))
        if self.folder.dicom_objects():
            from mamip.io.dicom_results import trace_ahead

            trace_ahead(reading)

    def _prepared_for(self, reading: Reading) -> "_Prepared | None":
        prepared = self._prepared
        return prepared if prepared and prepared.study.pet is reading.study.pet else None

    @property
    def needs_saving(self) -> bool:
        """A scan without findings is reviewed by being saved."""
        findings = self.state.findings
        if self.has_unsaved_edits or self._mask_entries():
            return True
        if not findings.revision:
            return not self.value.open_findings
        return not self.folder.is_whole() or findings.format != FINDINGS_FORMAT

    def save(self, author: str | None = None, files: Mapping[str, bytes] | None = None, name: str = "") -> None:
        """Write every output with all the edits. The caller holds the lock.

        `files` are added as they are. `name` is the full name of the author's account.
        """
        is_review = self.has_unsaved_edits or not self.state.findings.revision
        self._write(Author(author or local_user(), name) if is_review else None, files, is_review=is_review)
        if is_review:
            findings = self.state.findings
            amends = ", which amends the signed report" if findings.sign_off.amendment else ""
            words = f"Saved revision {findings.revision}{amends}"
            self.journal.append("saved", author, self.saved_through, name=name, words=words)

    def _write(
        self,
        reader: Author | None,
        files: Mapping[str, bytes] | None = None,
        is_review: bool = False,
        signature: Signature | None = None,
    ) -> None:
        """A review is a new revision. Without a `reader`, the readers stay those that the outputs name."""
        findings, reading = self.state.findings, self.value
        prepared = self._prepared_for(reading)
        reading = replace(
            reading, revision=findings.revision + is_review, ready_views=prepared.views if prepared else None
        )
        if self._keeping and not self._keeping.exception() and self.folder.keeps_study():
            reading = replace(reading, study=replace(reading.study, kept_in=str(self.folder.path / KEPT_STUDY)))
        first_answer = (findings, self.saved) if is_review and not findings.revision else None
        written = self.folder.write(
            reading,
            job=findings.job,
            dicom=bool(self.folder.dicom_objects()),
            first_answer=first_answer,
            pixels=prepared.pixels if prepared else None,
            saved_through=max(self.journal.last, self.saved_through),
            files=files,
            readers=readers_of(self.journal.entries, reading.letter.reader, reader) if reader else None,
            signature=signature,
        )
        self.state, self.saved_through = State(self.folder.path, self.folder.path, written), written.saved_through
        self.saved = self.value = replace(reading.noting(*reading.study.ct_notices), written_on=written.written_on)
        self._version, self._mask_version = self.folder.version, version_of(self.folder.path / MASK)

    def _note_signature(self) -> None:
        """A kill may come between signing and this, so it is done again whenever the folder is followed."""
        findings = self.state.findings
        if signature := findings.sign_off.signature:
            self.journal.note_signature(signature, f"revision {findings.revision}", self.saved_through)

    def _folder_lock(self) -> AbstractContextManager[Any]:
        return self.folder.locked()

    def _reload(self) -> bool:
        if self._version and self._version == self.folder.version:
            return False
        version, state = self.folder.version, self.folder.current()
        if not state:
            raise Refusal(f"{self.folder.path} has no current result. Run `mamip detect` on its scan again.")
        findings, known = state.findings, self.state.findings if self._version else None
        if known and (known.source, known.job) == (findings.source, findings.job):
            study = self.saved.study
        else:
            study = self._given_study if self._given_study and not known else state.study()
            study, self._keeping = replace(study, find_ct=study.find_ct and cache(study.find_ct)), None
        self.saved = with_anatomy(state.reading(study))
        self.state, self.run, self.saved_through = state, findings.run, findings.saved_through
        self._version, self._mask_version = version, None
        return True

    def _taken(self, value: Reading) -> Reading:
        """No id is given twice, even after its lesion's addition was undone or discarded."""
        last_id = self.value.next_id() - 1
        return value if value.next_id() > last_id else replace(value, last_id=last_id)

    def _changes_between(self, before: Reading, after: Reading) -> Changes:
        return changes_between(before, after)

    def _parts_of(self, value: Reading, names: list[str]) -> Parts:
        return parts_of(value, names)

    def _with_parts(self, value: Reading, parts: Parts) -> Reading:
        return with_parts(value, parts)

    def _settled(self, value: Reading, undone: Changes, meanwhile: Changes) -> Reading | None:
        if not meanwhile:
            return value
        standing = value.with_status(*STANDING)
        if len(Region.union(value.study.grid, (x.region for x in standing))) < sum(len(x.region) for x in standing):
            return None
        if any(x.remarks.merged_into and x.remarks.merged_into not in value for x in value.everything):
            return None
        if not {"rule", "reference/liver"} & {*undone, *meanwhile}:
            return value
        with suppress(Refusal):  # the liver rule may have lost its sphere
            return under_rule(value)
        return None

    def _mask_entries(self) -> list[Entry]:
        return [entry for entry in self.journal.changes_after(self.saved_through, self.run) if entry.subject]

    def _take_over_mask(self) -> None:
        """Make an edit of what another program has changed in lesions.nii.gz, once."""
        path = self.folder.path / MASK
        if (version := version_of(path)) == self._mask_version:
            return
        unsaved = [x.changed(status="rejected") for x in self.value.everything if x.id not in self.saved]
        basis = replace(self.saved.with_lesions(unsaved), last_id=self.value.next_id() - 1)  # no id of theirs is taken
        redrawn, notes = with_mask_edits(basis, self.state)
        checksum = digest(zlib.crc32(path.read_bytes())) if notes else ""
        if notes and all(entry.subject != checksum for entry in self._mask_entries()):
            words = f"Took over what was changed in {MASK}"
            self.record(_with_outlines_of(self.value, basis, redrawn), words, Editing(), subject=checksum)
            self.notes += notes
        self._mask_version = version

    def _take_over_draft(self, path: Path) -> None:
        """A kill may come between the two steps, so the entry names its draft."""
        checksum = digest(path.read_bytes())
        try:
            if all(entry.subject != checksum for entry in self.journal.entries):
                draft = SeenState.of(self.folder, self.state, Decisions.read(path))
                after, notes = draft.applied_to(self.value, self.state, yields=True)
                self.record(after, "Took over the edits of a draft", Editing(), subject=checksum)
                self.notes += ["The edits of a draft are here, and not saved yet.", *dict.fromkeys(notes)]
        except Refusal as error:
            self.notes.append(f"A draft cannot be taken over, and is kept as {retire_draft(path)}: {one_line(error)}")
        else:
            retire_draft(path)


def _with_outlines_of(reading: Reading, before: Reading, after: Reading) -> Reading:
    """Make in a reading the changes of outlines and decisions that lie between two others."""
    edits: list[Edit] = []
    for lesion in after.everything:
        was = before[lesion.id] if lesion.id in before else None
        if lesion.status in STANDING and (not was or (was.region, was.status) != (lesion.region, lesion.status)):
            edits.append(Draw(lesion.id, lesion.region, proposed_place=lesion.proposed_place))
        elif was and was.status != lesion.status and lesion.id in reading:
            edits.append(replace(Decide.as_in(reading[lesion.id]), decision="rejected"))
    return edited(reading, edits)


def _joined(now: Any, aside: Any) -> Any:
    """Text that has been written since stays, and the older text follows it."""
    if not now or now == aside:
        return aside
    return f"{now} {aside}" if isinstance(now, str) and " " in f"{now}{aside}" else now
