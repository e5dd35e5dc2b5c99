"""One labelled scan of a cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mamip.domain.lesion import Site
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.region import Region, regions_of
from mamip.io.layouts import Part


@dataclass(frozen=True, eq=False)
class LabelledStudy:
    study: Study
    labels: Image
    """One label for each lesion, counted from 1, on the PET's grid."""
    sites: dict[int, Site] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was skipped or changed in reading the mask."""
    to_reference: Callable[[np.ndarray], np.ndarray] | None = None
    """For a simulated scan: from (n, 3) world mm to the simulator's reference body."""

    @property
    def pet(self) -> Image:
        return self.study.pet

    @cached_property
    def regions(self) -> dict[int, Region]:
        return regions_of(self.labels)

    @property
    def warnings(self) -> tuple[str, ...]:
        """All that was skipped or changed on the way in."""
        return (*self.study.warnings, *self.notes)


@dataclass(frozen=True)
class Case:
    """Not yet loaded."""

    name: str
    patient: str
    load: Callable[[], LabelledStudy]
    fingerprint: str
    """Changes when the files do; keys the caches."""
    part: Part | None = None
    """Where the cohort's own split puts it."""
    tracer: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that a prediction for it may have, such as `detect`'s folder for its image."""
