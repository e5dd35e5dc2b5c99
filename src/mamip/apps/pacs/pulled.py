"""Keeps the table of a pull, which says what was asked for, and what became of it."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from mamip.io.csv_files import write_csv
from mamip.plumbing.errors import InUse
from mamip.plumbing.files import write_text

TABLE = "pulled.csv"
_STORED = ".pulled.json"
Status = Literal["retrieved", "found", "skipped", "missing", "failed", "waiting"]


@dataclass(frozen=True)
class PulledStudy:
    """This is a row of pulled.csv, for a study, or a search that gave none."""

    status: Status
    patient_id: str = ""
    accession: str = ""
    date: str = ""
    folder: str = ""
    """This is the name of the study's folder, once it is retrieved."""
    images: int | None = None
    is_earlier: bool = False
    """This is true if it was not asked for itself, but is an earlier scan of a study that was."""
    line: int | None = None
    """This line of the user's table asked for it."""
    description: str = ""
    study_uid: str = ""
    message: str = ""


class PulledTable:
    """It keeps the rows of earlier pulls into the same folder. They are stored apart, since users edit the CSV file."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._rows: dict[str, list[PulledStudy]] = {}
        with suppress(FileNotFoundError, ValueError, TypeError):
            for search, rows in json.loads((out / _STORED).read_bytes()).items():
                kept = [study for row in rows if (study := PulledStudy(**row)).status == "retrieved"]
                self._rows[search] = [study for study in kept if (out / study.folder).is_dir()]

    def expect(self, search: str, row: PulledStudy) -> None:
        """Note a search that is still to come, so that a pull which is killed does not look finished."""
        self._rows[search] = [*self._rows.pop(search, []), row]

    def note(self, search: str, rows: list[PulledStudy]) -> None:
        """Replace a search's rows, but for the studies that an earlier pull has retrieved and this one has not met."""
        met = {row.study_uid for row in rows if row.status == "retrieved"}
        before = [row for row in self._rows[search] if row.status == "retrieved" and row.study_uid not in met]
        self._rows[search] = [*before, *rows]
        with suppress(InUse):  # somebody watches it in a spreadsheet, and the last write will say so
            self.write()

    def write(self) -> None:
        stored = {search: [vars(row) for row in rows] for search, rows in self._rows.items() if rows}
        write_text(self._out / _STORED, json.dumps(stored))
        columns = [field.name for field in fields(PulledStudy)]
        write_csv(self._out / TABLE, columns, (row for rows in stored.values() for row in rows), marked=True)
