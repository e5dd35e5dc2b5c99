from pathlib import Path
from typing import Annotated

import typer

from mamip.apps.cli import options as shared


def command(
    inputs: Annotated[list[Path], typer.Argument(help="Folders, zips or files.")],
    series: shared.Series = None,
    weight: shared.Weight = None,
    height: shared.Height = None,
    sex: shared.Sex = None,
    dose: shared.Dose = None,
    injection_time: shared.InjectionTime = None,
    half_life: shared.HalfLife = None,
    suv_factor: shared.SuvFactor = None,
    patients: shared.Patients = None,
) -> None:
    """List each series, whether it would be used and why, and how its SUV would be derived."""
    from mamip.apps.cli import show
    from mamip.apps.inspection import inspect

    overrides = shared.overrides_of(weight, height, sex, dose, injection_time, half_life, suv_factor)
    entries = inspect(inputs, series, overrides, patients)
    for entry in entries:
        show.line(f"{entry.name}  {entry.what}", "bold")
        show.line(f"    {entry.status}: {entry.reason}", {"used": "green", "refused": "red"}.get(entry.status))
        for text in [*([f"SUV {show.derivation(entry.derivation)}"] if entry.derivation else []), *entry.warnings]:
            show.line(f"    {text}")
    raise typer.Exit(int(any(entry.status == "refused" for entry in entries)))
