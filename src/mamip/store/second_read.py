"""Begins, withdraws and reads a scan's blinded second read, which is a result folder inside the scan's folder."""

import itertools
import shutil
from dataclasses import replace
from pathlib import Path

from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import move, write_text
from mamip.store.corrections import with_other_header, with_other_suvs
from mamip.store.findings import Findings
from mamip.store.first_answer import whole_first_answer
from mamip.store.folder import ScanFolder
from mamip.store.journal import Author, Journal
from mamip.store.kept_study import kept_study
from mamip.store.log import events, openings_lock
from mamip.store.names import FINDINGS, JOURNAL, KEPT_STUDY, SECOND_READ, SIGNED, SIGNED_PREFIX
from mamip.store.review_state import ReviewProgress
from mamip.store.second_reader import SecondRead, SecondReader, was_signed
from mamip.store.state import State

_SEEING = ("opened", "changed", "saved", "signed")
"""Whoever has done one of these has seen the read."""
_OF_THE_SCAN = {"voxels", "patient_id", "patient_name", "birth_date", "date", "accession_number"}


def begin_second_read(scan: ScanFolder, reader: SecondReader, by: Author) -> None:
    """Give a reader the model's first answer to review. It has no DICOM objects, so nothing can send it."""
    second = SecondRead(scan.path)
    with scan.locked(), openings_lock(scan.path):
        if taken := second.reader:
            raise Refusal(f"this scan has a second read already, by {taken.name}.")
        state = _current(scan)
        _refuse_unless_blind(state, reader)
        answer = _blind_answer(scan, state)
        shutil.rmtree(second.folder, ignore_errors=True)  # a kill may have left one that nobody was given
        with (folder := ScanFolder(second.folder)).locked():
            folder.write(answer, dicom=False, keeps_study=True)
        write_text(second.reader_file, reader.model_dump_json(indent=2))
        _note(state, by, f"Gave a blinded second read to {reader.name}")


def withdraw_second_read(scan: ScanFolder, by: Author) -> None:
    """End a second read that is not signed, which ends the blinding too. Its files are kept."""
    second = SecondRead(scan.path)
    with scan.locked():
        with ScanFolder(second.folder).locked():
            if not (reader := second.reader) or was_signed(second.folder):
                raise Refusal("only a second read that is not signed can be withdrawn.")
        names = (scan.path / f"{SECOND_READ}-withdrawn-{number}" for number in itertools.count(1))
        move(scan.path / SECOND_READ, next(path for path in names if not path.exists()))
        _note(_current(scan), by, f"Withdrew the second read of {reader.name}")


def note_second_signature(scan: ScanFolder) -> None:
    """Tell the scan's journal, once, that its second read is signed. The worklist follows that journal."""
    second = SecondRead(scan.path)
    with scan.locked():
        last = Journal(scan.path / JOURNAL).latest("second_read")
        if (reader := second.reader) and was_signed(second.folder) and not (last and last.subject):
            _note(_current(scan), Author(reader.login, reader.name), "Finished the blinded second read", "signed")


def follow_corrections(scan: ScanFolder) -> None:
    """Take a second read along to the scan's images and patient, if the series has been corrected since it began."""
    second = ScanFolder(SecondRead(scan.path).folder)
    if not _has_other_scan(scan, second):
        return
    with scan.locked(), second.locked():
        if not _has_other_scan(scan, second):
            return
        first, state = _current(scan), _current(second)
        kept = kept_study(second.path / KEPT_STUDY, state.findings)
        if first.findings.source.voxels == state.findings.source.voxels:
            corrected = with_other_header(second, kept, first.study())
        else:
            corrected = with_other_suvs(second, state, kept, _blind_answer(scan, first))
        second.write(corrected.reading, dicom=False, keeps_study=True, saved_through=corrected.saved_through)


def blinded_reading(second_folder: Path, study: Study) -> Reading:
    """Give a second read as it was first signed, before its reader could see the other. It is measured in `study`."""
    kept = second_folder / SIGNED.format(1)
    state = State(second_folder, kept, Findings.read(kept / f"{SIGNED_PREFIX}{FINDINGS}"), SIGNED_PREFIX)
    if not state.grid.matches(study.grid):
        raise Refusal("the second read was signed on other slices than those that the scan has now.")
    return state.reading(study)


def logins_that_saw(scan_folder: Path) -> set[str]:
    """Give the logins of all who have seen the scan's first read, and so cannot read it blinded."""
    return {event.login for event in events(scan_folder) if event.action in _SEEING}


def _current(folder: ScanFolder) -> State:
    if not (state := folder.current()):
        raise Refusal(f"{folder.path} has no current result. Run `mamip detect` on its scan again.")
    return state


def _has_other_scan(scan: ScanFolder, second: ScanFolder) -> bool:
    first, other = (
        x and x.source.model_dump(include=_OF_THE_SCAN) for x in (scan.last_findings(), second.last_findings())
    )
    return first != other


def _refuse_unless_blind(state: State, reader: SecondReader) -> None:
    """Without accounts, everybody has one login, so only the name can tell."""
    if reader.is_verified:
        has_seen = reader.login in logins_that_saw(state.scan_folder)
    else:
        names = ReviewProgress.of(state.scan_folder, state.findings).readers
        has_seen = reader.name.casefold() in map(str.casefold, names)
    if has_seen:
        raise Refusal(f"{reader.name} has already opened the first read, and so cannot read this scan blinded.")


def _blind_answer(scan: ScanFolder, state: State) -> Reading:
    """A mask that was given as a physician's first read is left out too."""
    if not state.findings.model.trained_on or not (answer := whole_first_answer(scan, state)):
        raise Refusal("this scan's folder holds no answer of a model, which a second read would begin with.")
    lesions = tuple(replace(x, in_first_read=None) for x in answer.everything if x.origin != "first_read")
    notices = tuple(x for x in answer.reading_notices if x.topic not in ("review", "mask"))
    return replace(answer, everything=lesions, reading_notices=notices, has_first_read=False, written_on=None)


def _note(state: State, by: Author, words: str, subject: str = "") -> None:
    journal = Journal(state.scan_folder / JOURNAL)
    journal.append("second_read", by.login, state.findings.saved_through, name=by.name, words=words, subject=subject)
