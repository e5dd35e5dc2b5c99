"""Defines the decisions file, as a report saves it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from mamip.domain.lesion import Decision
from mamip.domain.place import Place
from mamip.domain.recipe import Recipe
from mamip.domain.reference import ReferenceOrgan
from mamip.domain.stage import Letter
from mamip.plumbing.errors import Refusal, first_problem
from mamip.store.findings import Findings
from mamip.store.stored_parts import Chosen, StoredPoint, StoredSphere


class Verdict(Chosen):
    id: int = Field(gt=0, lt=2**31)
    decision: Decision = "unreviewed"
    runs: list[int] | None = None
    """These are its voxels as `Region.runs` gives them, if the reader changed them."""
    by_rule: bool = False
    key: str = ""
    """A lesion that a report added has a key. Two reports may give one id to different lesions, but never one key."""
    proposed_place: Place | None = None

    def said(self) -> dict[str, Any]:
        return vars(self.remarks()) | {"decision": self.decision}


class Addition(Chosen):
    point_mm: StoredPoint
    large: bool = False
    """This is true if the reader means it even if it gives a lesion as large as an organ."""


class Decisions(BaseModel):
    """This is all that the reader had decided when it was saved. A finding that it does not name is undecided."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2] = 1
    scan: str
    """This is `source.voxels` of the findings."""
    run: str
    revision: int | None = None
    """This is the revision of the findings which the report showed."""
    draft: str | None = None
    """This is the same in all the files that one open report saves."""
    saved: AwareDatetime | None = None
    decisions: list[Verdict] = []
    added: list[Addition] = []
    volume_rule: str | None = None
    reference: dict[ReferenceOrgan, StoredSphere | None] = {}
    letter: Letter | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_text(encoding="utf-8-sig"), str(path))
        except (OSError, UnicodeError) as error:
            raise Refusal(f"{path} cannot be read: {error}.") from None

    @classmethod
    def parse(cls, text: str | bytes, name: str) -> Self:
        try:
            given = cls.model_validate_json(text)
        except ValidationError as error:
            raise Refusal(f"{name} is not a decisions file that a report saved ({first_problem(error)}).") from None
        if len({verdict.id for verdict in given.decisions}) < len(given.decisions):
            raise Refusal(f"{name} names one finding twice. Save it from the report again.")
        return given

    @classmethod
    def as_in(cls, findings: Findings) -> Self:
        """Give what a report of these findings saves before the reader has changed anything."""
        return cls(
            scan=findings.source.voxels,
            run=findings.run,
            decisions=[
                Verdict(id=x.id, decision=x.decision, **asdict(x.remarks())) for x, _ in findings.with_statuses()
            ],
            volume_rule=Recipe(**findings.settings).volume_rule or "default",
            reference={
                name: stored and StoredSphere(**stored.model_dump()) for name, stored in findings.reference.items()
            },
            letter=findings.letter,
        )

    def text(self) -> str:
        return self.model_dump_json(exclude_unset=True)
