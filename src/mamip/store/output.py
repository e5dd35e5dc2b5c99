"""Gives each scan its folder in an output folder, and writes summary.csv and index.html with a row for each."""

import json
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from mamip.domain.reading import TABLE_COLUMNS
from mamip.domain.study import Origin, Study
from mamip.io.csv_files import write_csv
from mamip.plumbing.errors import InUse, Refusal
from mamip.plumbing.files import as_text, digest, make_private_folder, real, write_text
from mamip.plumbing.progress import say
from mamip.store.findings import Source
from mamip.store.folder import ScanFolder
from mamip.store.index import ScanIndex, file_of
from mamip.store.kept_study import is_same_but_for_scale, kept_study
from mamip.store.names import FOLLOW_UP, KEPT_STUDY, LOCK, REPORT
from mamip.store.state import State

SUMMARY, INDEX, LESIONS = "summary.csv", "index.html", "lesions.csv"
_COLUMNS = (
    *("scan", "source", "patient_id", "date", "status", "lesion_count", "volume_ml", "tla", "suv_max", "suv_mean"),
    *("dmax_mm", "message", "model", "mitnm", "volume_rule", "to_check", "revision"),
)
_LESION_COLUMNS = ("scan", "patient_id", "date", *TABLE_COLUMNS, "revision")
_LONGEST_NAME = 150
_SPARE_ENDING = re.compile(r"_[0-9a-f]{8}$")
"""It ends the name of a folder whose usual name was taken."""
ScanIdentity = tuple[str, ...]


def identity(origin: Origin | Source, patient_id: str) -> ScanIdentity:
    """A DICOM series is the same wherever it lies. A volume is known by its path, and one in memory by nothing."""
    if origin.series_uid:
        return patient_id, origin.study_uid, origin.series_uid
    return origin.path, origin.member


@dataclass(frozen=True)
class Destination:
    """It lists the folders that a scan may have. Which one it gets is settled only under that folder's lock."""

    out: Path
    identity: ScanIdentity
    names: tuple[str, ...]
    """They stand in the order of preference."""
    related: tuple[tuple[str, str], ...] = ()
    """These folders, each with the hash of its voxels, may be the scan's from before it was moved or corrected."""

    @property
    def name(self) -> str:
        return self.names[0]

    @contextmanager
    def claimed(self, load: Callable[[], Study]) -> Iterator[ScanFolder]:
        """Give the scan's folder, locked. Another scan's folder is neither locked nor touched."""
        for name in self._choices(load):
            folder = ScanFolder(self.out / name)
            if self._may_use(folder, load):
                with folder.locked():
                    if self._may_use(folder, load):  # another run may have taken it meanwhile
                        yield folder
                        return
        raise Refusal(f"the folder {self.out / self.names[-1]} holds another scan. Choose another output folder.")

    def _choices(self, load: Callable[[], Study]) -> Iterator[str]:
        for name, voxels in self.related:
            if voxels == load().pet.digest or load().dicom:
                yield name
        yield from self.names

    def _may_use(self, folder: ScanFolder, load: Callable[[], Study]) -> bool:
        if not (last := folder.last_findings()):
            return folder.name in self.names and not folder.path.is_file()
        if any(self.identity) and identity(last.source, last.source.patient_id) == self.identity:
            return True
        if folder.name not in dict(self.related):
            return False
        if last.source.voxels == load().pet.digest:
            return True
        kept = kept_study(folder.path / KEPT_STUDY, last)
        return kept is not None and is_same_but_for_scale(kept, load())


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.index = path, ScanIndex(path)

    def create(self) -> None:
        make_private_folder(self.path)

    def places(self, scans: Sequence[tuple[str, Origin, str]]) -> list[Destination]:
        """Give the destination of each scan of a batch. A scan is given as its name, origin and patient's ID."""
        identities = [identity(origin, patient) for _, origin, patient in scans]
        sources = {name: entry.source for name, entry in self.index.refreshed().items() if entry.source}
        folder_of = {identity(source, source.patient_id): name for name, source in sources.items()}
        folder_of.pop(("", ""), None)
        in_batch = set(map(folder_of.get, identities))
        others = {name: source for name, source in sources.items() if name not in in_batch}
        has_volumes = any(not origin.series_uid for _, origin, _ in scans)
        moved = tuple((name, source.voxels) for name, source in others.items() if has_volumes and _is_gone(source))
        by_name = defaultdict(list)
        for name, source in others.items():
            by_name[_SPARE_ENDING.sub("", name).casefold()].append((name, source.voxels))
        names = [_folder_name(name) for name, *_ in scans]
        counts, taken = Counter(name.casefold() for name in names), {name.casefold() for name in self.index.entries}
        destinations = []
        for name, scan, (_, origin, _) in zip(names, identities, scans):
            if scan in folder_of:
                destinations.append(Destination(self.path, scan, (folder_of[scan],)))
                continue
            spare = f"{name}_{digest(scan if any(scan) else uuid.uuid4())[:8]}"
            is_alone = counts[name.casefold()] == 1
            related = (*(by_name[name.casefold()] if is_alone else ()), *(() if origin.series_uid else moved))
            choices = (name, spare) if is_alone and name.casefold() not in taken else (spare,)
            destinations.append(Destination(self.path, scan, choices, related))
        return destinations

    def record_failure(self, name: str, **row: str) -> None:
        write_text(self._failure(name), json.dumps({"scan": name, **row}))

    def clear_failure(self, name: str) -> None:
        self._failure(name).unlink(missing_ok=True)

    def clear_failures_below(self, roots: list[Path]) -> None:
        """Forget the failures of inputs that are about to be read again, or that are gone."""
        for name, row in self.failures().items():
            source = Path(row["root"])
            if not source.exists() or any(source.is_relative_to(as_text(real(root))) for root in roots):
                self.clear_failure(name)

    def write_summary(self) -> list[str]:
        """Write the tables from what is on disk, so that they hold the scans of earlier and concurrent runs too.

        One that another program holds open stays as it is and stops nothing else. The sentences say which.
        """
        from mamip.report.pages import write_page  # `detect` imports Jinja while the networks run

        problems = []
        with FileLock(self.path / LOCK):
            rows = self.rows()
            lesions = (lesion for entry in self.index.entries.values() for lesion in entry.lesion_rows())
            for write in (
                partial(write_csv, self.path / SUMMARY, _COLUMNS, rows),
                partial(write_csv, self.path / LESIONS, _LESION_COLUMNS, lesions),
                partial(write_page, INDEX, self.path / INDEX, rows=rows, compared=self._compared),
            ):
                try:
                    write()
                except InUse as error:
                    problems.append(f"{error} Until then it is out of date.")
                    say(problems[-1], "yellow")
            self.index.store()
        return problems

    def rows(self) -> list[dict[str, Any]]:
        """Give a row for each scan, the failures first."""
        results = {name: entry.row for name, entry in self.index.refreshed().items() if entry.row}
        rows = []
        for name, failure in self.failures().items():
            if name in results:
                stays = f"This is an earlier result. The last run {failure['status']}: {failure['message']}"
                results[name] = {**results[name], "message": f"{stays} {results[name]['message']}".strip()}
            else:
                rows.append(failure)
        return [*rows, *results.values()]

    def follow_up(self, later: str, earlier: str) -> Path:
        """Give the folder in which the worklist and the node compare two scans."""
        return self.path / later / FOLLOW_UP / earlier

    def _compared(self, name: str) -> list[dict[str, str]]:
        """Give the earlier scans that a scan has a comparison with."""
        if not file_of(self.path, name, FOLLOW_UP).exists():
            return []
        scans = (earlier.scan for earlier in self.index.earlier_scans(name).earlier)
        return [{"name": x.name, "date": x.date} for x in scans if (self.follow_up(name, x.name) / REPORT).exists()]

    def results(self) -> list[State]:
        """Give the finished scans in it. If it is one scan's folder, give that scan."""
        if only := ScanFolder(real(self.path)).current():
            return [only]
        return [state for folder in self.index.folders() if (state := folder.current())]

    def failures(self) -> dict[str, dict[str, Any]]:
        """Give the row of each input whose last run gave no result, by the name that its folder has or would have."""
        rows = []
        for path in sorted(self.path.glob(".failed-*.json")):
            with suppress(FileNotFoundError):  # another run has just cleared it
                rows.append(json.loads(path.read_bytes()))
        return {row["scan"]: row for row in rows}

    def _failure(self, name: str) -> Path:
        return self.path / f".failed-{name}.json"


def _is_gone(source: Source) -> bool:
    return not source.series_uid and not (source.path and Path(source.path).exists())


def _folder_name(name: str) -> str:
    """Change a name so that every file system takes it."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "scan"
    if re.fullmatch(rf"con|prn|aux|nul|com\d|lpt\d|{SUMMARY}|{INDEX}|{LESIONS}", name, re.I):
        name += "_"
    return name if len(name.encode()) <= _LONGEST_NAME else f"{name[-40:]}_{digest(name)[:8]}"
