"""Makes the worklist's row of a scan, and puts rows in the order that a reader asks for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from mamip.apps.worklist.search import folded, searchable, terms_of
from mamip.report.referral import person_name
from mamip.store.index import IndexEntry, patient_key
from mamip.store.review_index import ReviewEntry
from mamip.store.review_state import ReviewState
from mamip.store.second_reader import SecondReadStatus

RowState = ReviewState | Literal["second_read", "failed"]
STATE_WORDS: dict[RowState, str] = {
    "failed": "No result",
    "unread": "Unread",
    "second_read": "Your second read",
    "open": "With edits that are not saved",
    "saved": "Saved",
    "signed": "Signed",
    "released": "On its way to the PACS",
    "sent": "Sent",
}
_STATE_ORDER = {state: position for position, state in enumerate(STATE_WORDS)}
Column = Literal["patient", "date", "tracer", "stage", "lesions", "state", "reader"]


@dataclass(frozen=True)
class ScanRow:
    name: str
    """This is the name of the scan's folder."""
    patient_id: str = ""
    patient_name: str = ""
    birth_date: str = ""
    accession_number: str = ""
    file_name: str = ""
    """It tells one scan from another where their files name no patient."""
    date: str = ""
    tracer: str = ""
    is_sample: bool = False
    assignable: tuple[str, ...] = ()
    second_read: SecondReadStatus | None = None
    state: RowState = "failed"
    stage: str = ""
    lesion_count: int | None = None
    volume_ml: float | None = None
    to_check: int = 0
    warnings: str = ""
    readers: tuple[str, ...] = ()
    signer: str = ""
    is_amendment: bool = False
    has_amended_response: bool = False

    @classmethod
    def of(cls, name: str, entry: IndexEntry | None, review: ReviewEntry | None, failure: dict[str, Any]) -> Self:
        """Join a scan's result, its review and its last failure. It may lack the first two, or the last."""
        if not (entry and entry.is_result and entry.source and entry.row and review) or review.problem:
            facts = failure or (entry.row if entry else None) or {}
            problem = review.problem if review and review.problem else facts.get("message", "")
            return cls(name, facts.get("patient_id", ""), file_name=name, date=facts.get("date", ""), warnings=problem)
        source, figures = entry.source, entry.row
        stays = f"This is an earlier result. The last run {failure['status']}: {failure['message']}" if failure else ""
        return cls(
            name,
            source.patient_id.strip(),
            person_name(review.patient_name),
            source.birth_date,
            source.accession_number,
            file_name=name if source.path or not source.member else source.member,
            date=source.date,
            tracer=str(source.radiotracer) if source.radiotracer.family != "unknown" else "",
            is_sample=review.is_sample,
            assignable=review.assignable,
            second_read=review.second_read,
            state=review.state,
            stage=figures["mitnm"],
            lesion_count=figures["lesion_count"],
            volume_ml=figures["volume_ml"],
            to_check=figures["to_check"],
            warnings=f"{stays} {figures['warnings']}".strip(),
            readers=review.readers,
            signer=review.signer,
            is_amendment=review.is_amendment,
            has_amended_response=review.has_amended_response,
        )

    @cached_property
    def blinded(self) -> Self:
        """This is the row as the scan's second reader sees it, with nothing that follows from the first read."""
        figures: dict[str, Any] = {"stage": "", "lesion_count": None, "volume_ml": None, "to_check": 0, "warnings": ""}
        figures["has_amended_response"] = False
        return replace(self, state="second_read", readers=(), signer="", is_amendment=False, assignable=(), **figures)

    @property
    def is_to_review(self) -> bool:
        """Whether its stored figures lack a reader's decisions, or the latest of them."""
        return self.to_check > 0 or self.state in ("unread", "open")

    @property
    def is_to_check(self) -> bool:
        is_unfinished = self.state == "saved" and (self.to_check > 0 or self.is_amendment)
        return is_unfinished or self.has_amended_response or self.state in ("unread", "second_read", "open")

    @property
    def is_reviewed(self) -> bool:
        return self.state != "failed" and not self.is_to_check

    @cached_property
    def group(self) -> str:
        """It is the same for all scans of one patient. A scan without an ID stands alone."""
        return f"patient {patient_key(self.patient_id)}" if self.patient_id else f"scan {self.name}"

    @cached_property
    def people(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.signer, *self.readers))))

    @cached_property
    def search_text(self) -> str:
        patient = self.patient_name, self.patient_id, self.birth_date, self.accession_number
        categories = self.stage.partition("; ")[0]  # what follows names categories that the scan only may have
        return searchable(*patient, self.file_name, self.date, self.tracer, categories, *self.people)

    @cached_property
    def sort_keys(self) -> dict[Column, Any]:
        """A key is None where the row has no such value."""
        return {
            "patient": folded(self.patient_name or self.patient_id or self.file_name),
            "date": self.date or None,
            "tracer": self.tracer or None,
            "stage": _stage_key(self.stage) or None,
            "lesions": self.lesion_count,
            "state": _STATE_ORDER[self.state],
            "reader": folded(" ".join(self.people)) or None,
        }


def _stage_key(stage: str) -> str:
    """Order stages by their highest M category first, and then by N and T. Unknown ones come after 0."""
    categories = re.findall(r"mi([MNT])(\w+)", stage)
    highest = (
        max((value.replace("x", "0x") for of, value in categories if of == letter), default="") for letter in "MNT"
    )
    return " ".join(highest).strip()


class Query(BaseModel):
    """This is what a reader has asked the worklist to show."""

    model_config = ConfigDict(frozen=True)

    search: str = Field(default="", max_length=200)
    state: RowState | Literal["", "to_check"] = ""
    tracer: str = ""
    reader: str = ""
    sort: Column = "date"
    descending: bool = True

    def arranged(self, rows: Iterable[ScanRow]) -> list[ScanRow]:
        """Give the rows that match. A patient's scans stand together, the latest first, where the first sorts."""
        matching = self._matching(list(rows))
        with_value = [row for row in matching if row.sort_keys[self.sort] is not None]
        without = [row for row in matching if row.sort_keys[self.sort] is None]
        with_value.sort(key=lambda row: row.sort_keys[self.sort], reverse=self.descending)
        # A scan without a date has most likely just been added, and must not be lost on the last page.
        ordered = without + with_value if self.sort == "date" and self.descending else with_value + without
        groups = defaultdict(list)
        for row in ordered:
            groups[row.group].append(row)
        return [row for group in groups.values() for row in sorted(group, key=lambda row: row.date, reverse=True)]

    def _matching(self, rows: list[ScanRow]) -> list[ScanRow]:
        names = _names_of_nameless(rows) if self.search else {}
        if self.state:
            rows = [row for row in rows if row.state == self.state or (self.state == "to_check" and row.is_to_check)]
        if self.tracer:
            rows = [row for row in rows if row.tracer == self.tracer]
        if self.reader:
            rows = [row for row in rows if self.reader in row.people]
        for term in terms_of(self.search):
            rows = [row for row in rows if term.search(row.search_text) or term.search(names.get(row.name, ""))]
        return rows


def _names_of_nameless(rows: list[ScanRow]) -> dict[str, str]:
    """A scan that has only an ID is also found by the name that the patient's other scans state."""
    names = {row.group: row.patient_name for row in rows if row.patient_name}
    return {row.name: searchable(names[row.group]) for row in rows if not row.patient_name and row.group in names}
