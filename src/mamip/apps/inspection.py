"""`mamip inspect` tells what an input holds, and how the SUV of each series would be derived."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mamip.apps.batch import with_figures
from mamip.io.dicom.frames import tolerant
from mamip.io.dicom.nuclides import why_not_pet
from mamip.io.dicom.pet import plan
from mamip.io.dicom.series import Series
from mamip.io.discovery import find_inputs
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.notices import Notice, worded
from mamip.plumbing.errors import Refusal
from mamip.plumbing.progress import say


@dataclass
class Entry:
    """An entry describes one series or file of the input, and says whether it would be read."""

    name: str
    what: str
    status: str
    """The status is "used", "not used" or "refused"."""
    reason: str
    derivation: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def inspect(
    paths: list[Path], series: str | None = None, overrides: Overrides | None = None, patients: Path | None = None
) -> list[Entry]:
    """Describe every series and volume file in the paths. Only the headers of DICOM files are read."""
    overrides = overrides or Overrides()
    found = find_inputs(paths, series, overrides.tracer)
    for note in found.notes:
        say(note, "dim")
    matched = with_figures(found.inputs, overrides, patients)
    by_study = {item.series.study: (item, given) for item, given in matched if item.series}
    by_series = {item.series: (item, given) for item, given in matched if item.series}
    entries = [_series(one, *by_series.get(one, by_study.get(one.study, (None, overrides)))) for one in found.series]
    return entries + [_file(item, given) for item, given in matched if not item.series]


def _series(series: Series, item: Input | None, overrides: Overrides) -> Entry:
    entry = Entry(series.name, f"{len(series.files)} files", "used" if series.used else "not used", series.verdict)
    try:
        with tolerant("its header"):
            first = series.first
            described = f'number {first.get("SeriesNumber")}, "{first.get("SeriesDescription") or ""}"'
            entry.what = f"{series.modality} {described}, {series.date}, {entry.what}, {series.extent.length_mm:.0f} mm"
            if item and item.series is series and item.refusal:
                raise Refusal(item.refusal)
            if not series.objection():
                _, conversion = plan(series, overrides)
                entry.derivation, entry.warnings = conversion.derivation, worded(conversion.notices)
                if reason := why_not_pet(first):
                    entry.warnings.append(str(Notice.of("not_pet", reason=reason)))
    except Refusal as error:
        if item and item.series is series:
            entry.status, entry.reason = "refused", str(error)
        else:
            entry.warnings = [f"It would be refused: {error}"]
    return entry


def _file(item: Input, overrides: Overrides) -> Entry:
    try:
        study = item.load(overrides)
    except Refusal as error:
        return Entry(item.name, item.source, "refused", str(error))
    size = " x ".join(map(str, study.stored_grid.shape))
    return Entry(
        item.name, item.source, "used", f"a volume of {size} voxels", dict(study.derivation), list(study.warnings)
    )
