"""Reads a spreadsheet of weights, doses and times, and matches its rows to scans by patient and date."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mamip.io.cells import parse_date, parse_number
from mamip.io.inputs import Input
from mamip.io.overrides import OPTIONS, Overrides
from mamip.io.table import Table, read_table, words
from mamip.plumbing.errors import Refusal, spelled, spelling

_COLUMNS = {
    "patient": "patient(id)?|id|mrn|scan",
    "date": "(scan|study|series)?date",
    "weight": "(patients?|pat|body)?(weight|wt|wgt)|bw",
    "height": "(patients?|pat|body)?(height|size|ht)",
    "sex": "(patients?)?sex|gender",
    "dose": "(injected|inj|administered|total|net)?(dose|activity)",
    "injection_time": "(injection|injected|inj|administration)(date)?(time|at)|injection"
    "|timeof(injection|inj|administration)",
    "half_life": "halflife|t12",
    "suv_factor": "suvfactor",
    "cropped": "cropped",
    "tracer": "(radio|pet)?(tracer|ligand|pharmaceutical|pharmakon)(name)?",
}
_UNITS: dict[str, dict[str, float]] = {
    "weight": {"kg": 1, "g": 0.001, "lb": 0.45359237, "lbs": 0.45359237},
    "height": {"cm": 1, "m": 100, "in": 2.54, "inches": 2.54},
    "dose": {"bq": 1, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9, "mci": 3.7e7},
    "half_life": {"s": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600, "hours": 3600},
}
_NOTHING = {"", "na", "nan", "null", "none", "unknown"}
_ANSWERS = {**dict.fromkeys(("yes", "y", "true", "1", "x"), True), **dict.fromkeys(("no", "n", "false", "0"), False)}
_LIKE_A_FIGURE = re.compile(
    r"weight|height|dos[ei]|activit|inj|half.?life|residual|\b(wt|ht|kg|lbs?|cm|[kmg]?bq|mci)\b", re.I
)
_OTHER_NUMBERS = re.compile(r"\b(age|psa|gleason|isup|glucose|no|nr|number|id|series|slices|uptake|min)\b|#", re.I)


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
        for column, cells in table.ignored.items():
            if _may_be_a_figure(column, cells, table.units):  # applying the rest of its rows would give a wrong SUV
                known = ", ".join(name.replace("_", " ") for name in _COLUMNS)
                raise Refusal(
                    f"{path}: the column {column!r} is not understood. Remove it, or name it one of: {known}."
                )
        self.ignored = list(table.ignored)
        self._rows: dict[str, list[_Row]] = defaultdict(list)
        for line, row in table.rows:
            try:
                if "patient" not in row:
                    raise Refusal("the patient is missing.")
                day = parse_date(row["date"]).isoformat() if "date" in row else ""
                self._rows[_loosely(row["patient"])].append(_Row(line, row["patient"], day, _overrides(row, table)))
            except Refusal as error:
                with spelling(lambda name, _: f"the {name.replace('_', ' ')}"):
                    raise Refusal(f"{path}, line {line}: {spelled(str(error))}") from None
        self._used: set[int] = set()

    def lookup(self, patient: str, date: str, batch: dict[str, set[tuple[str, str]]], dated: bool = False) -> Overrides:
        """Give the row for one scan.

        `batch` is what `index` made of all the scans of the run. `dated` rows need a date.
        """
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
        if chosen[0].date != date and (dated or sum(name == patient for name, _ in scans) > 1):
            raise self._refusal(chosen[0], "this patient may have scans on several dates. Give the row a date.")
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


def _overrides(row: dict[str, str], table: Table) -> Overrides:
    values: dict[str, Any] = {name: row[name] for name in OPTIONS if words(row.get(name, "")) not in _NOTHING}
    for name in values.keys() - {"sex", "injection_time", "cropped", "tracer"}:
        values[name] = _quantity(name, values[name], table.units[name], table.separator != ";")
    if "cropped" in values:
        if words(values["cropped"]) not in _ANSWERS:
            raise Refusal(f"cropped must be yes or no, not {values['cropped']!r}.")
        values["cropped"] = _ANSWERS[words(values["cropped"])]
    return Overrides(**values)


def _may_be_a_figure(heading: str, cells: list[str], known: Collection[str]) -> bool:
    """Tell whether a column that is not known may hold a weight, a dose or an injection time, in whatever language."""
    heading = heading.replace("_", " ")
    if _LIKE_A_FIGURE.search(heading):
        return bool(cells)
    if cells and all(re.search(r"\d:\d\d", cell) and not cell.endswith("00:00:00") for cell in cells):
        return "injection_time" not in known and not re.search("scan|acq|series|study|birth", heading, re.I)
    if not cells or _OTHER_NUMBERS.search(heading) or not all(re.fullmatch(r"\d+([.,]\d+)?", cell) for cell in cells):
        return False
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    ranges = {"weight": (35, 200), "dose": (50, 600)}
    return any(
        name not in known and low <= min(numbers) and max(numbers) <= high for name, (low, high) in ranges.items()
    )


def _loosely(patient: str) -> str:
    return patient.casefold().lstrip("0")


def _quantity(name: str, text: str, unit: str, dot_is_decimal: bool) -> float:
    """Give a number in the column's unit, or in the unit written after it."""
    known = _UNITS.get(name, {})
    for written in sorted(known, key=len, reverse=True):
        if text.lower().endswith(written):
            text, unit = text[: -len(written)], written
            break
    if unit and unit not in known:
        raise Refusal(f"{unit!r} is not a unit of {name.replace('_', ' ')}.")
    return parse_number(text, dot_is_decimal) * known.get(unit, 1)


def with_sheet(inputs: list[Input], path: Path) -> tuple[list[tuple[Input, Overrides]], list[str]]:
    """Pair each input with its row of the spreadsheet, and note what was not used. A volume file goes by its name."""
    sheet = PatientSheet(path)
    keys = [(item.patient_id if item.series else item.name, item.date) for item in inputs]
    batch = sheet.index(keys)
    matched = []
    for item, key in zip(inputs, keys):
        try:
            matched.append((item, sheet.lookup(*key, batch)))
        except Refusal as error:
            matched.append((replace(item, refusal=item.refusal or str(error)), Overrides()))
    notes = [f"{path}: these columns are not used: {', '.join(sheet.ignored)}."] if sheet.ignored else []
    if lines := sheet.unused_lines():
        notes.append(f"{path}: no scan has the patient and date of line {', '.join(map(str, lines))}.")
    return matched, notes
