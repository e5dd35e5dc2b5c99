"""Compiled kernels, and the threads that run them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with Numba, releasing the GIL. The machine code is cached wherever a folder is writable."""
    from numba import njit

    options = {"nogil": True, "fastmath": {"contract", "nsz", "arcp"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return njit(**options)(function)


def thread_count() -> int:
    """The cores this process may use, or MAMIP_THREADS."""
    if asked := os.environ.get("MAMIP_THREADS"):
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` on threads, for work that releases the GIL."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
