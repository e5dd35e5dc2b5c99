"""Prints findings in the terminal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from mamip.domain.reading import ModelInfo, Reading
from mamip.notices import numbered
from mamip.plumbing.errors import spelled
from mamip.plumbing.progress import printable, say
from mamip.store.findings import Findings
from mamip.store.stored_parts import StoredLesion

console = Console(markup=False, highlight=False, emoji=False)
_COLUMN_GAP = 2


def line(text: str, style: str | None = None) -> None:
    console.print(printable(spelled(text)), style=style, soft_wrap=True)


def table(columns: Iterable[str], rows: Iterable[Iterable[Any]], text_columns: int = 0) -> None:
    """Print a table whose first `text_columns` hold text, and the others figures. Lines break only between words."""
    cells = [[_cell(value) for value in row] for row in rows]
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    narrowest = -_COLUMN_GAP
    for index, heading in enumerate(columns):
        texts, is_text = [heading, *(row[index] for row in cells)], index < text_columns
        least_width = max(map(cell_len, " ".join(texts).split() if is_text else texts), default=0)
        shown.add_column(heading, justify="left" if is_text else "right", no_wrap=not is_text, min_width=least_width)
        narrowest += least_width + _COLUMN_GAP
    for row in cells:
        shown.add_row(*row)
    shown.width = narrowest if narrowest > console.width else None
    console.print(shown, crop=False)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" if isinstance(value, float) else printable(str(value))


def credit(model: ModelInfo) -> str:
    """Say in one short line what found the lesions. The report has the whole account."""
    if not model.trained_on:
        return "The outlines were given. For research use."
    if model.architecture == "proposals":
        return f"{model.name} proposed the outlines. For research use."
    if model.validated_on:
        return f"Model: {model.name}. For research use."
    learnt = "from simulation, " if model.simulated_only else ""
    return f"Model: {model.name} ({learnt}not validated on patients). For research use."


def as_typed(path: Path) -> str:
    """Give a path as it is typed into a command, in quotes where it needs them."""
    return str(path) if re.fullmatch(r"[\w./\\:-]+", str(path)) else f'"{path}"'


def derivation(facts: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{key.replace('_', ' ')}: {f'{x:.6g}' if isinstance(x, float) else x}" for key, x in facts.items()
    )


def _place_and_marks(lesion: StoredLesion, model: ModelInfo) -> str:
    marks = {
        "at the scan's edge": lesion.touches_edge,
        "new": lesion.in_first_read is False,
        "added": lesion.origin != "model" and bool(model.trained_on),
        f"only {model.name}": lesion.found_only_by == "proposals",
        "only mamip": lesion.found_only_by == "second_reader",
    }
    return "; ".join([lesion.place.describe(), *(mark for mark, applies in marks.items() if applies)])


def lesions(findings: Findings) -> None:
    if findings.lesions:
        rows = (
            (
                x.id,
                _place_and_marks(x, findings.model.info()),
                x.suv_max,
                x.suv_mean,
                x.suv_peak,
                x.volume_ml,
                x.tla,
                x.score,
            )
            for x in findings.lesions
        )
        table(("#", "Site", "SUVmax", "SUVmean", "SUVpeak", "mL", "TLA", "Score"), rows, text_columns=2)
    commented = defaultdict(list)
    for lesion in findings.lesions:
        commented[" ".join(lesion.comment.split())].append(lesion.id)
    for comment, ids in commented.items():
        if comment:
            line(f"{numbered(ids).capitalize()}: {comment}")
    if findings.benign:
        line(f"Benign, and not counted: {numbered(finding.id for finding in findings.benign)}.")
    if findings.mitnm:
        line(findings.mitnm)
    if findings.first_read_only is not None:
        new = sum(lesion.in_first_read is False for lesion in findings.lesions)
        line(f"Only mamip found {new} (marked new); only the first read has {len(findings.first_read_only)}.")


def volume_rule(findings: Findings) -> list[str]:
    return [f"Volume rule: {findings.volume_rule}."] if findings.volume_rule else []


def reading(shown: Reading, folder: Path, remark: str = "") -> None:
    line(shown.summary() + remark, "bold")
    lesions(findings := Findings.of(shown))
    for rule in volume_rule(findings):
        line(rule, "dim")
    warnings(shown.warnings)
    line(f"Open {folder / 'report.html'}")


def warnings(texts: Iterable[str]) -> None:
    for text in texts:
        say(f"Warning: {text}", "yellow")
