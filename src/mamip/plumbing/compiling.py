"""Hands kernels to Numba, and chooses where their machine code is kept."""

import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from mamip.plumbing.files import digest
from mamip.plumbing.imports import hiding
from mamip.plumbing.progress import errors, say

_OPTIONAL_FOR_NUMBA = ("scipy.linalg", "cffi", "coverage", "yaml")
"""Numba imports these where it finds them, which takes a tenth of a scan's time. No kernel needs them."""
_FAST_MATH = ("arcp", "contract", "nsz")
_OPTIONS = {"nogil": True, "error_model": "numpy"}

with hiding(*_OPTIONAL_FOR_NUMBA):
    import numba
    from numba.extending import typeof_impl


def dispatcher_of(function: Callable[..., Any], code_stamp: str) -> Any:
    """Make a kernel's dispatcher, which keeps its machine code in the first cache folder that can be written."""
    # Numba notices a change only in a kernel's own file, though it builds in the kernels and constants of others.
    # It keeps the code under the function's name, so the name is made to change with those too.
    stamp = digest(code_stamp, _OPTIONS, _FAST_MATH)
    function.__qualname__ = f"{function.__name__}_{stamp}"
    options = _OPTIONS | {"fastmath": set(_FAST_MATH)}
    users_setting = numba.config.CACHE_DIR
    try:
        for folder in _cache_folders(users_setting):
            numba.config.CACHE_DIR = folder
            with suppress(RuntimeError):  # it cannot be written
                dispatcher = numba.njit(cache=True, **options)(function)
                if errors.is_terminal and not any(Path(dispatcher.stats.cache_path).glob(f"*{stamp}*")):
                    _announce_compiling()
                return dispatcher
    finally:
        numba.config.CACHE_DIR = users_setting
    return numba.njit(**options)(function)


def _cache_folders(users_setting: str) -> Iterator[str]:
    """Give the folders to try. For an empty name, Numba tries the package and then the user's cache."""
    if sys.platform == "win32":  # where Numba's test of a read-only folder would hang in Python's tempfile
        with suppress(OSError):
            folder = Path(users_setting or platformdirs.user_cache_path("mamip", appauthor=False) / "kernels")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "writable").open("a").close()
            yield str(folder)
    else:
        yield users_setting
    with suppress(OSError):
        yield str(private_folder(Path(tempfile.gettempdir())))


@cache
def allow_calls_to(wrapper: type) -> None:
    """Let kernels call the objects of a class whose method `compiled` gives a dispatcher."""
    typeof_impl.register(wrapper)(lambda kernel, _: numba.typeof(kernel.compiled()))


@cache
def _announce_compiling() -> None:
    say("Preparing mamip for this computer. That takes a few seconds, and only once.", "dim")


def private_folder(parent: Path) -> Path:
    """Give this user's folder for kernels. It holds code, so one that another user could write to is refused."""
    user = os.getuid() if hasattr(os, "getuid") else None  # on Windows, each user has their own temporary files
    folder = parent / f"mamip-kernels-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or (user is not None and (found.st_uid != user or found.st_mode & 0o077)):
        raise PermissionError(f"{folder} is not this user's alone")
    return folder


def _do_nothing() -> None:
    """Numba imports the second half of itself when it loads its first kernel, which is this one."""


with hiding(*_OPTIONAL_FOR_NUMBA):
    dispatcher_of(_do_nothing, "")()
