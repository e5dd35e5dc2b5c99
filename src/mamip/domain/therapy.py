"""The Lu-177 trials VISION and TheraP ask for these PET figures. They never say that a patient is eligible."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mamip.domain.lesion import Lesion


@dataclass(frozen=True)
class Therapy:
    """These are one reading's figures for the two trials."""

    metastases: int
    metastases_above_liver: int | None
    """These have an SUVmax above the liver's mean SUV. It is None if the liver has no reference SUV."""
    highest_suv_max: float | None
    lowest_suv_max: float | None
    lesions_up_to_suv_10: int

    @classmethod
    def of(cls, lesions: Sequence[Lesion], liver_suv: float | None) -> Self:
        every, spread = [lesion.suv_max for lesion in lesions], list(filter(None, map(_metastatic_suv, lesions)))
        above = None if liver_suv is None else sum(suv > liver_suv for suv in spread)
        extremes = max(every, default=None), min(every, default=None)
        return cls(len(spread), above, *extremes, sum(suv <= 10 for suv in every))

    def vision_in_words(self, liver_suv: float | None) -> str:
        if not self.metastases:
            here = "This scan has no definite metastasis."
        elif liver_suv is None:
            here = "The liver's uptake could not be measured in this scan."
        else:
            above = _share(self.metastases_above_liver or 0, self.metastases)
            here = f"In this scan, {above} an SUVmax above the liver's mean SUV of {liver_suv:.1f}."
        return (
            "The trial asked for at least one metastasis with more uptake than the liver. It excluded patients who had "
            f"a large metastasis on CT with no more uptake than the liver, which the PET alone cannot rule out. {here}"
        )

    def therap_in_words(self, suv_mean: float | None) -> str:
        if self.highest_suv_max is None:
            here = "This scan has no definite lesion."
        else:
            count = self.lesions_up_to_suv_10
            faint = {0: "every lesion has an SUVmax over 10", 1: "one lesion has an SUVmax of 10 or less"}.get(
                count, f"{count} lesions have an SUVmax of 10 or less"
            )
            here = (
                f"In this scan, the highest SUVmax is {self.highest_suv_max:.1f}, and {faint}. The SUVmean of all "
                f"tumour is {suv_mean:.1f}; in the trial, 10 or more predicted a better response."
            )
        return (
            "The trial asked for an SUVmax of 20 or more at one site, and over 10 at all other measurable sites. It "
            f"excluded patients with a lesion that takes up FDG but not PSMA, which only an FDG PET shows. {here}"
        )


def _share(some: int, every: int) -> str:
    if every == 1:
        return "the only metastasis has" if some else "the only metastasis does not have"
    return f"{some or 'none'} of the {every} metastases {'have' if some > 1 else 'has'}"


def _metastatic_suv(lesion: Lesion) -> float | None:
    """Give the SUVmax of what lies beyond the prostate, if any of the lesion is known to."""
    beyond = (part for site, part in lesion.parts.items() if site not in ("local", None))
    return max((part.measurements.suv_max for part in beyond), default=None)
