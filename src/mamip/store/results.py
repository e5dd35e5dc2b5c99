"""Reads back a scan folder that `detect` wrote."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from mamip.domain.study import Scan
from mamip.io.inputs import Input, find_inputs
from mamip.io.overrides import Overrides
from mamip.plumbing.errors import Refusal, first_problem
from mamip.store.findings import Findings

FINDINGS = "findings.json"
FIRST_ANSWER = "model-findings.json"
OUTLINES = "outlines.npz"


def read_findings(path: Path) -> Findings:
    try:
        return Findings.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise Refusal(f"{path.parent} has no {path.name}: it is not a scan that `mamip detect` finished.") from None
    except ValidationError as error:
        raise Refusal(f"{path} is damaged or from a later mamip: {first_problem(error)}.") from None


def read_outlines(folder: Path) -> dict[int, np.ndarray]:
    """The voxels of the model's lesions and candidates, by id."""
    with np.load(folder / OUTLINES) as stored:
        return dict(zip(stored["ids"].tolist(), np.split(stored["voxels"].astype(np.int64), stored["ends"][:-1])))


def read_source(findings: Findings, moved_to: Path | None = None) -> tuple[Input, Scan]:
    """The scan that the findings were made from, read as it was then."""
    source = findings.source
    path = moved_to or Path(source.path)
    for item in find_inputs([path], source.series_uid or None, tracer="all").inputs:
        if not item.refusal and (not source.member or (item.file and item.file.member == source.member)):
            scan = item.load(Overrides(**source.read_options))
            if scan.digest == source.voxels:
                return item, scan
    raise Refusal(
        f"the scan that these findings came from is no longer at {path}, or has changed. "
        "Put it back; `mamip review` also takes its new place with --scan."
    )
