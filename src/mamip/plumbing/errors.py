"""Errors that are meant for the user."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class Refusal(Exception):
    """Input that mamip will not work on. The message names the cause and the way out."""


class Incomplete(Refusal):
    """A series that lacks slices, which may yet arrive."""


class Misuse(Refusal):
    """Options that do not go together."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, with the install command, unless the modules of an optional extra are there."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Refusal(
                f'{purpose} needs {module}, which is not installed. In mamip\'s folder, run: pip install ".[{extra}]"'
            )


def one_line(error: BaseException) -> str:
    """An exception's message without line breaks, or its type where it has none."""
    return " ".join(str(error).split()) or type(error).__name__


def first_problem(error: "ValidationError") -> str:
    """Where a stored file first breaks its format, and how."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
