"""This module writes a benchmark's result as one page, and its tables as CSV and LaTeX."""

import json
from dataclasses import dataclass
from pathlib import Path

from mamip.datasets.cohort import Cohort
from mamip.evaluate.scoring import Row, Scored
from mamip.evaluate.summary import SIMULATED, interval, resampled, summarise
from mamip.models.registry import architecture
from mamip.plumbing.files import write_text
from mamip.report import figures
from mamip.report.pages import write_page
from mamip.report.tables import DETECTION, PAPERS_TABLES, Table, row_of
from mamip.study.experiment import Entry, Experiment, method_folder

_COST = Table(
    "cost",
    "Cost",
    {
        "parameters": "Parameters",
        "training_minutes": "Training, min",
        "training_peak_mb": "Training peak, MB",
        "seconds_per_scan": "Seconds a scan",
        "peak_mb": "Peak, MB",
    },
)
_ABLATIONS = Table(
    "ablations",
    "Ablations",
    {**DETECTION, "f1_against_best": "F1 less the best's, 95%", "dice": "Dice", "seconds_per_scan": "Seconds a scan"},
)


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
    if (effort := result.pop("effort", None)) in ("medium", "low"):
        row["method"] += f" ({effort} effort)"
    metrics = summarise([Scored(**scored) for scored in result.pop("scored")])
    row |= row_of(row["method"], metrics) | result
    if training := _json(folder / "train.json"):
        row |= {"training_minutes": training["seconds"] / 60, "training_peak_mb": round(training["peak_mb"])}
    if entry.kind != "external":
        row["peak_mb"] = round(_json(folder / "score.json").get("peak_mb", 0))
    return _Method(row, metrics, entry.kind == "ablation")


def _compare(methods: list[_Method]) -> None:
    """Compare each method with the best one by a paired bootstrap, on the same samples of patients."""
    done = [(method.row, resampled(method.metrics["scans"])) for method in methods if method.metrics]
    for key in ("f1", "dice") if done else ():
        best = max(done, key=lambda pair: pair[0][key] or 0)[1]
        for row, samples in done:
            row[f"{key}_against_best"] = interval(samples[key] - best[key])


def write_results(experiment: Experiment, cohort: Cohort, out: Path, first: list[str]) -> list[Row]:
    """Write a row for every method in the folder, with those named in `first` at the top."""
    others = sorted(path.parent for path in out.glob("methods/*/entry.json"))
    everything = list(map(_read, dict.fromkeys([*(method_folder(out, name) for name in first), *others])))
    methods, ablations = ([one for one in everything if one.is_ablation == wanted] for wanted in (False, True))
    _compare(methods)
    _compare(ablations)
    caveat = SIMULATED if cohort.simulated else ""
    leaks = [method.row["warning"] for method in methods if method.row.get("warning")]
    note = " ".join(filter(None, (caveat, *leaks)))
    wanted = [*((table, methods) for table in (*PAPERS_TABLES, _COST)), (_ABLATIONS, ablations)]
    tables = [shown for table, group in wanted if (shown := table.write([one.row for one in group], out, note))]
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
        caveat=note,
        tables=tables,
        plots=plots,
    )
    rows = [method.row for method in everything]
    write_text(
        out / "results.json",
        json.dumps({"format": 1, "note": note, "matching": experiment.matching.describe(), "rows": rows}, indent=1),
    )
    return rows
