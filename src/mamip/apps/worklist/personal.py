"""A user's personal worklist, of which only one runs at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from mamip.apps.worklist.server import Server
from mamip.apps.worklist.worklist import Worklist
from mamip.plumbing.files import make_private_folder, write_text


class PersonalWorklist(NamedTuple):
    url: str
    server: Server | None
    """It is None where another process serves the worklist."""


def results_folder() -> Path:
    """Give the folder for the results. It lies beside Documents and Desktop, since OneDrive and iCloud upload those."""
    return Path.home() / "mamip-results"


@contextmanager
def personal_worklist() -> Iterator[PersonalWorklist]:
    """Find the worklist that is running, or else give a server for it. The system frees a killed process's lock."""
    state = user_state_path("mamip", appauthor=False) / "worklist"
    make_private_folder(state)
    serving, address = FileLock(state / "serving.lock"), state / "address.txt"
    try:
        with FileLock(state / "starting.lock"):  # so that nobody reads the address of an earlier start
            try:
                serving.acquire(timeout=0)
            except Timeout:
                worklist = PersonalWorklist(address.read_text(encoding="utf-8"), None)
            else:
                make_private_folder(results_folder())
                server = Server(results := Worklist(results_folder()))
                results.warm_up()
                write_text(address, server.url)
                worklist = PersonalWorklist(server.url, server)
        yield worklist
    finally:
        serving.release()
