"""The log of one scan, that of the whole folder, and the signed reports that a scan has kept."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from mamip.apps.worklist.blinding import visibility
from mamip.apps.worklist.identity import Identity, identity_of
from mamip.apps.worklist.worklist import NotFound, Worklist
from mamip.io.csv_files import csv_text
from mamip.store.dependents import compared_folders, comparisons_of
from mamip.store.log import Event, events
from mamip.store.names import PDF, SECOND_READ, SIGNED
from mamip.store.second_reader import SecondRead

_COLUMNS = ("time", "scan", "part", "login", "name", "action", "details")


def log_routes(worklist: Worklist) -> list[BaseRoute]:
    routes: list[BaseRoute] = [Route("/.mamip/log.csv", partial(_folder_log, worklist))]
    for path, second_read in (("/{name}", False), (f"/{{name}}/{SECOND_READ}", True)):
        routes += [
            Route(f"{path}/log", partial(_scan_log, worklist, second_read)),
            Route(f"{path}/signed/{{number:int}}/{PDF}", partial(_signed_pdf, worklist, second_read)),
        ]
    return routes


def _scan_log(worklist: Worklist, second_read: bool, request: Request) -> Response:
    name = request.path_params["name"]
    folder = worklist.scan_folder(name, second_read).path
    signed = itertools.takewhile(lambda number: (folder / SIGNED.format(number)).exists(), itertools.count(1))
    rows = _rows(worklist.scan_folder(name).path, identity_of(request))
    return JSONResponse({"events": rows, "signed": list(signed)})


def _signed_pdf(worklist: Worklist, second_read: bool, request: Request) -> Response:
    folder = worklist.scan_folder(request.path_params["name"], second_read)
    if not (path := folder.path / SIGNED.format(request.path_params["number"]) / PDF).exists():
        raise NotFound
    return Response(path.read_bytes(), media_type="application/pdf")


def _folder_log(worklist: Worklist, request: Request) -> Response:
    folders = (folder for folder in worklist.output.index.folders() if worklist.only in (None, folder.name))
    rows = [row for folder in folders for row in _rows(folder.path, identity_of(request))]
    rows.sort(key=lambda row: datetime.fromisoformat(row["time"]))
    text = csv_text(_COLUMNS, rows, marked=True).encode(errors="backslashreplace")
    return Response(
        text, media_type="text/csv", headers={"Content-Disposition": 'attachment; filename="mamip-log.csv"'}
    )


def _rows(scan_folder: Path, identity: Identity) -> list[dict[str, str]]:
    """Give the events of all of a scan that this reader may see, the earliest first."""
    logged = [(event, part) for part, folder in _visible_parts(scan_folder, identity) for event in events(folder)]
    logged.sort(key=lambda pair: pair[0].time)
    accounts = {event.login: event.name for event, _ in logged if event.name and event.action != "signed"}
    named = ((event._replace(name=event.name or accounts.get(event.login, "")), part) for event, part in logged)
    return [_row(event, scan_folder.name, part) for event, part in named]


def _visible_parts(scan_folder: Path, identity: Identity) -> Iterator[tuple[str, Path]]:
    visible = visibility(scan_folder, identity)
    if visible.first_read:
        yield "report", scan_folder
    if visible.second_read:
        yield "second read", SecondRead(scan_folder).folder
    for out in comparisons_of(scan_folder):
        compared = list(filter(None, compared_folders(out)))
        if compared[-1].name == scan_folder.name and all(visibility(x, identity).first_read for x in compared):
            yield "comparison", out


def _row(event: Event, scan: str, part: str) -> dict[str, str]:
    time = event.time.isoformat(" ", "seconds")
    return dict(zip(_COLUMNS, (time, scan, part, event.login, event.name, event.action, event.words)))
