from typing import Annotated

import typer
from typer import Option

from mamip.apps.cli import options as shared


def command(
    out: shared.Out,
    patients: Annotated[int | None, Option(min=1, help="Take a sample of this many patients.")] = None,
    ct: Annotated[
        bool, Option("--ct", help="Download the CTs too, which are five times as large as the rest.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="The random seed of the sample. The split is always the same.")] = 0,
    yes: shared.Yes = False,
) -> None:
    """Download the public, labelled PSMA cohort.

    Run the same command again to resume.
    """
    from mamip.fetch.psma import fetch_psma

    fetched = fetch_psma(out, patients, ct=ct, seed=seed, confirm=shared.confirmation(yes))
    raise typer.Exit(1 if fetched.failed else 0)
