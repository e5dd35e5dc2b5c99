"""A scan's open report."""

from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter

from mamip.apps.node.release import is_held, release_review
from mamip.apps.worklist.connection import Connection, in_words
from mamip.domain.reading import Reading
from mamip.editing.base import Stated
from mamip.editing.edits import ScanEdit
from mamip.plumbing.errors import Refusal
from mamip.report.referral import Referral
from mamip.report.scan_view import View, lesion_view, picture_stamp, scan_view
from mamip.store.editor import Editing
from mamip.store.open_review import OpenReview
from mamip.store.review_state import ReviewState

_STATE_WORDS: dict[ReviewState, str] = {
    "unread": "Not reviewed",
    "open": "Not saved",
    "saved": "Saved",
    "signed": "Signed",
    "released": "Saved, and on its way to the PACS",
    "sent": "Saved, and sent",
}


class ScanConnection(Connection):
    EDITS = TypeAdapter(ScanEdit)
    editor: OpenReview

    def __init__(
        self,
        review: OpenReview,
        page: str,
        earlier_scans: Callable[[], list[View]],
        after_saving: Callable[[Path], list[str]],
    ) -> None:
        super().__init__(review, page)
        self.earlier_scans, self.after_saving = earlier_scans, after_saving
        self._stamp = self._problem = ""
        self._told: Reading | None = None
        self._told_beside: View = {}

    def update(self) -> View | None:
        review = self.editor
        with review.mutex:
            notes = self._follow_folder()
            reading, beside, review.notes = review.value, self._beside(), []
            if not notes and reading is self._told and beside == self._told_beside:
                return None
            referral, told = Referral.of(reading, review.folder.name), self._told
            self._stamp = self._stamp or picture_stamp(reading)
            self._told, self._told_beside = reading, beside
        is_whole = not told or (told.study, told.references) != (reading.study, reading.references)
        return {
            "view": scan_view(referral, None if is_whole else _changed_lesions(told, reading)),
            "whole": is_whole,
            "removed": [lesion.id for lesion in told.everything if lesion.id not in reading] if told else [],
            "notes": notes,
            **beside,
        }

    def _follow_folder(self) -> list[str]:
        """Give what the reader should be told once."""
        try:
            if self.editor.is_behind:
                with self.editor.current():
                    self._problem = ""
        except (Refusal, OSError) as error:
            is_new, self._problem = self._problem != in_words(error), in_words(error)
            return [self._problem] if is_new else []
        return self.editor.notes

    def _beside(self) -> View:
        """Give all of an update that does not come from the reading."""
        review, state, held = self.editor, self.editor.progress.state, is_held(self.editor.folder.path)
        words = f"{_STATE_WORDS['saved' if state == 'released' else state]}, and not sent" if held else None
        return {
            "progress": self._progress(),
            "state_words": words or _STATE_WORDS[state],
            "can_send": held and state != "open",
            "has_text_aside": review.text_aside is not None,
            "earlier": self.earlier_scans(),
        }

    def _carry_out(self, action: str, edit: Stated | None, by: Editing) -> View:
        review = self.editor
        if edit and action == "preview":
            with review.mutex:
                reading, result = review.value, review.preview(edit)
            return {"message": f"{result.words}.", "lesions": _changed_lesions(reading, result.value)}
        with review.current():
            if picture_stamp(review.value) != self._stamp:
                raise Refusal("Not done, since this scan has been read again or corrected. Load the page anew.")
            if edit:
                return self._edited(edit, by)
            if action == "send":
                return self._send(by)
            if not review.needs_saving:
                return {"message": "There is nothing new to save."}
            review.save(by.author)
        problems = self.after_saving(review.folder.path)
        return {"message": " ".join(["Saved and applied.", *self._still_to_check(), *problems])}

    def _still_to_check(self) -> list[str]:
        count = len(self.editor.saved.undecided)
        return [f"{count} of the findings {'is' if count == 1 else 'are'} still to check."] if count else []

    def _send(self, by: Editing) -> View:
        review = self.editor
        review.refuse_changed([""], by)
        if review.has_unsaved_edits:
            raise Refusal("There are edits that are not saved. Save or discard them first.")
        if not is_held(review.folder.path):
            raise Refusal("The node does not hold this result, so there is nothing to send.")
        if (open_findings := self._still_to_check()) and not by.confirmed:
            return {"outcome": "question", "message": f"{open_findings[0]} Send the result as it is?"}
        release_review(review.folder.path, review.progress, by.author)
        return {"message": "The node sends this result."}


def _changed_lesions(before: Reading | None, after: Reading) -> list[View]:
    """A lesion that no edit has touched is the very same object."""
    changed = (x for x in after.everything if not before or x.id not in before or before[x.id] is not x)
    return [lesion_view(lesion, after) for lesion in changed]
