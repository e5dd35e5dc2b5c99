"""A spreadsheet of weights, doses and times, matched to scans by patient and date."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mamip.io.cells import parse_date, parse_number
from mamip.io.overrides import NAMES, Overrides
from mamip.io.table import read_table, words
from mamip.plumbing.errors import Refusal

_COLUMNS = {
    "patient": "patient(id)?|id|mrn|scan",
    "date": "(scan|study|series)?date",
    "weight": "(patient|body)?weight",
    "height": "(patient)?(height|size)",
    "sex": "(patient)?sex|gender",
    "dose": "(injected|total)?(dose|activity)",
    "injection_time": "injection(date)?(time)?|timeofinjection",
    "half_life": "halflife",
    "suv_factor": "suvfactor",
}
_UNITS: dict[str, dict[str, float]] = {
    "weight": {"kg": 1, "g": 0.001, "lb": 0.45359237, "lbs": 0.45359237},
    "height": {"cm": 1, "m": 100, "in": 2.54, "inches": 2.54},
    "dose": {"bq": 1, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9, "mci": 3.7e7},
    "half_life": {"s": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600, "hours": 3600},
}
_NOTHING = {"", "na", "nan", "null", "none", "unknown"}


@dataclass(frozen=True)
class _Row:
    line: int
    patient: str
    date: str
    overrides: Overrides


class PatientSheet:
    def __init__(self, path: Path) -> None:
        self.path = path
        units = "|".join(unit for known in _UNITS.values() for unit in known)
        table = read_table(path, _COLUMNS, {"patient"}, units)
        for column in table.ignored:
            if words(column).startswith(("weight", "height", "dose", "injection", "halflife")):
                raise Refusal(f"{path}: the column {column!r} is not understood. Name it as in docs/inputs.md.")
        self.ignored = table.ignored
        self._rows: dict[str, list[_Row]] = defaultdict(list)
        for line, cells in table.rows:
            try:
                values: dict[str, Any] = {
                    name: cells[name] for name in NAMES if words(cells.get(name, "")) not in _NOTHING
                }
                for name in values.keys() - {"sex", "injection_time"}:
                    values[name] = _quantity(name, values[name], table.units[name], table.separator != ";")
                if "patient" not in cells:
                    raise Refusal("the patient is missing.")
                day = parse_date(cells["date"]).isoformat() if "date" in cells else ""
                self._rows[_loosely(cells["patient"])].append(_Row(line, cells["patient"], day, Overrides(**values)))
            except Refusal as error:
                raise Refusal(f"{path}, line {line}: {error}") from None
        self._used: set[int] = set()

    def lookup(self, patient: str, date: str, batch: dict[str, set[tuple[str, str]]]) -> Overrides:
        """The row for one scan. `batch` is what `index` made of all the scans of the run."""
        rows, scans = self._rows.get(_loosely(patient), []), batch[_loosely(patient)]
        if len({name for name, _ in scans}) > 1:
            rows = [row for row in rows if row.patient == patient]
        elif unsure := [row for row in rows if row.patient.casefold() != patient.casefold()]:
            raise self._refusal(
                unsure[0], "the ID differs from this scan's by leading zeros. Type it exactly, as text."
            )
        chosen = [row for row in rows if row.date == date] or [row for row in rows if not row.date]
        if not chosen:
            return Overrides()
        if chosen[0].date != date and sum(name == patient for name, _ in scans) > 1:
            raise self._refusal(chosen[0], "this patient has scans on several dates. Give the row a date.")
        if differing := [row for row in chosen if row.overrides != chosen[0].overrides]:
            raise self._refusal(differing[0], f"it contradicts line {chosen[0].line}. Keep one of them.")
        self._used.update(row.line for row in chosen)
        return chosen[0].overrides

    @staticmethod
    def index(scans: list[tuple[str, str]]) -> dict[str, set[tuple[str, str]]]:
        """Group (patient, date) pairs whose IDs a spreadsheet might confuse."""
        batch = defaultdict(set)
        for patient, date in scans:
            batch[_loosely(patient)].add((patient, date))
        return batch

    def unused_lines(self) -> list[int]:
        return sorted(row.line for rows in self._rows.values() for row in rows if row.line not in self._used)

    def _refusal(self, row: _Row, reason: str) -> Refusal:
        return Refusal(f"{self.path}, line {row.line}: {reason}")


def _loosely(patient: str) -> str:
    return patient.casefold().lstrip("0")


def _quantity(name: str, text: str, unit: str, dot_is_decimal: bool) -> float:
    """A number in the column's unit, or in the unit written after it."""
    known = _UNITS.get(name, {})
    for written in sorted(known, key=len, reverse=True):
        if text.lower().endswith(written):
            text, unit = text[: -len(written)], written
            break
    if unit and unit not in known:
        raise Refusal(f"{unit!r} is not a unit of {name.replace('_', ' ')}.")
    return parse_number(text, dot_is_decimal) * known.get(unit, 1)
