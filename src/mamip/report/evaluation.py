"""This module scores scan after scan, and writes the metrics as JSON, CSV, LaTeX and a page."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mamip.evaluate.matching import Matching
from mamip.evaluate.scoring import Prediction, Reference, Row, Scored, score_scan
from mamip.evaluate.summary import SIMULATED, summarise
from mamip.io.csv_files import write_csv
from mamip.plumbing.files import write_text
from mamip.report.pages import write_page
from mamip.report.tables import PAPERS_TABLES, row_of
from mamip.report.thumbnails import thumbnail

_GALLERY = 24
"""The page shows at most this many missed lesions and this many false positives: those with the highest TLA."""


@dataclass
class Evaluation:
    """An evaluation collects the scores of scans, and pictures of the largest errors."""

    matching: Matching
    shows_pictures: bool = True
    scored: list[Scored] = field(default_factory=list)
    gallery: dict[str, list[Row]] = field(default_factory=lambda: {"fn": [], "fp": []})

    def add(self, predicted: Prediction, truth: Reference) -> Scored:
        self.scored.append(scored := score_scan(predicted, truth, self.matching))
        if not truth.pet or not self.shows_pictures:
            return scored
        for outcome, side, lesions in (("fn", "reference", truth.lesions), ("fp", "predicted", predicted.lesions)):
            new = [
                {**row, "tla": row[f"{side}_tla"], "side": side} for row in scored.lesions if row["outcome"] == outcome
            ]
            self.gallery[outcome] = sorted(self.gallery[outcome] + new, key=lambda row: -row["tla"])[:_GALLERY]
            for row in self.gallery[outcome]:
                if "picture" not in row:
                    row["picture"] = thumbnail(truth.pet, lesions[row[f"{side}_id"]])
        return scored

    def metrics(self, models: list[str], warnings: list[str]) -> Row:
        rule = self.matching.describe()
        return {"format": 1, "matching": rule, "models": models, "warnings": warnings, **summarise(self.scored)}

    def write(self, metrics: Row, method: str, out: Path, tables: Sequence[Row] = ()) -> None:
        """Write the metrics, the tables and the page, on which `tables` come first."""
        for name in ("scans", "lesions"):
            columns = list(dict.fromkeys(key for row in metrics[name] for key in row)) or ["scan"]
            write_csv(out / f"{name}.csv", columns, metrics[name])
        for table in PAPERS_TABLES:
            table.write([row_of(method, metrics)], out, SIMULATED if SIMULATED in metrics["warnings"] else "")
        plots = _plots(metrics) if len(self.scored) > 1 else None
        write_page("evaluation.html", out / "report.html", **metrics, plots=plots, gallery=self.gallery, tables=tables)
        write_text(out / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))


def _plots(metrics: Row) -> dict[str, str]:
    """Draw the plots of several scans. Matplotlib is imported here, since a single scan has no plots."""
    from mamip.report import figures

    return {
        "errors": figures.error_plot({"": metrics["scans"]}),
        "agreement": figures.agreement_plot(metrics["scans"]),
        "froc": figures.froc_plot({"": metrics["froc"]["curve"]}),
    }
