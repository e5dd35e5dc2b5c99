"""This module makes one patient's rows of every table. That work is shared among processes, and cached."""

from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mamip.domain.comparison import Comparison
from mamip.domain.course import Step, burden_ml, nadir
from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.reading import Reading
from mamip.export.agreement import paired_rows
from mamip.export.images import write_images
from mamip.export.plan import LeftOut, Patient, PlannedScan, scan_before
from mamip.export.pseudonyms import Key
from mamip.export.radiomics import lesion_features
from mamip.export.reads import NotMeasurable, Read, Rules
from mamip.export.rows import Row, days_between, lesion_cells, response_cells, scan_cells
from mamip.export.tracks import Linked, set_tracks
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import digest, version_of
from mamip.store.export_cache import ExportCache
from mamip.store.first_answer import first_reading
from mamip.store.folder import ScanFolder
from mamip.store.journal import Journal, changes_anything
from mamip.store.names import FINDINGS, JOURNAL, KEPT_STUDY, LINKS
from mamip.store.review_state import UnsavedEdits
from mamip.store.second_read import blinded_reading
from mamip.store.second_reader import is_second_read

Tables = dict[str, list[Row]]
"""The rows are listed by the name of their table."""


@dataclass(frozen=True)
class Job:
    """A job holds the options of one export. Calling it makes a patient's rows."""

    out: Path
    key: Key
    rules: Rules
    first_answer: bool = False
    radiomics: bool = False
    images_in: Path | None = None

    def kept_tables(self, patient: Patient) -> Tables | None:
        """Give the patient's rows of an earlier export, if nothing that they rest on has changed since."""
        tables = ExportCache(self.out).rows(self._name(patient), self._stamp(patient))
        if tables and self.images_in:
            written = (item for row in tables.get("cohort", []) for item in row["versions"].items())
            return tables if all(version_of(self.images_in / file) == tuple(then) for file, then in written) else None
        return tables

    def __call__(self, patient: Patient) -> tuple[str, Tables]:
        stamp = self._stamp(patient)
        try:
            tables = _PatientTables(self, patient).made()
        except Refusal as error:  # a damaged journal or links file stops no other patient
            return failed(patient, one_line(error))
        if not any(row["reason"] == "unreadable" for row in tables.get("left_out", [])):  # its images may come back
            ExportCache(self.out).keep_rows(self._name(patient), stamp, tables)
        return patient.pseudonym, tables

    def _name(self, patient: Patient) -> str:
        has_second_read = any(scan.second_read for scan in patient.scans)
        options = self.rules, self.first_answer, self.radiomics, bool(self.images_in), has_second_read
        return f"{patient.pseudonym}.{digest(options)}"

    def _stamp(self, patient: Patient) -> str:
        scans = [folder for scan in patient.scans for folder in (scan.folder, scan.second_read) if folder]
        comparisons = (*patient.comparison_folders, *patient.second_comparison_folders)
        files = [folder / name for folder in scans for name in (FINDINGS, JOURNAL, KEPT_STUDY)]
        files += [folder / name for folder in comparisons for name in (LINKS, JOURNAL)]
        return digest(patient, *map(version_of, files))


class _PatientTables:
    """This class goes through one patient's scans in order, and collects their rows."""

    def __init__(self, job: Job, patient: Patient) -> None:
        self.job, self.patient = job, patient
        cache = ExportCache(job.out)
        self.read = Read(lambda scan: ScanFolder(scan.folder).reading(), job.rules, patient.comparison_folders, cache)
        # Under the default, the second read keeps the outlines that it has, by whatever rule they were made.
        rules = replace(job.rules, tables=None) if job.rules.tables == DEFAULT_RULE else job.rules
        self.second = Read(self._second_reading, rules, patient.second_comparison_folders, cache)
        self.tables: Tables = defaultdict(list)
        self.done: list[PlannedScan] = []
        self.missing: list[PlannedScan] = []
        self.lesions: dict[PlannedScan, dict[int, Row]] = {}
        self.leading_up: dict[PlannedScan, list[PlannedScan]] = {}
        """This lists for each scan the comparable scans from the baseline to the one before."""
        self.steps: dict[PlannedScan, Step] = {}
        self.burdens_ml: dict[PlannedScan, float] = {}

    def made(self) -> Tables:
        with closing(self.read), closing(self.second):
            for scan in self.patient.scans:
                if left_out := scan.left_out or self._why_not_read(scan):
                    self.missing.append(scan)
                    self.tables["left_out"].append(_left_out_row(self.patient, scan, *left_out))
                else:
                    self._add(scan)
        self.tables["unsaved_links"] = [
            {"folder": str(out)} for out in self.patient.comparison_folders if _has_unsaved_links(out)
        ]
        return dict(self.tables)

    def _why_not_read(self, scan: PlannedScan) -> tuple[str, str] | None:
        try:
            self.read[scan]
        except (Refusal, OSError) as error:
            return "not_measurable" if isinstance(error, NotMeasurable) else "unreadable", one_line(error)
        return None

    def _add(self, scan: PlannedScan) -> None:
        measured, job = self.read[scan], self.job
        reading, before = measured.in_tables, scan_before(scan, self.done)
        self.done.append(scan)
        self.leading_up[scan] = [*self.leading_up[before], before] if before else []
        day = self.patient.day_of(scan) or 0
        ids = {"patient": self.patient.pseudonym, "scan": scan.pseudonym, "day": day, "volume_rule": job.rules.tables}
        saved = Journal(scan.folder / JOURNAL).latest("saved")
        facts = {"visit": len(self.done), "folder": scan.folder.name, "unsaved_edits": UnsavedEdits()(scan.folder)}
        facts["default_rule"] = measured.as_read.default_rule_words
        self.tables["scans"].append(scan_cells(reading, job.key, scan.psa, saved.author if saved else "") | ids | facts)
        self.lesions[scan] = {lesion.id: lesion_cells(reading, lesion) | ids for lesion in reading.lesions}
        self.tables["lesions"] += self.lesions[scan].values()
        response = self._with_gaps(scan, self._follow(scan))
        if len(self.done) > 1 or day:
            self.tables["responses"].append(ids | response | {"volume_rule": job.rules.responses})
        if job.first_answer or scan.second_read:
            self._add_agreement(scan, before, ids, response.get("recip"))
        if job.radiomics:
            self.tables["radiomics"] += [ids | {"lesion": x.id} | lesion_features(x) for x in reading.lesions]
        if job.images_in and reading.reviewed:
            self.tables["cohort"].append(write_images(reading, job.images_in, self.patient.pseudonym, scan.pseudonym))

    def _follow(self, scan: PlannedScan) -> Row:
        """Give a scan's responses, and its lesions their tracks."""
        leading_up, lesions = self.leading_up[scan], self.lesions[scan]
        if not leading_up:
            set_tracks(scan.pseudonym, lesions, None, [])
            return dict.fromkeys(("withheld", "withheld_baseline", "withheld_nadir"), "no_comparable_scan")
        before = leading_up[-1]
        with suppress(Refusal):
            self.burdens_ml[before] = burden_ml(self.read[before].for_response.measured)
        lowest = leading_up[nadir([self.burdens_ml.get(earlier, float("inf")) for earlier in leading_up])]
        against = {"": before, "_nadir": lowest, "_baseline": leading_up[0]}
        comparisons = {earlier: self._compared(earlier, scan) for earlier in dict.fromkeys(against.values())}
        linked = {earlier: Linked(self.lesions[earlier], _links(x)) for earlier, x in comparisons.items()}
        set_tracks(scan.pseudonym, lesions, linked.pop(before), list(linked.values()))
        for match in last.matches if (last := comparisons[before]) else []:
            for number in match.later:
                lesions[number]["change"] = match.change
        row: Row = {}
        for suffix, earlier in against.items():
            cells: Row = response_cells(x) if (x := comparisons[earlier]) else {"withheld": "not_registered"}
            if earlier.header_id != scan.header_id and earlier.header_id and scan.header_id:
                cells["cautions"] = f"{cells.get('cautions', '')} said_to_be_one_patient".strip()
            cells["days_between"] = days_between(earlier.facts.date, scan.facts.date)
            row |= {f"{name}{suffix}": value for name, value in cells.items()}
            row[f"{suffix.lstrip('_') or 'previous'}_scan"] = earlier.pseudonym
        return row

    def _with_gaps(self, scan: PlannedScan, response: Row) -> Row:
        """Withhold the responses whose reference may be a scan that is left out. An undated one gives a caution."""
        exported = {other.facts.date for other in self.done}
        gaps = [x.facts.date for x in self.missing if x.facts.date not in exported and scan_before(scan, [x])]
        leading_up = self.leading_up[scan]
        unknown = ["_nadir"] if gaps else []
        if gaps and (not leading_up or min(gaps) < leading_up[0].facts.date):
            unknown.append("_baseline")
        if gaps and not leading_up:
            unknown.append("")
        for suffix in unknown:
            response = {name: value for name, value in response.items() if not suffix or suffix[1:] not in name}
            response[f"withheld{suffix}"] = "scan_left_out"
        if leading_up and (
            max(gaps, default="") > leading_up[-1].facts.date or any(not x.facts.date for x in self.missing)
        ):
            response["cautions"] = f"{response.get('cautions', '')} scan_left_out".strip()
        return response

    def _compared(self, earlier: PlannedScan, scan: PlannedScan) -> Comparison | None:
        """Compare with the scan before first, since the farther comparisons go by way of that one."""
        leading_up = self.leading_up[scan]
        on_the_way = [*leading_up[leading_up.index(earlier) + 1 :], scan]
        steps = [self.steps[x] for x in on_the_way] if all(x in self.steps for x in on_the_way) else []
        try:
            comparison = self.read.compare(earlier, scan, steps)
        except Refusal:
            return None
        if earlier is leading_up[-1]:
            self.steps[scan] = Step.of(comparison)
        return comparison

    def _second_reading(self, scan: PlannedScan) -> Reading:
        first = self.read[scan].as_read
        if scan.second_read and is_second_read(scan.second_read):
            return blinded_reading(scan.second_read, first.study)
        if scan.second_read:
            second = ScanFolder(scan.second_read).reading()
            if second.study.grid.matches(first.study.grid):
                return second
        elif self.job.first_answer and first.reviewed and (answer := first_reading(scan.folder, first)):
            return answer
        raise Refusal("the scan has no second read.")

    def _add_agreement(self, scan: PlannedScan, before: PlannedScan | None, ids: Row, recip: str | None) -> None:
        try:
            of_scan, of_lesions = paired_rows(self.read[scan].in_tables, self.second[scan].in_tables)
        except Refusal:
            return
        if before:
            with suppress(Refusal):
                of_scan |= {"recip_first": recip, "recip_second": self.second.compare(before, scan).recip}
        self.tables["agreement_scans"].append(ids | of_scan)
        self.tables["agreement_lesions"] += [ids | row for row in of_lesions]


def failed(patient: Patient, reason: str) -> tuple[str, Tables]:
    return patient.pseudonym, {"left_out": [_left_out_row(patient, scan, "failed", reason) for scan in patient.scans]}


def _left_out_row(patient: Patient, scan: PlannedScan, reason: str, detail: str) -> Row:
    return LeftOut(scan.pseudonym, scan.folder.name, reason, detail, patient.pseudonym, patient.day_of(scan))._asdict()


def _links(comparison: Comparison | None) -> list[tuple[int, int]]:
    """Give a comparison's links, without those that name a lesion which has been rejected since."""
    if not comparison:
        return []
    earlier, later = ({lesion.id for lesion in x.lesions} for x in (comparison.earlier, comparison.later))
    return [(first, second) for first, second in comparison.links if first in earlier and second in later]


def _has_unsaved_links(comparison_folder: Path) -> bool:
    journal = Journal(comparison_folder / JOURNAL)
    saved = journal.latest("saved")
    return changes_anything(journal.changes_after(saved.number if saved else 0))
