"""What the Send button does. A scan that came to a node is sent by the node, and any other by the worklist."""

from dataclasses import dataclass
from pathlib import Path

from mamip.apps.node.release import is_held, is_nodes, release_review, sending_failure
from mamip.apps.pacs.outbox import Outbox
from mamip.plumbing.errors import Refusal
from mamip.store.folder import ScanFolder
from mamip.store.names import DICOM
from mamip.store.response import responses_to_send
from mamip.store.review_state import ReviewProgress


@dataclass(frozen=True)
class Sender:
    outbox: Outbox | None = None

    def reaches_a_pacs(self, folder: Path) -> bool:
        return (folder / DICOM).exists() and (bool(self.outbox and self.outbox.is_set_up) or is_nodes(folder))

    def holds(self, folder: Path, progress: ReviewProgress) -> bool:
        """Say whether a result waits for a person to send it."""
        if is_nodes(folder):
            return is_held(folder)
        return self.reaches_a_pacs(folder) and progress.needs_release and not progress.is_released

    def failure(self, folder: Path) -> str:
        if is_nodes(folder):
            return sending_failure(folder)
        return self.outbox.failure(folder) if self.outbox else ""

    def send(self, folder: Path, progress: ReviewProgress, login: str | None) -> str:
        """Release a scan's result, with its signed responses, and say so. The caller holds the folder's lock."""
        if is_nodes(folder):
            release_review(folder, progress, login)
            return "The node sends this result."
        if not self.outbox or not self.reaches_a_pacs(folder):
            raise Refusal("This result cannot be sent: it needs a PACS that is set up, and a scan that came as DICOM.")
        progress.note("released", login)
        self.outbox.send(folder)
        return "This result is on its way to the PACS."

    def resume(self, folder: Path) -> None:
        """Go on with a result or a response that a person has sent, and that the PACS has not accepted yet."""
        if not self.outbox or is_nodes(folder) or not (state := ScanFolder(folder).current()):
            return
        progress = ReviewProgress.of(folder, state.findings)
        if progress.is_released and (not progress.is_sent or any(x.is_released for x in responses_to_send(folder))):
            self.outbox.send(folder)
