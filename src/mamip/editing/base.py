"""Defines what all edits share."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")


@dataclass(frozen=True)
class Result(Generic[T]):
    value: T
    """This is the reading, or a comparison's links, after the edit."""
    words: str
    """These say what was done, such as "Rejected finding 2"."""
    lesion: int | None = None
    """This is the lesion that the reader will want to look at next."""
    question: str = ""
    """The reader must agree to this before the edit is made."""


class Stated(BaseModel):
    """An edit says what the reader meant, such as "reject 2", and not what follows from that."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Applicable(Stated, Generic[T]):
    def named_parts(self) -> list[str]:
        """Give the beginnings of the names of the parts that nobody else may have changed meanwhile."""
        return []

    def applied_to(self, value: T) -> Result[T]:
        raise NotImplementedError


class TakeBack(Stated):
    """This undoes or redoes the page's last step, or discards all that is not saved."""

    kind: Literal["undo", "redo", "discard"]
