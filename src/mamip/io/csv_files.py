"""Writes CSV files that a spreadsheet shows as they are."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mamip.plumbing.files import write_text


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        # An apostrophe keeps a formula as text: at the start, and where another locale would start a cell.
        return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", value)
    return value


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], marked: bool = False) -> str:
    """Give a table as CSV. A `marked` one begins with a byte-order mark, without which Excel misreads accents."""
    text = io.StringIO()
    text.write("\ufeff" if marked else "")
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], marked: bool = False) -> None:
    write_text(path, csv_text(columns, rows, marked))
