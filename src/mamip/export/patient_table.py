"""The table of patients says whose each scan is and when it was taken, and may give its PSA."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mamip.export.free_text import psa_in
from mamip.io.cells import parse_date
from mamip.io.table import read_table, words
from mamip.io.volume import stem
from mamip.plumbing.errors import Refusal
from mamip.store.findings import Source

_COLUMNS = {
    "scan": "(scan|image|pet|volume|result)?(file|path|folder)(name)?|(scan|image|volume)(name|id)?|name|source",
    "patient": "(patient|subject)(id)?|id|mrn",
    "date": "(scan|study|series)?date",
    "psa": "psa",
}


@dataclass(frozen=True)
class Stated:
    """This is what one row says of a scan. What the row leaves empty stays as the scan has it."""

    patient: str = ""
    date: str = ""
    psa: str = ""


class PatientTable:
    """This table finds a scan's row by its result's folder or its file, or else by its patient and date."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = read_table(path, _COLUMNS, {"patient"}, "ngml|ugl|μgl")
        self._rows: dict[tuple[str, ...], dict[int, Stated]] = defaultdict(dict)
        self._ids_like: dict[str, set[str]] = defaultdict(set)
        """The headers' IDs are listed by what a spreadsheet makes of them, which is without leading zeros."""
        self._scans_of_line: dict[int, list[str]] = {}
        for line, row in table.rows:
            try:
                stated = _stated(row)
            except Refusal as error:
                raise Refusal(f"{path}, line {line}: {error}") from None
            named = ("file", *_parts(row["scan"])) if "scan" in row else ("day", stated.patient.casefold(), stated.date)
            self._rows[named][line] = stated
            self._scans_of_line[line] = []

    def know_ids(self, header_ids: Iterable[str]) -> None:
        """Take the patient IDs of all the scans' headers, which the rows are checked against."""
        for header_id in filter(None, (text.strip().casefold() for text in header_ids)):
            self._ids_like[header_id.lstrip("0")].add(header_id)

    def row_for(self, folder: str, source: Source) -> Stated | None:
        parts = _parts(f"{source.path}/{source.member}")
        names = [(folder.casefold(),), *(parts[start:] for start in range(len(parts)))]
        rows = next((self._rows[key] for name in names if (key := ("file", *name)) in self._rows), None)
        if rows:
            self._check_one_scan(min(rows), folder)
        else:
            rows = self._rows.get(("day", source.patient_id.strip().casefold(), source.date), {})
        if len(set(rows.values())) > 1:
            raise Refusal(f"{self.path}: lines {min(rows)} and {max(rows)} say different things of one scan. Keep one.")
        for line, stated in rows.items():
            if problem := self._contradiction(stated, source):
                raise Refusal(
                    f"{self.path}, line {line}: {problem} Correct the row. "
                    "To overrule the headers, give all of that patient's scans an ID that no header has."
                )
            self._scans_of_line[line].append(folder)
        return next(iter(rows.values()), None)

    def unused_lines(self) -> list[int]:
        return [line for line, scans in self._scans_of_line.items() if not scans]

    def _contradiction(self, stated: Stated, source: Source) -> str:
        """Say how a row contradicts its scan's header. A slip must not move a scan to another patient or date."""
        named, in_header = stated.patient.casefold(), source.patient_id.strip().casefold()
        alike = self._ids_like.get(named.lstrip("0"), set())
        if named == in_header:
            differs = stated.date and source.date and stated.date != source.date
            return f"the scan's header dates it {source.date}." if differs else ""
        if alike - {named}:
            return "the patient differs from a header's ID by leading zeros alone, which spreadsheets drop."
        return "the scan's header has another ID, and this one is another patient's." if alike and in_header else ""

    def _check_one_scan(self, line: int, folder: str) -> None:
        if others := self._scans_of_line[line]:
            raise Refusal(
                f"{self.path}, line {line}: that name fits both {others[0]} and {folder}. Name the result's folder."
            )


def _stated(row: dict[str, str]) -> Stated:
    if "patient" not in row:
        raise Refusal("the patient is missing.")
    psa = "" if words(row.get("psa", "")) in ("", "na", "nan", "unknown") else row["psa"]
    if psa and not psa_in(psa):
        raise Refusal(f"the PSA {psa!r} is not one figure in ng/mL, or could be read two ways. Write it as 4.25.")
    return Stated(row["patient"], parse_date(row["date"]).isoformat() if "date" in row else "", psa)


def _parts(path: str) -> tuple[str, ...]:
    """Split a path as any system writes it, and drop the file's ending."""
    parts = [part for part in PureWindowsPath(path.casefold()).parts if part.strip("\\.")]
    return (*parts[:-1], stem(parts[-1])) if parts else ()
