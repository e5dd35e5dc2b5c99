"""The node's settings, as its TOML file gives them."""

import ipaddress
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from mamip.apps.pacs.settings import (
    AE_TITLE,
    OBJECT_KINDS,
    PLACE_OF_SETTINGS,
    Address,
    AeTitle,
    ObjectKind,
    PacsSettings,
    Tls,
    is_loopback,
    read_settings,
    refusing_bad_settings,
)
from mamip.models.published import is_model_name
from mamip.plumbing.errors import Misuse

_PATHS = ("output", "model", "patients")


def _is_name(key: str, table: dict[str, Any]) -> bool:
    """A published model goes by its name, which is no path."""
    return key == "model" and is_model_name(table[key])


class _Destinations(BaseModel):
    """These settings say where studies are fetched and results are sent. The worklist goes by them too."""

    model_config = ConfigDict(hide_input_in_errors=True)

    ae_title: AeTitle = "MAMIP"
    send_to: Address | None = None
    """The model's results go here unasked."""
    send_objects: list[ObjectKind] = Field(default=list(OBJECT_KINDS), min_length=1)
    send_tls: Tls | None = None
    pacs: PacsSettings | None = None

    def source(self) -> PacsSettings | None:
        """Give the PACS that is searched: that of the `[pacs]` table, or else the one that results are sent to."""
        if not self.pacs:
            return self.destination()
        shared = {"ae_title": self.ae_title, "send_objects": self.send_objects}
        shared |= {"tls": self.send_tls} if self.send_to == self.pacs.address else {}  # type: ignore[dict-item]
        return self.pacs.model_copy(update={k: v for k, v in shared.items() if k not in self.pacs.model_fields_set})

    def destination(self) -> PacsSettings | None:
        """Give the PACS that results are sent to: that of `send_to`, or else that of the `[pacs]` table."""
        if self.pacs and self.send_to in (None, self.pacs.address):
            return self.source()
        if not self.send_to:
            return None
        return PacsSettings(
            address=self.send_to, ae_title=self.ae_title, send_objects=self.send_objects, tls=self.send_tls
        )


def pacs_of(path: Path) -> PacsSettings | None:
    """Give the PACS that a settings file names, be it the node's file or one that holds `[pacs]` alone."""
    with refusing_bad_settings(path):
        return _Destinations(**read_settings(path)).source()


class NodeSettings(_Destinations):
    model_config = ConfigDict(extra="forbid")

    output: Path
    host: str = "127.0.0.1"
    port: int = Field(default=11112, ge=0, le=65535)
    allowed_callers: list[str] = []
    quiet_seconds: float = Field(default=30, ge=0)
    fetch_earlier: bool = False
    send_flagged: bool = False
    patients: Path | None = None
    keep_days: float = Field(default=7, ge=0)
    max_associations: int = Field(default=10, ge=1)
    max_object_mb: float = Field(default=1024, gt=0)
    model: Path | None = None
    effort: Literal["full", "medium", "low"] | None = None
    min_score: float | None = Field(default=None, gt=0, le=1)
    tls: Tls | None = None

    @classmethod
    def load(cls, path: Path | None, **options: Any) -> Self:
        """Options that are given replace the file's values. Paths in the file are relative to it."""
        with refusing_bad_settings(path):
            values, folder = (read_settings(path), path.parent) if path else ({}, Path())
            worklist = values.pop("worklist", {})  # that table is for `mamip open`
            if misplaced := sorted(worklist.keys() & cls.model_fields.keys() - {"host", "port"}):
                raise Misuse(f"the setting {misplaced[0]} stands under [worklist]. {PLACE_OF_SETTINGS}")
            values |= {key: folder / values[key] for key in _PATHS if key in values and not _is_name(key, values)}
            return cls(**values | {name: value for name, value in options.items() if value not in (None, [])})

    @field_validator("allowed_callers")
    @classmethod
    def _callers(cls, callers: list[str]) -> list[str]:
        for title, at, network in (caller.partition("@") for caller in callers):
            if not re.fullmatch(AE_TITLE, title) or (at and not ipaddress.ip_network(network, strict=False)):
                raise ValueError("each caller is an AE title, or TITLE@ADDRESS, or TITLE@NETWORK/BITS")
        return callers

    @model_validator(mode="after")
    def _closed_by_default(self) -> Self:
        if not is_loopback(self.host) and not self.allowed_callers:
            raise Misuse(
                f"listening on {self.host!r} needs a list of who may call: --allow, or allowed_callers in the file."
            )
        return self

    @model_validator(mode="after")
    def _can_fetch(self) -> Self:
        source = self.source()
        if self.fetch_earlier and not source:
            raise Misuse("fetching earlier scans needs a PACS: --send-to, or a [pacs] table in the file.")
        is_moved_to_node = source and source.move_port and (source.move_title or source.ae_title) == self.ae_title
        if source and (is_moved_to_node or source.move_port == self.port):
            raise Misuse(
                "C-MOVE needs a destination apart from the node, which would read and send all that it is given. "
                "In [pacs], give a move_title and a move_port that are not the node's, and enter them in the PACS."
            )
        return self

    def admits(self, title: str, address: str) -> bool:
        return not self.allowed_callers or any(
            title.strip() == allowed.strip()
            and (not network or ipaddress.ip_address(address) in ipaddress.ip_network(network, strict=False))
            for allowed, _, network in (caller.partition("@") for caller in self.allowed_callers)
        )
