"""Finds, outlines and measures prostate-cancer lesions in PSMA PET.

The names below are imported when they are first used, so that `import mamip` and `mamip --help` are instant.
"""

from importlib import import_module
from typing import Any

from mamip.plumbing.errors import Refusal
from mamip.version import __version__

_HOMES = {
    "Grid": "mamip.imaging.grid",
    "Scan": "mamip.domain.study",
    "Recipe": "mamip.store.findings",
    "Pipeline": "mamip.detection.pipeline",
    "read_scan": "mamip.io.inputs",
    "detect": "mamip.apps.single",
    "convert": "mamip.apps.single",
    "detect_all": "mamip.apps.batch",
    "review": "mamip.apps.review",
}
__all__ = ["Refusal", "__version__"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mamip' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
