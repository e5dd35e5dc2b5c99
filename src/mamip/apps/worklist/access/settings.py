"""The settings of `mamip open`: the `[worklist]` table of the node's TOML file, and the command's options."""

import ipaddress
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress, TypeAdapter, field_validator

from mamip.apps.pacs.settings import is_loopback, read_settings, refusing_bad_settings
from mamip.plumbing.errors import Misuse, one_line

_DEFAULT_TLS_PORT, _DEFAULT_PORT_BEHIND_PROXY, _HTTPS_PORT = 8443, 8000, 443
_EVERY_ADDRESS = ("0.0.0.0", "::")
_EXAMPLE_URL = "https://mamip.example.org:8443"
_CERTIFICATE_FAULTS = {9: "is not valid yet", 10: "has expired", 62: "is not for {host}", 64: "is not for {host}"}
"""The keys are OpenSSL's codes for a failed verification."""


class WorklistSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int | None = Field(default=None, ge=0, le=65535)
    url: str | None = None
    """This is the address that readers type. It is kept as a browser writes an origin."""
    certificate: Path | None = None
    key: Path | None = None
    proxy: list[IPvAnyAddress] = []
    login_header: str | None = Field(default=None, pattern=r"^[A-Za-z][A-Za-z0-9-]*$")
    idle_minutes: float = Field(default=30, gt=0, le=24 * 60)
    session_hours: float = Field(default=12, gt=0, le=7 * 24)

    @staticmethod
    def load(path: Path | None, **options: Any) -> "WorklistSettings":
        """Options that are given replace the file's values. Paths in the file are relative to it."""
        with refusing_bad_settings(path):
            values = dict(read_settings(path).get("worklist", {})) if path else {}
            values |= {name: path.parent / values[name] for name in ("certificate", "key") if path and name in values}
            values |= {name: value for name, value in options.items() if value not in (None, [])}
            return _TABLE.validate_python({"worklist": values})["worklist"]

    @field_validator("proxy", mode="before")
    @classmethod
    def _as_list(cls, proxy: object) -> object:
        return [proxy] if isinstance(proxy, str) else proxy

    @field_validator("url")
    @classmethod
    def _as_origin(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        has_more = parts.path.strip("/") or parts.query or parts.fragment or parts.username
        if parts.scheme != "https" or not parts.hostname or has_more:
            raise ValueError(f"write it as {_EXAMPLE_URL}, with https and without a path")
        return origin("https", parts.hostname, parts.port or _HTTPS_PORT)

    @property
    def needs_login(self) -> bool:
        """Whether anybody but this machine's user may come, directly or through a proxy."""
        is_set_up_for_others = self.url or self.certificate or self.key or self.proxy or self.login_header
        return bool(is_set_up_for_others) or not is_loopback(self.host)

    @property
    def listening_port(self) -> int:
        """A port of 0 stands for any that is free."""
        if self.port is not None or not self.needs_login:
            return self.port or 0
        return _DEFAULT_PORT_BEHIND_PROXY if self.proxy else self._port_in_url or _DEFAULT_TLS_PORT

    @property
    def _port_in_url(self) -> int | None:
        return (urlsplit(self.url).port or _HTTPS_PORT) if self.url else None

    def missing_steps(self) -> list[str]:
        """Say what must still be done about the connection before readers can sign in."""
        steps = []
        if not (self.certificate or self.proxy):
            steps.append(
                "Give this server's TLS certificate and its key, as PEM files: `certificate=FILE` `key=FILE`. "
                "Or, if a reverse proxy does the TLS, give that proxy's IP address: `proxy=ADDRESS`."
            )
        if self.login_header and not self.proxy:
            steps.append("Give the IP address of the proxy that does the single sign-on: `proxy=ADDRESS`.")
        if not self.url and (self.proxy or self.host in _EVERY_ADDRESS):
            steps.append(f"Give the address that readers will type, such as `url={_EXAMPLE_URL}`.")
        if self.url and not self.proxy and self.listening_port != self._port_in_url:
            steps.append(f"Use one port: the address {self.url} has {self._port_in_url}, and `port=` is {self.port}.")
        return steps

    def check_certificate(self) -> None:
        """Refuse now, with the cause, what would otherwise fail as the server starts."""
        if not self.certificate:
            return

        def refuse_passphrase() -> str:
            raise Misuse(f"the key {self.key or self.certificate} has a passphrase. Take it off with `openssl pkey`.")

        try:
            for path in filter(None, (self.certificate, self.key)):
                path.read_bytes()
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, refuse_passphrase)
        except ssl.SSLError as error:
            cause = "is another certificate's" if error.reason == "KEY_VALUES_MISMATCH" else "is missing or unreadable"
            raise Misuse(
                f"the certificate {self.certificate} cannot be used: it is not in PEM format, or its key {cause}. "
                "Give two files that begin with -----BEGIN, as `certificate=FILE` `key=FILE`."
            ) from None
        except OSError as error:
            raise Misuse(
                f"the TLS file {error.filename} cannot be read: {error.strerror or one_line(error)}."
            ) from None

    def certificate_warning(self, url: str) -> str:
        """Say why browsers will reject the certificate at this address, if its name or its dates show that."""
        if not self.certificate or self.proxy:
            return ""
        server, browser = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        server.load_cert_chain(self.certificate, self.key)
        browser.load_verify_locations(self.certificate)
        browser.verify_flags, browser.hostname_checks_common_name = ssl.VERIFY_X509_PARTIAL_CHAIN, False
        host, to_server, to_browser = urlsplit(url).hostname, ssl.MemoryBIO(), ssl.MemoryBIO()
        client = browser.wrap_bio(to_browser, to_server, server_hostname=host)
        try:
            for side in (client, server.wrap_bio(to_server, to_browser, server_side=True), client):
                with suppress(ssl.SSLWantReadError):
                    side.do_handshake()
        except ssl.SSLError as error:
            if fault := _CERTIFICATE_FAULTS.get(getattr(error, "verify_code", 0)):
                return f"Browsers will warn, since the certificate {self.certificate} {fault.format(host=host)}."
        return ""

    def is_proxy(self, address: str) -> bool:
        return ipaddress.ip_address(address) in self.proxy


_TABLE = TypeAdapter(dict[str, WorklistSettings])
"""It names a faulty setting with its table, since the node has a host and a port too."""


def origin(scheme: str, host: str, port: int) -> str:
    """Write an address as a browser does in its Origin header."""
    name = f"[{host}]" if ":" in host else host.lower().encode("idna").decode()
    return (
        f"{scheme}://{name}"
        if (scheme, port) in (("https", _HTTPS_PORT), ("http", 80))
        else f"{scheme}://{name}:{port}"
    )
