"""Progress bars and remarks on standard error. Text is printed as it is, never read as markup."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mamip.plumbing.errors import spelled

T = TypeVar("T")
errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Text without control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def say(text: str, style: str | None = None) -> None:
    errors.print(printable(spelled(text)), style=style)


def progress_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)


def track(items: Sequence[T], description: str) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, description=description)
