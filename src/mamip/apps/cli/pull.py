from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from mamip.apps.cli import options as shared

_WHICH, _WHERE = "Which studies", "The PACS"


def _which(text: str, *names: str, metavar: str | None = None) -> object:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=_WHICH)


def _where(text: str, metavar: str) -> object:
    return Option(help=text, metavar=metavar, rich_help_panel=_WHERE)


def command(
    out: shared.Out,
    patient: Annotated[list[str] | None, _which("A patient's ID. Repeat it for each patient.", metavar="ID")] = None,
    accession: Annotated[
        list[str] | None, _which("An accession number. Repeat it for each study.", metavar="NUMBER")
    ] = None,
    date: Annotated[list[str] | None, _which("The day of the study, as 2025-01-31.", metavar="DAY")] = None,
    since: Annotated[str | None, _which("The first day of a range.", metavar="DAY")] = None,
    until: Annotated[str | None, _which("The last day of a range.", metavar="DAY")] = None,
    table: Annotated[
        Path | None,
        _which(
            'A CSV or .xlsx file with a column "Patient ID" or "Accession number", and perhaps "Date".', metavar="FILE"
        ),
    ] = None,
    earlier: Annotated[bool, _which("Also retrieve each patient's earlier PSMA PET studies.", "--earlier")] = False,
    tracer: Annotated[
        str | None, _which("Only studies whose headers name this tracer, such as psma.", metavar="NAME")
    ] = None,
    dry_run: Annotated[bool, _which("Only list what is found, in pulled.csv.", "--dry-run")] = False,
    pacs: Annotated[
        str | None,
        _where("TITLE@HOST:PORT, or a DICOMweb URL. By default, the PACS that was set up in the worklist.", "ADDRESS"),
    ] = None,
    config: Annotated[
        Path | None, _where("A TOML file with a [pacs] table, which can also set up TLS.", "FILE")
    ] = None,
    ae_title: Annotated[
        str | None, _where("The title by which the PACS knows mamip; MAMIP by default.", "TITLE")
    ] = None,
    move_port: Annotated[
        int | None, _where("Use C-MOVE, not C-GET: the port at which the PACS sends to that title.", "PORT")
    ] = None,
    user: Annotated[
        str | None,
        _where("For DICOMweb. Put the password in MAMIP_PACS_PASSWORD, or a token in MAMIP_PACS_TOKEN.", "NAME"),
    ] = None,
    timeout: Annotated[float | None, _where("How long the PACS may be silent; 60 by default.", "SECONDS")] = None,
) -> None:
    """Retrieve PET studies, with their CT, from a PACS.

    Each study gets a folder, and pulled.csv says what was retrieved, what is missing and what failed. If a pull is cut
    off, run it again, and it goes on. For example:

    mamip pull --pacs ORTHANC@127.0.0.1:4242 --table patients.xlsx --earlier -o scans
    """
    from collections import Counter

    from mamip.apps.api.pull import pull
    from mamip.apps.cli import show
    from mamip.apps.pacs.pulled import TABLE

    rows = pull(
        out,
        pacs=pacs,
        config=config,
        patient=patient or (),
        accession=accession or (),
        date=date or (),
        since=since,
        until=until,
        table=table,
        earlier=earlier,
        tracer=tracer,
        dry_run=dry_run,
        ae_title=ae_title,
        move_port=move_port,
        user=user,
        timeout=timeout,
    )
    once_each = {(row.patient_id, row.study_uid) if row.study_uid else n: row.status for n, row in enumerate(rows)}
    counts = Counter(once_each.values())
    show.line(f"{', '.join(f'{count} {status}' for status, count in counts.items())}. See {out / TABLE}.", "bold")
    if counts["failed"]:
        show.line("Correct what the messages name, if anything, and run the command again. It keeps what it has.")
    if counts["retrieved"]:
        show.line(f'To read the scans, run: mamip detect "{out}" -o RESULTS')
    if counts["failed"] or counts["missing"]:
        raise Exit(1)
