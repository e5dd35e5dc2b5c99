"""This module writes the page that describes a study's cohort, with its figures as files beside it."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from mamip.export import figures
from mamip.export.first_table import first_table
from mamip.export.rows import Row
from mamip.plumbing.files import replacing
from mamip.report.pages import write_page
from mamip.report.thumbnails import embedded

PAGE, FIGURES = "study.html", "figures"
_DPI = 300


def write_study_page(folder: Path, tables: Mapping[str, Sequence[Row]], notes: Sequence[str]) -> list[Path]:
    """Write the page and its figures, and give their paths."""
    scans = [row for row in tables["scans"] if row["mitnm"]]
    staged = {row["scan"] for row in scans}
    judged = [x for x in tables["responses"] if x["scan"] in staged and x["volume_after_ml_baseline"] is not None]
    last = {row["patient"]: row for row in judged}
    followed = [row for row in judged if row["baseline_scan"] == last[row["patient"]]["baseline_scan"]]
    changed = [row for row in last.values() if row["volume_change_percent_baseline"] is not None]
    drawn = {}
    if changed:
        drawn["waterfall"] = figures.waterfall(changed)
    if followed:
        drawn["courses"] = figures.courses(followed)
    if tables.get("agreement_scans"):
        agreement = (tables[name] for name in ("agreement_scans", "agreement_lesions", "agreement"))
        drawn["bland-altman"] = figures.bland_altman(*agreement)
    write_page(
        "study.html",
        folder / PAGE,
        tables=tables,
        patients=len({row["patient"] for row in tables["scans"]}),
        other_tracers=len(tables["scans"]) - len(scans),
        notes=notes,
        first_table=first_table(scans, list(last.values())),
        without_volume=len(last) - len(changed),
        left_out=Counter(row["explanation"] for row in tables["left_out"]),
        figures={name: _saved(figure, folder / FIGURES / name) for name, figure in drawn.items()},
    )
    return [folder / PAGE, *(folder / FIGURES / f"{name}.{ending}" for name in drawn for ending in ("png", "svg"))]


def _saved(figure: Figure, path: Path) -> str:
    """Write a figure as PNG and as SVG, whose text stays text, and give it for the page."""
    figure.savefig(png := io.BytesIO(), format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    with replacing(path.with_suffix(".png")) as partial:
        partial.write_bytes(png.getvalue())
    with replacing(path.with_suffix(".svg")) as partial, rc_context({"svg.fonttype": "none"}):
        figure.savefig(partial, metadata={"Date": None})
    return embedded(png)
