"""The PET figures that the Lu-177 trials VISION and TheraP ask for. They never say that a patient is eligible."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mamip.domain.lesion import Lesion

CRITERIA = {
    "VISION": "a metastasis above the liver's uptake. PET cannot tell whether a lesion on CT is at or below it.",
    "TheraP": "SUVmax 20 or more at one site, and over 10 at the others. PSMA PET cannot tell whether a site takes up "
    "FDG alone. A whole-body SUVmean of 10 was its predictive cut.",
}


@dataclass(frozen=True)
class Therapy:
    metastases: int
    metastases_above_liver: int | None
    """By their SUVmax, against the liver's mean."""
    highest_suv_max: float | None
    lowest_suv_max: float | None
    lesions_up_to_suv_10: int

    @classmethod
    def of(cls, lesions: Sequence[Lesion], liver_suv: float | None) -> Self:
        every, spread = [x.suv_max for x in lesions], [x.suv_max for x in lesions if x.site not in ("local", None)]
        above = None if liver_suv is None else sum(suv > liver_suv for suv in spread)
        extremes = max(every, default=None), min(every, default=None)
        return cls(len(spread), above, *extremes, sum(suv <= 10 for suv in every))
