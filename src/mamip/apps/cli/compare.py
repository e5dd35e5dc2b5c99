from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from mamip.apps.cli import options as shared


def command(
    scans: Annotated[
        list[Path],
        Argument(
            metavar="SCANS",
            help="Result folders of `mamip detect`, or the scans themselves. They are sorted by date, and one "
            "without a date keeps its place.",
        ),
    ],
    out: shared.Out,
    model: Annotated[
        Path | None, shared.for_research("A model's folder, for the scans that have not been read yet.")
    ] = None,
    volume_rule: Annotated[
        str | None,
        Option(
            help="The threshold that outlines the lesions of all the scans: suv3, suv4, 40%, 41%, 50%, liver or "
            "default. Usually it is suv4."
        ),
    ] = None,
    links: Annotated[
        Path | None, Option(help="Your corrections of the matches, as the comparison's page saved them.")
    ] = None,
    one_patient: Annotated[
        bool,
        Option(
            "--one-patient", help="Confirm that the scans show one patient, though their IDs or dates of birth differ."
        ),
    ] = False,
) -> None:
    """Compare a patient's scans, and give the response."""
    from mamip.apps.api.follow_up import compare
    from mamip.apps.cli import show
    from mamip.plumbing.progress import working
    from mamip.report.follow_up import MATCH_COLUMNS, match_row, pair_lines

    if len(scans) < 2:
        raise BadParameter("give two or more scans.")
    with working("Comparing"):
        comparison = compare(
            *scans, out=out, model=model, volume_rule=volume_rule, links=links, one_patient=one_patient
        )
    if comparison.matches:
        show.table(MATCH_COLUMNS, (match_row(match, comparison) for match in comparison.matches), text_columns=4)
    for heading, text in pair_lines(comparison):
        show.line(f"{heading}: {text}", {"RECIP 1.0": "bold", "Caution": "yellow"}.get(heading))
    show.line(show.credit(comparison.later.model), "dim")
    show.line(f"Open {out / 'report.html'}")
