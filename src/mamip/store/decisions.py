"""A reader's decisions on one scan, as the report saves them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from mamip.domain.study import Site
from mamip.store.findings import Point


class Remark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    site: Site | None = None
    comment: str = ""


class Decision(Remark):
    id: int
    decision: Literal["unreviewed", "accepted", "rejected"] = "unreviewed"


class Addition(Remark):
    point_mm: Point


class Decisions(BaseModel):
    """They are complete in themselves, and always apply to the model's first answer."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    scan: str
    """`source.voxels` of the findings."""
    run: str
    decisions: list[Decision] = []
    added: list[Addition] = []
