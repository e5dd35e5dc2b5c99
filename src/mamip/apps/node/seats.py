"""Limits the open associations, without letting idle callers keep senders out."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("mamip.node")
_IDLE_S, _IDLE_SENDER_S = 1.0, 4.0
"""A caller gives way after so long a silence: the first if it has sent no image, and the second if it has."""


class Seats:
    def __init__(self, count: int) -> None:
        self.count = count
        self._gives_way_at: dict[Any, float] = {}
        self._senders: set[Any] = set()
        self._lock = threading.Lock()

    def take(self, association: Any) -> bool:
        """When all are taken, wait a few seconds for a caller to leave or to fall idle."""
        deadline = time.monotonic() + _IDLE_SENDER_S + 1
        while time.monotonic() < deadline:
            with self._lock:
                for gone in [other for other in self._gives_way_at if not other.is_alive()]:
                    self._forget(gone)
                if len(self._gives_way_at) < self.count or self._cut_off_idle():
                    self._gives_way_at[association] = time.monotonic() + _IDLE_S
                    return True
            time.sleep(0.05)
        return False

    def heard(self, association: Any) -> None:
        with self._lock:
            if association in self._gives_way_at:
                idle_s = _IDLE_SENDER_S if association in self._senders else _IDLE_S
                self._gives_way_at[association] = time.monotonic() + idle_s

    @contextmanager
    def storing(self, association: Any) -> Iterator[None]:
        """While the caller waits for the node, it is not idle."""
        with self._lock:
            self._senders.add(association)
            self._gives_way_at[association] = math.inf
        try:
            yield
        finally:
            self.heard(association)

    def _cut_off_idle(self) -> bool:
        idlest = min(self._gives_way_at, key=self._gives_way_at.__getitem__)
        if self._gives_way_at[idlest] > time.monotonic():
            return False
        log.warning("Dropped %s: it was idle, and another caller was waiting.", idlest.requestor.address)
        self._forget(idlest)
        idlest.abort(block=False)
        return True

    def _forget(self, association: Any) -> None:
        del self._gives_way_at[association]
        self._senders.discard(association)
