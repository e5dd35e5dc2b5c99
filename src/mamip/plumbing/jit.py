"""Compiled kernels, and the threads that run them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


_ONE_AT_A_TIME = threading.RLock()


class Kernel:
    """A function that Numba compiles, releasing the GIL. Numba is imported when the first kernel is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._compiled = function, None

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled()(*arguments)

    def compiled(self) -> Any:
        if self._compiled is None:
            with _ONE_AT_A_TIME:
                from mamip.plumbing.compiling import dispatcher_of

                self._compiled = self._compiled or dispatcher_of(self.function)
        return self._compiled

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self.compiled()._numba_type_


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return Kernel(function)


def thread_count() -> int:
    """The cores this process may use, or MAMIP_THREADS."""
    if asked := os.environ.get("MAMIP_THREADS"):
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` on threads, for work that releases the GIL."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
