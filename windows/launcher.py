"""Runs mamip's command line from the zip, whatever other Python programs have set up on this PC."""

import os

_SETTINGS_OF_OTHERS = ("PYTHON", "NUMBA_", "MPL", "MATPLOTLIB", "NPY_", "GDCM_", "LOKY_", "OPENSSL_")


if __name__ == "__main__":
    for name in list(os.environ):
        if name.startswith(_SETTINGS_OF_OTHERS):
            del os.environ[name]

    from mamip.apps.cli import main

    main()
