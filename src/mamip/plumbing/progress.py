"""Progress bars and remarks on standard error. Text is printed as it is, never read as markup."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mamip.plumbing.errors import spelled
from mamip.plumbing.threads import thread_count

T = TypeVar("T")
R = TypeVar("R")
_MOST_AT_ONCE = 4
errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Give text without control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def say(text: str, style: str | None = None) -> None:
    errors.print(printable(spelled(text)), style=style)


def progress_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show a spinner during work whose length is not known."""
    with errors.status(description) if errors.is_terminal else nullcontext():
        yield


def track(items: Sequence[T], description: str) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, description=description)


def track_map(function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """Map with a progress bar. It uses only a few threads, since each item may hold a scan in memory."""
    pool = ThreadPoolExecutor(min(thread_count(), _MOST_AT_ONCE))
    try:
        with progress_bar() as bar:
            return list(bar.track(pool.map(function, items), len(items), description=description))
    finally:
        pool.shutdown(cancel_futures=True)
