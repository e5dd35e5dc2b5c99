"""Lets only this user's own pages through to the worklist."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from mamip.apps.worklist.identity import SCOPE_KEY, local_identity

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Every address begins with a secret, and every request must name this very host and come from no other origin.

    The secret is in the path, and not in a cookie, which a browser would send to every port of this machine.
    """

    def __init__(self, app: ASGIApp, address: str, secret: str) -> None:
        self.app, self.address, self.root = app, address, f"/{secret}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif self._admits(scope):
            await self.app({**scope, "root_path": self.root, SCOPE_KEY: local_identity()}, receive, with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse("Use the address that `mamip open` printed.", 403)(scope, receive, with_headers)

    def _admits(self, scope: Scope) -> bool:
        headers, origin = Headers(scope=scope), f"http://{self.address}"
        given = "/".join(scope["path"].split("/")[:2])
        knows_the_secret = secrets.compare_digest(given.encode(), self.root.encode())
        return knows_the_secret and headers.get("host") == self.address and headers.get("origin", origin) == origin
