"""A scan's open report."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from mamip.apps.worklist.blinding import why_read_only
from mamip.apps.worklist.connection import Connection, in_words
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.sender import Sender
from mamip.apps.worklist.signer import Signer, Signing
from mamip.domain.reading import Reading
from mamip.domain.stage import EQUIVOCAL_FOCUS
from mamip.editing.base import Stated
from mamip.editing.edits import ScanEdit
from mamip.plumbing.errors import Refusal
from mamip.report.referral import Referral
from mamip.report.scan_view import View, lesion_view, picture_stamp, scan_view
from mamip.store.dependents import comparisons_of
from mamip.store.editor import Editing
from mamip.store.journal import Entry
from mamip.store.open_review import OpenReview
from mamip.store.response import SignedResponse
from mamip.store.review_state import ReviewProgress


class ScanConnection(Connection):
    EDITS = TypeAdapter(ScanEdit)
    editor: OpenReview

    def __init__(
        self,
        review: OpenReview,
        page: str,
        identity: Identity,
        sender: Sender,
        earlier_scans: Callable[[], list[View]],
        after_saving: Callable[[Path], list[str]],
    ) -> None:
        super().__init__(review, page, identity)
        self._sender, self._signer = sender, Signer(identity, review.folder.path.parent)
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
            referral, told = replace(Referral.of(reading, review.folder.name), sign_off=review.sign_off), self._told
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
        review, progress = self.editor, self.editor.progress
        state = progress.state  # the node's queue is asked only where it matters, and so never while a reader edits
        is_held = state != "open" and self._sender.holds(review.folder.path, progress)
        obstacle = self._why_not_signable()
        return {
            "progress": self._progress(),
            "state_words": _state_in_words(progress, is_held),
            "signing": self._signer.view(review.sign_off, review.stamp, obstacle),
            "saves_before_signing": bool(obstacle) and not review.value.undecided and not self._unsaved_of_colleagues(),
            "can_send": is_held and not progress.needs_signature,
            "send_failure": self._sender.failure(review.folder.path) if state == "released" else "",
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
            self._refuse_unless_open()
            if edit:
                return self._edited(edit, by)
            if action == "send":
                return self._send(by)
            if not review.needs_saving:
                return {"message": "There is nothing new to save."}
            amended = self._responses_amended_by_saving()
            review.save(by.author, name=by.name)
        problems = self.after_saving(review.folder.path)
        return {"message": " ".join(["Saved and applied.", *self._still_to_check(), *amended, *problems])}

    def _sign(self, signing: Signing) -> View:
        review = self.editor
        with review.current():
            self._refuse_unless_open()
            if obstacle := self._why_not_signable():
                raise Refusal(obstacle)
            signature = self._signer.signature(signing, review.stamp)
            review.sign(signature)
        self._signer.remember(signature)
        return {"message": " ".join([f"Signed by {signature.name}.", *self.after_saving(review.folder.path)])}

    def _why_not_signable(self) -> str:
        """A reader who was only told to save would sign a colleague's changes without knowing of them."""
        review, of_colleagues = self.editor, self._unsaved_of_colleagues()
        if not of_colleagues or review.value.undecided:
            return review.why_not_signable
        names = " and ".join(dict.fromkeys(entry.name for entry in of_colleagues))
        return (
            f"{names} changed this review since it was saved. The last change was: {of_colleagues[-1].words}. "
            "Check the review, and save it before you sign."
        )

    def _unsaved_of_colleagues(self) -> list[Entry]:
        review = self.editor
        unsaved = review.journal.changes_after(review.saved_through, review.run) if review.has_unsaved_edits else []
        return [entry for entry in unsaved if entry.name and entry.author != self.identity.login]

    def _responses_amended_by_saving(self) -> list[str]:
        if not self.editor.has_unsaved_edits:
            return []
        for out in comparisons_of(self.editor.folder.path):
            with suppress(Refusal):  # a damaged comparison must not keep a review from being saved
                if response := SignedResponse.in_folder(out):
                    signed = f"The response that {response.signature.name} signed rests on this scan."
                    return [f"{signed} Open the comparison, and sign and send it again."]
        return []

    def _refuse_unless_open(self) -> None:
        """Refuse unless this page shows the scan as it is now, and its reader may change this read."""
        if picture_stamp(self.editor.value) != self._stamp:
            raise Refusal("Not done, since this scan has been read again or corrected. Load the page anew.")
        if reason := why_read_only(self.editor.folder.path, self.identity):
            raise Refusal(reason)

    def _still_to_check(self) -> list[str]:
        undecided = self.editor.saved.undecided
        foci = sum(finding.status == "candidate" for finding in undecided)
        kinds = (len(undecided) - foci, ("lesion", "lesions")), (foci, EQUIVOCAL_FOCUS)
        counted = " and ".join(f"{count} {one if count == 1 else several}" for count, (one, several) in kinds if count)
        return [f"{counted} {'is' if len(undecided) == 1 else 'are'} still to check."] if undecided else []

    def _send(self, by: Editing) -> View:
        review = self.editor
        review.refuse_changed([""], by)
        if review.has_unsaved_edits:
            raise Refusal("There are edits that are not saved. Save or discard them first.")
        if review.progress.needs_signature:
            raise Refusal("This amends a signed report, so it must be signed before it is sent.")
        if not self._sender.holds(review.folder.path, review.progress):
            raise Refusal("This result does not wait to be sent to a PACS, so there is nothing to send.")
        if (open_findings := self._still_to_check()) and not by.confirmed:
            return {"outcome": "question", "message": f"{open_findings[0]} Send the result as it is?"}
        return {"message": self._sender.send(review.folder.path, review.progress, by.author)}


def _state_in_words(progress: ReviewProgress, is_held: bool) -> str:
    state, signature = progress.state, progress.signature
    if state == "open":
        return "Amendment, not saved" if progress.is_amendment else "Not saved"
    if progress.needs_signature:
        return "Amendment, not signed"
    written = f"Signed by {signature.name}" if signature else "Not reviewed" if state == "unread" else "Saved"
    if is_held:
        return f"{written}, and not sent"
    return {"released": f"{written}, and on its way to the PACS", "sent": f"{written}, and sent"}.get(state, written)


def _changed_lesions(before: Reading | None, after: Reading) -> list[View]:
    """A lesion that no edit has touched is the very same object."""
    changed = (x for x in after.everything if not before or x.id not in before or before[x.id] is not x)
    return [lesion_view(lesion, after) for lesion in changed]
