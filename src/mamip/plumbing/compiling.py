"""Numba's side of the kernels: where their machine code is kept, and loading it quickly."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from mamip.plumbing.progress import errors, say


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it needs for compiling, which takes a tenth of a scan's time."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (loaded := self._load_overload(signature, context)) is None:
                _say_once("Compiling for this machine. That takes a few seconds, and is kept for later runs.")
            return loaded


@cache
def _say_once(text: str) -> None:
    if errors.is_terminal:
        say(text, "dim")


def dispatcher_of(function: Callable[..., Any]) -> Any:
    """Its machine code is kept in the package, in the user's cache, or failing both, among the temporary files."""
    options = {"nogil": True, "fastmath": {"contract", "nsz", "arcp"}, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        with suppress(RuntimeError, OSError):  # nothing at all can be written
            numba.config.CACHE_DIR = str(private_folder(Path(tempfile.gettempdir())))
            dispatcher._cache = _Cache(function)
    return dispatcher


def private_folder(parent: Path) -> Path:
    """The same one in each run. It holds code, so one that another user could have written to is refused."""
    user = os.getuid() if hasattr(os, "getuid") else None  # on Windows, each user has their own temporary files
    folder = parent / f"mamip-kernels-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or (user is not None and (found.st_uid != user or found.st_mode & 0o077)):
        raise PermissionError(f"{folder} is not this user's alone")
    return folder
