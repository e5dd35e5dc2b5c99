"""Keeps imports, which take half of one scan's time, out of its way."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


class _Hider(threading.local):
    """An import finder that tells one thread that some modules are not installed."""

    names: tuple[str, ...] = ()

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


_HIDER = _Hider()


def import_lightly() -> None:
    """Let `hiding` take effect. This is only for the command's process, since a caller may need what is hidden."""
    sys.meta_path.insert(0, _HIDER)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every installed package for them
    with hiding("pydicom"):  # nibabel wants it for DICOM headers inside NIfTI files
        import_module("nibabel")


@contextmanager
def hiding(*names: str) -> Iterator[None]:
    """Keep a library that is imported in this block from importing optional modules which mamip has no use for."""
    before = _HIDER.names
    _HIDER.names = (*before, *names)
    try:
        yield
    finally:
        _HIDER.names = before


def import_meanwhile(*names: str) -> None:
    """Import modules in a thread, while the caller does work that releases the GIL.

    An error is left to the import statement that needs the module.
    """
    beside = ThreadPoolExecutor(1)
    for name in names:
        if name not in sys.modules:
            beside.submit(import_module, name)
    beside.shutdown(wait=False)
