"""The addresses of a scan's second read: taking or giving one, its report, and the two reads side by side."""

from datetime import datetime
from functools import partial

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from mamip.apps.worklist.blinding import visibility
from mamip.apps.worklist.identity import Identity, identity_of, known_readers
from mamip.apps.worklist.live import LivePages
from mamip.apps.worklist.signer import remember_name, typed_name
from mamip.apps.worklist.worklist import Worklist
from mamip.plumbing.errors import Refusal
from mamip.report.pages import render_page
from mamip.report.referral import person_name
from mamip.store.findings import Source
from mamip.store.journal import Author
from mamip.store.log import note_opening, openings_lock
from mamip.store.names import PDF, REPORT, SECOND_READ
from mamip.store.second_read import begin_second_read, logins_that_saw, withdraw_second_read
from mamip.store.second_reader import SecondRead, SecondReader

_LONGEST_REQUEST_BYTES = 4096


class _Beginning(BaseModel):
    login: str = ""
    """With accounts, this is the reader who is given the read. Without one, whoever asks takes it."""
    name: str = ""
    """Without accounts, this is the second reader's name."""


def second_read_routes(worklist: Worklist) -> list[BaseRoute]:
    def report(request: Request) -> Response:
        page = worklist.scan_page(request.path_params["name"], second_read=True)
        return HTMLResponse(page.encode(errors="backslashreplace"))

    def pdf(request: Request) -> Response:
        return Response(worklist.scan_pdf(request.path_params["name"], second_read=True), media_type="application/pdf")

    async def begin(request: Request) -> Response:
        await run_in_threadpool(_begin, worklist, request, await _beginning(request))
        return Response(status_code=204)

    path = f"/{{name}}/{SECOND_READ}"
    return [
        Route(f"{path}/", partial(_overview, worklist)),
        Route(f"{path}/begin", begin, methods=["POST"]),
        Route(f"{path}/withdraw", partial(_withdraw, worklist), methods=["POST"]),
        Route(f"{path}/{REPORT}", report),
        Route(f"{path}/{PDF}", pdf),
        LivePages().route(f"{path}/live", partial(worklist.connect_to_scan, second_read=True)),
    ]


def _overview(worklist: Worklist, request: Request) -> Response:
    name, identity = request.path_params["name"], identity_of(request)
    scan = worklist.scan_folder(name)
    visible, findings, sides = visibility(scan.path, identity), scan.last_findings(), None
    if visible.first_read and visible.second_read:
        from mamip.apps.worklist.two_reads import side_by_side  # it needs the export's statistics

        sides = side_by_side(scan, worklist.scan_folder(name, second_read=True))
        with openings_lock(scan.path):
            note_opening(scan.path, *_author(identity), "the two reads side by side")
    not_blind = logins_that_saw(scan.path)
    page = render_page(
        "second_read.html",
        scan=(findings and _patient_and_date(findings.source)) or name,
        visible=visible,
        identity=identity,
        colleagues=[reader for reader in known_readers(request) if reader.login not in {identity.login, *not_blind}],
        has_seen=identity.login in not_blind,
        may_withdraw=_may_withdraw(visible.second_reader, identity) and not visible.is_second_read_signed,
        sides=sides,
    )
    return HTMLResponse(page.encode(errors="backslashreplace"))


def _patient_and_date(source: Source) -> str:
    return ", ".join(filter(None, (person_name(source.patient_name), source.patient_id, source.date)))


async def _beginning(request: Request) -> _Beginning:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_REQUEST_BYTES:
            break
    try:
        return _Beginning.model_validate_json(body)
    except ValidationError:
        raise Refusal("that is no reader's name.") from None


def _begin(worklist: Worklist, request: Request, beginning: _Beginning) -> None:
    scan, identity = worklist.scan_folder(request.path_params["name"]), identity_of(request)
    chosen = _chosen_reader(request, beginning)
    reader = SecondReader(**vars(chosen), given_by=identity.login, time=datetime.now().astimezone())
    begin_second_read(scan, reader, _author(identity))
    if not chosen.is_verified:
        remember_name(SecondRead(scan.path).folder.parent, chosen.login, chosen.name)


def _chosen_reader(request: Request, beginning: _Beginning) -> Identity:
    identity = identity_of(request)
    if not identity.is_verified:
        return Identity(identity.login, typed_name(beginning.name), is_verified=False)
    for reader in (identity, *known_readers(request)):
        if reader.login == (beginning.login or identity.login):
            return reader
    raise Refusal("no reader has that login.")


def _withdraw(worklist: Worklist, request: Request) -> Response:
    scan, identity = worklist.scan_folder(request.path_params["name"]), identity_of(request)
    if not _may_withdraw(SecondRead(scan.path).reader, identity):
        raise Refusal("only the second reader, or whoever gave them the read, can withdraw it.")
    withdraw_second_read(scan, _author(identity))
    return Response(status_code=204)


def _may_withdraw(reader: SecondReader | None, identity: Identity) -> bool:
    return reader is not None and identity.login in (reader.login, reader.given_by)


def _author(identity: Identity) -> Author:
    return Author(identity.login, identity.name if identity.is_verified else "")
