"""Gives a reviewed scan as its model read it, before any reader saw it."""

from dataclasses import replace
from pathlib import Path

from mamip.domain.reading import Reading
from mamip.io.masks import read_mask
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.names import FIRST_FINDINGS, FIRST_MASK, FIRST_OUTLINES, FIRST_PREFIX
from mamip.store.state import State


def first_reading(scan_folder: Path, current: Reading) -> Reading | None:
    """Give the model's lesions, without its candidates. It is None where the folder has kept no such answer."""
    if not current.model.trained_on or not (scan_folder / FIRST_FINDINGS).exists():
        return None
    findings = Findings.read(scan_folder / FIRST_FINDINGS).model_copy(
        update={"candidates": [], "first_read_only": None}
    )
    regions = read_mask(scan_folder / FIRST_MASK, current.study.grid, instances=True).by_value()
    return replace(findings.reading(current.study, regions, {}), anatomy=current.anatomy)


def whole_first_answer(folder: ScanFolder, current: State) -> Reading | None:
    """Give the first answer with its candidates, wherever the folder has kept their outlines."""
    reading = current.reading(current.study())
    if not reading.revision:
        return reading
    if (folder.path / FIRST_OUTLINES).exists():
        first = State(folder.path, folder.path, Findings.read(folder.path / FIRST_FINDINGS), FIRST_PREFIX)
    else:
        unread = (
            state for state in folder.history() if (state.findings.run, state.findings.revision) == (reading.run, 0)
        )
        if not (earlier := next(unread, None)):
            return first_reading(folder.path, reading)
        first = earlier
    return replace(first.reading(reading.study), anatomy=reading.anatomy)
