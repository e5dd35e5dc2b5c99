"""Finds, outlines and measures prostate-cancer lesions in PSMA PET.

The names below are imported when they are first used, so that `import mamip` and `mamip --help` are instant.
"""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mamip.plumbing.errors import Refusal
from mamip.version import __version__

if TYPE_CHECKING:
    from mamip.apps.api.evaluation import evaluate
    from mamip.apps.api.export import export
    from mamip.apps.api.follow_up import Comparison, compare
    from mamip.apps.api.images import convert, read_scan
    from mamip.apps.api.pull import pull
    from mamip.apps.api.readings import Pipeline, Reading, detect, detect_all, measure
    from mamip.apps.api.research import simulate, train
    from mamip.apps.api.results import load
    from mamip.apps.api.reviews import review
    from mamip.domain.candidates import Candidates
    from mamip.domain.lesion import Lesion
    from mamip.domain.recipe import Recipe
    from mamip.domain.study import Study
    from mamip.imaging.grid import Grid
    from mamip.imaging.image import Image
    from mamip.imaging.region import Region
    from mamip.io.overrides import SuvOptions
    from mamip.models.architecture import Architecture
    from mamip.models.card import Model
    from mamip.models.protocol import Finder, Outliner, Proposals
    from mamip.train.job import Trained, TrainingJob

# ONNX Runtime would report to its maker as it is imported, before its own switch can be reached.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_NAMES = {
    "apps.api.evaluation": ("evaluate",),
    "apps.api.export": ("export",),
    "apps.api.follow_up": ("Comparison", "compare"),
    "apps.api.images": ("convert", "read_scan"),
    "apps.api.pull": ("pull",),
    "apps.api.readings": ("Pipeline", "Reading", "detect", "detect_all", "measure"),
    "apps.api.results": ("load",),
    "apps.api.reviews": ("review",),
    "apps.api.research": ("simulate", "train"),
    "domain.candidates": ("Candidates",),
    "domain.lesion": ("Lesion",),
    "domain.recipe": ("Recipe",),
    "domain.study": ("Study",),
    "imaging.grid": ("Grid",),
    "imaging.image": ("Image",),
    "imaging.region": ("Region",),
    "io.overrides": ("SuvOptions",),
    "models.architecture": ("Architecture",),
    "models.card": ("Model",),
    "models.protocol": ("Finder", "Outliner", "Proposals"),
    "train.job": ("Trained", "TrainingJob"),
}
_HOMES = {name: f"mamip.{home}" for home, names in _NAMES.items() for name in names}
_PACKAGES = ("evaluate", "export", "simulate", "train")
__all__ = [
    "Architecture",
    "Candidates",
    "Comparison",
    "Finder",
    "Grid",
    "Image",
    "Lesion",
    "Model",
    "Outliner",
    "Pipeline",
    "Proposals",
    "Reading",
    "Recipe",
    "Refusal",
    "Region",
    "Study",
    "SuvOptions",
    "Trained",
    "TrainingJob",
    "__version__",
    "compare",
    "convert",
    "detect",
    "detect_all",
    "evaluate",
    "export",
    "load",
    "measure",
    "pull",
    "read_scan",
    "review",
    "simulate",
    "train",
]


class _CallablePackage(ModuleType):
    """`evaluate`, `export`, `simulate` and `train` are packages, and calling one calls the function of its name."""

    @property
    def __wrapped__(self) -> Any:
        """`inspect.signature` and notebooks look here for the parameters."""
        name = self.__name__.removeprefix("mamip.")
        return getattr(import_module(_HOMES[name]), name)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.__wrapped__.__doc__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'mamip' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name) if name not in _PACKAGES else import_module(f"mamip.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _PACKAGES and isinstance(value, ModuleType):
            value.__class__ = _CallablePackage
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Package
