"""summary.csv and index.html: a row for each scan of an output folder, failures included."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from mamip.io.csv_files import write_csv
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.report.pages import write_page
from mamip.store.results import FINDINGS, read_findings

_COLUMNS = (
    *("scan", "source", "patient_id", "date", "status", "lesion_count", "volume_ml", "tla", "suv_max", "suv_mean"),
    *("dmax_mm", "message", "model"),
)
Known = dict[Path, tuple[tuple[int, ...], dict[str, Any]]]


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Keeps two runs out of each other's way in a folder. The system releases it if a run is killed."""
    with FileLock(folder / ".lock"):
        try:
            yield
        finally:
            with suppress(OSError):  # leave no folder behind for a scan that has no result
                if [path.name for path in folder.iterdir()] == [".lock"]:
                    (folder / ".lock").unlink()
                    folder.rmdir()


def record_failure(out: Path, name: str, **row: str) -> None:
    write_text(out / f".failed-{name}.json", json.dumps({"scan": name, **row}))


def clear_failure(out: Path, name: str) -> None:
    (out / f".failed-{name}.json").unlink(missing_ok=True)


def clear_failures_below(out: Path, roots: list[Path]) -> None:
    """Forget the failures of inputs that are about to be read again, or that are gone."""
    for row in _failures(out):
        source = Path(row["root"])
        if not source.exists() or any(source.is_relative_to(root.resolve()) for root in roots):
            clear_failure(out, row["scan"])


def _failures(out: Path) -> list[dict[str, Any]]:
    rows = []
    for path in sorted(out.glob(".failed-*.json")):
        try:
            rows.append(json.loads(path.read_bytes()))
        except FileNotFoundError:  # another run has just cleared it
            continue
    return rows


def _finished(path: Path) -> dict[str, Any]:
    row = {"scan": path.parent.name, "source": "", "patient_id": "", "date": ""}
    try:
        findings = read_findings(path)
    except Refusal as error:
        return {**row, "status": "failed", "message": str(error)}
    source = findings.source
    return {
        **row,
        "source": "/".join(filter(None, (source.path, source.member))),
        "patient_id": source.patient_id,
        "date": source.date,
        "status": "reviewed" if findings.reviewed else "done",
        **findings.totals.model_dump(),
        "message": " ".join(findings.warnings),
        "model": findings.model.describe(),
    }


def write_summary(out: Path, known: Known | None = None) -> None:
    """Rebuilt from what is on disk, so that it holds the scans of earlier and concurrent runs too.

    A caller that writes it again and again passes the same `known`, so that only changed findings are read.
    """
    known = {} if known is None else known
    with FileLock(out / ".lock"):
        rows = _failures(out)
        for path in sorted(out.glob(f"[!.]*/{FINDINGS}")):
            with suppress(FileNotFoundError):  # another run has just set it aside
                stat = path.stat()
                version = stat.st_ino, stat.st_mtime_ns, stat.st_size
                if path not in known or known[path][0] != version:
                    known[path] = version, _finished(path)
                rows.append(known[path][1])
        write_csv(out / "summary.csv", _COLUMNS, rows)
        write_page("index.html", out / "index.html", rows=rows)
