from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    scan_folder: Annotated[Path, Argument(help="A scan's folder in the output of `detect`.")],
    decisions: Annotated[Path, Argument(help="The JSON file that its report saved.")],
    scan: Annotated[Path | None, Option(help="Where the input is now, if it has moved.")] = None,
) -> None:
    """Apply a reader's decisions, and rewrite the scan's outputs."""
    from mamip.apps.cli import show
    from mamip.apps.review import review

    findings = review(scan_folder, decisions, scan)
    show.line(f"{show.totals(findings)}; {len(findings.rejected)} rejected", "bold")
    show.lesions(findings)
    show.warnings(findings.warnings)
    show.line(f"Open {scan_folder / 'report.html'}")
