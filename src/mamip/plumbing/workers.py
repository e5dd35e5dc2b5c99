"""Runs a function over many items: here, in processes on this machine, or on a Dask cluster."""

import logging
import os
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from mamip.plumbing.errors import Refusal, one_line, require_extra
from mamip.plumbing.jit import thread_count

T = TypeVar("T")
R = TypeVar("R")
_THREAD_VARIABLES = ("MAMIP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TRIES = 2
_AHEAD = 3
"""Items handed out for each of the cluster's threads."""


@dataclass(frozen=True)
class Workers:
    count: int = 1
    scheduler: str | None = None
    patience_s: float = 900
    """How long a cluster may be without any worker, as when its jobs are queued, before what is left fails."""
    timeout_s: float | None = 3600
    """How long a cluster may finish nothing before the items that it is working on fail."""

    @property
    def is_parallel(self) -> bool:
        return self.count > 1 or self.scheduler is not None

    def map(self, function: Callable[[T], R], items: Sequence[T], on_loss: Callable[[T, str], R]) -> Iterator[R]:
        """Results in any order. An item whose worker dies again and again is given to `on_loss`, with the reason."""
        if not self.is_parallel:
            yield from map(function, items)
            return
        require_extra("cluster", "Running on several workers", "distributed")
        with ExitStack() as stack:
            yield from self._gather(self._connect(stack), function, items, on_loss)

    def _connect(self, stack: ExitStack) -> Any:
        import dask
        from distributed import Client, LocalCluster

        if self.scheduler:
            try:
                return stack.enter_context(Client(self.scheduler, timeout=20))
            except (OSError, ValueError) as error:
                raise Refusal(f"the Dask scheduler at {self.scheduler} does not answer: {one_line(error)}") from error
        threads = dict.fromkeys(_THREAD_VARIABLES, str(max(1, thread_count() // self.count)))
        settings = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in threads.items()}
        settings |= {"distributed.scheduler.allowed-failures": _TRIES - 1, "distributed.worker.daemon": False}  # type: ignore[dict-item]
        stack.enter_context(dask.config.set(settings))
        stack.callback(_restore_environment, dict(os.environ))
        cluster = LocalCluster(
            n_workers=self.count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(Client(stack.enter_context(cluster)))

    def _gather(
        self, client: Any, function: Callable[[T], R], items: Sequence[T], on_loss: Callable[[T, str], R]
    ) -> Iterator[R]:
        from distributed import KilledWorker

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
    """Keeps Dask from taking the item apart, and shares a worker's cores among the tasks that it runs at once."""

    function: Callable[[Any], Any]
    item: Any

    def __call__(self) -> Any:
        from distributed import get_worker

        os.environ.setdefault(
            "MAMIP_THREADS", "1" if get_worker().state.nthreads > 1 else os.environ.get("OMP_NUM_THREADS", "1")
        )
        return self.function(self.item)


def _restore_environment(before: dict[str, str]) -> None:
    """Dask sets its workers' variables in this process."""
    for name in _THREAD_VARIABLES:
        os.environ.pop(name, None)
        if name in before:
            os.environ[name] = before[name]
