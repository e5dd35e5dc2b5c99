"""The plan says which scans of an output folder are exported, whose they are, and what each is compared with."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

from mamip.domain.earlier import ScanFacts, choose_earlier
from mamip.export.patient_table import PatientTable
from mamip.export.pseudonyms import Key
from mamip.export.rows import days_between
from mamip.plumbing.errors import Refusal
from mamip.store.comparison import asked_of
from mamip.store.dependents import comparisons_of
from mamip.store.findings import Findings, Source
from mamip.store.index import IndexEntry, Row
from mamip.store.names import FINDINGS, FOLLOW_UP
from mamip.store.output import OutputFolder, identity
from mamip.store.second_reader import SecondRead, was_signed

REASONS = {
    "no_result": "It has no result: it was refused, it failed, or it is out of date.",
    "not_reviewed": "No reader has decided on all of its findings.",
    "no_patient": "It names no patient, and the table of patients has no row for it.",
    "no_date": "It has no date, and its patient has other scans.",
    "repeated": "Its images are those of another scan, which is exported.",
    "sample": "It is the simulated scan that the worklist offers to try.",
    "unreadable": "Its images or its outlines cannot be read.",
    "failed": "The work on its patient's scans failed.",
    "not_measurable": "It cannot be measured under the volume rule.",
}
"""These sentences say why a scan is left out, and name nobody."""


class LeftOut(NamedTuple):
    """This names a scan that is in no table, and gives the reason."""

    scan: str
    folder: str
    reason: str
    """The reason is a key of `REASONS`."""
    detail: str = ""
    """The detail may hold paths and names, so it stays out of the study's folder."""
    patient: str = ""
    day: int | None = None


@dataclass(frozen=True)
class PlannedScan:
    """A planned scan is one result of the output folder, before its images are read."""

    pseudonym: str
    folder: Path
    facts: ScanFacts
    """The facts have the patient and the date that the table of patients gives, and the pseudonym as their name."""
    psa: str = ""
    second_read: Path | None = None
    header_id: str = ""
    """This is the patient's ID as the scan itself has it, in lower case."""
    is_redated: bool = False
    left_out: tuple[str, str] | None = None
    """A scan that only marks a gap in its patient's course has the reason for that here, and its detail."""


@dataclass(frozen=True)
class Patient:
    """A patient has a pseudonym and some planned scans."""

    pseudonym: str
    scans: tuple[PlannedScan, ...]
    """The earliest scan comes first."""
    comparison_folders: tuple[Path, ...]
    """In these folders, a reader may have corrected the links between the scans."""
    second_comparison_folders: tuple[Path, ...] = ()

    def day_of(self, scan: PlannedScan) -> int | None:
        """Count from the first scan with a date, even if that is left out, so that no day moves once it comes in."""
        if not scan.facts.date:
            return None
        return days_between(min(other.facts.date for other in self.scans if other.facts.date), scan.facts.date)


@dataclass
class Plan:
    """A plan lists the patients to export, and the scans that are left out."""

    patients: list[Patient] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    rules: set[str] = field(default_factory=set)
    """The scans were read under these volume rules, which are given in words."""

    @property
    def scans(self) -> list[PlannedScan]:
        return [scan for patient in self.patients for scan in patient.scans if not scan.left_out]


def plan_study(
    out: Path, key: Key, table: PatientTable | None, reviewed_only: bool, second: Path | None, takes_blinded_reads: bool
) -> Plan:
    """Plan an export. `second` is another output folder with second reads. Blinded ones lie with their scans."""
    output, plan = OutputFolder(out), Plan()
    rows = output.rows()
    entries = {name: entry for name, entry in output.index.entries.items() if entry.is_result}
    if table:
        table.know_ids(row.get("patient_id", "") for row in rows)
    second_reads = _by_images(second) if second else {}
    scans, seen = [_failed(out, row, table, key) for row in rows if row["scan"] not in entries], set()
    for name, entry in sorted(entries.items(), key=lambda item: _progress(item[1]), reverse=True):
        assert entry.source and entry.row
        scan = _planned(out / name, entry.source, entry.facts(name), table, key)
        if (images := (entry.source.voxels, scan.facts.patient_id.casefold(), scan.facts.date)) in seen:
            plan.left_out.append(LeftOut(scan.pseudonym, name, "repeated"))
        elif not entry.source.path and Findings.read(out / name / FINDINGS).is_sample:
            plan.left_out.append(LeftOut(scan.pseudonym, name, "sample"))
        elif table and not scan.facts.patient_id:
            plan.left_out.append(LeftOut(scan.pseudonym, name, "no_patient"))
        elif reviewed_only and not _is_reviewed(entry):
            scans.append(replace(scan, left_out=("not_reviewed", "")))
        else:
            plan.rules.add(entry.row["volume_rule"].partition(";")[0])
            other = second_reads.get(entry.source.series_uid) or second_reads.get(entry.source.voxels)
            if takes_blinded_reads and was_signed(blinded := SecondRead(out / name).folder):
                other = blinded
            scans.append(replace(scan, second_read=other))
        seen.add(images)
    by_patient = defaultdict(list)
    for scan in scans:
        person = f"id {scan.facts.patient_id.casefold()}" if scan.facts.patient_id else f"scan {scan.folder.name}"
        by_patient[key.pseudonym("patient", person)].append(scan)
    plan.patients = [_patient(pseudonym, of_patient) for pseudonym, of_patient in sorted(by_patient.items())]
    return plan


def scan_before(scan: PlannedScan, others: list[PlannedScan]) -> PlannedScan | None:
    """Give the patient's last comparable scan, as the worklist chooses it."""
    chosen = choose_earlier(scan.facts, (other.facts for other in others)).chosen
    return next((other for other in others if other.facts is chosen), None)


def _by_images(out: Path) -> dict[str, Path]:
    """Give an output folder's results by their series and by their voxels."""
    results: dict[str, Path] = {}
    for name, entry in OutputFolder(out).index.refreshed().items():
        if entry.is_result and entry.source:
            names = filter(None, (entry.source.series_uid, entry.source.voxels))
            results |= dict.fromkeys(names, out / name)
    if not results:
        raise Refusal(f"`second_read=` takes an output folder of `mamip detect`, and {out} holds no results.")
    return results


def _is_reviewed(entry: IndexEntry) -> bool:
    return entry.row is not None and entry.row["status"] == "reviewed"


def _progress(entry: IndexEntry) -> tuple[bool, int]:
    """Rank a result by its review, since of two results of one scan, the one taken further is exported."""
    assert entry.row
    return _is_reviewed(entry), entry.row["revision"]


def _planned(folder: Path, source: Source, facts: ScanFacts, table: PatientTable | None, key: Key) -> PlannedScan:
    known_by = identity(source.origin(), source.patient_id) if source.series_uid else [folder.name]
    pseudonym, day = key.pseudonym("scan", "\0".join(known_by)), _real_date(facts.date)
    facts = replace(facts, name=pseudonym, patient_id=facts.patient_id.strip(), date=day)
    scan = PlannedScan(pseudonym, folder, facts, header_id=facts.patient_id.casefold())
    if not table or not (stated := table.row_for(folder.name, source.model_copy(update={"date": day}))):
        return scan
    facts = replace(facts, patient_id=stated.patient, date=stated.date or day)
    if stated.patient.casefold() != scan.header_id:  # an ID that only the table has outweighs the dates of birth
        facts = replace(facts, birth_date="")
    return replace(scan, facts=facts, psa=stated.psa, is_redated=bool(day) and facts.date != day)


def _failed(out: Path, row: Row, table: PatientTable | None, key: Key) -> PlannedScan:
    source = Source(path=row.get("source", ""), patient_id=row.get("patient_id", ""), date=row.get("date", ""))
    facts = ScanFacts(row["scan"], source.patient_id, source.date)
    return replace(_planned(out / row["scan"], source, facts, table, key), left_out=("no_result", row["message"]))


def _real_date(text: str) -> str:
    """An anonymiser may leave a date such as 00000000, which counts as none."""
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        return ""


def _patient(pseudonym: str, scans: list[PlannedScan]) -> Patient:
    if sum(not scan.left_out for scan in scans) > 1:
        scans = [x if x.facts.date or x.left_out else replace(x, left_out=("no_date", "")) for x in scans]
    folders = {scan.pseudonym: _comparison_folders(scan.folder) if len(scans) > 1 else [] for scan in scans}
    if len({scan.facts.birth_date for scan in scans} - {""}) > 1:
        said_to_be_one = {name for name, of_scan in folders.items() if any(asked_of(folder)[1] for folder in of_scan)}
        scans = [
            replace(scan, facts=replace(scan.facts, birth_date="")) if scan.pseudonym in said_to_be_one else scan
            for scan in scans
        ]
    scans.sort(key=lambda scan: (scan.facts.date, scan.facts.time, bool(scan.left_out), scan.pseudonym))
    second = {folder for scan in scans if scan.second_read for folder in _comparison_folders(scan.second_read)}
    first = {folder for each in folders.values() for folder in each}
    return Patient(pseudonym, tuple(scans), tuple(sorted(first)), tuple(sorted(second)))


def _comparison_folders(scan_folder: Path) -> list[Path]:
    return [*scan_folder.glob(f"{FOLLOW_UP}/*"), *comparisons_of(scan_folder)]
