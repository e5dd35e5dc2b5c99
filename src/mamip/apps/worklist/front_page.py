"""Tells the worklist's page what to show. See report/page/worklist/types.d.ts."""

import json
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, Field

from mamip.apps.intake.upload import MOST_FILES, MOST_GB, PIECE_BYTES
from mamip.apps.node.release import held_scans
from mamip.apps.pacs.outbox import Outbox
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.listing import Listing, VisibleRows
from mamip.apps.worklist.presence import Presence
from mamip.apps.worklist.rows import STATE_WORDS, Query, ScanRow
from mamip.plumbing.files import Version, version_of
from mamip.report.scan_view import View
from mamip.store.names import COMPARISON, REPORT, SECOND_READ

ROWS_A_PAGE = 50
PAGE_CONSTANTS = {"most_files": MOST_FILES, "most_gb": MOST_GB, "piece_bytes": PIECE_BYTES}
_MOST_COMPARISONS = 3


class PageRequest(BaseModel):
    query: Query = Query()
    page: int = Field(default=0, ge=0)


class FrontPage:
    def __init__(self, listing: Listing, outbox: Outbox) -> None:
        self.listing, self.outbox, self.presence = listing, outbox, Presence()

    def table(self, asked: PageRequest, identity: Identity, open_scans: Collection[str]) -> View | None:
        """Give one page of rows, or None while they are being gathered."""
        if not (visible := self.listing.rows_for(identity, open_scans)):
            return None
        # The rows that are shown are always fresh. Above all, none shows a read that has just been blinded.
        self.listing.follow([row.name for row in _page_of(visible, asked)[1]])
        visible = self.listing.rows_at_hand(identity)
        (page, rows), others = _page_of(visible, asked), self.presence.open_by_others(identity)
        held = held_scans(self.listing.output.path)
        return {
            "rows": [self._row_view(row, visible, others.get(row.name, ""), row.name in held) for row in rows],
            "page": page,
            "rows_a_page": ROWS_A_PAGE,
            "matching": len(visible.arranged(asked.query)),
            "total": len(visible.rows),
            "to_check": visible.to_check,
            "states": {x: words for x, words in STATE_WORDS.items() if x in visible.states or x == asked.query.state},
            "tracers": visible.tracers,
            "readers": visible.readers,
        }

    def next_unread(self, query: Query, identity: Identity, after: str = "") -> str | None:
        """Give the address of the next unread scan that nobody else has open, relative to the worklist."""
        visible = self.listing.rows_for(identity)
        rows = visible.arranged(query) if visible else []
        start = next((position + 1 for position, row in enumerate(rows) if row.name == after), 0)
        with self.presence.lock:
            taken = self.presence.open_by_others(identity)
            for row in (*rows[start:], *rows[:start]):
                is_free = row.state == "second_read" or (row.state == "unread" and row.name not in taken)
                if is_free and row.name != after and self._is_unchanged(row, identity):
                    self.presence.promise(row.name, identity)
                    return _address(row)
        return None

    def patient_with_id(self, patient_id: str, identity: Identity, beside: str) -> View:
        """Say whose scans the scan `beside` would join, if it were given an ID."""
        group = ScanRow(beside, " ".join(patient_id.split())).group
        rows = [x for x in self.listing.rows_at_hand(identity).rows.values() if x.group == group and x.name != beside]
        people = (", born ".join(filter(None, (x.patient_name, x.birth_date))) for x in rows if x.patient_name)
        return {"scan_count": len(rows), "people": sorted(set(people))}

    def _is_unchanged(self, row: ScanRow, identity: Identity) -> bool:
        self.listing.follow([row.name])
        now = self.listing.rows_at_hand(identity).rows.get(row.name)
        return now is not None and now.state == row.state

    def _row_view(self, row: ScanRow, visible: VisibleRows, open_by: str, is_held: bool) -> View:
        has_result, (stage, _, stage_note) = row.state != "failed", row.stage.partition("; ")
        return {
            "name": row.name,
            "group": row.group,
            "address": _address(row) if has_result else None,
            "second_read_address": f"{quote(row.name)}/{SECOND_READ}/" if has_result else None,
            "patient_name": row.patient_name,
            "patient_id": row.patient_id,
            "birth_date": row.birth_date,
            "file_name": row.file_name,
            "date": row.date,
            "tracer": row.tracer,
            "is_sample": row.is_sample,
            "assignable": row.assignable,
            "stage": stage,
            "stage_note": stage_note,
            "lesion_count": row.lesion_count,
            "volume_ml": row.volume_ml,
            "warnings": row.warnings,
            "state": row.state,
            "state_words": STATE_WORDS[row.state],
            "state_note": _state_note(row, is_held),
            "problem": self.outbox.failure(self.listing.output.path / row.name) if row.state == "released" else "",
            "readers": row.people,
            "open_by": open_by,
            "comparisons": self._comparisons(row, visible),
        }

    def _comparisons(self, row: ScanRow, visible: VisibleRows) -> list[View]:
        if self.listing.only or row.state in ("failed", "second_read"):
            return []
        output, views = self.listing.output, []
        choice = output.index.earlier_scans(row.name)
        for scan, objection in sorted(choice.earlier, key=lambda earlier: earlier.scan is not choice.chosen):
            if scan.name in visible.rows and visible.rows[scan.name].state != "second_read":
                stored = output.follow_up(row.name, scan.name) / COMPARISON
                address = f"{quote(row.name)}/follow-up/{quote(scan.name)}/{REPORT}"
                response = _response(stored, version_of(stored))
                if response and (row.is_to_review or visible.rows[scan.name].is_to_review):
                    response += " (proposed)"
                views.append({"date": scan.date, "address": address, "objection": objection, "response": response})
            if len(views) == _MOST_COMPARISONS:
                break
        return views


def _page_of(visible: VisibleRows, asked: PageRequest) -> tuple[int, list[ScanRow]]:
    rows = visible.arranged(asked.query)
    page = min(asked.page, max(len(rows) - 1, 0) // ROWS_A_PAGE)
    return page, rows[page * ROWS_A_PAGE : (page + 1) * ROWS_A_PAGE]


def _address(row: ScanRow) -> str:
    return f"{quote(row.name)}/{SECOND_READ}/{REPORT}" if row.state == "second_read" else f"{quote(row.name)}/{REPORT}"


def _state_note(row: ScanRow, is_held: bool) -> str:
    notes = []
    if row.to_check and row.state != "open":
        notes.append(f"{row.to_check} to check")
    if row.is_amendment:
        notes.append("amendment" if row.signer and row.state != "open" else "amendment, not signed")
    elif row.state in ("released", "sent"):
        notes.append("signed" if row.signer else "not signed")
    if is_held and row.state != "second_read":
        notes.append("not sent")
    if row.has_amended_response:
        notes.append("the response has changed, and needs a new signature")
    return "; ".join(notes)


@lru_cache(maxsize=1024)
def _response(stored: Path, version: Version) -> str:
    """Give the RECIP category of a comparison that has been made, and is not out of date."""
    with suppress(OSError, ValueError):
        content = json.loads(stored.read_bytes()) if version else {}
        if content.get("recip") and not content.get("out_of_date"):
            return f"RECIP {content['recip']}"
    return ""
