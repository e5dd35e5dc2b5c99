"""Defines the edits that a reader can make to the links of a comparison, and gives those links as named parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from mamip.domain.comparison import Comparison, Relinking, Seen
from mamip.editing.base import Applicable, Result, TakeBack
from mamip.editing.parts import Parts
from mamip.plumbing.errors import Refusal

Pairs = Sequence[Comparison]
_SIDES = ("earlier", "later")


class _OfOnePair(Applicable[Pairs]):
    pair: str

    def named_parts(self) -> list[str]:
        return [f"{self.pair}/"]

    def applied_to(self, value: Pairs) -> Result[Pairs]:
        comparison = next((comparison for comparison in value if comparison.key == self.pair), None)
        if not comparison:
            raise Refusal("One of these scans has been analysed again. Open the comparison again.")
        parts, words = self._parts(comparison)
        return Result(with_link_parts(value, {f"{self.pair}/{name}": part for name, part in parts.items()}), words)

    def _parts(self, comparison: Comparison) -> tuple[Parts, str]:
        raise NotImplementedError


class Link(_OfOnePair):
    kind: Literal["link"] = "link"
    earlier: int
    later: int

    def _parts(self, comparison: Comparison) -> tuple[Parts, str]:
        _check(comparison, 0, self.earlier)
        _check(comparison, 1, self.later)
        words = f"Linked the earlier scan's lesion {self.earlier} with the later scan's lesion {self.later}"
        return {f"link/{self.earlier}/{self.later}": True}, words


class Unlink(_OfOnePair):
    kind: Literal["unlink"] = "unlink"
    side: Literal[0, 1]
    id: int

    def _parts(self, comparison: Comparison) -> tuple[Parts, str]:
        _check(comparison, self.side, self.id)
        cut = {"link/{}/{}".format(*link): False for link in comparison.links if link[self.side] == self.id}
        return cut, f"Unlinked the {_SIDES[self.side]} scan's lesion {self.id}"


class NoteSeen(_OfOnePair):
    kind: Literal["seen"] = "seen"
    side: Literal[0, 1]
    id: int
    seen: Seen

    def _parts(self, comparison: Comparison) -> tuple[Parts, str]:
        _check(comparison, self.side, self.id)
        return {f"seen_{_SIDES[1 - self.side]}/{self.id}": self.seen}, "Noted what the other scan shows"


LinkEdit = Annotated[Link | Unlink | NoteSeen | TakeBack, Field(discriminator="kind")]


def link_parts(pairs: dict[str, Relinking]) -> Parts:
    """Name each correction by its pair's key, as in `KEY/link/3/4` or `KEY/seen_earlier/4`."""
    parts: dict[str, Any] = {}
    for key, relinking in pairs.items():
        parts |= {f"{key}/link/{first}/{second}": True for first, second in relinking.linked}
        parts |= {f"{key}/link/{first}/{second}": False for first, second in relinking.unlinked}
        for name in ("seen_earlier", "seen_later"):
            parts |= {f"{key}/{name}/{number}": seen for number, seen in getattr(relinking, name).items()}
    return parts


def relinking_of(parts: Parts, key: str) -> Relinking:
    """Undo `link_parts` for one pair."""
    named = [(name.split("/")[1:], value) for name, value in parts.items() if name.startswith(f"{key}/")]
    links = sorted(((int(ids[0]), int(ids[1])), value) for (kind, *ids), value in named if kind == "link")
    seen = {
        name: {int(ids[0]): value for (kind, *ids), value in named if kind == name and value}
        for name in ("seen_earlier", "seen_later")
    }
    linked, unlinked = (tuple(link for link, value in links if value is wanted) for wanted in (True, False))
    return Relinking(linked, unlinked, **seen)


def relinkings(comparisons: Pairs) -> dict[str, Relinking]:
    return {comparison.key: comparison.relinking for comparison in comparisons}


def with_link_parts(comparisons: Pairs, parts: Parts) -> Pairs:
    whole = {**link_parts(relinkings(comparisons)), **parts}
    return [replace(comparison, relinking=relinking_of(whole, comparison.key)) for comparison in comparisons]


def _check(comparison: Comparison, side: int, number: int) -> None:
    if all(lesion.id != number for lesion in (comparison.earlier, comparison.later)[side].lesions):
        raise Refusal(f"The {_SIDES[side]} scan has no lesion {number} that counts. Accept it first.")
