"""What a person tells the node's queue, while the node runs or not."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from mamip.apps.node.queue import Entry, Queue, Stage, is_node_folder
from mamip.plumbing.errors import Refusal
from mamip.store.folder import ScanFolder

_WAITS = {False: "it is partly reviewed", True: "it is reviewed, and waits to be sent"}
_AFTER_RELEASE: dict[Stage, Stage] = {"held": "unsent", "unsent": "unsent", "done": "waiting"}


def release(out: Path, name: str, discard: bool = False) -> str:
    """Send a result that is held, or read a series again; or give either up. Returns the new state."""
    with closing(Queue(out)) as queue:
        entry = queue.of_scan(name)
        if not entry:
            raise Refusal(f"the node has no PET series called {name}. See `mamip status`.")
        has_result = bool(ScanFolder(out / name).dicom_objects())
        state = "ignored" if discard else _AFTER_RELEASE.get(entry.state, "waiting")
        if state == "waiting" and not entry.images:
            if not has_result:
                raise Refusal(f"the images of {name} have been removed. Send the series again.")
            state = "unsent"
        queue.update(entry, state=state, reason="discarded" if discard else "released", tries=0, next_try=0)
        return state


def queue_review(folder: Path, complete: bool) -> list[str]:
    """If the folder is a node's, have its review supersede what the PACS has. Returns what to tell the reader."""
    held = hold_review(folder, complete)
    if not held:
        return []
    if complete and (held.state != "held" or held.first_sent_images or held.reason in _WAITS.values()):
        with closing(Queue(folder.parent)) as queue:
            queue.update(
                replace(held, version=held.version + 1), state="unsent", reason="reviewed", tries=0, next_try=0
            )
        return ["The node sends this review, and it supersedes the earlier result."]
    return [f"The node holds this result. To send it, run: mamip release {folder.parent} {folder.name}"]


def hold_review(folder: Path, complete: bool) -> Entry | None:
    """If the folder is a node's, keep its new result back until it is released. Returns its entry as it was."""
    if not is_node_folder(folder.parent):
        return None
    with closing(Queue(folder.parent)) as queue:
        entry = queue.of_scan(folder.name)
        if not entry or entry.state not in ("done", "unsent", "held"):
            return None
        is_flagged = entry.state == "held" and entry.reason not in _WAITS.values()
        queue.update(
            entry, version=entry.version + 1, state="held", reason=entry.reason if is_flagged else _WAITS[complete]
        )
        return entry


def held_scans(out: Path) -> set[str]:
    if not is_node_folder(out):
        return set()
    with closing(Queue(out)) as queue:
        return {entry.name for entry in queue.entries("state = 'held'")}
