"""This module writes a study's tables as the sheets of one Excel workbook."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import get_column_letter

from mamip.export.rows import Row
from mamip.plumbing.files import replacing

_WIDTHS = 14, 100
"""A column is at least the first and at most the second number of characters wide."""


def write_workbook(path: Path, tables: Mapping[str, Sequence[Row]], columns: Mapping[str, Sequence[str]]) -> None:
    book = Workbook(write_only=True)
    for name, rows in tables.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for number, column in enumerate(columns[name], 1):
            is_prose = column in ("definition", "explanation", "meaning")
            width = _WIDTHS[1] if is_prose else max(len(column) + 2, _WIDTHS[0])
            sheet.column_dimensions[get_column_letter(number)].width = width
        sheet.append(columns[name])
        for row in rows:
            sheet.append([_cell(sheet, row[column]) for column in columns[name]])
    with replacing(path) as partial:
        book.save(partial)


def _cell(sheet: Any, value: object) -> object:
    """Make a cell in which text stays text, even if it looks like a formula or an error."""
    if not isinstance(value, str):
        return value
    text = ILLEGAL_CHARACTERS_RE.sub(" ", value)
    if not text.startswith(("=", "#")):
        return text
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell
