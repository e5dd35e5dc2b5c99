from pathlib import Path
from typing import Annotated

from typer import Option

from mamip.apps.cli import options as shared


def command(
    out: shared.Out = Path("demo"),
    seed: Annotated[int, Option(min=0, help="Another number gives another patient.")] = 3,
) -> None:
    """Try mamip on a simulated scan.

    It lists the lesions that were simulated, and then what `mamip detect` finds.
    """
    from mamip.apps.cli import show
    from mamip.apps.simulation import demo
    from mamip.plumbing.progress import working

    with working("Simulating and reading a scan"):
        made = demo(out, seed)
    show.line(f"Planted in a simulated scan: {len(made.planted)} lesions", "bold")
    show.table(
        ("Site", "SUVmax", "mL", "Found as"),
        ((x.place.describe(), x.suv_max, x.volume_ml, made.found_as.get(x.id, "missed")) for x in made.planted),
        text_columns=1,
    )
    show.line("")
    show.line(f"Found: {made.findings.summary()}", "bold")
    show.lesions(made.findings)
    show.warnings(made.findings.warnings)
    false_count = len(made.findings.lesions) - len(made.found_as)
    show.line(f"{len(made.found_as)} of {len(made.planted)} found, {false_count} false. This is not clinical accuracy.")
    show.line(show.credit(made.findings.model.info()), "dim")
    show.line(f"Open {made.folder / 'report.html'}")
