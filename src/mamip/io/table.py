"""Tables as spreadsheets save them: CSV with any usual separator, or .xlsx."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mamip.plumbing.errors import Refusal, one_line

_SEPARATORS = ",;\t|"
_MAX_BYTES = 20 * 2**20
_HEADER_WITHIN = 30


@dataclass(frozen=True)
class Table:
    rows: list[tuple[int, dict[str, str]]]
    """Each row's line number, and its cells that are not empty, by column."""
    units: dict[str, str]
    """What followed each column's name in the header, such as "kg"."""
    ignored: list[str]
    separator: str


def words(text: str) -> str:
    """Lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def read_table(path: Path, columns: dict[str, str], required: set[str], units: str = "") -> Table:
    """Find the header row, under any title, and read what is below it.

    `columns` gives for each column a pattern of its names, and `units` a pattern of what may follow a name.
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
            if required <= set(names) and len(names) > 1:
                if twice := [name for name in names if names.count(name) > 1]:
                    raise Refusal(f"{path}: two columns give the {twice[0]}. Keep one.")
                known = {index: name for index, name, _ in matches}
                ignored = [cell for index, cell in enumerate(cells) if index not in known and cell.strip()]
                rows = list(_rows(path, lines[n + 1 :], known, cells))
                return Table(rows, {name: unit for _, name, unit in matches}, ignored, separator)
    raise Refusal(
        f"{path} has no header row. It needs the columns {', '.join(sorted(required))}, "
        f"and may have {', '.join(name for name in columns if name not in required)}."
    )


def _rows(
    path: Path, lines: list[tuple[int, list[str]]], known: dict[int, str], header: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    width = max(index for index, cell in enumerate(header) if cell.strip()) + 1
    for line, cells in lines:
        if any(cell.strip() for cell in cells[width:]):
            raise Refusal(
                f"{path}, line {line}: there are more cells than columns. Quote a cell that holds a separator."
            )
        row = {known[index]: cell.strip() for index, cell in enumerate(cells) if index in known and cell.strip()}
        if row and cells != header:
            yield line, row


def _readings(path: Path) -> Iterator[tuple[str, list[tuple[int, list[str]]]]]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Refusal(f"{path} is over the limit of 20 MB for a table.")
        if path.suffix.lower() == ".xlsx":
            import openpyxl

            sheet = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets[0]
            rows = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
            yield "", list(enumerate(rows, 1))
            return
        text = path.read_text(encoding="utf-8-sig")
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            yield separator, [(reader.line_num, cells) for cells in reader]
    except Refusal:
        raise
    except UnicodeDecodeError:
        raise Refusal(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from None
    except Exception as error:
        raise Refusal(f"{path} cannot be read as a table: {one_line(error)}") from error
