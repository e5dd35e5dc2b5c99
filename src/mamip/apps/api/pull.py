"""Retrieves studies from a PACS."""

import datetime
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from mamip.apps.node.settings import pacs_of
from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.pull import Pull
from mamip.apps.pacs.pulled import PulledStudy
from mamip.apps.pacs.settings import PacsSettings, personal_settings_file
from mamip.apps.pacs.wanted import Wanted, read_wanted
from mamip.domain.tracers import EVERY_TRACER, checked_tracer
from mamip.io.cells import parse_date
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.progress import progress_bar, say

Day = str | datetime.date


def pull(
    out: str | Path,
    *,
    pacs: str | None = None,
    config: str | Path | None = None,
    patient: str | Iterable[str] = (),
    accession: str | Iterable[str] = (),
    date: Day | Iterable[Day] = (),
    since: Day | None = None,
    until: Day | None = None,
    table: str | Path | None = None,
    earlier: bool = False,
    tracer: str | None = None,
    dry_run: bool = False,
    ae_title: str | None = None,
    move_port: int | None = None,
    user: str | None = None,
    timeout: float | None = None,
) -> list[PulledStudy]:
    """Find PET studies in a PACS, retrieve each into a folder in `out`, and return the rows of `out`/pulled.csv.

    For example, `mamip.pull("scans", pacs="ORTHANC@127.0.0.1:4242", table="patients.xlsx", earlier=True)`.

    Studies must fit all that is given. A study that is missing or fails has a row that says so; only a PACS that cannot
    be reached raises. The same call again goes on where this one has stopped.

    Args:
        out: The folder for the studies.
        pacs: The PACS, as TITLE@HOST:PORT or as a DICOMweb URL.
        config: A TOML file with a `[pacs]` table.
        patient: One patient ID, or several.
        accession: One accession number, or several.
        date: The day of the study, or several.
        since: The first day of a range.
        until: The last day of a range.
        table: A CSV or .xlsx table of patients, accession numbers or dates.
        earlier: Whether to retrieve each patient's earlier PSMA PET studies too.
        tracer: The tracer that the studies must have.
        dry_run: Whether only to search, and retrieve nothing.
        ae_title: The AE title by which the PACS knows mamip.
        move_port: The port to which the PACS sends by C-MOVE. Without it, C-GET is used.
        user: The login for DICOMweb.
        timeout: The seconds to wait for an answer.
    """
    first, last = (_checked_day(day) if day else None for day in (since, until))
    days = [_checked_day(day).isoformat() for day in _several(date)]
    patients, accessions = ([str(text).strip() for text in _several(given)] for given in (patient, accession))
    if table and (patients or accessions or days):
        raise Misuse("`table=` says which studies are wanted, so leave out `patient=`, `accession=` and `date=`.")
    if days and (first or last):
        raise Misuse("give either `date=`, or `since=` and `until=`.")
    if "" in (*patients, *accessions):
        raise Misuse("`patient=` or `accession=` is empty.")
    wanted = _rows_of(Path(table), first, last) if table else _searches(patients, accessions, days, first, last)
    settings = _settings(pacs, config, ae_title=ae_title, move_port=move_port, user=user, timeout_seconds=timeout)
    tracer = None if not tracer or checked_tracer(tracer) == EVERY_TRACER else tracer
    with progress_bar() as bar:
        searches, images = bar.add_task("Searches", total=len(wanted)), bar.add_task("Images", total=None)

        def report(one: Wanted, rows: list[PulledStudy]) -> None:
            bar.advance(searches)
            for row in rows:
                _say(row, f"Line {one.line}" if one.line else f"Search {wanted.index(one) + 1}")

        def count(done: int, total: int) -> None:
            bar.update(images, completed=done, total=total)

        return Pull(Archive(settings), Path(out), earlier, tracer, dry_run, count).run(wanted, report)


def _several(given: Day | Iterable[Day] | None) -> list[Day]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _checked_day(day: Day) -> datetime.date:
    try:
        return parse_date(str(day))
    except Refusal as error:
        raise Misuse(str(error)) from None


def _rows_of(table: Path, first: datetime.date | None, last: datetime.date | None) -> list[Wanted]:
    """The range of dates holds for the rows that have no date."""
    rows, unused = read_wanted(table)
    if unused:
        say(f"{table}: these columns are not used: {', '.join(unused)}.", "dim")
    return [replace(row, first_date=first, last_date=last) for row in rows]


def _searches(
    patients: list[str], accessions: list[str], days: list[str], first: datetime.date | None, last: datetime.date | None
) -> list[Wanted]:
    if not (patients or accessions or days or first or last):
        raise Misuse("say which studies are wanted, with `patient=`, `accession=`, `date=`, `since=` or `table=`.")
    if len(patients) > 1 and (accessions or len(days) > 1):
        raise Misuse("to give each of several patients an accession number or a date, use `table=`.")
    combinations = product(patients or [""], accessions or [""], days or [""])
    wanted = [Wanted(*combination, first_date=first, last_date=last) for combination in combinations]
    try:
        for one in wanted:
            one.query()
    except Refusal as error:
        raise Misuse(str(error)) from None
    return wanted


def _settings(address: str | None, config: str | Path | None, **options: object) -> PacsSettings:
    """A file's login is for that file's PACS, so none of the file is used with another address."""
    path = Path(config) if config else personal_settings_file()
    stored = pacs_of(path) if config or path.exists() else None
    given = PacsSettings.of(address=address) if address else None
    if not (chosen := stored if stored and (not given or given.address == stored.address) else given):
        raise Misuse("say where the PACS is, with `pacs=`: TITLE@HOST:PORT, or its DICOMweb URL. Or give `config=`.")
    return PacsSettings.of(**dict(chosen) | {name: value for name, value in options.items() if value is not None})


def _say(row: PulledStudy, search: str) -> None:
    """The patient, the accession number and the date stay out of the terminal, which may be logged."""
    study = "earlier study" if row.is_earlier else "study"
    if row.status == "retrieved":
        say(f"{search}: {study} in {row.folder}, {row.images} images{'; ' if row.message else '.'}{row.message}")
    elif row.status != "found":
        subject = f"{study} " if row.study_uid else ""
        say(f"{search}: {subject}{row.status}: {row.message}", "dim" if row.status == "skipped" else "yellow")
