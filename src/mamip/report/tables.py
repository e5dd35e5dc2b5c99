"""This module writes tables of results for a manuscript, as CSV and LaTeX."""

import re
from dataclasses import dataclass
from pathlib import Path

from mamip.domain.place import SITES
from mamip.evaluate.scoring import Row
from mamip.evaluate.summary import FROC_RATES
from mamip.io.csv_files import write_csv
from mamip.plumbing.files import write_text

DETECTION = {"tp": "TP", "fp": "FP", "fn": "FN", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}


@dataclass(frozen=True)
class Table:
    """A table has a file name, a title and columns, and can be written for any rows."""

    name: str
    title: str
    columns: dict[str, str]
    """This maps each key to its heading. A column that no row has is left out."""
    first: str = "Method"

    def write(self, rows: list[Row], out: Path, caveat: str) -> Row | None:
        """Write NAME.csv and NAME.tex, and return it for a page. A row has a "method", and may have "failed"."""
        keys = [key for key in self.columns if any(key in row for row in rows)]
        if not keys:
            return None
        cells = [{self.first.lower(): row["method"], **_csv_cells(row, keys), "note": caveat} for row in rows]
        write_csv(out / f"{self.name}.csv", list(cells[0]), cells)
        headings, texts = (
            [self.first, *map(self.columns.__getitem__, keys)],
            [(row, [_text(row.get(key)) for key in keys]) for row in rows],
        )
        write_text(out / f"{self.name}.tex", _latex(headings, texts, f"{self.title}. {caveat}".strip()))
        return {"title": self.title, "headings": headings, "rows": texts}


PAPERS_TABLES = (
    Table(
        "table3",
        "Detection (Table 3)",
        {"family": "Family", **DETECTION, "f1_interval": "F1, 95%", "f1_against_best": "F1 less the best's, 95%"},
    ),
    Table(
        "table4",
        "Detection by site (Table 4)",
        {
            f"{site}_{key}": f"{site.replace('_', ' ').capitalize()} {DETECTION[key]}"
            for site in SITES
            for key in ("tp", "fn", "recall")
        },
    ),
    Table(
        "table5",
        "Segmentation (Table 5)",
        {
            "dice": "Dice",
            "dice_against_best": "Dice less the best's, 95%",
            "hd95_mm": "HD95, mm",
            "empty_predictions": "Empty predictions",
            "volume_error_percent": "Volume error, %",
            "sensitivity": "Sensitivity",
        },
    ),
    Table("froc", "Sensitivity by false findings a scan", {f"froc_{rate:g}": f"{rate:g}" for rate in FROC_RATES}),
)


def row_of(method: str, metrics: Row) -> Row:
    """Flatten a method's summary into the row that the tables show."""
    row = {"method": method, **metrics["summary"], "f1_interval": metrics["intervals"]["f1"]}
    row |= {f"{site}_{key}": value for site, counts in metrics["by_site"].items() for key, value in counts.items()}
    return row | {f"froc_{rate}": value for rate, value in metrics["froc"]["sensitivity"].items()}


def _text(value: object) -> str:
    if isinstance(value, list):
        return " to ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.2f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _csv_cells(row: Row, keys: list[str]) -> Row:
    """Return a row's cells for CSV. An interval becomes two columns, so that a spreadsheet gets numbers."""
    cells: Row = {}
    for key in keys:
        if key.endswith(("_interval", "_against_best")):
            cells[f"{key}_low"], cells[f"{key}_high"] = row.get(key) or (None, None)
        else:
            cells[key] = row.get(key)
    return cells | ({"failed": row["failed"]} if "failed" in row else {})


def _escaped(text: str) -> str:
    return re.sub(r"[\\~^&%$#_{}<>|–±]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)


def _latex(headings: list[str], rows: list[tuple[Row, list[str]]], caption: str) -> str:
    lines, count = [" & ".join(map(_escaped, headings)) + r" \\ \hline"], len(headings) - 1
    for row, texts in rows:
        cells = [rf"\multicolumn{{{count}}}{{l}}{{failed}}"] if row.get("failed") else map(_escaped, texts)
        lines.append(" & ".join([_escaped(row["method"]), *cells]) + r" \\")
    opening = [r"\begin{table}", rf"\caption{{{_escaped(caption)}}}", rf"\begin{{tabular}}{{l{'r' * count}}} \hline"]
    return "\n".join([*opening, *lines, r"\hline", r"\end{tabular}", r"\end{table}", ""])
