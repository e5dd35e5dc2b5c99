"""Sends the node's results to the PACS, and tries again until they are accepted."""

import logging
import time
from dataclasses import dataclass

from mamip.apps.node.queue import Entry, Queue
from mamip.apps.node.release import why_held
from mamip.apps.node.settings import NodeSettings
from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.sending import send_result, wait_after
from mamip.plumbing.errors import one_line
from mamip.plumbing.files import digest
from mamip.store.folder import ScanFolder
from mamip.store.migrations import was_released
from mamip.store.review_state import ReviewProgress

log = logging.getLogger("mamip.node")


def send_entry(entry: Entry, queue: Queue, settings: NodeSettings) -> None:
    if not (destination := settings.destination()):
        return
    folder = ScanFolder(settings.output / entry.name)
    try:
        outcome = send_result(folder, Archive(destination), _QueuedDispatch(entry, queue))
    except Exception as error:
        wait_s = wait_after(entry.tries)
        queue.update(entry, reason=one_line(error), tries=entry.tries + 1, next_try=time.time() + wait_s)
        log.warning("%s: not sent, next try in %d s: %s", entry.name, wait_s, one_line(error))
        return
    if outcome == "no result":
        queue.update(entry, state="waiting", reason="its result is gone, and is made again", tries=0)
    elif outcome == "sent" and queue.update(entry, state="done", reason="delivered"):
        log.info("%s: delivered", entry.name)


@dataclass(frozen=True)
class _QueuedDispatch:
    """The queue remembers what has been delivered, and says why a result may not go."""

    entry: Entry
    queue: Queue
    sender: str = "the node"

    def is_cleared(self, folder: ScanFolder, progress: ReviewProgress) -> bool:
        findings = progress.findings
        if digest(findings.source.patient_id, findings.source.study_uid) != self.entry.study:
            reason = "superseded: the series came again under another patient ID."
            self.queue.update(self.entry, state="ignored", reason=reason)
            return False
        if progress.may_be_sent:
            return True
        before = next((earlier.findings.revision for earlier in folder.history()), None)
        if findings.is_complete_review and was_released(findings.format, findings.revision, before):
            return True
        self.queue.update(self.entry, state="held", reason=why_held(progress))
        return False

    def is_called_off(self) -> bool:
        return not self.queue.entries("key = ? AND version = ?", self.entry.key, self.entry.version)

    def is_delivered(self, uid: str) -> bool:
        return self.queue.is_delivered(uid)

    def mark_delivered(self, uid: str) -> None:
        self.queue.mark_delivered(self.entry, uid)
