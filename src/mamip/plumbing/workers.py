"""Runs a function over many items: here, in processes on this machine, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from mamip.plumbing.errors import one_line, require_extra
from mamip.plumbing.threads import thread_count

T = TypeVar("T")
R = TypeVar("R")
_THREAD_VARIABLES = ("MAMIP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TRIES = 2


@dataclass(frozen=True)
class Workers:
    count: int = 1
    scheduler: str | None = None
    timeout_s: float | None = 3600
    """A cluster that finishes nothing for this long is given up."""

    @property
    def is_parallel(self) -> bool:
        return self.count > 1 or self.scheduler is not None

    def map(self, function: Callable[[T], R], items: Sequence[T], on_loss: Callable[[T, str], R]) -> Iterator[R]:
        """Give results in any order. An item whose worker keeps dying is given to `on_loss`, with the reason."""
        if self.scheduler:
            require_extra("cluster", "Running on a Dask cluster", "distributed")
            from mamip.plumbing.cluster import Cluster

            return Cluster(self.scheduler, self.timeout_s).map(function, items, on_loss)
        if self.count > 1 and len(items) > 1:
            return self._in_processes(function, items, on_loss)
        return map(function, items)

    def _in_processes(
        self, function: Callable[[T], R], items: Sequence[T], on_loss: Callable[[T, str], R]
    ) -> Iterator[R]:
        """Each process is a pool of its own, so that a death is blamed on the one item that it was working on."""
        from loky import ProcessPoolExecutor  # unlike the standard library's, it does not rerun the caller's script

        count = min(self.count, len(items))
        threads = dict.fromkeys(_THREAD_VARIABLES, str(max(1, thread_count() // count)))
        waiting = deque((item, 1) for item in items)
        idle: list[Any] = []
        running: dict[Any, tuple[Any, T, int]] = {}
        try:
            while waiting or running:
                while waiting and len(running) < count:
                    process = idle.pop() if idle else ProcessPoolExecutor(1, env=threads)
                    item, attempt = waiting.popleft()
                    running[process.submit(function, item)] = process, item, attempt
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    process, item, attempt = running.pop(future)
                    error = future.exception()
                    if not isinstance(error, BrokenExecutor):
                        idle.append(process)
                        yield on_loss(item, f"its worker failed: {one_line(error)}") if error else future.result()
                    elif attempt < _TRIES:
                        waiting.append((item, attempt + 1))
                    else:
                        yield on_loss(item, "its worker died each time it was tried, perhaps for lack of memory.")
        finally:
            for process in idle:
                process.shutdown()
            for process, *_ in running.values():
                process.shutdown(kill_workers=True)
