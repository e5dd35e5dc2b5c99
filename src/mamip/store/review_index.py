"""Keeps how far each scan's review has come, and reads again only the folders that have changed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import Version, version_of, write_text
from mamip.store.assigned import assignable
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.index import WORTH_STORING, file_of
from mamip.store.names import FINDINGS, FOLLOW_UP, JOURNAL, SIGN_OFF
from mamip.store.response import StoredSignOff
from mamip.store.review_state import ReviewProgress, ReviewState
from mamip.store.second_reader import SecondRead, SecondReadStatus
from mamip.version import __version__

_STORED = ".reviews.json"
_KEPT_JOURNALS = 64
"""So many stay in memory, so that of a scan which is being edited only the new lines are read."""
Versions = tuple[Version, Version]
"""These are the versions of a folder's findings.json and of its journal."""


class ReviewEntry(BaseModel):
    versions: Versions
    state: ReviewState = "unread"
    readers: tuple[str, ...] = ()
    signer: str = ""
    is_amendment: bool = False
    has_amended_response: bool = False
    """This is true if its response was signed and has changed since, until that is signed again."""
    second_read: SecondReadStatus | None = None
    assignable: tuple[str, ...] = ()
    """A reader may give these of the scan's `patient_id` and `date`."""
    patient_name: str = ""
    is_sample: bool = False
    problem: str = ""
    """It says why the review cannot be read, and then nothing else here is known."""


class _StoredReviews(BaseModel):
    mamip_version: str
    entries: dict[str, ReviewEntry]


class ReviewIndex:
    """One thread at a time may change it."""

    def __init__(self, out: Path) -> None:
        self.out, self.entries = out, dict[str, ReviewEntry]()
        self._has_news = False
        self._read_progress = lru_cache(_KEPT_JOURNALS)(_read_progress)

    def versions(self, name: str) -> Versions:
        return version_of(file_of(self.out, name, FINDINGS)), version_of(file_of(self.out, name, JOURNAL))

    def refresh_only(self, names: Iterable[str]) -> None:
        for name in names:
            versions, known = self.versions(name), self.entries.get(name)
            if not versions[0]:
                self.entries.pop(name, None)
            elif not known or known.versions != versions:
                self.entries[name] = _entry(ScanFolder(self.out / name), versions, self._read_progress)
                self._has_news = True

    def load(self) -> None:
        """Begin with what an earlier process has stored."""
        with suppress(OSError, ValidationError):
            stored = _StoredReviews.model_validate_json((self.out / _STORED).read_bytes())
            if stored.mamip_version == __version__:
                self.entries = {name: entry for name, entry in stored.entries.items() if not entry.problem}

    def store(self) -> None:
        if len(self.entries) < WORTH_STORING:
            (self.out / _STORED).unlink(missing_ok=True)
        elif self._has_news:
            stored = _StoredReviews.model_construct(mamip_version=__version__, entries=self.entries)
            write_text(self.out / _STORED, stored.model_dump_json(exclude_defaults=True))
        self._has_news = False


def _read_progress(scan_folder: Path, findings_version: Version) -> ReviewProgress:
    return ReviewProgress.of(scan_folder, Findings.read(scan_folder / FINDINGS))


def _entry(
    folder: ScanFolder, versions: Versions, read_progress: Callable[[Path, Version], ReviewProgress]
) -> ReviewEntry:
    try:
        progress = read_progress(folder.path, versions[0])
        progress.journal.catch_up()
        findings = progress.findings
        return ReviewEntry(
            versions=versions,
            state=progress.state,
            readers=progress.readers,
            signer=progress.signature.name if progress.signature else "",
            is_amendment=progress.is_amendment,
            has_amended_response=_has_amended_response(folder.path),
            second_read=SecondRead(folder.path).status(),
            assignable=() if findings.is_sample else assignable(findings.source, progress.journal),
            patient_name=_patient_name(folder, findings),
            is_sample=findings.is_sample,
        )
    except (Refusal, OSError) as error:
        return ReviewEntry(versions=versions, problem=one_line(error))


def _has_amended_response(scan_folder: Path) -> bool:
    for path in scan_folder.glob(f"{FOLLOW_UP}/*/{SIGN_OFF}"):
        with suppress(Refusal):  # the comparison's page names the damage, and the scan keeps its row
            if StoredSignOff.read(path.parent).sign_off.needs_signature:
                return True
    return False


def _patient_name(folder: ScanFolder, findings: Findings) -> str:
    """Earlier releases wrote the name into the DICOM objects alone."""
    if "patient_name" in findings.source.model_fields_set or not (objects := folder.dicom_objects()):
        return findings.source.patient_name
    import pydicom

    with suppress(pydicom.errors.InvalidDicomError):
        return str(pydicom.dcmread(objects[0], specific_tags=["PatientName"]).get("PatientName", ""))
    return ""
