"""The decisions file, as a report saves it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from mamip.domain.lesion import Decision, Site
from mamip.plumbing.errors import Refusal, first_problem
from mamip.store.findings import StoredPoint


class Remark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    site: Site | None = None
    comment: str = ""


class Verdict(Remark):
    id: int
    decision: Decision = "unreviewed"


class Addition(Remark):
    point_mm: StoredPoint


class Decisions(BaseModel):
    """All that the reader had decided when it was saved. A finding that it does not name is undecided."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    scan: str
    """`source.voxels` of the findings."""
    run: str
    revision: int | None = None
    """That of the findings which the report showed."""
    draft: str | None = None
    """The same in all the files that one open report saves."""
    saved: AwareDatetime | None = None
    decisions: list[Verdict] = []
    added: list[Addition] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            given = cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise Refusal(f"{path} cannot be read: {error}.") from None
        except ValidationError as error:
            raise Refusal(f"{path} is not a decisions file that a report saved ({first_problem(error)}).") from None
        if len({verdict.id for verdict in given.decisions}) < len(given.decisions):
            raise Refusal(f"{path} names one finding twice. Save it from the report again.")
        return given

    def text(self) -> str:
        unused = {name for name in ("revision", "draft", "saved") if getattr(self, name) is None}
        return self.model_dump_json(indent=2, exclude=unused)
