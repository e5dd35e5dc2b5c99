"""Defines kernels, which are functions that Numba compiles to machine code. That code is kept for later runs."""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from mamip.plumbing.files import digest

_ONE_AT_A_TIME = threading.RLock()
_CONSTANT_TYPES = (int, float, str, tuple, np.generic)


class Kernel:
    """A kernel runs as machine code and releases the GIL. Numba is imported when the first kernel is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._compiled = function, None

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled()(*arguments)

    def compiled(self) -> Any:
        """Give Numba's dispatcher, which compiles the function or loads it from the cache when it is called."""
        if self._compiled is None:
            from mamip.plumbing.compiling import allow_calls_to, dispatcher_of

            with _ONE_AT_A_TIME:
                allow_calls_to(Kernel)
                self._compiled = self._compiled or dispatcher_of(self.function, self.stamp)
        return self._compiled

    @cached_property
    def stamp(self) -> str:
        """This hashes all that goes into the machine code: its file, its constants and the kernels that it calls."""
        parts: list[object] = [Path(self.function.__code__.co_filename).read_bytes()]
        for value in _globals_read_by(self.function):
            if isinstance(value, Kernel) and value is not self:
                parts.append(value.stamp)
            elif isinstance(value, np.ndarray):
                parts.append((value.dtype, value.tolist()))
            elif isinstance(value, _CONSTANT_TYPES):
                parts.append(repr(value))
        return digest(*parts)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return Kernel(function)


def _globals_read_by(function: Callable[..., Any]) -> list[object]:
    """Give the values of the global names in a function, and of the attributes that it reads from modules."""
    names = sorted(set(_names_in(function.__code__)))
    values = [function.__globals__.get(name) for name in names]
    return values + [vars(module).get(name) for module in values if isinstance(module, ModuleType) for name in names]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a comprehension or an inner function
            yield from _names_in(constant)
