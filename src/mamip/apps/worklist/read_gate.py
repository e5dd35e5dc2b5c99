"""Stands before every route: it keeps each reader from a read that is hidden from them, and logs who opens which.

It goes by the address and not by the route, so that a new route of a scan needs no check of its own.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from mamip.apps.worklist.blinding import visibility
from mamip.apps.worklist.identity import Identity, identity_of
from mamip.apps.worklist.worklist import Worklist
from mamip.store.dependents import compared_folders
from mamip.store.log import note_opening, openings_lock
from mamip.store.names import FOLLOW_UP, SECOND_READ
from mamip.store.second_reader import SecondRead

HIDDEN = "This is hidden from you, since the scan is being read twice. Each reader sees the other read after signing."
_OF_NEITHER_READ = ("", "begin", "withdraw")
"""These addresses below second-read/ ask the rule themselves."""
_ONE_OPENING_S = 1800
"""A reader who opens the same thing again within this time is not logged again."""
_POLICY_VIOLATION = 1008


class _Reached(NamedTuple):
    """This is one read that a request would show."""

    scan_folder: Path
    is_second_read: bool
    what: str

    def is_visible_to(self, identity: Identity) -> bool:
        visible = visibility(self.scan_folder, identity)
        return visible.second_read if self.is_second_read else visible.first_read


class ReadGate:
    def __init__(self, app: ASGIApp, worklist: Worklist) -> None:
        self.app, self._worklist = app, worklist
        self._logged_at: dict[tuple[_Reached, str], float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (reached := await run_in_threadpool(self._reached, scope)):
            return await self.app(scope, receive, send)
        identity, is_socket = identity_of(HTTPConnection(scope)), scope["type"] == "websocket"
        if not await run_in_threadpool(self._let_in, reached, identity):
            refusal = WebSocketClose(_POLICY_VIOLATION) if is_socket else PlainTextResponse(HIDDEN, 403)
            return await refusal(scope, receive, send)
        if is_socket:
            watched = _WatchedSocket(receive, send, reached, identity)
            receive, send = watched.receive, watched.send
        await self.app(scope, receive, send)

    def _reached(self, scope: Scope) -> list[_Reached]:
        first, *rest = scope["path"].removeprefix(scope.get("root_path", "")).lstrip("/").split("/")
        if self._worklist.comparison and not rest:
            return [_Reached(x, False, "a comparison") for x in compared_folders(self._worklist.comparison) if x]
        if rest[:1] == [SECOND_READ]:
            if "/".join(rest[1:]) in _OF_NEITHER_READ:
                return []
            return [_Reached(folder, True, _what(rest)) for folder in self._folders(first)]
        if rest[:1] == [FOLLOW_UP]:
            return [_Reached(folder, False, "a comparison") for folder in self._folders(first, *rest[1:2])]
        return [_Reached(folder, False, _what(rest)) for folder in self._folders(first)] if rest else []

    def _folders(self, *names: str) -> list[Path]:
        return [folder.path for name in names if (folder := self._worklist.scan_called(name))]

    def _let_in(self, reached: list[_Reached], identity: Identity) -> bool:
        """Asking and logging happen under one lock, so that nobody is given a blinded read between the two."""
        if not all(read.is_visible_to(identity) for read in reached):
            return False
        for read in reached:
            now = time.monotonic()
            if now - self._logged_at.get((read, identity.login), -_ONE_OPENING_S - now) < _ONE_OPENING_S:
                continue
            folder = SecondRead(read.scan_folder).folder if read.is_second_read else read.scan_folder
            with suppress(OSError), openings_lock(read.scan_folder):  # a full disk keeps nobody from a report
                if not read.is_visible_to(identity):
                    return False
                note_opening(folder, identity.login, identity.name if identity.is_verified else "", read.what)
                self._logged_at[read, identity.login] = now
        return True


class _WatchedSocket:
    """Closes a page's WebSocket once its read is hidden, as when a second read begins or is withdrawn."""

    def __init__(self, receive: Receive, send: Send, reached: list[_Reached], identity: Identity) -> None:
        self._receive, self._send, self._reached, self._identity = receive, send, reached, identity
        self._is_closed = False

    async def receive(self) -> Message:
        message = await self._receive()
        return message if await self._stays_open() else {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

    async def send(self, message: Message) -> None:
        if await self._stays_open():
            await self._send(message)

    async def _stays_open(self) -> bool:
        if not self._is_closed and not all(read.is_visible_to(self._identity) for read in self._reached):
            self._is_closed = True
            with suppress(OSError, RuntimeError):  # the page has gone already
                await self._send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": HIDDEN})
        return not self._is_closed


def _what(address: list[str]) -> str:
    return {"report.pdf": "the PDF", "log": "the log"}.get(address[-1], "the report")
