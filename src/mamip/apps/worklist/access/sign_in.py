"""The few addresses that answer without a login: signing in and out, and asking whether a session still holds."""

import asyncio
import logging
import math
import secrets
from collections.abc import Callable

from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mamip.apps.worklist.access.accounts import Account, Accounts, normal_login
from mamip.apps.worklist.access.guessing import Guesses, browser_signer, counters_for
from mamip.apps.worklist.access.sessions import Session, Sessions
from mamip.plumbing.files import digest

SIGNED_OUT = "You are not signed in. Sign in, and try again."
TOKEN_KEY = "token"
_MOST_BYTES = 8192
_BROWSER_IS_KNOWN_S = 365 * 24 * 3600
_log = logging.getLogger(__name__)


class _Form(BaseModel):
    login: str = Field(default="", max_length=256)
    password: str
    new_password: str = ""


class SignIn:
    """`session_of` gives a request's valid session, if it has one."""

    def __init__(self, accounts: Accounts, sessions: Sessions, session_of: Callable[[Request], Session | None]) -> None:
        self._accounts, self._sessions, self._session_of = accounts, sessions, session_of
        self._guesses = Guesses()
        self._one_at_a_time = asyncio.Lock()
        """Guesses that are sent together are still counted one by one, and hashing takes the memory of only one."""

    def routes(self, takes_passwords: bool) -> list[Route]:
        async def state(request: Request) -> Response:
            """A page sends a POST while its reader is at work, and a GET, which keeps no session alive, otherwise."""
            session = self._session_of(request)
            if session and request.method == "POST":
                session.note_activity()
            return JSONResponse({"name": session and session.account.name, "takes_passwords": takes_passwords})

        with_passwords = [
            Route("/.mamip/sign-in", self._sign_in, methods=["POST"]),
            Route("/.mamip/sign-out", self._sign_out, methods=["POST"]),
            Route("/.mamip/password", self._change_password, methods=["POST"]),
        ]
        return [Route("/.mamip/session", state, methods=["GET", "POST"]), *(with_passwords if takes_passwords else [])]

    async def _sign_in(self, request: Request) -> Response:
        form = await _form_of(request)
        account = await self._verified(request, form.login, form.password)
        _log.info("%s signed in from %s", account.login, _address_of(request))
        return self._begin_session(request, account)

    async def _sign_out(self, request: Request) -> Response:
        if session := self._session_of(request):
            _log.info("%s signed out", session.account.login)
        self._sessions.end(request.session.pop(TOKEN_KEY, ""))
        return Response(status_code=204)

    async def _change_password(self, request: Request) -> Response:
        if not (session := self._session_of(request)):
            raise HTTPException(401, SIGNED_OUT)
        form, login = await _form_of(request), session.account.login
        await self._verified(request, login, form.password)
        account = await run_in_threadpool(self._accounts.set_password, login, form.new_password)
        _log.info("%s changed their password", login)
        return self._begin_session(request, account)

    async def _verified(self, request: Request, login: str, password: str) -> Account:
        login, address = normal_login(login), _address_of(request)
        counters = counters_for(login, address, self._known_browser(request, login))
        async with self._one_at_a_time:
            if seconds := self._guesses.seconds_to_wait(counters):
                wait = "a minute" if seconds <= 60 else f"{math.ceil(seconds / 60)} minutes"
                words = f"There have been too many wrong passwords. Try again in {wait}."
                raise HTTPException(429, words, {"Retry-After": str(seconds)})
            if account := await run_in_threadpool(self._accounts.verified, login, password):
                return account
            self._guesses.count_wrong(counters)
        shown = (
            login if login in self._accounts.all() else "an unknown login"
        )  # it may be a password in the wrong field
        _log.warning("a sign-in as %s from %s failed", shown, address)
        raise HTTPException(400, "The login or the password is wrong.")

    def _known_browser(self, request: Request, login: str) -> str | None:
        account, cookie = self._accounts.enabled(login), request.cookies.get(_browser_cookie(login), "")
        return cookie.rpartition(".")[0] if account and browser_signer(account).validate(cookie) else None

    def _begin_session(self, request: Request, account: Account) -> Response:
        self._sessions.end(request.session.get(TOKEN_KEY, ""))
        request.session[TOKEN_KEY] = self._sessions.begin(account)
        response = Response(status_code=204)
        cookie = browser_signer(account).sign(secrets.token_hex(8)).decode()
        response.set_cookie(
            _browser_cookie(account.login), cookie, _BROWSER_IS_KNOWN_S, secure=True, httponly=True, samesite="strict"
        )
        return response


def _browser_cookie(login: str) -> str:
    """Each reader of a shared PC has a cookie."""
    return f"__Host-mamip-known-{digest(login)[:8]}"


def _address_of(request: Request) -> str:
    return request.client.host if request.client else ""


async def _form_of(request: Request) -> _Form:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_BYTES:
            raise HTTPException(413, "That is too long for a login and a password.")
    try:
        return _Form.model_validate_json(body)
    except ValidationError:
        raise HTTPException(400, "Give a login and a password.") from None
