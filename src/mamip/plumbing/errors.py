"""Errors that are meant for the user.

A message names a setting as Python spells it, in backticks: `weight=` or `lift=osem`. Whoever shows it to the user
spells that as it is given there: an option on the command line, a column of a table at the node.
"""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

Speller = Callable[[str, str], str]
"""It turns a setting's name, and its value if the message gives one, into what the user types."""
_SETTING = re.compile(r"`(\w+)=([^`]*)`")
_speller: ContextVar[Speller | None] = ContextVar("speller", default=None)


class Refusal(Exception):
    """Input that mamip will not work on. The message names the cause and the way out."""

    @property
    def fields(self) -> tuple[str, ...]:
        """Give the settings that are at fault, or that offer a way out."""
        return tuple(dict.fromkeys(name for name, _ in _SETTING.findall(str(self))))


class Unreadable(Refusal):
    """A file that the system will not open. Its content may be as good as ever."""


class InUse(Refusal):
    """A file that cannot be replaced, since another program has it open."""


class Incomplete(Refusal):
    """A series that lacks slices, which may yet arrive."""


class Misuse(Refusal):
    """Options that do not go together."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, with the install command, unless the modules of an optional extra are there."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Refusal(
                f"{purpose} needs {module}, which is not installed. Install mamip with its extra {extra}, as "
                f'docs/start/install.md explains. In a copy of the repository, that is: pip install ".[{extra}]"'
            )


def one_line(error: BaseException) -> str:
    """Give an exception's message without line breaks, or its type where it has none."""
    return " ".join(str(error).split()) or type(error).__name__


def first_problem(error: "ValidationError") -> str:
    """Say where a stored file first breaks its format, and how."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"


@contextmanager
def spelling(speller: Speller) -> Iterator[None]:
    """Within the block, `spelled` names settings this way."""
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)


def spelled(message: str) -> str:
    """Name the message's settings as the user would give them."""
    speller = _speller.get()
    return _SETTING.sub(lambda match: speller(*match.groups()), message) if speller else message
