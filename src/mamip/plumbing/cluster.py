"""Runs a function over many items on a Dask cluster, and never hangs."""

import os
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, KilledWorker, get_worker

from mamip.plumbing.errors import Refusal, one_line

T = TypeVar("T")
R = TypeVar("R")
_AHEAD = 3
"""So many items are handed out for each of the cluster's threads."""


@dataclass(frozen=True)
class Cluster:
    scheduler: str
    timeout_s: float | None
    """If the cluster finishes nothing for this long, the items that it is working on fail."""
    patience_s: float = 900
    """If it has no worker for this long, as when its jobs stay queued, all that is left fails."""

    def map(self, function: Callable[[T], R], items: Sequence[T], on_loss: Callable[[T, str], R]) -> Iterator[R]:
        try:
            client = Client(self.scheduler, timeout=20)
        except (OSError, ValueError) as error:
            raise Refusal(f"the Dask scheduler at {self.scheduler} does not answer: {one_line(error)}") from error
        with client:
            yield from self._gather(client, function, items, on_loss)

    def _gather(
        self, client: Any, function: Callable[[T], R], items: Sequence[T], on_loss: Callable[[T, str], R]
    ) -> Iterator[R]:
        waiting = list(reversed(items))
        running: dict[Any, T] = {}
        suspects: list[T] = []
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        last_worker = last_result = time.monotonic()
        while waiting or running:
            try:
                slots = sum(client.nthreads().values())
            except Exception:  # whatever Dask raises once its scheduler is gone
                slots, last_worker = 0, -self.patience_s
            now = time.monotonic()
            if slots:
                last_worker = now
            elif now - last_worker >= self.patience_s:
                for item in [*running.values(), *waiting, *suspects]:
                    yield on_loss(item, "the cluster has no scheduler or no worker. Run again when it is back.")
                return
            else:
                last_result = now
            if self.timeout_s and now - last_result > self.timeout_s:
                active = {key for keys in client.processing().values() for key in keys}
                for future in [future for future in running if future.key in active] or list(running):
                    future.cancel()
                    yield on_loss(running.pop(future), f"it did not finish within {self.timeout_s:.0f} s.")
                last_result = now
            while waiting and len(running) < _AHEAD * slots:
                item = waiting.pop()
                future = client.submit(_Call(function, item), key=f"mamip-{os.urandom(8).hex()}")
                running[future] = item
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                continue
            if future in running:
                item, last_result = running.pop(future), time.monotonic()
                try:
                    yield future.result()
                except KilledWorker:
                    if len(items) > 1:
                        suspects.append(item)
                    else:
                        yield on_loss(item, "its worker died each time it was tried, perhaps for lack of memory.")
                except Exception as error:
                    yield on_loss(item, f"its worker failed: {one_line(error)}")
                future.release()
        for item in suspects:  # Dask also blames the items that only queued on a dying worker, so each is tried alone
            yield from self._gather(client, function, [item], on_loss)


@dataclass(frozen=True)
class _Call:
    """This keeps Dask from taking the item apart, and shares a worker's cores among the tasks that it runs at once."""

    function: Callable[[Any], Any]
    item: Any

    def __call__(self) -> Any:
        os.environ.setdefault(
            "MAMIP_THREADS", "1" if get_worker().state.nthreads > 1 else os.environ.get("OMP_NUM_THREADS", "1")
        )
        return self.function(self.item)
