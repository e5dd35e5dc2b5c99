"""A department's worklist, with accounts and TLS, and readers who sign in to it."""

import ssl
import threading
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import httpx
import trustme
from argon2 import PasswordHasher, profiles
from websockets.sync.client import connect

from mamip.apps.worklist.access.accounts import Accounts
from mamip.apps.worklist.access.settings import WorklistSettings
from mamip.apps.worklist.server import Server

PASSWORD = "four plain words here"
READERS = {"aberg": "Anna Berg", "cdiaz": "Carlos Díaz"}


@cache
def authority():
    return trustme.CA()


def trusting():
    authority().configure_trust(context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    context.maximum_version = ssl.TLSVersion.TLSv1_2  # websockets' client can block on the session tickets of 1.3
    return context


def write_certificate(folder):
    """Give the settings that name a new certificate for loopback."""
    issued = authority().issue_cert("127.0.0.1", "localhost")
    files = {"certificate": folder / "certificate.pem", "key": folder / "key.pem"}
    issued.cert_chain_pems[0].write_to_path(files["certificate"])
    issued.private_key_pem.write_to_path(files["key"])
    return files


@contextmanager
def quick_hashing():
    """A real hash takes a tenth of a second, on purpose."""
    with patch("mamip.apps.worklist.access.accounts._HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST)):
        yield


@contextmanager
def running(server):
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join(60)


@contextmanager
def department(worklist, readers=READERS, **settings):
    """Serve a Worklist with these accounts, and give the Server. Without a proxy among the settings, it has TLS."""
    accounts = Accounts(worklist.output.path)
    with quick_hashing():
        for login in readers.keys() - accounts.all().keys():
            accounts.add(login, readers[login], PASSWORD)
        tls = {} if "proxy" in settings else write_certificate(accounts.path.parent)
        with running(Server(worklist, WorklistSettings(**{"port": 0} | tls | settings), accounts)) as server:
            yield server


class Visitor(httpx.Client):
    """It keeps cookies and sends the CSRF token, as a page does. Addresses are relative to the worklist."""

    def __init__(self, url, address="127.0.0.1", **options):
        limits = httpx.Limits(max_keepalive_connections=0)  # the server waits for idle connections as it stops
        transport = httpx.HTTPTransport(verify=trusting(), local_address=address, limits=limits)
        super().__init__(base_url=url, transport=transport, trust_env=False, timeout=90, **options)
        self.get(".mamip/session")
        self.headers["X-CSRFToken"] = self.cookies.get("__Host-mamip-csrf", "")

    def sign_in(self, login, password=PASSWORD):
        return self.post(".mamip/sign-in", json={"login": login, "password": password})

    def socket(self, path, **headers):
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        address = str(self.base_url.join(path)).replace("http", "ws", 1)
        tls = trusting() if self.base_url.scheme == "https" else None
        return connect(address, ssl=tls, proxy=None, additional_headers={"Cookie": cookies} | headers)


def signed_in(url, login="aberg"):
    visitor = Visitor(url)
    assert visitor.sign_in(login).status_code == 204
    return visitor


def sign_in_page(page, login="aberg", password=PASSWORD):
    """Fill in the form that a browser's page shows. Its context needs `ignore_https_errors=True`."""
    if page.is_editable("dialog.access [name=username]"):
        page.fill("dialog.access [name=username]", login)
    page.fill("dialog.access [name=password]", password)
    page.keyboard.press("Enter")
