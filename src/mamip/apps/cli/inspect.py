from pathlib import Path
from typing import Annotated, Any

import typer

from mamip.apps.cli import options as shared


@shared.with_suv_options
def command(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="SCANS", help="DICOM folders or zips, or images such as NIfTI.")
    ],
    series: shared.Series = None,
    patients: shared.Patients = None,
    **suv: Any,
) -> None:
    """Show which series mamip would read, and why.

    It also shows how the SUV would be calculated. Nothing is written.
    """
    from mamip.apps.cli import show
    from mamip.apps.inspection import inspect
    from mamip.io.overrides import Overrides
    from mamip.plumbing.progress import working

    with working("Inspecting"):
        entries = inspect(inputs, series, Overrides(**suv), patients)
    for entry in entries:
        show.line(f"{entry.name}  {entry.what}", "bold")
        show.line(f"    {entry.status}: {entry.reason}", {"used": "green", "refused": "red"}.get(entry.status))
        for text in [*([f"SUV {show.derivation(entry.derivation)}"] if entry.derivation else []), *entry.warnings]:
            show.line(f"    {text}")
    raise typer.Exit(int(any(entry.status == "refused" for entry in entries)))
