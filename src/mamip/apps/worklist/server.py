"""Serves a desk on loopback. Every address begins with a secret, which no other page or user can know."""

import json
import os
import secrets
import tempfile
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mamip.apps.worklist.desk import Desk, NotFound
from mamip.plumbing.errors import Refusal, one_line, spelled

_HOST = "127.0.0.1"
_MOST_BYTES = 64 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingHTTPServer):
    """The secret is in the path, and not in a cookie, which a browser would send to every port of this machine."""

    allow_reuse_address = os.name == "posix"  # on Windows, it would let another program take the port

    def __init__(self, desk: Desk, port: int = 0) -> None:
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            raise Refusal(f"port {port} cannot be used: {error.strerror}. Give another `port=`, or none.") from None
        self.desk, self.secret = desk, secrets.token_urlsafe(24)
        self.address = f"{_HOST}:{self.server_port}"
        self.url = f"http://{self.address}/{self.secret}/"

    @contextmanager
    def shown_in_browser(self) -> Iterator[None]:
        """By way of a file that only this user can read, since a browser's command line is there for all to see."""
        with tempfile.TemporaryDirectory(prefix="mamip-") as folder:
            page = Path(folder, "open.html")
            page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={self.url}">', encoding="ascii")
            webbrowser.open(page.as_uri())
            yield


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def log_message(self, *_: object) -> None:
        """Addresses hold the secret."""

    def do_GET(self) -> None:
        self._answer(posts=False)

    def do_POST(self) -> None:
        self._answer(posts=True)

    def _answer(self, posts: bool) -> None:
        secret, *path = map(unquote, urlsplit(self.path).path.removeprefix("/").split("/"))
        if not self._is_own(secret, posts):
            return self._send(HTTPStatus.FORBIDDEN, "Use the address that `mamip open` printed.")
        try:
            if not posts:
                return self._send(HTTPStatus.OK, *self.server.desk.get(path))
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > _MOST_BYTES:
                return self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"It is over {_MOST_BYTES >> 20} MB.")
            answer = self.server.desk.post(path, self.rfile.read(int(length)))
            self._send(HTTPStatus.OK, json.dumps(answer), "application/json")
        except NotFound:
            self._send(HTTPStatus.NOT_FOUND, "There is no such page.")
        except (Refusal, OSError) as error:
            self._send(HTTPStatus.CONFLICT, spelled(one_line(error)))
        except Exception as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, f"a fault in mamip: {type(error).__name__}: {one_line(error)}")

    def _is_own(self, secret: str, posts: bool) -> bool:
        own = f"http://{self.server.address}"
        is_known = secrets.compare_digest(secret.encode(), self.server.secret.encode())
        is_json = self.headers.get_content_type() == "application/json"
        from_here = self.headers.get("Host") == self.server.address and self.headers.get("Origin", own) == own
        return is_known and from_here and (is_json or not posts)

    def _send(self, status: HTTPStatus, content: str | bytes, kind: str = "text/plain") -> None:
        body = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        described = {
            "Content-Type": kind + "; charset=utf-8" * kind.startswith("text"),
            "Content-Length": str(len(body)),
        }
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (_HEADERS | described).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
