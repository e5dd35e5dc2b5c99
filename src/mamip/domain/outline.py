"""A lesion's outline is made from a basis, so that it never depends on the volume rule that was chosen before."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mamip.imaging.region import Region

DEFAULT_RULE = "default"


class Threshold(NamedTuple):
    """A threshold is the SUV at which a lesion is outlined, both as it was asked for and as it was used."""

    asked_suv: float
    used_suv: float
    """This is higher than the one that was asked for where the normal uptake round the lesion reaches that."""


class Outline(NamedTuple):
    """An outline is a lesion's voxels under one volume rule."""

    region: Region
    threshold: Threshold | None = None
    """This is None unless one threshold gave these voxels."""


@dataclass(frozen=True)
class Basis:
    """Under a rule, a lesion has the outline that a reader drew under that rule, or else it grows from its extent."""

    extent: Region
    """This is the lesion as found or given, with a reader's additions and erasures. It is the default outline."""
    limits: Region
    """A reader has erased these voxels, and no threshold takes them in again."""
    drawn: Mapping[str, Outline] = field(default_factory=dict)
    """These are the reader's outlines, by the name of the rule that was chosen when they were made."""

    def reshaped(self, change: Callable[[Region], Region]) -> "Basis":
        """Make the same change to the extent and to every drawn outline. One that has no voxels left is dropped."""
        changed = {rule: (outline, change(outline.region)) for rule, outline in self.drawn.items()}
        drawn = {rule: old if region == old.region else Outline(region) for rule, (old, region) in changed.items()}
        return Basis(change(self.extent), self.limits, {rule: new for rule, new in drawn.items() if len(new.region)})
