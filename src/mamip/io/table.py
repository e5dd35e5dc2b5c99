"""Reads tables as spreadsheets save them: CSV with any usual separator, or .xlsx."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mamip.io.tree import unreadable
from mamip.plumbing.errors import Refusal, one_line

_SEPARATORS = ",;\t|"
_MAX_BYTES = 20 * 2**20
_HEADER_WITHIN = 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Excel saves text in these encodings."""


class NoHeader(Refusal):
    """The table has no row that names the columns that are needed."""


Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    rows: list[tuple[int, dict[str, str]]]
    """Each row has its line number, and its cells that are not empty, by column."""
    units: dict[str, str]
    """This is what followed each column's name in the header, such as "kg"."""
    ignored: dict[str, list[str]]
    """These are the cells of each column that is not known, by its heading."""
    separator: str


def words(text: str) -> str:
    """Put text in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def read_table(path: Path, columns: dict[str, str], required: set[str], units: str = "", least: int = 2) -> Table:
    """Find the header row, under any title, and read what is below it.

    `columns` gives for each column a pattern of its names, and `units` a pattern of what may follow a name. The
    header row names at least `least` of the columns.
    """
    for separator, lines in _readings(path):
        for n, (_, cells) in enumerate(lines[:_HEADER_WITHIN]):
            matches = [
                (index, name, match["unit"] or "")
                for index, cell in enumerate(cells)
                for name, pattern in columns.items()
                if (match := re.fullmatch(f"(?:{pattern})(?:in)??(?P<unit>{units})?", words(cell)))
            ]
            names = [name for _, name, _ in matches]
            is_unsplit = len(matches) == 1 and any(mark in cells[matches[0][0]] for mark in _SEPARATORS)
            if required <= set(names) and len(names) >= least and not is_unsplit:
                if twice := [name for name in names if names.count(name) > 1]:
                    raise Refusal(f"{path}: two columns give the {twice[0]}. Keep one.")
                known = {index: name for index, name, _ in matches}
                ignored = {
                    heading.strip(): _filled_cells(lines[n + 1 :], index)
                    for index, heading in enumerate(cells)
                    if index not in known and heading.strip()
                }
                rows = list(_rows(path, lines[n + 1 :], known, cells))
                return Table(rows, {name: unit for _, name, unit in matches}, ignored, separator)
    raise NoHeader(
        f"{path} has no header row. It needs the columns {', '.join(sorted(required))}, "
        f"and may have {', '.join(name for name in columns if name not in required)}."
    )


def _filled_cells(lines: Lines, column: int) -> list[str]:
    return [cells[column].strip() for _, cells in lines if column < len(cells) and cells[column].strip()]


def _rows(path: Path, lines: Lines, known: dict[int, str], header: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    width = max(index for index, cell in enumerate(header) if cell.strip()) + 1
    for line, cells in lines:
        if any(cell.strip() for cell in cells[width:]):
            raise Refusal(
                f"{path}, line {line}: there are more cells than columns. Quote a cell that holds a separator."
            )
        row = {known[index]: cell.strip() for index, cell in enumerate(cells) if index in known and cell.strip()}
        if row and cells != header:
            yield line, row


def _readings(path: Path) -> Iterator[tuple[str, Lines]]:
    """Give each way to read a table.

    Those are its sheets with the active one first, or its text as each separator splits it.
    """
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Refusal(f"{path} is over the limit of 20 MB for a table.")
        if path.suffix.lower() == ".xlsx":
            import openpyxl

            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
            for sheet in sorted(book.worksheets, key=lambda sheet: sheet is not book.active):
                yield "", list(enumerate((list(map(_as_shown, row)) for row in sheet.iter_rows()), 1))
            return
        text = _text_of(path)
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            yield separator, [(reader.line_num, cells) for cells in reader]
    except Refusal:
        raise
    except OSError as error:
        raise unreadable(path, error) from error
    except Exception as error:
        raise Refusal(f"{path} cannot be read as a table: {one_line(error)}") from error


def _text_of(path: Path) -> str:
    """Decode a file. Valid UTF-8 is never guessed at, since a guess from a few bytes may be wrong."""
    content = path.read_bytes()
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:  # as UTF-16 has
            return content.decode("utf-8-sig")
    from charset_normalizer import from_bytes

    if (guess := from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()) is None:
        raise Refusal(f'{path} is not text as Excel saves it. Save it as "CSV UTF-8" or as .xlsx.')
    return str(guess)


def _as_shown(cell: Any) -> str:
    """Give a cell's text. A whole number keeps the leading zeros that its format gives it."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
