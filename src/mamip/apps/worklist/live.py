"""The WebSockets over which open pages send their edits, and are told what has changed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from mamip.apps.worklist.connection import Connection, in_words
from mamip.apps.worklist.identity import Identity, identity_of
from mamip.apps.worklist.worklist import NotFound
from mamip.store.state import ScanGone

_POLL_S = 0.2
"""A page's folder is looked at this often, for what other processes have done."""
_LONGEST_PAGE_NAME = 64
_LONGEST_REASON_BYTES = 123
"""The WebSocket standard allows no longer reason for closing."""
_RELOAD = "The scan's images have been moved or changed. Load the page again to see the stored report."
_LOOK, _CLOSED = "", None
"""Beside a page's requests, these two arrive in its inbox."""

Inbox = asyncio.Queue[str | None]


class LivePages:
    """Holds all open pages, so that each is told at once of what another has done."""

    def __init__(self) -> None:
        self._inboxes = set[Inbox]()

    def route(self, path: str, connect: Callable[..., Connection]) -> WebSocketRoute:
        """Give a route that calls `connect(page, identity=identity, **path_parameters)` in a thread."""

        async def endpoint(socket: WebSocket) -> None:
            identity = identity_of(socket)
            try:
                page = _page_name(socket, identity)
                connection = await run_in_threadpool(connect, page, identity=identity, **socket.path_params)
            except NotFound:
                return await socket.close()
            except Exception as error:
                await socket.accept()
                reason = _RELOAD if isinstance(error, ScanGone) else in_words(error)
                return await socket.close(1011, reason.encode()[:_LONGEST_REASON_BYTES].decode(errors="ignore"))
            await socket.accept()
            await self._converse(socket, connection)

        return WebSocketRoute(path, endpoint)

    async def _converse(self, socket: WebSocket, connection: Connection) -> None:
        """Answer one page's requests in order. Those that it sent before it was closed are still carried out."""
        inbox = Inbox()

        async def receive() -> None:
            try:
                async for request in socket.iter_text():
                    inbox.put_nowait(request)
            finally:
                inbox.put_nowait(_CLOSED)

        self._inboxes.add(inbox)
        receiving = asyncio.create_task(receive())
        request: str | None = _LOOK
        try:
            while request is not None:
                for message in await run_in_threadpool(connection.respond, request):
                    with suppress(WebSocketDisconnect, RuntimeError):
                        await socket.send_text(message)
                for other in self._inboxes - {inbox} if request else ():
                    if other.empty():
                        other.put_nowait(_LOOK)
                request = await _next(inbox)
        finally:
            self._inboxes.discard(inbox)
            receiving.cancel()


def _page_name(socket: WebSocket, identity: Identity) -> str:
    """A page undoes the edits that bear its name, so no reader can give the name of another's page."""
    name = socket.query_params.get("page", "")
    if not 0 < len(name) <= _LONGEST_PAGE_NAME:
        raise NotFound
    return f"{identity.login}/{name}" if identity.is_verified else name


async def _next(inbox: Inbox) -> str | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_POLL_S):
            return await inbox.get()
    return _LOOK
