"""Signing and sending in a comparison's open page."""

from mamip.apps.worklist.sender import Sender
from mamip.apps.worklist.signer import Signer, Signing
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, version_of
from mamip.report.scan_view import View
from mamip.store.comparison import sign_response
from mamip.store.dependents import OUT_OF_DATE
from mamip.store.editor import Editing
from mamip.store.folder import ScanFolder
from mamip.store.names import COMPARISON, JOURNAL, LINKS
from mamip.store.open_comparison import OpenComparison
from mamip.store.response import SignedResponse, StoredSignOff, why_not_signable
from mamip.store.review_state import ReviewProgress


class ResponseSigning:
    def __init__(self, comparison: OpenComparison, signer: Signer, sender: Sender) -> None:
        self._comparison, self._signer, self._sender = comparison, signer, sender
        self._viewed: tuple[object, View] | None = None

    def view(self) -> View:
        """Give the keys of an update that tell of the signature. Files are read only once one has changed."""
        comparison = self._comparison
        files = comparison.out / COMPARISON, comparison.out / JOURNAL, *(x / JOURNAL for x in comparison.folders)
        state = self._shown(), comparison.lags_its_scans, comparison.lags_unsaved_edits, *map(version_of, files)
        if not self._viewed or self._viewed[0] != state:
            self._viewed = state, self._view()
        view = self._viewed[1]
        return view | {"send_failure": self._sender.failure(comparison.folders[-1]) if view["can_send"] else ""}

    def sign(self, signing: Signing) -> View:
        comparison = self._comparison
        with comparison.current():
            if obstacle := self._obstacle():
                raise Refusal(obstacle)
            signature = self._signer.signature(signing, self._shown())
            sign_response(comparison.value, comparison.out, comparison.folders, signature)
        self._signer.remember(signature)
        return {"message": f"The response is signed by {signature.name}."}

    def send(self, by: Editing) -> View:
        """A response goes out with its scan's signed report, or after it."""
        later, response = ScanFolder(self._comparison.folders[-1]), SignedResponse.in_folder(self._comparison.out)
        if obstacle := self._obstacle():
            raise Refusal(obstacle)
        with later.locked():
            state = later.current()
            if not state or not state.findings.sign_off.signature or not response or not response.is_current():
                raise Refusal("Sign the response before you send it.")
            progress = ReviewProgress.of(later.path, state.findings)
            is_report_sent = progress.state == "sent"
            self._sender.send(later.path, progress, by.author)
            response.note_released(by.author)
        if is_report_sent:
            return {"message": "The response is on its way to the PACS."}
        return {"message": "The response and the scan's signed report are on their way to the PACS."}

    def _view(self) -> View:
        comparison, obstacle = self._comparison, self._obstacle()
        sign_off, response = StoredSignOff.read(comparison.out).sign_off, SignedResponse.in_folder(comparison.out)
        if comparison.has_unsaved_edits:
            sign_off = sign_off.after("links_changed")
        elif comparison.lags_its_scans or comparison.unsaved_edits():
            sign_off = sign_off.after("scan_changed")
        is_sent = bool(sign_off.signature and response and response.is_sent)
        is_waiting = bool(sign_off.signature and not obstacle and not is_sent)
        return {
            "signing": self._signer.view(sign_off, self._shown(), obstacle),
            "can_send": is_waiting and self._sender.reaches_a_pacs(comparison.folders[-1]),
            "state_words": "Signed, and sent" if is_sent else sign_off.state.capitalize(),
        }

    def _shown(self) -> str:
        comparison = self._comparison
        scans = [ScanFolder(folder).version for folder in comparison.folders]
        return digest(scans, version_of(comparison.out / LINKS), [x.later.recipe.volume_rule for x in comparison.value])

    def _obstacle(self) -> str:
        comparison = self._comparison
        if comparison.lags_its_scans:
            return f"{OUT_OF_DATE} Wait until it has been made again."
        if comparison.has_unsaved_edits or comparison.unsaved_edits() or comparison.lags_unsaved_edits:
            return "There are edits that are not saved. Save or discard them first."
        return why_not_signable(comparison.folders)
