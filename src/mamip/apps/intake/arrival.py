"""An arrival is one drop, one study from the PACS or the sample, on its way into the worklist.

Each has a folder in `.incoming/`, with its files and a record of how far it has come. So it outlasts a kill.
"""

import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from mamip.apps.intake.questions import Answer, Question
from mamip.plumbing.files import make_private_folder, write_text

INCOMING, FILES = ".incoming", "files"
_RECORD, _LOCK = "arrival.json", ".lock"
Step = Literal["receiving", "retrieving", "waiting", "reading", "ended"]
Status = Literal["read", "known", "asking", "refused", "failed"]
"""A known scan was in the worklist already. One that has failed is not at fault, and may be tried again."""


class ScanOutcome(BaseModel):
    """This is what became of one scan of an arrival."""

    title: str
    status: Status
    name: str = ""
    """This is the name of its result's folder, if it has one."""
    message: str = ""
    question: Question | None = None


class Arrival(BaseModel):
    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    kind: Literal["drop", "pacs", "earlier", "sample"]
    """One of the kind "earlier" only looks for a study's earlier ones, each of which becomes an arrival."""
    label: str
    author: str
    author_name: str = ""
    changed: float = Field(default_factory=time.time)
    step: Step
    done: int = 0
    total: int = 0
    """The step's progress is counted in bytes, in images or in scans."""
    study: dict[str, str] = {}
    """These are the fields of the PACS's `FoundStudy`."""
    is_retrieved: bool = False
    outcomes: dict[str, ScanOutcome] = {}
    answers: dict[str, Answer] = {}
    """These two have the same key for one scan."""
    notes: list[str] = []
    problem: str = ""
    """It says what stopped the whole arrival."""
    can_retry: bool = False

    @property
    def needs_files(self) -> bool:
        """Whether anything may still be read from what was received."""
        is_open = any(outcome.status in ("asking", "failed") for outcome in self.outcomes.values())
        return self.step != "ended" or self.can_retry or is_open

    @property
    def went_well(self) -> bool:
        statuses = {outcome.status for outcome in self.outcomes.values()}
        return self.step == "ended" and not self.problem and statuses <= {"read", "known"}


class ArrivalFolder:
    """One server at a time holds it, so that two servers on one output folder never read the same arrival."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, path / FILES
        self._lock = FileLock(path / _LOCK, thread_local=False)

    @classmethod
    def create(cls, out: Path, arrival: Arrival) -> Self:
        make_private_folder(out / INCOMING)
        folder = cls(out / INCOMING / arrival.id)
        folder.files.mkdir(parents=True)
        folder._lock.acquire()
        folder.write(arrival)
        return folder

    @classmethod
    def left_over(cls, out: Path) -> list[tuple[Self, Arrival]]:
        """Take over the arrivals of a server that has ended, the oldest first."""
        found = []
        for folder in map(cls, (out / INCOMING).glob("*/")):
            with suppress(Timeout, OSError, ValidationError):
                folder._lock.acquire(blocking=False)
                if (folder.path / _RECORD).exists():
                    found.append((folder, Arrival.model_validate_json((folder.path / _RECORD).read_bytes())))
                else:  # the kill came as it was being made or removed
                    folder.remove()
        return sorted(found, key=lambda pair: pair[1].changed)

    def write(self, arrival: Arrival) -> None:
        write_text(self.path / _RECORD, arrival.model_dump_json())

    def remove_files(self) -> None:
        shutil.rmtree(self.files, ignore_errors=True)

    def release(self) -> None:
        self._lock.release()

    def remove(self) -> None:
        (self.path / _RECORD).unlink(missing_ok=True)
        self.release()
        shutil.rmtree(self.path, ignore_errors=True)
