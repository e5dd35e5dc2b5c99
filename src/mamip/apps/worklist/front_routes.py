"""Gives the addresses of the worklist's own page: its rows, adding scans, the PACS, and a scan's patient."""

from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from datetime import date
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from mamip.apps.intake.pacs_link import PacsForm
from mamip.apps.intake.questions import Answer
from mamip.apps.intake.upload import PIECE_BYTES, DroppedFile
from mamip.apps.worklist.front_page import PageRequest
from mamip.apps.worklist.identity import Identity, identity_of
from mamip.apps.worklist.rows import Query
from mamip.apps.worklist.worklist import Worklist
from mamip.io.cells import parse_date
from mamip.plumbing.errors import Refusal, first_problem
from mamip.report.referral import person_name

Body = TypeVar("Body", bound=BaseModel)
_LARGEST_LIST_BYTES = 16 << 20
_WRITE_EVERY_BYTES = 1 << 20
_FIRST_PET = date(1975, 1, 1)


class _Nothing(BaseModel):
    pass


class _Drop(BaseModel):
    files: list[DroppedFile]


class _AboutArrival(BaseModel):
    id: str


class _AboutScan(BaseModel):
    scan: str


class _TypedId(_AboutScan):
    patient_id: str = Field(max_length=200)


class _Answered(Answer):
    id: str
    key: str


class _Search(BaseModel):
    patient_id: str = ""
    patient_name: str = ""
    accession: str = ""
    first_date: date | None = None
    last_date: date | None = None


class _Retrieve(BaseModel):
    study: dict[str, str]
    with_earlier: bool


class _Assignment(_AboutScan):
    patient_id: str | None = Field(default=None, max_length=200)
    date: str = Field(max_length=40)

    def facts(self) -> dict[str, str]:
        day = parse_date(self.date.strip())
        if not _FIRST_PET <= day <= date.today():
            raise Refusal(f"{day} cannot be the date of a scan. Check the year.")
        if self.patient_id is None:
            return {"date": day.isoformat()}
        patient_id = " ".join(self.patient_id.split())
        if not 0 < len(patient_id) <= 64 or not patient_id.isprintable() or "\\" in patient_id:
            raise Refusal("give the patient's ID, in at most 64 characters and without a backslash.")
        return {"patient_id": patient_id, "date": day.isoformat()}


def front_routes(worklist: Worklist) -> list[BaseRoute]:
    """All that names a patient is posted, so that no proxy's log has it."""

    def front_page(request: Request) -> Response:
        return HTMLResponse(worklist.front_page(identity_of(request)).encode(errors="backslashreplace"))

    def go_to_next_unread(request: Request) -> Response:
        address = worklist.front.next_unread(Query(), identity_of(request), request.query_params.get("after", ""))
        return RedirectResponse(f"../{address or '#nothing-unread'}", 303)

    def next_unread(query: Query, identity: Identity) -> str | None:
        return worklist.front.next_unread(query, identity)

    def patient_with_id(typed: _TypedId, identity: Identity) -> dict[str, Any]:
        return worklist.front.patient_with_id(typed.patient_id, identity, beside=typed.scan)

    def assign(assignment: _Assignment, identity: Identity) -> None:
        worklist.assign_patient(assignment.scan, assignment.facts(), identity)

    return [
        Route("/", front_page),
        Route("/.mamip/next-unread", go_to_next_unread),
        _posted("rows", PageRequest, worklist.front_view),
        _posted("first-unread", Query, next_unread),
        _posted("patient-with-id", _TypedId, patient_with_id),
        _posted("patient", _Assignment, assign),
        *(_intake_routes(worklist) if worklist.takes_scans else ()),
    ]


def _intake_routes(worklist: Worklist) -> list[BaseRoute]:
    intake, pacs = worklist.intake, worklist.pacs

    async def receive(request: Request) -> Response:
        arrival, offset = request.path_params["arrival"], request.path_params["offset"]
        async for data in _in_parts(request, PIECE_BYTES):
            await run_in_threadpool(intake.receive, arrival, offset, data, identity_of(request).login)
            offset += len(data)
        return Response(status_code=204)

    def search(asked: _Search, _: Identity) -> dict[str, Any]:
        from mamip.apps.pacs import archive, studies

        matches, known = archive.Archive(pacs.needed()).search(studies.Query(**dict(asked))), worklist.known_studies()
        found = [
            {"study": asdict(study), "name": person_name(study.patient_name), "is_known": study.uid in known}
            for study in matches.studies
        ]
        return {"found": found, "is_cut_short": matches.is_cut_short}

    def retrieve(asked: _Retrieve, identity: Identity) -> None:
        from mamip.apps.pacs.studies import STUDY_FIELDS

        if asked.study.keys() != STUDY_FIELDS.keys() or not asked.study["uid"]:
            raise Refusal("that is not a study that the search has found.")
        intake.retrieve(asked.study, asked.with_earlier, *_author(identity))

    return [
        _posted("arrivals/drop", _Drop, lambda drop, identity: intake.begin_drop(drop.files, *_author(identity))),
        Route("/.mamip/arrivals/bytes/{arrival}/{offset:int}", receive, methods=["POST"]),
        _posted("arrivals/sample", _Nothing, lambda _, identity: intake.add_sample(*_author(identity))),
        _posted("remove-sample", _AboutScan, lambda about, identity: worklist.remove_sample(about.scan, identity)),
        _posted("arrivals/answer", _Answered, lambda answer, _: intake.answer(answer.id, answer.key, answer)),
        _posted("arrivals/retry", _AboutArrival, lambda about, _: intake.retry(about.id)),
        _posted("arrivals/dismiss", _AboutArrival, lambda about, _: intake.dismiss(about.id)),
        _posted("pacs/search", _Search, search),
        _posted("pacs/retrieve", _Retrieve, retrieve),
        _posted("pacs/set-up", PacsForm, lambda form, _: pacs.set_up(form)),
    ]


def _author(identity: Identity) -> tuple[str, str]:
    """Give the login and the name as a journal has them. It takes a name only from an account."""
    return identity.login, identity.name if identity.is_verified else ""


def _posted(path: str, body_type: type[Body], carry_out: Callable[[Body, Identity], Any]) -> Route:
    """Give a route that takes JSON, hands it to a function in a thread, and answers with its result as JSON."""

    def respond(text: bytes, identity: Identity) -> bytes:
        try:
            body = body_type.model_validate_json(text)
        except ValidationError as error:
            raise Refusal(f"that cannot be done ({first_problem(error)}).") from None
        return to_json(carry_out(body, identity))

    async def endpoint(request: Request) -> Response:
        text = b"".join([data async for data in _in_parts(request, _LARGEST_LIST_BYTES)])
        return Response(await run_in_threadpool(respond, text, identity_of(request)), media_type="application/json")

    return Route(f"/.mamip/{path}", endpoint, methods=["POST"])


async def _in_parts(request: Request, most_bytes: int) -> AsyncIterator[bytes]:
    """Give a request's body as it comes, and refuse one that is too large without waiting for it."""
    too_large = Refusal(f"one request may have at most {most_bytes >> 20} MB. Drop fewer files at a time.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    gathered, count = bytearray(), 0
    async for data in request.stream():
        gathered += data
        if (count := count + len(data)) > most_bytes:
            raise too_large
        if len(gathered) >= _WRITE_EVERY_BYTES:
            yield bytes(gathered)
            gathered.clear()
    if gathered:
        yield bytes(gathered)
