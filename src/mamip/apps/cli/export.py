from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mamip.apps.cli import options as shared

_MOST_LISTED = 20


def command(
    results: Annotated[Path, Argument(metavar="OUT", help="The results folder of `mamip detect` or the worklist.")],
    out: shared.Out,
    volume_rule: Annotated[
        str | None,
        Option(help="Outline all lesions again by one threshold: suv3, suv4, 40%, 41%, 50%, liver or default."),
    ] = None,
    patients: Annotated[
        Path | None, Option(help="A CSV or Excel table with the columns scan, patient and date, and perhaps PSA.")
    ] = None,
    reviewed_only: Annotated[bool, Option("--reviewed-only", help="Leave out scans with undecided findings.")] = False,
    second_read: Annotated[
        Path | None, Option(help="A second reader's results for the same scans, to give the agreement.")
    ] = None,
    first_answer: Annotated[
        bool, Option("--first-answer", help="Give the agreement between the reader and the model.")
    ] = False,
    images: Annotated[
        bool, Option("--images", help="Add the reviewed PETs and masks, for training. A PET still shows a face.")
    ] = False,
    radiomics: Annotated[
        bool, Option("--radiomics", help="Add each lesion's radiomic features, as IBSI defines them.")
    ] = False,
    identities: Annotated[bool, Option("--identities", help="Add IDs, names, dates and comments.")] = False,
    key: Annotated[
        Path | None, Option(help="The key from which pseudonyms are made. By default it lies in OUT.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="How many processes share the work. The default is one for each core.")
    ] = None,
) -> None:
    """Export a study's results as tables, without identities.

    It also writes a page that describes the cohort.
    """
    from mamip.apps.api.export import export
    from mamip.apps.cli import show
    from mamip.export.page import PAGE
    from mamip.export.plan import REASONS

    study = export(
        results,
        out,
        volume_rule=volume_rule,
        patients=patients,
        reviewed_only=reviewed_only,
        second_read=second_read,
        first_answer=first_answer,
        images=images,
        radiomics=radiomics,
        identities=identities,
        key=key,
        workers=workers,
    )
    for scan in study.left_out[:_MOST_LISTED]:
        show.line(f"Left out {scan.folder}: {scan.detail or REASONS[scan.reason]}", "yellow")
    for note in study.notes:
        show.line(note, "yellow")
    counts = {"Patients": len({row["patient"] for row in study.tables["scans"]})}
    counts |= {
        name.replace("_", " "): len(study.tables[name]) for name in ("scans", "lesions", "responses", "left_out")
    }
    show.line("; ".join(f"{name}: {count}" for name, count in counts.items()), "bold")
    show.line(f"{study.key_table} says whom the pseudonyms stand for. Keep it and the key beside it to yourself.")
    show.line(f"Open {out / PAGE}")
