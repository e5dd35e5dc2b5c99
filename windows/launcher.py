"""Runs mamip's command line from the zip, whatever other Python programs have set up on this PC."""

import ctypes
import os
import tempfile

_SETTINGS_OF_OTHERS = ("PYTHON", "NUMBA_", "MPL", "MATPLOTLIB", "NPY_", "GDCM_", "LOKY_", "OPENSSL_")


def _use_short_temporary_path() -> None:
    """SimpleITK reads copies in the temporary folder, and cannot where that has the accents of a user's name."""
    short = ctypes.create_unicode_buffer(260)
    if 0 < ctypes.windll.kernel32.GetShortPathNameW(tempfile.gettempdir(), short, len(short)) < len(short):
        tempfile.tempdir = os.environ["TMPDIR"] = short.value


if __name__ == "__main__":
    for name in list(os.environ):
        if name.startswith(_SETTINGS_OF_OTHERS):
            del os.environ[name]
    _use_short_temporary_path()

    from mamip.apps.cli import main

    main()
