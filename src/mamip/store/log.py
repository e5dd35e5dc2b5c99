"""Gives the log of a review, which says who opened, changed, signed and sent it, and when.

All but the openings are read from the journal. Openings have a file of their own, so that looking changes no review.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, ValidationError

from mamip.store.journal import Entry, Journal, Kind
from mamip.store.names import JOURNAL, LOCK, OPENINGS

_ACTIONS: dict[Kind, str] = {
    "edit": "changed",
    "undo": "changed",
    "redo": "changed",
    "held": "changed",
    "second_read": "second read",
}
"""The other kinds of entries are named by themselves."""


class Opening(BaseModel):
    time: AwareDatetime
    login: str
    name: str = ""
    """This is the full name of the reader's account, if there is one."""
    what: str


class Event(NamedTuple):
    time: datetime
    login: str
    name: str
    action: str
    words: str


def openings_lock(folder: Path) -> AbstractContextManager[Any]:
    """This is not the folder's lock, so that nobody who only looks waits for a Save."""
    return FileLock(folder / f"{LOCK}-openings")


def note_opening(folder: Path, login: str, name: str, what: str) -> None:
    """The caller holds `openings_lock`. Each line begins with a break, so that a torn one spoils no other."""
    opening = Opening(time=datetime.now().astimezone(), login=login, name=name, what=what)
    with (folder / OPENINGS).open("ab") as file:
        file.write(b"\n" + opening.model_dump_json(exclude_defaults=True).encode())


def openings(folder: Path) -> Iterator[Opening]:
    with suppress(FileNotFoundError):
        for line in (folder / OPENINGS).read_bytes().splitlines():
            with suppress(ValidationError):
                yield Opening.model_validate_json(line)


def events(folder: Path) -> list[Event]:
    """Give the log of a scan's folder, a second read's or a comparison's, the earliest first."""
    entries, opened = Journal(folder / JOURNAL).entries, list(openings(folder))
    accounts = {x.login: x.name for x in opened} | {x.author: x.name for x in entries if x.name and x.kind != "signed"}
    logged = [Event(x.time, x.login, x.name, "opened", f"Opened {x.what}") for x in opened]
    for entry, following in zip(entries, [*entries[1:], None]):
        if not _is_continued(entry, following):
            name, action = entry.name or accounts.get(entry.author, ""), _ACTIONS.get(entry.kind, entry.kind)
            logged.append(Event(entry.time, entry.author, name, action, entry.words))
    to_the_second = (event._replace(time=event.time.replace(microsecond=0)) for event in logged)  # as a signature is
    return sorted(to_the_second, key=lambda event: event.time)


def _is_continued(entry: Entry, following: Entry | None) -> bool:
    """The edits of one gesture, such as the letters of a comment, are one event."""
    if not following or not entry.gesture:
        return False
    return (entry.kind, entry.page, entry.gesture) == (following.kind, following.page, following.gesture)
