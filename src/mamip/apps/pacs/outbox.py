"""Sends the results that readers release in a worklist, where no node does it."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mamip.apps.pacs.settings import PacsSettings
from mamip.plumbing.errors import Refusal, one_line
from mamip.store.folder import ScanFolder
from mamip.store.review_state import ReviewProgress

_CLOSING_S, _IDLE_S = 5, 3600


@dataclass(eq=False)
class _Parcel:
    """A parcel is a result on its way. Only what a person has released may go."""

    sender: str = "the worklist"
    tries: int = 0
    next_try: float = 0
    failure: str = ""
    delivered: set[str] = field(default_factory=set)

    def is_cleared(self, folder: ScanFolder, progress: ReviewProgress) -> bool:
        return progress.is_released

    def is_called_off(self) -> bool:
        return False

    def is_delivered(self, uid: str) -> bool:
        return uid in self.delivered

    def mark_delivered(self, uid: str) -> None:
        self.delivered.add(uid)


class Outbox:
    """It sends in a thread of its own, and tries again until the PACS has accepted a result.

    It stores nothing: a release stands in the scan's journal, so after a restart `send` is called for each result that
    is released and not sent. `pacs` gives the settings as they are now. `on_change` is told of a scan's folder after
    each try.
    """

    def __init__(
        self, pacs: Callable[[], PacsSettings | None], on_change: Callable[[Path], object] = lambda _: None
    ) -> None:
        self._pacs, self._on_change = pacs, on_change
        self._parcels: dict[Path, _Parcel] = {}
        self._changed, self._is_closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_set_up(self) -> bool:
        """Say whether there is a PACS to send to."""
        return self._pacs() is not None

    def send(self, scan_folder: Path) -> None:
        """Have a released result sent, or tried again now. This returns at once."""
        with self._changed:
            earlier = self._parcels.get(scan_folder)
            self._parcels[scan_folder] = _Parcel(delivered=earlier.delivered if earlier else set())
            self._changed.notify()

    def failure(self, scan_folder: Path) -> str:
        """Say why the last try failed. It is empty if none has, or once the result is sent."""
        parcel = self._parcels.get(scan_folder)
        return parcel.failure if parcel else ""

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join(_CLOSING_S)

    def _run(self) -> None:
        while due := self._next_due():
            self._try(*due)
            with suppress(Refusal, OSError):  # a page that is not told must not stop the sending
                self._on_change(due[0])

    def _next_due(self) -> tuple[Path, _Parcel] | None:
        with self._changed:
            while not self._is_closed:
                first = min(self._parcels.items(), key=lambda item: item[1].next_try, default=None)
                if first and first[1].next_try <= time.monotonic():
                    return first
                self._changed.wait(min(first[1].next_try - time.monotonic(), _IDLE_S) if first else None)
        return None

    def _try(self, scan_folder: Path, parcel: _Parcel) -> None:
        from mamip.apps.pacs.archive import Archive  # the worklist starts without the DICOM libraries
        from mamip.apps.pacs.sending import send_result, wait_after

        try:
            if not (settings := self._pacs()):
                raise Refusal("no PACS is set up.")
            outcome = send_result(ScanFolder(scan_folder), Archive(settings), parcel)
        except Exception as error:
            parcel.failure = f"Not sent yet: {one_line(error)} mamip keeps trying while it runs."
            parcel.next_try, parcel.tries = time.monotonic() + wait_after(parcel.tries), parcel.tries + 1
            return
        if outcome == "no result":
            parcel.failure = "Not sent: this scan has no DICOM result. Only a scan that came as DICOM can go to a PACS."
            parcel.next_try = math.inf
        elif outcome != "changed":
            with self._changed:
                if self._parcels.get(scan_folder) is parcel:
                    del self._parcels[scan_folder]
