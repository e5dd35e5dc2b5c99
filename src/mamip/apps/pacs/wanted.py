"""Reads the studies that a user asks to pull, from options or from the rows of a table."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mamip.apps.pacs.studies import Query
from mamip.io.cells import parse_date
from mamip.io.table import NoHeader, Table, read_table
from mamip.plumbing.errors import Refusal

_NUMBER = "(id|no|nr|num|number|nummer)"
_COLUMNS = {
    "patient ID": f"(patients?|patienten|pat|pt|subject|hospital|medicalrecord){_NUMBER}|mrn|pid|ipp",
    "patient": "patient",
    "ID": "id",
    "accession number": f"accession{_NUMBER}?|(acc|auftrags){_NUMBER}",
    "date": "(scan|study|series|exam|examination|pet|petct)?date|dateof(scan|study|exam|examination|pet)"
    "|(untersuchungs)?datum",
    "study UID": "study(instance)?uid",
}
_SLASHED_DATE = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)(?!\d)")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.I)
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'(.*)')


@dataclass(frozen=True)
class Wanted:
    """This is one search as the user wrote it. Whatever is not given is empty."""

    patient_id: str = ""
    accession: str = ""
    date: str = ""
    study_uid: str = ""
    first_date: datetime.date | None = None
    last_date: datetime.date | None = None
    line: int | None = None
    """This is its line in the table."""
    problem: str = ""
    """This says why it cannot be searched for, where only the whole table shows that."""

    def query(self) -> Query:
        if self.problem:
            raise Refusal(self.problem)
        if any(map(_ROUNDED.fullmatch, (self.patient_id, self.accession))):
            raise Refusal("the spreadsheet has rounded a long number. Format its column as text, and enter it again.")
        day = parse_date(self.date) if self.date else None
        first, last = day or self.first_date, day or self.last_date
        return Query(self.patient_id, "", self.accession, first, last, self.study_uid)


def read_wanted(path: Path) -> tuple[list[Wanted], list[str]]:
    """Give a table's rows, and the headings of its columns that are not used."""
    table = _table(path)
    patient = _patient_column(path, table)
    names_studies = patient or {"accession number", "study UID"} & table.units.keys()
    if not names_studies and any(table.ignored.values()):  # the dates alone would fetch everybody else's studies too
        raise _no_header(path)
    wanted = []
    for (line, row), day in zip(table.rows, _dates(row.get("date", "") for _, row in table.rows)):
        patient_id, accession = (_as_typed(row.get(column, "")) for column in (patient, "accession number"))
        one = Wanted(patient_id, accession, day, row.get("study UID", ""), line=line)
        if names_studies and not (one.patient_id or one.accession or one.study_uid):
            one = replace(one, problem="this row has no patient ID and no accession number.")
        wanted.append(one)
    if not wanted:
        raise Refusal(f"{path} has no rows below its headings.")
    return wanted, list(table.ignored)


def _table(path: Path) -> Table:
    """A row with two known headings is looked for first, since a title above it may be one of those words."""
    for least in (2, 1):
        try:
            return read_table(path, _COLUMNS, set(), least=least)
        except NoHeader:
            continue
    raise _no_header(path)


def _no_header(path: Path) -> Refusal:
    return Refusal(
        f'{path} has no column headed "Patient ID" or "Accession number". Write one of those above the numbers. '
        'A column "Date" may stand beside it.'
    )


def _patient_column(path: Path, table: Table) -> str:
    """Beside a column "Patient ID", one headed "Patient" or "ID" holds names or running numbers."""
    present = [column for column in ("patient ID", "patient", "ID") if column in table.units]
    if present == ["patient", "ID"]:
        raise Refusal(f'{path}: either "Patient" or "ID" could hold the IDs. Head the right column "Patient ID".')
    return next(iter(present), "")


def _as_typed(cell: str) -> str:
    """Take off the marks with which an export keeps a spreadsheet from dropping leading zeros."""
    return (match[1] or match[2] or "") if (match := _KEPT_AS_TEXT.fullmatch(cell)) else cell


def _dates(cells: Iterable[str]) -> list[str]:
    """Settle dates such as 03/04/2025 by the rest of their column, where that shows which number is the day."""
    cells = list(cells)
    slashed = [match for cell in cells if (match := _SLASHED_DATE.match(cell))]
    is_day_first, is_month_first = (any(int(match[n]) > 12 for match in slashed) for n in (1, 2))
    if is_day_first == is_month_first:
        return cells
    with_dots = r"\1.\2.\3" if is_day_first else r"\2.\1.\3"
    return [match.expand(with_dots) if (match := _SLASHED_DATE.match(cell)) else cell for cell in cells]
