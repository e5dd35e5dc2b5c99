from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mamip.apps.cli import options as shared


def command(
    scan_folder: Annotated[Path, Argument(help="A scan's folder among the results of `mamip detect`.")],
    decisions: Annotated[Path | None, Argument(help="The JSON file that its report saved.")] = None,
    scan: Annotated[Path | None, Option(help="Where the input is now, if it has moved.")] = None,
    mask: Annotated[Path | None, Option(help="Outlines from another program: NIfTI, NRRD, SEG or RTSTRUCT.")] = None,
    structures: shared.Structures = None,
    force: Annotated[
        bool, Option("--force", help="Apply the decisions even if they undo ones that were saved later.")
    ] = False,
) -> None:
    """Apply corrections that were made outside the worklist.

    It takes the decisions that report.html saved, or a corrected segmentation, and writes the scan's results again.
    """
    from mamip.apps.api.reviews import review
    from mamip.apps.cli import show
    from mamip.plumbing.progress import working

    with working("Applying the review"):
        reading = review(scan_folder, decisions, scan, mask=mask, structures=structures, force=force)
    show.reading(reading, scan_folder, f"; {len(reading.rejected)} rejected; {reading.state}")
