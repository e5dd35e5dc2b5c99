from pathlib import Path
from typing import Annotated

from typer import Option

from mamip.apps.cli import options as shared


def command(out: shared.Out = Path("demo"), seed: Annotated[int, Option(min=0, help="Chooses the body.")] = 3) -> None:
    """Simulate a scan, run `detect` on it, and say what was planted and what was found."""
    from mamip.apps.cli import show
    from mamip.apps.simulation import demo
    from mamip.plumbing.progress import working

    with working("Simulating and reading a scan"):
        made = demo(out, seed)
    show.line(f"Planted in a simulated scan: {len(made.planted)} lesions", "bold")
    show.table(
        ("Site", "SUVmax", "mL", "LPS mm", "Found as"),
        (
            (x.site, x.suv_max, x.volume_ml, show.place(x.center_mm), made.found_as.get(x.id, "missed"))
            for x in made.planted
        ),
        text_columns=1,
    )
    show.line("")
    show.line(f"Found: {made.findings.summary()}", "bold")
    show.lesions(made.findings)
    show.warnings(made.findings.warnings)
    false = len(made.findings.lesions) - len(made.found_as)
    show.line(f"{len(made.found_as)} of {len(made.planted)} found, {false} false. This is not clinical accuracy.")
    show.line(made.findings.model.info().describe(), "dim")
    show.line(f"Open {made.folder / 'report.html'}")
