"""A benchmark's result: one page, and its tables as CSV and LaTeX."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from mamip.datasets.cohort import Cohort
from mamip.domain.place import SITES
from mamip.evaluate.scoring import Row, Scored
from mamip.evaluate.summary import FROC_RATES, SIMULATED, interval, resampled, summarise
from mamip.io.csv_files import write_csv
from mamip.models.registry import architecture
from mamip.plumbing.files import write_text
from mamip.report import figures
from mamip.report.pages import write_page
from mamip.study.experiment import Entry, Experiment, method_folder

_DETECTION = {"tp": "TP", "fp": "FP", "fn": "FN", "precision": "Precision", "recall": "Recall", "f1": "F1"}
# For each table: its title, and its columns' keys and headings
_TABLES = {
    "table3": (
        "Detection (Table 3)",
        {"family": "Family", **_DETECTION, "f1_interval": "F1, 95%", "f1_against_best": "F1 less the best's, 95%"},
    ),
    "table4": (
        "Detection by site (Table 4)",
        {
            f"{site}_{key}": f"{site.replace('_', ' ').capitalize()} {_DETECTION[key]}"
            for site in SITES
            for key in ("tp", "fn", "recall")
        },
    ),
    "table5": (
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
    "froc": ("Sensitivity by false findings a scan", {f"froc_{rate:g}": f"{rate:g}" for rate in FROC_RATES}),
    "cost": (
        "Cost",
        {
            "parameters": "Parameters",
            "training_minutes": "Training, min",
            "training_peak_mb": "Training peak, MB",
            "seconds_per_scan": "Seconds a scan",
            "peak_mb": "Peak, MB",
        },
    ),
    "ablations": (
        "Ablations",
        {
            **_DETECTION,
            "f1_against_best": "F1 less the best's, 95%",
            "dice": "Dice",
            "seconds_per_scan": "Seconds a scan",
        },
    ),
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


@dataclass(frozen=True)
class _Method:
    row: Row
    metrics: Row | None
    is_ablation: bool


def _json(path: Path) -> Row:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _read(folder: Path) -> _Method:
    entry = Entry.model_validate_json((folder / "entry.json").read_bytes())
    family = architecture(entry.name).family if entry.kind == "trained" else entry.kind
    row: Row = {"method": entry.name.replace("--", ", "), "family": family, "failed": ""}
    if not (result := _json(folder / "result.json")):
        failure = folder / "failed.txt"
        row["failed"] = (failure.read_text(encoding="utf-8") if failure.exists() else "") or "it did not finish"
        return _Method(row, None, entry.kind == "ablation")
    metrics = summarise([Scored(**scored) for scored in result.pop("scored")])
    row |= metrics["summary"] | result | {"f1_interval": metrics["intervals"]["f1"]}
    row |= {f"{site}_{key}": value for site, counts in metrics["by_site"].items() for key, value in counts.items()}
    row |= {f"froc_{rate}": value for rate, value in metrics["froc"]["sensitivity"].items()}
    if training := _json(folder / "train.json"):
        row |= {"training_minutes": training["seconds"] / 60, "training_peak_mb": round(training["peak_mb"])}
    if entry.kind != "external":
        row["peak_mb"] = round(_json(folder / "score.json").get("peak_mb", 0))
    return _Method(row, metrics, entry.kind == "ablation")


def _compare(methods: list[_Method]) -> None:
    """Paired bootstrap: each method and the best one, on the same samples of patients."""
    done = [(method.row, resampled(method.metrics["scans"])) for method in methods if method.metrics]
    for key in ("f1", "dice") if done else ():
        best = max(done, key=lambda pair: pair[0][key] or 0)[1]
        for row, samples in done:
            row[f"{key}_against_best"] = interval(samples[key] - best[key])


def _text(value: object) -> str:
    if isinstance(value, list):
        return " to ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.2f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _csv_cells(row: Row, keys: list[str]) -> Row:
    """An interval becomes two columns, so that a spreadsheet gets numbers."""
    cells = {"method": row["method"]}
    for key in keys:
        if key.endswith(("_interval", "_against_best")):
            cells[f"{key}_low"], cells[f"{key}_high"] = row.get(key) or (None, None)
        else:
            cells[key] = row.get(key)
    return cells | {"failed": row["failed"]}


def _latex(headings: list[str], rows: list[Row], keys: list[str], caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text).replace("–", "--")

    lines = [" & ".join(map(escaped, headings)) + r" \\ \hline"]
    for row in rows:
        cells = (
            [rf"\multicolumn{{{len(keys)}}}{{l}}{{failed}}"]
            if row["failed"]
            else [escaped(_text(row.get(key))) for key in keys]
        )
        lines.append(" & ".join([escaped(row["method"]), *cells]) + r" \\")
    opening = [r"\begin{table}", rf"\caption{{{escaped(caption)}}}", rf"\begin{{tabular}}{{l{'r' * len(keys)}}} \hline"]
    return "\n".join([*opening, *lines, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def write_results(experiment: Experiment, cohort: Cohort, out: Path, first: list[str]) -> list[Row]:
    """Every method in the folder gets a row, those named in `first` at the top."""
    others = sorted(path.parent for path in out.glob("methods/*/entry.json"))
    everything = list(map(_read, dict.fromkeys([*(method_folder(out, name) for name in first), *others])))
    methods, ablations = ([one for one in everything if one.is_ablation == wanted] for wanted in (False, True))
    _compare(methods)
    _compare(ablations)
    caveat = SIMULATED if cohort.simulated else ""
    tables = []
    for name, (title, columns) in _TABLES.items():
        rows = [method.row for method in (ablations if name == "ablations" else methods)]
        keys = [key for key in columns if any(key in row for row in rows)]
        if keys:
            cells = [_csv_cells(row, keys) | {"note": caveat} for row in rows]
            write_csv(out / f"{name}.csv", list(cells[0]), cells)
            headings = ["Method", *(columns[key] for key in keys)]
            write_text(out / f"{name}.tex", _latex(headings, rows, keys, f"{title}. {caveat}".strip()))
            tables.append(
                {
                    "title": title,
                    "headings": headings,
                    "rows": [(row, [_text(row.get(key)) for key in keys]) for row in rows],
                }
            )
    done = {method.row["method"]: method.metrics for method in methods if method.metrics}
    plots: object = bool(done) and {
        "cost": figures.cost_plot([method.row for method in methods if method.row.get("seconds_per_scan")]),
        "froc": figures.froc_plot({name: metrics["froc"]["curve"] for name, metrics in done.items()}),
        "errors": figures.error_plot({name: metrics["scans"] for name, metrics in done.items()}),
        "agreement": {name: figures.agreement_plot(metrics["scans"]) for name, metrics in done.items()},
    }
    write_page(
        "benchmark.html",
        out / "report.html",
        experiment=experiment,
        name=cohort.name,
        caveat=caveat,
        tables=tables,
        plots=plots,
    )
    rows = [method.row for method in everything]
    write_text(
        out / "results.json",
        json.dumps({"format": 1, "note": caveat, "matching": experiment.matching.describe(), "rows": rows}, indent=1),
    )
    return rows
