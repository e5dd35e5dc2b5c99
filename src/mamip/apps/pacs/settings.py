"""Reads and writes the `[pacs]` table of a settings file, which says how a PACS is reached."""

import json
import os
import re
import ssl
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args
from urllib.parse import urlsplit

from platformdirs import user_config_path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator

from mamip.plumbing.errors import Misuse
from mamip.plumbing.files import make_private_folder, replacing

AE_TITLE = r"[ -?A-\[\]-~]{1,16}"
PASSWORD_VARIABLE, TOKEN_VARIABLE = "MAMIP_PACS_PASSWORD", "MAMIP_PACS_TOKEN"
PLACE_OF_SETTINGS = (
    "A setting belongs to the last heading above it, such as [worklist]. The node's settings stand above all headings."
)
ObjectKind = Literal["seg", "sr", "rtstruct", "pictures", "pdf"]
OBJECT_KINDS: tuple[ObjectKind, ...] = get_args(ObjectKind)
_WINDOWS_PATH = re.compile(
    r'^[ \t]*(?P<name>[\w.]*\b(output|model|patients|certificate|key|ca)) *= *"([^"\\\n]|\\\\)*\\(?!\\|u[\da-fA-F]{4})',
    re.M,
)
r"""This finds a path that TOML would misread: in "D:\results", it takes the backslash and the r for a line break."""


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or bool(re.fullmatch(r"127(\.\d{1,3}){3}", host))


def _is_url(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def _checked_address(address: str) -> str:
    """No message repeats the address, since a password may have been typed into it."""
    address = address.strip()
    if _is_url(address):
        if "@" in address or "?" in address:
            raise ValueError(
                "the URL must hold no login and no question mark. Give the user's name apart, and the password in "
                f"the settings or in the environment variable {PASSWORD_VARIABLE}"
            )
        if re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[^\s#]*)?", address):
            return address.rstrip("/")
    elif (match := re.fullmatch(rf"{AE_TITLE}@[^\s@/]+:(\d+)", address)) and 0 < int(match[1]) < 2**16:
        return address
    raise ValueError("write it as TITLE@HOST:PORT, or as a DICOMweb URL such as https://pacs.example.org/dicom-web")


Address = Annotated[str, AfterValidator(_checked_address)]
AeTitle = Annotated[str, Field(pattern=f"^{AE_TITLE}$")]


class Peer(NamedTuple):
    title: str
    host: str
    port: int


class Tls(BaseModel):
    """The other side must show a certificate that `ca` has signed. Ours is shown to it, if there is one."""

    model_config = ConfigDict(extra="forbid")

    ca: Path
    certificate: Path | None = None
    key: Path | None = None

    def context(self, *, server: bool) -> ssl.SSLContext:
        purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
        if server and not self.certificate:
            raise Misuse("receiving over TLS needs the settings certificate and key, beside ca.")
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            files = ", ".join(str(path) for path in (self.certificate, self.key, self.ca) if path)
            raise Misuse(f"the TLS files {files} cannot be loaded: {error}") from None
        context.verify_mode, context.minimum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2
        return context


class PacsSettings(BaseModel):
    """These are made as in `PacsSettings.of(address="ORTHANC@127.0.0.1:4242")`."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    address: Address
    """This is TITLE@HOST:PORT for DIMSE, or the URL of a DICOMweb service."""
    ae_title: AeTitle = "MAMIP"
    """The PACS knows mamip by this title."""
    move_port: int | None = Field(default=None, gt=0, le=65535)
    """The PACS sends images to this port after a C-MOVE. Without it, images are retrieved by C-GET."""
    move_title: AeTitle | None = None
    """The PACS knows `move_port` under this title, if that is not `ae_title`."""
    user: str = ""
    password: SecretStr | None = None
    token: SecretStr | None = None
    timeout_seconds: float = Field(default=60, gt=0, le=86400)
    """The PACS may be silent for this long."""
    send_objects: list[ObjectKind] = Field(default=list(OBJECT_KINDS), min_length=1)
    tls: Tls | None = None

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Make settings from what a user typed, leaving out what is empty. A fault is refused in plain words."""
        with refusing_bad_settings(None):
            return cls(**{name: value for name, value in values.items() if value not in (None, "")})

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Read a file's `[pacs]` table, if it has one."""
        with refusing_bad_settings(path):
            return cls(**table) if (table := read_settings(path).get("pacs")) else None

    def save(self, path: Path) -> None:
        """Write a settings file that holds this table alone, and that only this user can read."""
        values = self.model_dump(mode="json", exclude_defaults=True)
        secrets = {"password": self.password, "token": self.token}
        values |= {name: secret.get_secret_value() for name, secret in secrets.items() if secret}
        values |= {f"tls.{name}": file for name, file in values.pop("tls", {}).items()}
        lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]
        make_private_folder(path.parent)
        with replacing(path) as partial:
            partial.touch(mode=0o600)
            partial.write_text("\n".join(["[pacs]", *lines, ""]), encoding="utf-8")

    @model_validator(mode="after")
    def _fits_the_protocol(self) -> Self:
        if self.is_web and self.move_port:
            raise Misuse("a port for C-MOVE is of no use with a DICOMweb URL. Leave it out.")
        if not self.is_web and (self.user or self.password or self.token):
            raise Misuse("a user, password or token is for a DICOMweb URL. With TITLE@HOST:PORT, leave them out.")
        if self.address.startswith("http://") and self.tls:
            raise Misuse("the TLS settings are of no use with an http:// URL. Write it with https://.")
        return self

    @property
    def is_web(self) -> bool:
        return _is_url(self.address)

    @property
    def peer(self) -> Peer:
        title, _, place = self.address.partition("@")
        host, _, port = place.rpartition(":")
        return Peer(title, host.strip("[]"), int(port))

    def login(self) -> tuple[str, str] | str | None:
        """Give the user with their password, or else the token. The environment gives what the settings do not."""
        password = self.password.get_secret_value() if self.password else os.environ.get(PASSWORD_VARIABLE, "")
        token = self.token.get_secret_value() if self.token else os.environ.get(TOKEN_VARIABLE, "")
        if self.user and not password:
            raise Misuse(
                f"the PACS's user has no password. Give it in the settings, or in the variable {PASSWORD_VARIABLE}."
            )
        login = (self.user, password) if self.user else token.strip() or None
        if login and self.address.startswith("http://") and not is_loopback(urlsplit(self.address).hostname or ""):
            raise Misuse("over http://, anybody on the network could read the PACS's password. Use an https:// URL.")
        return login


def personal_settings_file() -> Path:
    """Give the file that holds the PACS which this user has set up in the worklist. It may not exist."""
    return user_config_path("mamip", appauthor=False) / "pacs.toml"


def read_settings(path: Path) -> dict[str, Any]:
    """Read a TOML file of settings. The paths of its TLS files are relative to it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Misuse(f"{path} is not saved as UTF-8. Choose that encoding in your editor, and save it again.") from None
    if match := _WINDOWS_PATH.search(text):
        raise Misuse(
            f"the setting {match['name']} has a backslash between double quotes, where it does not stand for itself. "
            "Put that path between single quotes."
        )
    values = tomllib.loads(text)
    for table in (values.get("tls", {}), values.get("send_tls", {}), values.get("pacs", {}).get("tls", {})):
        table |= {name: path.parent / table[name] for name in Tls.model_fields if name in table}
    return values


@contextmanager
def refusing_bad_settings(path: Path | None) -> Iterator[None]:
    """Turn a fault in the settings into a refusal that names the setting, and never repeats its value."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        subject = "the PACS's address" if where == "address" else f"the setting {where}"
        if problem["type"] == "extra_forbidden":
            raise Misuse(f"{subject} is not known. Check its spelling, and its place. {PLACE_OF_SETTINGS}") from None
        if problem["type"] == "list_type":
            raise Misuse(f'{subject} is a list. Write it in square brackets, as in ["first", "second"].') from None
        raise Misuse(f"{subject}: {problem['msg'].removeprefix('Value error, ')}") from None
    except (ValueError, TypeError, AttributeError, OSError) as error:
        raise Misuse(f"{path} cannot be read as settings: {error}") from None
