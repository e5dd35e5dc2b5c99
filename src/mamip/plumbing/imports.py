"""Spares the command line two libraries' optional imports, which would take a fifth of a scan's time."""

import sys
from importlib import import_module

_OPTIONAL = {"nibabel": "pydicom", "numba.np.arraymath": "scipy.linalg"}
"""nibabel wants pydicom for DICOM headers inside NIfTI, and Numba wants BLAS for np.convolve. mamip uses neither."""


def import_lightly() -> None:
    """Only for mamip's own process: in a caller's, those two features would be lost."""
    for module, optional in _OPTIONAL.items():
        if optional not in sys.modules:
            sys.modules[optional] = None  # type: ignore[assignment]
            try:
                import_module(module)
            finally:
                del sys.modules[optional]
