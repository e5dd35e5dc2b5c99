"""Carries out what a person tells the node, whether it is running or not.

A release stands in the scan's journal, where the sender looks for it. The queue only says what to try next.
"""

from contextlib import closing
from pathlib import Path

from mamip.apps.node.queue import FETCHED, Entry, Queue, is_node_folder
from mamip.plumbing.errors import Refusal
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.review_state import ReviewProgress

_WITH_A_RESULT = ("done", "unsent", "held")
_AFRESH = {"tries": 0, "next_try": 0}


def why_held(progress: ReviewProgress) -> str:
    """Say what a result that needs a release is waiting for."""
    if progress.awaits_reader:
        return "a reader worked on it under another patient ID, so it waits to be checked and sent"
    if progress.needs_signature:
        return "it amends a signed report, and waits to be signed"
    if progress.signature:
        return "it is signed, and waits to be sent"
    return "it is reviewed, and waits to be sent" if progress.findings.is_complete_review else "it is partly reviewed"


def is_flagged(findings: Findings) -> bool:
    return findings.unlike_training_data or not findings.source.radiotracer.may_be_staged


def release(out: Path, name: str, discard: bool = False) -> str:
    """Send a result that is held, or read a series again, or give either up. Return the new state."""
    folder = ScanFolder(out / name)
    with closing(Queue(out)) as queue:
        if not (entry := queue.of_scan(name)):
            raise Refusal(f"the node has no PET series called {name}. See `mamip status`.")
        if discard:
            queue.overrule(entry, state="ignored", reason="discarded", **_AFRESH)
            return "ignored"
        awaits_sending = entry.state in ("held", "unsent") or entry.reason == FETCHED
        is_to_be_read = entry.images and not awaits_sending
        if not is_to_be_read and not folder.dicom_objects() and not awaits_sending:
            raise Refusal(f"the images of {name} have been removed. Send the series again.")
        if not is_to_be_read:
            with folder.locked():
                if state := folder.current():
                    ReviewProgress.of(folder.path, state.findings).note("released")
        queue.overrule(entry, state="waiting" if is_to_be_read else "unsent", reason="released", **_AFRESH)
        return "waiting" if is_to_be_read else "unsent"


def release_review(folder: Path, progress: ReviewProgress, author: str | None = None) -> None:
    """Release the result that a node's folder holds now. The caller holds that folder's lock."""
    progress.note("released", author)
    with closing(Queue(folder.parent)) as queue:
        if entry := queue.of_scan(folder.name):
            queue.overrule(
                entry, state="unsent" if entry.state in _WITH_A_RESULT else entry.state, **_AFRESH, reason="released"
            )


def hold_review(folder: Path) -> None:
    """If the folder is a node's, show that its new result waits for a release. The sender would find that too."""
    if not (entry := _entry_of(folder)) or entry.state not in _WITH_A_RESULT:
        return
    with ScanFolder(folder).locked(), closing(Queue(folder.parent)) as queue:
        state = ScanFolder(folder).current()
        if state and not (progress := ReviewProgress.of(folder, state.findings)).may_be_sent:
            queue.overrule(entry, state="held", reason=why_held(progress))


def queue_review(folder: Path, version: object, may_release: bool) -> list[str]:
    """If the folder is a node's, release a review that `mamip review` has completed, and say what becomes of it.

    `version` is the folder's as that command left it.
    """
    entry, scan = _entry_of(folder), ScanFolder(folder)
    if not entry or entry.state not in (*_WITH_A_RESULT, "waiting"):
        return []
    advice = f"The node holds this result. To send it, run: mamip release {folder.parent} {folder.name}"
    with scan.locked():
        state = scan.current()
        if state and ReviewProgress.of(folder, state.findings).needs_signature:
            advice = "This amends a signed report. Sign it in `mamip open`, and send it there."
        elif state and scan.version == version and may_release and state.findings.is_complete_review:
            was_held_back = is_flagged(state.findings) and entry.state == "held" and not entry.first_sent_images
            if not was_held_back:
                release_review(folder, ReviewProgress.of(folder, state.findings))
                return ["The node sends this review, and it supersedes the earlier result."]
    hold_review(folder)
    return [advice]


def is_nodes(folder: Path) -> bool:
    """Say whether a node has made this scan's result, and so is the one to send it."""
    return _entry_of(folder) is not None


def sending_failure(folder: Path) -> str:
    """Say why the node's last try to send this result failed. It is empty if none has."""
    entry = _entry_of(folder)
    return (
        f"Not sent yet: {entry.reason} The node keeps trying."
        if entry and entry.state == "unsent" and entry.tries
        else ""
    )


def is_held(folder: Path) -> bool:
    entry = _entry_of(folder)
    return entry is not None and entry.state == "held"


def held_scans(out: Path) -> set[str]:
    if not is_node_folder(out):
        return set()
    with closing(Queue(out)) as queue:
        return {entry.name for entry in queue.entries("state = 'held'")}


def _entry_of(folder: Path) -> Entry | None:
    if not is_node_folder(folder.parent):
        return None
    with closing(Queue(folder.parent)) as queue:
        return queue.of_scan(folder.name)
