"""One labelled scan of a cohort, not yet loaded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mamip.domain.study import LabelledScan

Part = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Case:
    name: str
    patient: str
    load: Callable[[], LabelledScan]
    fingerprint: str
    """Changes when the files do; keys the caches."""
    part: Part | None = None
    """Where the cohort's own split puts it."""
    tracer: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that a prediction for it may have, such as `detect`'s folder for its image."""
