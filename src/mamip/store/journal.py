"""Keeps one line of JSON for everything that was done to a review, with its author and its time.

Lines are only ever added, under the folder's lock, and each is on the disk before anybody is told of it.
"""

import getpass
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ValidationError

from mamip.domain.sign_off import Signature
from mamip.editing.parts import Change, Changes
from mamip.plumbing.errors import Refusal, first_problem
from mamip.plumbing.files import Version, sync_folder, version_of

Kind = Literal[
    "edit",
    "undo",
    "redo",
    "saved",
    "signed",
    "amended",
    "held",
    "released",
    "sent",
    "assigned",
    "received",
    "second_read",
]
_CHANGING = ("edit", "undo", "redo")
_TYPED_NAME = "letter/reader"


class Author(NamedTuple):
    login: str
    name: str = ""


class Entry(BaseModel):
    format: Literal[1]
    number: int
    time: AwareDatetime
    author: str
    """This is the reader's login."""
    name: str = ""
    """This is the full name of the author's account. Where nobody logs in, only a signature has one."""
    kind: Kind
    words: str = ""
    run: str = ""
    """The entry names the lesions of this run."""
    page: str = ""
    """This page made the entry, and can undo it."""
    gesture: str = ""
    edit: dict[str, Any] | None = None
    """This is what the reader meant."""
    changes: dict[str, Change] = {}
    """These are its effects. Replaying sets these values, so a later release gives the voxels that the reader saw.

    For "held", it is the text that was set aside.
    """
    subject: str = ""
    """This is a signature's number, the edition that was released or sent, or the checksum of a mask or a draft."""

    @property
    def is_change(self) -> bool:
        return self.kind in _CHANGING


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self.entries = path, list[Entry]()
        self._length = 0
        self._version: Version = None
        self.catch_up()

    @property
    def last(self) -> int:
        """This is the number of the last entry, or 0 while there is none."""
        return self.entries[-1].number if self.entries else 0

    @property
    def is_behind(self) -> bool:
        return version_of(self.path) != self._version

    def catch_up(self) -> None:
        """Read what other processes have added. A line that a kill cut off was never answered, and is ignored."""
        version, known = version_of(self.path), self._version
        if version == known:
            return
        if not version or not known or version[0] != known[0] or version[2] < self._length:
            self.entries, self._length = [], 0
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._length)
            for line in file:
                if line.endswith(b"\n"):
                    self.entries.append(self._parsed(line))
                    self._length += len(line)
        self._version = version

    def append(self, kind: Kind, author: str | None = None, after: int = 0, **fields: Any) -> Entry:
        """The caller holds the folder's lock. The entry's number is higher than `after` and than every other."""
        self.catch_up()
        stamp: dict[str, Any] = {"time": datetime.now().astimezone(), "author": author or local_user()}
        entry = Entry(format=1, number=max(self.last, after) + 1, kind=kind, **(stamp | fields))
        line = entry.model_dump_json(exclude_defaults=True).encode() + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(self._length)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError:  # as on a full disk. It is refused, so it must not be replayed either.
            with suppress(OSError):
                os.truncate(self.path, self._length)
            raise
        if not self._length:
            sync_folder(self.path.parent)
        self.entries.append(entry)
        self._length, self._version = self._length + len(line), version_of(self.path)
        return entry

    def note_signature(self, signature: Signature, what: str, after: int = 0) -> None:
        """Add the entry of a signature, unless it is there. The caller holds the folder's lock."""
        if (last := self.latest("signed")) and last.subject == str(signature.number):
            return
        words = f"Signed {what} as an amendment: {signature.reason}" if signature.reason else f"Signed {what}"
        facts = {"name": signature.name, "time": signature.time, "subject": str(signature.number)}
        self.append("signed", signature.login, after, words=words, **facts)

    def changes_after(self, number: int, run: str = "") -> list[Entry]:
        return [entry for entry in self.entries if entry.number > number and entry.is_change and entry.run == run]

    def latest(self, *kinds: Kind) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind in kinds), None)

    def _parsed(self, line: bytes) -> Entry:
        try:
            return Entry.model_validate_json(line)
        except ValidationError as error:
            where = f"line {len(self.entries) + 1} of {self.path}"
            raise Refusal(f"{where} is damaged or from a later mamip: {first_problem(error)}.") from None


def combined(entries: Iterable[Entry]) -> Changes:
    """Give what some entries change together: each part's first value and its last."""
    changes: Changes = {}
    for entry in entries:
        for name, change in entry.changes.items():
            changes[name] = Change(changes.get(name, change).before, change.after)
    return changes


def changes_anything(entries: Iterable[Entry]) -> bool:
    return any(change.before != change.after for change in combined(entries).values())


def readers_of(entries: Sequence[Entry], typed_name: str, saver: Author | None = None) -> tuple[str, ...]:
    """Name all who changed, saved or signed a review, in the order in which they began. `saver` does so now.

    A reader with an account has its name. Where nobody logs in, edits go by the name that next signs them. Until then
    they go by the letter's `typed_name`, if this login has typed it since the last signature, and otherwise by the
    login. If no name at all is known, there are none.
    """
    authors = [Author(x.author, x.name) for x in entries if x.page or x.kind in ("saved", "signed")]
    authors += [saver] if saver else []
    if not typed_name and not any(author.name for author in authors):
        return ()
    typing = next((entry for entry in reversed(entries) if _TYPED_NAME in entry.changes), None)
    is_typed = bool(typed_name) and not (typing and typing.name)
    last_signed = max((entry.number for entry in entries if entry.kind == "signed"), default=0)
    goes_by = {typing.author: typed_name} if is_typed and typing and typing.number > last_signed else {}
    names = []
    for author in reversed(authors):
        if author.name:
            goes_by[author.login] = author.name
        names.append(goes_by.get(author.login, f"user {author.login}"))
    return tuple(dict.fromkeys(reversed([*names, typed_name] if is_typed else names)))


def local_user() -> str:
    """Give the login of whoever runs mamip. A container may have a user without a name."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
