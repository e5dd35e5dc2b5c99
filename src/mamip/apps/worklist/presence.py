"""Knows which reader has which scan open, so that two of them do not begin the same one unawares."""

import threading
import time
from weakref import WeakKeyDictionary

from mamip.apps.worklist.identity import Identity

_PROMISED_FOR_S = 20
"""A scan that a reader was led to counts as theirs for so long, which covers the loading of its page."""


class Presence:
    def __init__(self) -> None:
        self._pages = WeakKeyDictionary[object, tuple[str, Identity]]()
        self._promised: dict[str, tuple[str, Identity, float]] = {}
        self.lock = threading.RLock()
        """Hold it from asking which scans are free until one is promised."""

    def enter(self, connection: object, scan: str, identity: Identity) -> None:
        """Note that a reader has a scan open, for as long as the page's connection lives."""
        with self.lock:
            self._pages[connection] = scan, identity
            self._promised.pop(identity.login, None)

    def promise(self, scan: str, identity: Identity) -> None:
        with self.lock:
            self._promised[identity.login] = scan, identity, time.monotonic() + _PROMISED_FOR_S

    def open_by_others(self, identity: Identity) -> dict[str, str]:
        """Give the name of the reader of each scan that somebody else has open."""
        with self.lock:
            promised = [(scan, reader) for scan, reader, end in self._promised.values() if end > time.monotonic()]
            present = [*promised, *self._pages.values()]
        return {scan: reader.name for scan, reader in present if reader.login != identity.login}
