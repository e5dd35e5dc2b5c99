"""Keeps other sites away from the worklist, and on a laptop the machine's other users too."""

import secrets
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from mamip.apps.worklist.identity import SCOPE_KEY, local_identity

_WRONG_ADDRESS = "This address is wrong or out of date. Use the whole address that mamip showed when it last started."
_SAFE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class SecretGuard:
    """Every address begins with a secret, and every request must name this very host and come from no other origin.

    The secret is in the path, and not in a cookie, which a browser would send to every port of this machine.
    """

    def __init__(self, app: ASGIApp, origin: str, secret: str) -> None:
        self._app, self._origin, self._root = app, origin, f"/{secret}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send = with_safe_headers(send)
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif self._admits(scope):
            await self._app({**scope, "root_path": self._root, SCOPE_KEY: local_identity()}, receive, send)
        else:
            await refuse(PlainTextResponse(_WRONG_ADDRESS, 403), scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        headers, given = Headers(scope=scope), "/".join(scope["path"].split("/")[:2])
        knows_the_secret = secrets.compare_digest(given.encode(), self._root.encode())
        names_this_host = f"http://{headers.get('host')}" == self._origin
        return knows_the_secret and names_this_host and comes_from(self._origin, headers)


def comes_from(origin: str, headers: Headers) -> bool:
    """Tell whether a browser sent this for a page of that origin, or for a reader who follows a link or a bookmark."""
    is_from_other_page = headers.get("sec-fetch-site") in ("same-site", "cross-site")
    opens_a_page = headers.get("sec-fetch-dest") == "document"
    return headers.get("origin", origin) == origin and (opens_a_page or not is_from_other_page)


async def refuse(response: Response, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer a request with this response, or turn a WebSocket away."""
    await (response if scope["type"] == "http" else WebSocketClose())(scope, receive, send)


def with_safe_headers(send: Send) -> Send:
    return with_headers(send, _SAFE_HEADERS)


def with_headers(send: Send, added: Mapping[str, str]) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in added.items():
                headers.append(name, value)
        await send(message)

    return send_with_headers
