"""Keeps what is known of every scan in an output folder, and reads again only the folders that have changed."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from mamip.domain.earlier import EarlierChoice, ScanFacts, choose_earlier
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import Version, version_of, write_text
from mamip.store.findings import Findings, Source
from mamip.store.folder import ScanFolder
from mamip.store.names import FINDINGS
from mamip.version import __version__

_STORED = ".index.json"
WORTH_STORING = 50
"""From so many scans on, the index is kept on disk for the next process."""
_MOST_EARLIER = 30
"""An anonymiser may give thousands of scans one ID, so only so many of the latest are looked at."""
Row = dict[str, Any]


class IndexEntry(BaseModel):
    """This is what the index knows of one scan. It holds until the folder's findings.json changes."""

    version: Version
    source: Source | None = None
    row: Row | None = None
    """This is its row of summary.csv. A folder without a result has none."""
    lesions: list[Row] = []
    covered_mm: tuple[float, float] | None = None

    @property
    def is_result(self) -> bool:
        return self.row is not None and "to_check" in self.row

    def lesion_rows(self) -> Iterator[Row]:
        return ({**(self.row or {}), **lesion} for lesion in self.lesions)

    def facts(self, name: str) -> ScanFacts:
        assert self.source and self.row
        stated = self.source.model_dump(include={"patient_id", "date", "time", "study_uid", "birth_date"})
        tracer, is_reviewed = self.source.radiotracer, self.row["status"] == "reviewed"
        return ScanFacts(name, **stated, tracer=tracer, covered_mm=self.covered_mm, is_reviewed=is_reviewed)


class _StoredIndex(BaseModel):
    mamip_version: str
    entries: dict[str, IndexEntry]


class ScanIndex:
    """Threads may share it: each refresh puts whole new tables in the place of the old."""

    def __init__(self, out: Path) -> None:
        self.out, self.entries = out, dict[str, IndexEntry]()
        self._by_patient: dict[str, list[tuple[str, str]]] = {}
        self._stored: dict[str, Version] | None = None

    def folders(self) -> Iterator[ScanFolder]:
        """Give every folder. A change that a kill has cut off is finished on the way, unless a file is held open."""
        for name in self.names():
            folder = ScanFolder(self.out / name)
            self._finish_change(folder)
            yield folder

    def refreshed(self) -> dict[str, IndexEntry]:
        """Look at every folder, and give the entries in the order of their names."""
        known = self.entries or self._loaded()
        self._take({name: entry for name in self.names() if (entry := self._current(name, known.get(name)))})
        return self.entries

    def refresh_only(self, names: Collection[str]) -> None:
        """Look at these folders alone. They may be new, changed or gone."""
        known = self.entries or self._loaded()
        found = {name: self._current(name, known.get(name)) for name in names}
        if known is not self.entries or any(entry is not known.get(name) for name, entry in found.items()):
            self._take({name: entry for name, entry in sorted((known | found).items()) if entry})

    def names(self) -> list[str]:
        """Give the names of the folders that may be scans', as they are on disk now."""
        if not self.out.is_dir():
            return []
        with os.scandir(self.out) as found:
            return sorted(entry.name for entry in found if entry.is_dir() and not entry.name.startswith("."))

    def same_patient(self, name: str) -> list[str]:
        """Give the names of the patient's dated scans, the earliest first, as of the last refresh."""
        source = self.entries[name].source if name in self.entries else None
        return [other for _, other in self._by_patient.get(patient_key(source.patient_id), [])] if source else []

    def earlier_scans(self, name: str) -> EarlierChoice:
        """Choose the scan to compare one with, as of the last refresh."""
        entries = self.entries
        if name not in entries or not entries[name].is_result or not (source := entries[name].source):
            return EarlierChoice(None, "", [])
        scans = self._by_patient.get(patient_key(source.patient_id), [])
        end = bisect_left(scans, (source.date, ""))
        latest = [other for _, other in scans[max(end - _MOST_EARLIER, 0) : end] if other in entries]
        if not latest:
            return EarlierChoice(None, "", [])
        return choose_earlier(entries[name].facts(name), (entries[other].facts(other) for other in latest))

    def store(self) -> None:
        versions = {name: entry.version for name, entry in self.entries.items()}
        if len(versions) < WORTH_STORING:
            (self.out / _STORED).unlink(missing_ok=True)
        elif versions != self._stored:
            stored = _StoredIndex.model_construct(mamip_version=__version__, entries=self.entries)
            write_text(self.out / _STORED, stored.model_dump_json(exclude_defaults=True))
        self._stored = versions

    def _loaded(self) -> dict[str, IndexEntry]:
        with suppress(OSError, ValidationError):
            stored = _StoredIndex.model_validate_json((self.out / _STORED).read_bytes())
            if stored.mamip_version == __version__:
                self._stored = {name: entry.version for name, entry in stored.entries.items()}
                return stored.entries
        return {}

    def _current(self, name: str, known: IndexEntry | None) -> IndexEntry | None:
        """Give a folder's entry, which is the known one unless its result has changed."""
        version, problem = version_of(file_of(self.out, name, FINDINGS)), ""
        if version and known and known.version == version:
            return known
        folder = ScanFolder(self.out / name)
        if not version:
            problem, version = self._finish_change(folder), folder.version
        return _entry(folder, version, problem)

    def _take(self, entries: dict[str, IndexEntry]) -> None:
        if len(entries) == len(self.entries) and all(self.entries.get(name) is entries[name] for name in entries):
            return
        by_patient = defaultdict(list)
        for name, entry in entries.items():
            if entry.source and entry.is_result and entry.source.date:
                by_patient[patient_key(entry.source.patient_id)].append((entry.source.date, name))
        self.entries, self._by_patient = entries, {key: sorted(scans) for key, scans in by_patient.items() if key}

    def _finish_change(self, folder: ScanFolder) -> str:
        """Wait for a change that is under way, or finish one that was cut off, and say what prevents that."""
        try:
            if folder.is_interrupted():
                with folder.locked():
                    pass
        except Refusal as error:
            return one_line(error)
        return ""


@lru_cache(maxsize=1 << 17)
def file_of(out: Path, scan: str, name: str) -> Path:
    """Give the path of a scan's file. It is kept, since making a path takes longer than asking for its version."""
    return out / scan / name


def patient_key(patient_id: str) -> str:
    """Give what the spellings of one patient's ID have in common."""
    return patient_id.strip().casefold()


def _entry(folder: ScanFolder, version: Version, problem: str) -> IndexEntry | None:
    row: Row = {"scan": folder.name, "source": "", "patient_id": "", "date": ""}
    try:
        findings = folder.last_findings()
    except (Refusal, OSError) as error:
        failure = {**row, "status": "failed", "message": one_line(error)}
        return IndexEntry(version=version, row=failure) if version else None
    if not findings:
        return None
    source = findings.source
    row |= {"source": "/".join(filter(None, (source.path, source.member)))}
    row |= {"patient_id": source.patient_id, "date": source.date}
    if not version:
        failure = {**row, "status": "failed", "message": problem}
        return IndexEntry(version=None, source=source, row=failure if problem else None)
    lesions = [lesion.row() for lesion in findings.lesions]
    row |= _figures(findings)
    return IndexEntry(version=version, source=source, row=row, lesions=lesions, covered_mm=findings.covered_mm)


def _figures(findings: Findings) -> Row:
    status = "reviewed" if findings.is_complete_review else "partly reviewed" if findings.has_readers_work else "done"
    warnings = " ".join(findings.warnings)
    return {
        "status": status,
        "to_check": findings.undecided,
        **findings.totals.model_dump(),
        **findings.model_dump(include={"mitnm", "volume_rule", "revision"}),
        "message": warnings,
        "warnings": warnings,
        "model": findings.model.info().describe(),
    }
