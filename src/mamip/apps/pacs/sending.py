"""Sends a scan's result to the PACS. The node and the worklist both send through this."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

import pydicom

from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.transport import PacsError
from mamip.store.folder import ScanFolder
from mamip.store.response import responses_to_send
from mamip.store.review_state import ReviewProgress

Outcome = Literal["sent", "not cleared", "changed", "no result"]
_LONGEST_WAIT_S = 300


class Dispatch(Protocol):
    """A dispatch is one sender's rule of what may go, and its record of what has gone."""

    @property
    def sender(self) -> str:
        """The scan's journal notes the sending under this name."""

    def is_cleared(self, folder: ScanFolder, progress: ReviewProgress) -> bool:
        """Say whether this result may go. The folder is locked meanwhile."""

    def is_called_off(self) -> bool:
        """Say whether it is no longer to be sent. This is asked once the PACS has answered."""

    def is_delivered(self, uid: str) -> bool: ...

    def mark_delivered(self, uid: str) -> None: ...


def wait_after(tries: int) -> int:
    """Give the seconds to wait after so many earlier failures."""
    return min(2 ** min(tries, 20), _LONGEST_WAIT_S)


def send_result(folder: ScanFolder, archive: Archive, dispatch: Dispatch) -> Outcome:
    """Send what the PACS lacks of a result and of its signed responses, and raise `PacsError` unless it takes it all.

    The folder is not locked while the PACS is waited for, so no reader waits. An object whose sending was cut off is
    sent again with the same UID.
    """

    def begin() -> bool:
        with folder.locked():
            if folder.version != version or dispatch.is_called_off():
                return False
            folder.note_sent(folder.report_uid())
        return True

    with folder.locked():
        version, state = folder.version, folder.current()
        if not state or not folder.dicom_objects():
            return "no result"
        progress = ReviewProgress.of(folder.path, state.findings)
        objects = [] if progress.state == "sent" else _undelivered(folder.dicom_objects(), archive, dispatch)
        if objects and not dispatch.is_cleared(folder, progress):
            return "not cleared"
    if not _deliver(objects, archive, dispatch, begin):
        return "changed"
    for response in responses_to_send(folder.path):
        objects = _undelivered(response.objects, archive, dispatch)
        if _deliver(objects, archive, dispatch, response.is_current):
            response.note_sent(dispatch.sender)
    with folder.locked():
        if folder.version != version:
            return "changed"
        if (progress := ReviewProgress.of(folder.path, state.findings)).is_released:
            progress.note("sent", dispatch.sender)
    return "sent"


def _undelivered(paths: list[Path], archive: Archive, dispatch: Dispatch) -> list[pydicom.FileDataset]:
    """Read the objects that are still to go. A file's name begins with its kind, as in sr.dcm or picture-01.dcm."""
    kinds = {path: path.stem.partition("-")[0].replace("picture", "pictures") for path in paths}
    objects = (pydicom.dcmread(path) for kind in archive.settings.send_objects for path in paths if kinds[path] == kind)
    return [dataset for dataset in objects if not dispatch.is_delivered(dataset.SOPInstanceUID)]


def _deliver(
    objects: list[pydicom.FileDataset], archive: Archive, dispatch: Dispatch, may_begin: Callable[[], bool]
) -> bool:
    """Send the objects, unless `may_begin` says no once the PACS has answered. One that is refused stops no other."""
    if not objects:
        return True
    refused = {}
    with archive.storing({dataset.SOPClassUID for dataset in objects}) as store:
        if not may_begin():
            return False
        for dataset in objects:
            if reason := store(dataset):
                refused[dataset.SOPClassUID.name] = reason
            else:
                dispatch.mark_delivered(dataset.SOPInstanceUID)
    if refused:
        kinds = ", ".join(f"{kind} ({reason})" for kind, reason in sorted(refused.items()))
        raise PacsError(
            f"{archive.settings.address} does not accept {kinds}. "
            "Have that allowed there, or leave it out of the setting send_objects."
        )
    return True
