"""What a person tells the node's queue, while the node runs or not."""

from contextlib import closing
from pathlib import Path

from mamip.apps.node.queue import Queue, Stage, is_node_folder
from mamip.plumbing.errors import Refusal
from mamip.store.folder import ScanFolder

PARTLY_REVIEWED = "it is partly reviewed"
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
    if not is_node_folder(folder.parent):
        return []
    with closing(Queue(folder.parent)) as queue:
        entry = queue.of_scan(folder.name)
        if not entry or entry.state not in ("done", "unsent", "held"):
            return []
        if complete and (entry.state != "held" or entry.first_sent_images or entry.reason == PARTLY_REVIEWED):
            queue.update(entry, version=entry.version + 1, state="unsent", reason="reviewed", tries=0, next_try=0)
            return ["The node sends this review, and it supersedes the earlier result."]
        queue.update(
            entry,
            version=entry.version + 1,
            state="held",
            reason=entry.reason if entry.state == "held" else PARTLY_REVIEWED,
        )
        return [f"The node holds this result. To send it, run: mamip release {folder.parent} {folder.name}"]
