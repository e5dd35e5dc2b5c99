"""Defines links.json, which holds a reader's corrections of a comparison. A page on disk downloads the same."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mamip.domain.comparison import Comparison, Relinking
from mamip.editing.link_edits import link_parts, relinking_of
from mamip.editing.parts import Parts
from mamip.plumbing.errors import Refusal, first_problem
from mamip.store.names import LINKS


class Links(BaseModel):
    """They are kept for each pair of runs that they were made on."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    pairs: dict[str, Relinking] = {}

    @classmethod
    def parse(cls, text: bytes, name: object) -> Self:
        try:
            return cls.model_validate_json(text.decode("utf-8-sig", "replace"))
        except ValidationError as error:
            raise Refusal(f"{name} is not a links file that a comparison saved ({first_problem(error)}).") from None

    @classmethod
    def saved_in(cls, out: Path) -> Self:
        return cls.parse((out / LINKS).read_bytes(), out / LINKS) if (out / LINKS).exists() else cls()

    @property
    def parts(self) -> Parts:
        return link_parts(self.pairs)

    def with_parts(self, parts: Parts) -> "Links":
        """Set some corrections. All the others stay."""
        whole = {**self.parts, **parts}
        return Links(pairs={key: relinking_of(whole, key) for key in dict.fromkeys(x.split("/")[0] for x in whole)})


def with_links(comparisons: Sequence[Comparison], links: Links) -> list[Comparison]:
    return [comparison.relinked(links.pairs) for comparison in comparisons]
