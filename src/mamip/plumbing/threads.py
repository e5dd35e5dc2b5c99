"""Runs work that releases the GIL in threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """Give the number of cores that this process may use, or else what MAMIP_THREADS asks for."""
    if asked := os.environ.get("MAMIP_THREADS"):
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))


def in_background(function: Callable[[], R]) -> Future[R]:
    """Start a function in a new thread."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(function)
    finally:
        pool.shutdown(wait=False)


def two_at_a_time(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Give the results in order, while the next items are worked on. One's Python then overlaps another's kernels."""
    pool, started = ThreadPoolExecutor(2), deque[Future[R]]()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > 2:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
