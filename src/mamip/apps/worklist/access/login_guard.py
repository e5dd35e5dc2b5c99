"""Lets only readers who have signed in through to the worklist, whatever the route."""

import asyncio
import ipaddress
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from starlette.applications import Starlette
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect
from starlette_csrf import CSRFMiddleware

from mamip.apps.worklist.access.accounts import Accounts
from mamip.apps.worklist.access.sessions import Session, Sessions
from mamip.apps.worklist.access.settings import WorklistSettings
from mamip.apps.worklist.access.sign_in import SIGNED_OUT, TOKEN_KEY, SignIn
from mamip.apps.worklist.guard import comes_from, refuse, with_headers, with_safe_headers
from mamip.apps.worklist.identity import READERS_KEY, SCOPE_KEY
from mamip.apps.worklist.routes import FAILURE_HANDLERS
from mamip.plumbing.errors import Refusal, one_line
from mamip.report.pages import render_page

_WATCH_S = 1.0
"""An open WebSocket's session is checked this often, and at each message."""
_POLICY_VIOLATION = 1008
_NO_ACCOUNT = "You have no account in this worklist. Ask whoever runs mamip to add you with `mamip users add`."
_log = logging.getLogger(__name__)


class LoginGuard:
    """A request passes these checks in turn: its peer, its host and origin, its CSRF token, and its session."""

    def __init__(self, app: ASGIApp, url: str, settings: WorklistSettings, accounts: Accounts) -> None:
        self._app, self._url, self._settings, self._accounts = app, url, settings, accounts
        self._sessions = Sessions(accounts, settings)
        routes = SignIn(accounts, self._sessions, self._session_of).routes(takes_passwords=not settings.login_header)
        self.public = Starlette(routes=routes, exception_handlers=FAILURE_HANDLERS)
        self._public_paths = {route.path for route in routes}
        self._check_session = SessionMiddleware(
            self._admit, secrets.token_hex(), "__Host-mamip-session", max_age=None, https_only=True
        )
        self._check_token = CSRFMiddleware(
            self._check_session, secrets.token_hex(), cookie_name="__Host-mamip-csrf", cookie_secure=True
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request, send = HTTPConnection(scope), with_safe_headers(send)
        if objection := self._objection(request):
            return await refuse(PlainTextResponse(objection, 403), scope, receive, send)
        is_http = scope["type"] == "http"
        scope = {**scope, "scheme": "https" if is_http else "wss", "client": (self._reader_address(request), 0)}
        await (self._check_token if is_http else self._check_session)(scope, receive, send)

    def _objection(self, request: HTTPConnection) -> str | None:
        url = urlsplit(self._url)
        hosts = [url.netloc]
        if self._settings.proxy:
            if not (request.client and self._settings.is_proxy(request.client.host)):
                return f"This worklist answers only its reverse proxy. Use {self._url}/"
            hosts.append(url.netloc.removesuffix(f":{url.port}"))  # nginx's $host has no port
        if request.headers.get("host", "").lower() not in hosts:
            hint = " The proxy must pass on the Host header." if self._settings.proxy else ""
            return f"The worklist's address is {self._url}/{hint}"
        return None if comes_from(self._url, request.headers) else "Only the worklist's own pages may ask for this."

    def _reader_address(self, request: HTTPConnection) -> str:
        """A proxy appends the address that it saw to X-Forwarded-For. All that stands before may be made up."""
        if self._settings.proxy:
            last = ",".join(request.headers.getlist("x-forwarded-for")).rpartition(",")[2].strip()
            without_port = last.partition(":")[0] if last.count(":") == 1 else last.lstrip("[").partition("]")[0]
            with suppress(ValueError):
                return str(ipaddress.ip_address(without_port))
        return request.client.host if request.client else ""

    def _session_of(self, request: HTTPConnection) -> Session | None:
        """A page names the reader for whom it was loaded, so that it never goes on under the next reader's name."""
        if self._settings.login_header:
            logins = request.headers.getlist(self._settings.login_header)
            login = logins[0].encode("latin-1").decode(errors="replace") if len(logins) == 1 else ""
            account = self._accounts.enabled(login)
            session = Session.beginning_now(account) if account else None
        else:
            session = self._sessions.find(request.session.get(TOKEN_KEY, ""))
        is_http = request.scope["type"] == "http"
        expected = unquote(request.headers.get("x-mamip-reader", "")) if is_http else request.query_params.get("reader")
        return session if session and expected in (None, "", session.account.login) else None

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, is_http = HTTPConnection(scope), scope["type"] == "http"
        try:
            session = self._session_of(request)
            self._accounts.all()
        except (Refusal, OSError) as error:
            _log.error("nobody can sign in: %s", one_line(error))
            words = "The accounts cannot be read. Whoever runs mamip finds the cause in its log."
            return await refuse(PlainTextResponse(words, 503), scope, receive, send)
        if is_http and scope["path"] in self._public_paths:
            return await self.public(scope, receive, send)
        if not session:
            return await refuse(self._sign_in_prompt(request), scope, receive, send)
        scope[SCOPE_KEY], scope[READERS_KEY] = session.account.identity, self._accounts.readers
        if not is_http:
            socket = _SocketInSession(receive, send, lambda: self._sessions.is_valid(session), session.note_activity)
            return await self._app(scope, socket.receive, socket.send)
        if _is_navigation(request):  # what a page fetches by itself keeps no session alive
            session.note_activity()
            cookie = f"__Host-mamip-reader={quote(session.account.login)}; Path=/; Secure; SameSite=Lax"
            send = with_headers(send, {"Set-Cookie": cookie})
        await self._app(scope, receive, send)

    def _sign_in_prompt(self, request: HTTPConnection) -> HTMLResponse | PlainTextResponse:
        """The form is shown at the address that was asked for, so nothing is ever redirected."""
        if self._settings.login_header:
            has_login = self._settings.login_header in request.headers
            words = _NO_ACCOUNT if has_login else f"The proxy sent no {self._settings.login_header} header."
            return PlainTextResponse(words, 401)
        if request.scope.get("method") == "GET" and _is_navigation(request):
            return HTMLResponse(render_page("sign_in.html"), 401)
        return PlainTextResponse(SIGNED_OUT, 401)


def _is_navigation(request: HTTPConnection) -> bool:
    return request.headers.get("sec-fetch-mode", "navigate") == "navigate"


class _SocketInSession:
    """Closes a WebSocket when its session ends. After that, nothing passes in either direction."""

    def __init__(self, receive: Receive, send: Send, is_valid: Callable[[], bool], on_message: Callable[[], None]):
        self._receive, self._send, self._is_valid, self._on_message = receive, send, is_valid, on_message
        self._has_ended = False

    async def receive(self) -> Message:
        arriving = asyncio.ensure_future(self._receive())
        try:
            while await self._goes_on():
                if arriving.done():
                    if arriving.result()["type"] == "websocket.receive":
                        self._on_message()
                    return arriving.result()
                await asyncio.wait([arriving], timeout=_WATCH_S)
        finally:
            arriving.cancel()
        return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

    async def send(self, message: Message) -> None:
        if await self._goes_on():
            await self._send(message)
        elif message["type"] == "websocket.send":
            raise WebSocketDisconnect(_POLICY_VIOLATION)

    async def _goes_on(self) -> bool:
        if self._has_ended:
            return False
        with suppress(Refusal, OSError):
            if self._is_valid():
                return True
        self._has_ended = True
        with suppress(OSError, RuntimeError):  # the page has gone already
            await self._send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        return False
