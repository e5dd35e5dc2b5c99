"""Keeps one scan's folder, with its lock and its history. A kill cannot leave a change half done.

A change is written to a hidden folder, findings.json last. Moving the old findings.json to the history commits it.
Whoever takes the lock next finishes a committed change, and discards any other.
"""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from mamip.domain.reading import Reading
from mamip.domain.sign_off import Signature, SignOff
from mamip.domain.study import Study
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import Version, check_replaceable, move, replacing, version_of, write_text
from mamip.store.decisions import Decisions
from mamip.store.dependents import mark_comparisons
from mamip.store.findings import Edition, Findings
from mamip.store.journal import Journal
from mamip.store.kept_study import keep_study
from mamip.store.names import (
    DECISIONS,
    DICOM,
    EARLIER,
    EARLIER_DECISIONS,
    FINDINGS,
    FIRST_FINDINGS,
    FIRST_MASK,
    FIRST_OUTLINES,
    HISTORY,
    JOURNAL,
    KEPT_STUDY,
    LOCK,
    MASK,
    ORGANS,
    OUTDATED,
    OUTLINES,
    PDF,
    PICTURE,
    REPORT,
    TABLE,
    TEXT,
)
from mamip.store.second_reader import is_second_read
from mamip.store.signatures import keep_signed, next_sign_off
from mamip.store.state import State, write_outlines
from mamip.version import __version__

if TYPE_CHECKING:
    from mamip.report.scan_page import Applied, ScanPixels

_ASIDE = ".partial"
_SENT = ".sent"
_NEXT, _DESTINATION, _REMOVED = "next", "destination", "removed"
"""The hidden folder holds the new findings.json, the old state's name in the history, and what has no successor."""
_OF_A_REVIEW = (DECISIONS, FIRST_FINDINGS, FIRST_MASK, FIRST_OUTLINES)
_REMEMBERED = (FINDINGS, MASK, OUTLINES, *_OF_A_REVIEW)
"""The history keeps these files of a state. The other outputs can be made again from them."""
_DERIVED = (ORGANS, TABLE, PICTURE, REPORT, PDF, TEXT, DICOM)


@dataclass(frozen=True)
class ScanFolder:
    path: Path

    @property
    def name(self) -> str:
        """This is the scan's name, which its second read has too."""
        return self.path.parents[1].name if is_second_read(self.path) else self.path.name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system releases the lock if a run is killed."""
        with FileLock(self.path / LOCK):
            try:
                self._recover()
                yield
            finally:
                with suppress(OSError):  # leave no folder behind for a scan that has no result
                    if [path.name for path in self.path.iterdir()] == [LOCK]:
                        (self.path / LOCK).unlink()
                        self.path.rmdir()

    @property
    def version(self) -> Version:
        """It changes with every result that is written."""
        return version_of(self.path / FINDINGS)

    def is_interrupted(self) -> bool:
        """Say whether a committed change is under way, or was cut off by a kill."""
        return (self.path / _ASIDE / _NEXT).exists() and not (self.path / FINDINGS).exists()

    def current(self) -> State | None:
        """Give the current state, or None for a scan that is unfinished or outdated."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return State(self.path, self.path, Findings.read(self.path / FINDINGS))
        return None

    def reading(self) -> Reading:
        """Give the current reading, with its scan."""
        with self.locked():
            if not (state := self.current()):
                raise Refusal(f"{self.path} has no current result. Run `mamip detect` on its scan again.")
            return state.reading(state.study())

    def page_at_hand(self) -> str | None:
        """Give report.html, if this release wrote it and the scan's images seem to be there."""
        with self.locked():
            findings = state.findings if (state := self.current()) else None
            if not findings or findings.mamip_version != __version__ or not (self.path / REPORT).exists():
                return None
            has_images = self.keeps_study() or (findings.source.path and Path(findings.source.path).exists())
            return (self.path / REPORT).read_text(encoding="utf-8") if has_images else None

    def history(self) -> Iterator[State]:
        """Give the earlier states, the latest first."""
        for entry in sorted(self.path.glob(f"{HISTORY}/*/{EARLIER}{FINDINGS}"), reverse=True):
            with suppress(Refusal):
                yield State(self.path, entry.parent, Findings.read(entry), EARLIER)

    def last_findings(self) -> Findings | None:
        """Give findings that tell whose folder this is, even while it has no result. This needs no lock."""
        names = (FINDINGS, f"{_ASIDE}/{_NEXT}", FINDINGS, f"{OUTDATED}/{OUTDATED}-{FINDINGS}", FIRST_FINDINGS)
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):
                return Findings.read(self.path / name)
        return next((state.findings for state in self.history()), None)

    def is_whole(self) -> bool:
        return all((self.path / name).exists() for name in (FINDINGS, MASK, OUTLINES, TABLE, REPORT))

    def keeps_study(self) -> bool:
        return (self.path / KEPT_STUDY).exists()

    def dicom_objects(self) -> list[Path]:
        return sorted((self.path / DICOM).glob("*.dcm"))

    def report_uid(self) -> str:
        """Give the UID of its structured report, by which an edition of the DICOM objects is known."""
        import pydicom

        return str(pydicom.dcmread(self.path / DICOM / "sr.dcm", specific_tags=["SOPInstanceUID"]).SOPInstanceUID)

    def write(
        self,
        reading: Reading,
        *,
        job: str = "",
        dicom: bool = True,
        keeps_study: bool = False,
        first_answer: tuple[Findings, Reading] | None = None,
        files: Mapping[str, bytes] | None = None,
        saved_through: int | None = None,
        pixels: "ScanPixels | None" = None,
        readers: tuple[str, ...] | None = None,
        signature: Signature | None = None,
    ) -> Findings:
        """Replace the outputs, under the lock. The state before goes to the history.

        `first_answer` is the run before any review, to be kept beside the reviewed one. `files` are added as they are.
        `saved_through` is the last entry of the journal that the reading holds. By default, no edit is left over.
        `readers` are by default those of the state before. `signature` is that of a reader who signs this very reading.
        An earlier signature stays only if nothing has changed. Otherwise the result is an amendment.
        """
        from mamip.store.outputs import write_mask, write_outputs  # `detect` imports these while it reads the scan

        check_replaceable(*(self.path / name for name in (*_REMEMBERED, *_DERIVED)))
        last, study = self.last_findings(), reading.study
        reading = _as_written(reading, last)
        saved_through = Journal(self.path / JOURNAL).last if saved_through is None else saved_through
        findings = Findings.of(reading, job, last.dicom if last else None, saved_through)
        if readers is None:
            readers = last.sign_off.readers if last and reading.revision else ()
        sign_off = next_sign_off(findings, reading, last, readers, signature)
        findings.sign_off = sign_off = replace(sign_off, is_second_read=is_second_read(self.path))
        if edition := self._edition(reading, last, sign_off) if dicom and study.dicom else None:
            findings.dicom = edition
        has_source = study.origin.path and Path(study.origin.path).exists()
        keeps = (keeps_study or reading.revision or not has_source) and study.kept_in != str(self.path / KEPT_STUDY)
        with self._changing(findings, last) as aside, ThreadPoolExecutor(1) as beside:
            keeping = beside.submit(keep_study, study, aside / KEPT_STUDY) if keeps else None
            if first_answer:
                write_text(aside / FIRST_FINDINGS, first_answer[0].text())
                write_mask(first_answer[1], aside / FIRST_MASK)
                write_outlines(first_answer[1], aside / FIRST_OUTLINES)
            for name, content in (files or {}).items():
                (aside / name).write_bytes(content)
            applied = applied_drafts(self.path, aside) if reading.revision else ()
            write_outputs(reading, aside, self.name, sign_off, edition, applied, pixels)
            if signature:
                keep_signed(aside, findings)
            if keeping:
                keeping.result()
        if last and last.sign_off.signature and not sign_off.signature and last.revision == reading.revision:
            Journal(self.path / JOURNAL).append("amended", after=saved_through, words=sign_off.amendment_in_words())
        return findings

    def supersedes_with(self, reading: Reading) -> bool:
        """Say whether writing this reading would give DICOM objects that follow earlier ones."""
        last = self.last_findings()
        return bool(self._edition(_as_written(reading, last), last, last.sign_off if last else SignOff()).supersedes)

    def note_sent(self, *report_uids: str) -> None:
        """From the first call on, a result supersedes only those that are noted here: a PACS has no others."""
        with (self.path / _SENT).open("a", encoding="ascii") as file:
            file.writelines(f"{uid}\n" for uid in report_uids)

    def keep(self, study: Study) -> None:
        """Add the study of its result, if it has none. This needs no lock, and keeps no edit waiting."""
        aside = self.path / f"{_ASIDE}-study-{uuid.uuid4().hex[:8]}"
        try:
            keep_study(study, aside)
            with suppress(OSError):  # another process has kept it meanwhile
                aside.rename(self.path / KEPT_STUDY)
        finally:
            shutil.rmtree(aside, ignore_errors=True)

    def set_aside(self) -> None:
        """Move the outputs of an input that has changed and now fails, so that they cannot pass for its result."""
        check_replaceable(*(self.path / name for name in (FINDINGS, MASK, *_DERIVED)))
        entry, outdated = self._next_entry(self.last_findings()), self.path / OUTDATED
        mark_comparisons(self.path, withdrawn=True)
        entry.mkdir(parents=True)
        for name in reversed(_REMEMBERED):
            if (self.path / name).exists():
                with replacing(entry / f"{EARLIER}{name}") as partial:
                    shutil.copyfile(self.path / name, partial)
        shutil.rmtree(outdated, ignore_errors=True)
        outdated.mkdir()
        (self.path / FINDINGS).replace(outdated / f"{OUTDATED}-{FINDINGS}")
        for name in (MASK, *_DERIVED):
            if (self.path / name).exists():
                (self.path / name).replace(outdated / name)

    def _edition(self, reading: Reading, last: Findings | None, sign_off: SignOff) -> Edition:
        from mamip.store.outputs import next_edition

        objects = self.path / DICOM if (self.path / DICOM).exists() else self.path / OUTDATED / DICOM
        sent = (self.path / _SENT).read_text(encoding="ascii").split() if (self.path / _SENT).exists() else None
        if last and last.sign_off.signature:  # an amendment cites the signed report, wherever that has gone
            sent = None
        return next_edition(reading, sign_off, last.dicom if last else None, objects, sent)

    def _next_entry(self, findings: Findings | None) -> Path:
        taken = [int(entry.name[:4]) for entry in self.path.glob(f"{HISTORY}/[0-9][0-9][0-9][0-9]*")]
        return self.path / HISTORY / f"{max(taken, default=0) + 1:04d}-{findings.run if findings else 'unknown'}"

    @contextmanager
    def _changing(self, findings: Findings, last: Findings | None) -> Iterator[Path]:
        aside = self.path / _ASIDE
        shutil.rmtree(aside, ignore_errors=True)
        aside.mkdir(parents=True)
        try:
            yield aside
            outlived = [DICOM, ORGANS, OUTDATED, *(() if findings.revision else _OF_A_REVIEW)]
            if not last or last.source.voxels != findings.source.voxels:
                outlived.append(KEPT_STUDY)
            if last:  # now, so that a comparison's file that is held open stops nothing half way
                is_another_patient = last.source.patient_id != findings.source.patient_id
                mark_comparisons(self.path, last.format, withdrawn=is_another_patient)
            write_text(aside / _REMOVED, "\n".join(name for name in outlived if not (aside / name).exists()))
            write_text(aside / _DESTINATION, self._next_entry(last).name)
            write_text(aside / _NEXT, findings.text())
        except Exception:
            shutil.rmtree(aside, ignore_errors=True)
            raise
        self._commit()

    def _recover(self) -> None:
        if self.is_interrupted():
            self._commit()
        shutil.rmtree(self.path / _ASIDE, ignore_errors=True)

    def _commit(self) -> None:
        """Each step may be taken again after a kill."""
        aside = self.path / _ASIDE
        entry = self.path / HISTORY / (aside / _DESTINATION).read_text(encoding="utf-8")
        arriving = sorted(path.name for path in aside.iterdir() if path.name not in (_NEXT, _DESTINATION, _REMOVED))
        for name in (FINDINGS, *arriving, *(aside / _REMOVED).read_text(encoding="utf-8").split()):
            old = self.path / name
            if old.exists() and name in _REMEMBERED:
                entry.mkdir(parents=True, exist_ok=True)
                move(old, entry / f"{EARLIER}{name}")
            elif old.is_dir():
                shutil.rmtree(old)
            if name in arriving:
                move(aside / name, old)
        mark_comparisons(self.path)  # any that was made from the old result meanwhile
        move(aside / _NEXT, self.path / FINDINGS)
        shutil.rmtree(aside, ignore_errors=True)


def _as_written(reading: Reading, last: Findings | None) -> Reading:
    """Writing the same result again keeps its date, and so its DICOM objects keep their UIDs."""
    is_same = last and (last.run, last.revision) == (reading.run, reading.revision)
    day = last.written_on if last and is_same else None
    return replace(reading.noting(*reading.study.ct_notices), written_on=day or date.today())


def applied_drafts(*folders: Path) -> "Applied":
    applied = []
    for folder in folders:
        for path in (*folder.glob(DECISIONS), *folder.glob(EARLIER_DECISIONS.format("*"))):
            with suppress(Refusal):
                applied.append(Decisions.read(path))
    return [(decisions.draft, decisions.saved) for decisions in applied if decisions.draft and decisions.saved]
