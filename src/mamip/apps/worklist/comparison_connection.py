"""A comparison's open page."""

from pydantic import TypeAdapter

from mamip.apps.worklist.connection import Connection, in_words
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.response_signing import ResponseSigning
from mamip.apps.worklist.sender import Sender
from mamip.apps.worklist.signer import Signer, Signing
from mamip.editing.base import Stated
from mamip.editing.link_edits import LinkEdit, Pairs
from mamip.plumbing.errors import Refusal
from mamip.report.comparison_view import comparison_view
from mamip.report.scan_view import View
from mamip.store.dependents import OUT_OF_DATE
from mamip.store.editor import Editing
from mamip.store.open_comparison import OpenComparison


class ComparisonConnection(Connection):
    EDITS = TypeAdapter(LinkEdit)
    editor: OpenComparison

    def __init__(self, comparison: OpenComparison, page: str, identity: Identity | None, sender: Sender) -> None:
        super().__init__(comparison, page, identity)
        self._signing = ResponseSigning(comparison, Signer(self.identity, comparison.folders[-1].parent), sender)
        self._told: Pairs | None = None
        self._told_beside: View = {}
        self._problem = ""
        self._failed: object = None
        """The state of the scans that could not be compared."""

    def update(self) -> View | None:
        comparison = self.editor
        with comparison.mutex:
            self._follow()
            beside = {"progress": self._progress(), **self._freshness(), **self._signing.view()}
            if comparison.value is self._told and beside == self._told_beside:
                return None
            self._told, self._told_beside = comparison.value, beside
            return {"view": comparison_view(comparison.value), **beside}

    def _follow(self) -> None:
        """Comparing takes a moment, so the page is first told that its figures lag. What fails is tried once."""
        comparison = self.editor
        state: object = None
        try:
            if self._told_beside.get("out_of_date") or self._told_beside.get("is_updating"):
                state = comparison.inputs(), comparison.unsaved_edits()
            if state and state != self._failed:
                self._problem = ""
                comparison.follow_scans()
                comparison.follow_unsaved_edits()
            if comparison.is_behind:
                with comparison.current():
                    pass
        except (Refusal, OSError) as error:
            self._failed, self._problem = state, in_words(error)

    def _freshness(self) -> View:
        """Say whether the figures show the scans as they are now."""
        if self.editor.lags_its_scans:
            return {"out_of_date": f"{OUT_OF_DATE} {self._problem or 'It is being made again.'}", "is_updating": False}
        if self.editor.lags_unsaved_edits and self._problem:
            return {"out_of_date": f"{OUT_OF_DATE} {self._problem}", "is_updating": False}
        return {"out_of_date": None, "is_updating": self.editor.lags_unsaved_edits}

    def _sign(self, signing: Signing) -> View:
        return self._signing.sign(signing)

    def _carry_out(self, action: str, edit: Stated | None, by: Editing) -> View:
        comparison = self.editor
        if action == "send":
            return self._signing.send(by)
        if action == "preview":
            raise Refusal("A comparison has no previews.")
        if not edit:
            comparison.follow_scans()
        if not comparison.lags_its_scans:
            comparison.follow_unsaved_edits()
        with comparison.current():
            if edit:
                return self._edited(edit, by)
            comparison.save(by.author, by.name)
        return {"message": "Saved. The PDF is up to date."}
