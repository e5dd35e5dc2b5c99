"""Compiled kernels."""

import threading
from collections.abc import Callable
from typing import Any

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
