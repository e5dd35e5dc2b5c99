"""Keeps the patient's ID and the date that a reader gave to a scan whose files lack them.

They stand in findings.json like any others. The journal tells them from those that the files state.
"""

from dataclasses import replace

from mamip.domain.study import Study
from mamip.store.findings import Findings, Source
from mamip.store.folder import ScanFolder
from mamip.store.journal import Journal
from mamip.store.kept_study import is_same_but_for_scale, kept_study
from mamip.store.names import JOURNAL, KEPT_STUDY


def assigned_facts(source: Source, journal: Journal) -> dict[str, str]:
    """Give those of a result's `patient_id` and `date` that come from a reader."""
    given = (fact for entry in journal.entries if entry.kind == "assigned" for fact in (entry.edit or {}).items())
    return {name: value for name, value in given if getattr(source, name) == value}


def assignable(source: Source, journal: Journal) -> tuple[str, ...]:
    """Name what a reader may give or correct. Files without an ID have been anonymised, and so may their date."""
    assigned = assigned_facts(source, journal)
    if not source.patient_id.strip() or "patient_id" in assigned:
        return "patient_id", "date"
    return ("date",) if not source.date or "date" in assigned else ()


def with_assigned(study: Study, folder: ScanFolder) -> Study:
    """Give a scan that is read again what a reader had assigned to it, unless its files now state that themselves."""
    journal = Journal(folder.path / JOURNAL)
    if not journal.latest("assigned") or not (last := folder.last_findings()):
        return study
    facts = assigned_facts(last.source, journal)
    if study.patient_id.strip():
        facts = {"date": facts["date"]} if "date" in facts and not study.date else {}
    return replace(study, **facts) if facts and _is_same_scan(study, folder, last) else study  # type: ignore[arg-type]


def _is_same_scan(study: Study, folder: ScanFolder, last: Findings) -> bool:
    """A volume file may have been replaced by another patient's of the same name."""
    if last.source.series_uid or study.pet.digest == last.source.voxels:
        return study.origin.series_uid == last.source.series_uid
    kept = kept_study(folder.path / KEPT_STUDY, last)
    return kept is not None and is_same_but_for_scale(kept, study)
