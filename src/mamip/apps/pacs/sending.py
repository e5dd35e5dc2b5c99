"""Sends a scan's result to the PACS. The node and the worklist both send through this."""

from typing import Literal, Protocol

import pydicom

from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.transport import PacsError
from mamip.store.folder import ScanFolder
from mamip.store.review_state import ReviewProgress

Outcome = Literal["sent", "not cleared", "changed", "no result"]
_LONGEST_WAIT_S = 300


class Dispatch(Protocol):
    """One sender's rule of what may go, and its record of what has gone."""

    @property
    def sender(self) -> str:
        """The name under which the scan's journal notes the sending."""

    def is_cleared(self, folder: ScanFolder, progress: ReviewProgress) -> bool:
        """Whether this result may go. The folder is locked meanwhile."""

    def is_called_off(self) -> bool:
        """Whether it is no longer to be sent. This is asked once the PACS has answered."""

    def is_delivered(self, uid: str) -> bool: ...

    def mark_delivered(self, uid: str) -> None: ...


def wait_after(tries: int) -> int:
    """Give the seconds to wait after so many earlier failures."""
    return min(2 ** min(tries, 20), _LONGEST_WAIT_S)


def send_result(folder: ScanFolder, archive: Archive, dispatch: Dispatch) -> Outcome:
    """Send those of a result's objects that the PACS lacks, and raise `PacsError` unless it takes them all.

    The folder is not locked while the PACS is waited for, so no reader waits. An object whose sending was cut off is
    sent again with the same UID.
    """
    with folder.locked():
        version, state = folder.version, folder.current()
        if not state or not folder.dicom_objects():
            return "no result"
        objects = [one for one in _objects(folder, archive) if not dispatch.is_delivered(one.SOPInstanceUID)]
        if objects and not dispatch.is_cleared(folder, ReviewProgress.of(folder.path, state.findings)):
            return "not cleared"
    if objects:
        refused = {}
        with archive.storing({dataset.SOPClassUID for dataset in objects}) as store:
            with folder.locked():
                if folder.version != version or dispatch.is_called_off():
                    return "changed"
                folder.note_sent(folder.report_uid())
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
    with folder.locked():
        if folder.version != version:
            return "changed"
        if (progress := ReviewProgress.of(folder.path, state.findings)).is_released:
            progress.note("sent", dispatch.sender)
    return "sent"


def _objects(folder: ScanFolder, archive: Archive) -> list[pydicom.FileDataset]:
    """An object's kind is the beginning of its file's name, as in sr.dcm or picture-01.dcm."""
    kinds = {path: path.stem.partition("-")[0].replace("picture", "pictures") for path in folder.dicom_objects()}
    return [pydicom.dcmread(path) for kind in archive.settings.send_objects for path in kinds if kinds[path] == kind]
