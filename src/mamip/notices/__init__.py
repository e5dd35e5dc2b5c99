"""What a user should know about a result, as values: a code and its fields.

Code decides by a notice's code or topic, and never by its sentence. Each module here words the notices of one topic.
Notices are stored with findings, so a code that has been released keeps its fields.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from mamip.notices import ct, follow_up, masks, readings, reviews, scans

Topic = Literal["scan", "ct", "mask", "reading", "review", "follow_up"]
Value = str | int | float | tuple[int, ...]
"""A tuple holds the ids of lesions."""

_WORDS: dict[Topic, dict[str, str]] = {
    "scan": scans.WORDS,
    "ct": ct.WORDS,
    "mask": masks.WORDS,
    "reading": readings.WORDS,
    "review": reviews.WORDS,
    "follow_up": follow_up.WORDS,
}
_TOPICS = {code: topic for topic, words in _WORDS.items() for code in words}
_MOST_NAMED = 6


@dataclass(frozen=True)
class Notice:
    """For example, `Notice.of("series_cropped", slices=80, expected=263)`. `str` gives its sentence."""

    code: str
    fields: tuple[tuple[str, Value], ...] = ()

    def __post_init__(self) -> None:
        if self.code not in _TOPICS:
            raise ValueError(f"there is no notice called {self.code!r}")

    @classmethod
    def of(cls, code: str, /, **fields: Any) -> Self:
        return cls(code, tuple((name, _value(value)) for name, value in sorted(fields.items())))

    @property
    def topic(self) -> Topic:
        return _TOPICS[self.code]

    def __getitem__(self, name: str) -> Value:
        return dict(self.fields)[name]

    def __str__(self) -> str:
        fields = {name: numbered(value) if isinstance(value, tuple) else value for name, value in self.fields}
        return _WORDS[self.topic][self.code].format(**fields)


def worded(notices: Iterable[Notice]) -> list[str]:
    """Give the sentences of some notices, each one once."""
    return list(dict.fromkeys(map(str, notices)))


def numbered(ids: Iterable[int], one: str = "lesion", several: str = "lesions") -> str:
    """Name a few lesions by their ids, as in "lesions 2 and 5", and many by their count."""
    numbers = list(map(str, sorted(ids)))
    if len(numbers) > _MOST_NAMED:
        return f"{len(numbers)} {several}"
    return f"{one if len(numbers) == 1 else several} {joined(numbers)}"


def joined(phrases: Sequence[str]) -> str:
    """List some phrases as a sentence does: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))


def _value(given: Any) -> Value:
    if isinstance(given, list | tuple | set):
        return tuple(sorted(map(int, given)))
    if hasattr(given, "item"):  # a NumPy number
        return given.item()
    return given if isinstance(given, str | int | float) else str(given)
