"""Joins the routes of the worklist. The guard stands before all of them, so none checks who may come in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute

from mamip.apps.worklist.connection import in_words
from mamip.apps.worklist.front_routes import front_routes
from mamip.apps.worklist.log_routes import log_routes
from mamip.apps.worklist.page_routes import page_routes
from mamip.apps.worklist.read_gate import ReadGate
from mamip.apps.worklist.second_read_routes import second_read_routes
from mamip.apps.worklist.worklist import NotFound, Worklist
from mamip.plumbing.errors import Refusal


def application(worklist: Worklist) -> Starlette:
    """Scans are at `/{name}/…`, so every other address begins with `/.mamip/`, and comes first."""

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        worklist.start()
        yield
        await run_in_threadpool(worklist.finish)

    routes: list[BaseRoute] = [
        *front_routes(worklist),
        *log_routes(worklist),
        *second_read_routes(worklist),
        *page_routes(worklist),
    ]
    gate = Middleware(ReadGate, worklist=worklist)
    return Starlette(routes=routes, middleware=[gate], exception_handlers=FAILURE_HANDLERS, lifespan=lifespan)


def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, NotFound):
        return PlainTextResponse("There is no such page.", 404)
    return PlainTextResponse(in_words(error), 409 if isinstance(error, Refusal | OSError) else 500)


FAILURE_HANDLERS = dict.fromkeys((NotFound, Refusal, OSError, Exception), _failure)
