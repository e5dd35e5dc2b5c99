"""Spares the command line an optional import, which would take a tenth of a scan's time."""

import sys
from importlib import import_module


def import_lightly() -> None:
    """nibabel wants pydicom for DICOM headers inside NIfTI. Only for mamip's own process: a caller may use those."""
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
