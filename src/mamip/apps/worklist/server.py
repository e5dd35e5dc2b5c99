"""Serves a worklist with uvicorn: to this machine's user at a secret address, or to a department with accounts."""

import os
import secrets
import socket
import tempfile
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from mamip.apps.worklist.access.accounts import Accounts
from mamip.apps.worklist.access.login_guard import LoginGuard
from mamip.apps.worklist.access.settings import WorklistSettings, origin
from mamip.apps.worklist.guard import SecretGuard
from mamip.apps.worklist.routes import application
from mamip.apps.worklist.worklist import Worklist
from mamip.plumbing.errors import Misuse, Refusal

_MOST_BYTES = 16 << 20
"""This limits one message from a page. The largest is a stroke of the brush."""
_PING_S = 20.0
"""A proxy or a firewall cuts a WebSocket that stays silent, often after a minute."""
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20"
_STOPS_WITHIN_S = 5


class Server:
    """It listens from the start, and answers once `run` is called. Without settings, it is for a laptop."""

    def __init__(
        self, worklist: Worklist, settings: WorklistSettings | None = None, accounts: Accounts | None = None
    ) -> None:
        settings, accounts = settings or WorklistSettings(), accounts or Accounts(worklist.output.path)
        check_ready(settings, accounts)
        self._socket = _listening(settings.host, settings.listening_port)
        self.application = application(worklist)
        address, self.port = self._socket.getsockname()[:2]
        self.guard: ASGIApp
        if settings.needs_login:
            url = settings.url or origin("https", settings.host, self.port)
            self.url, self.guard = f"{url}/", LoginGuard(self.application, url, settings, accounts)
        else:
            url, secret = origin("http", address, self.port), secrets.token_urlsafe(24)
            self.url, self.guard = f"{url}/{secret}/", SecretGuard(self.application, url, secret)
        configuration = uvicorn.Config(
            self.guard,
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.key,
            ssl_ciphers=_CIPHERS,
            ws="websockets-sansio",
            ws_max_size=_MOST_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=_PING_S if settings.needs_login else None,  # a laptop that sleeps has not gone away
            timeout_graceful_shutdown=_STOPS_WITHIN_S,
            log_config=None,
            log_level="critical",  # addresses hold the secret, and the names of scans
            access_log=False,
            server_header=False,
            proxy_headers=False,
        )
        self._server = uvicorn.Server(configuration)

    def run(self) -> None:
        """Block until `stop` is called, or until Ctrl+C."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


@contextmanager
def shown_in_browser(url: str) -> Iterator[None]:
    """Go by way of a file that only this user can read, since others can see a browser's command line.

    On Windows they cannot, and there an HTML file often opens in an editor.
    """
    with tempfile.TemporaryDirectory(prefix="mamip-") as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">', encoding="ascii")
        webbrowser.open(url if os.name == "nt" else page.as_uri())
        yield


def check_ready(settings: WorklistSettings, accounts: Accounts) -> None:
    """Refuse to serve other machines without accounts and TLS, and say all that is still to be done."""
    if not settings.needs_login:
        return
    steps, by_proxy = settings.missing_steps(), bool(settings.login_header)
    if not any(not x.is_disabled and (x.password_hash or by_proxy) for x in accounts.all().values()):
        command = f'mamip users add "{accounts.out}" LOGIN --name "FULL NAME"{" --single-sign-on" if by_proxy else ""}'
        steps.insert(0, f"Add an account for each reader: `{command}`.")
    if steps:
        numbered = [f"({number}) {step}" for number, step in enumerate(steps, 1)] if steps[1:] else steps
        raise Misuse(
            f"to serve other machines, the worklist needs accounts and TLS. {' '.join(numbered)} "
            "docs/how-to/department.md has an example, and the same settings for a file."
        )
    settings.check_certificate()


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, proto=socket.IPPROTO_TCP)  # only then does asyncio send small messages at once
    try:
        if os.name == "posix":  # on Windows, it would let another program take the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.bind((host, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise Refusal(
            f"port {port} of {host} cannot be used: {error.strerror}. Give another `port=`, or check `host=`."
        ) from None
    return listener
