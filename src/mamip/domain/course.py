"""This module follows a patient over several scans. It finds the nadir, and carries a reader's corrections along."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, Self

from mamip.domain.comparison import Comparison, Link, Relinking, measurable
from mamip.domain.reading import Reading
from mamip.imaging.warp import Warp


class Step(NamedTuple):
    """A step is what is kept of the comparison of a scan with the one before. It holds none of their images."""

    found_links: frozenset[Link]
    links: frozenset[Link]
    relinking: Relinking
    warps: tuple[Warp, Warp]
    covers_alike: bool

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        is_cropped = any(x.code in ("coverage_differs", "regional_scan") for x in comparison.standing_notices)
        return cls(comparison.found_links, comparison.links, comparison.relinking, comparison.warps, not is_cropped)


def burden_ml(reading: Reading) -> float:
    """Give the tumour volume that a response is judged by. A lesion under the threshold has none."""
    return sum(lesion.volume_ml for lesion in reading.lesions if measurable(lesion))


def nadir(burdens_ml: Sequence[float]) -> int:
    """Give the position of the least volume among some earlier scans. Of equal ones it is the latest."""
    return min(reversed(range(len(burdens_ml))), key=burdens_ml.__getitem__)


def carried_corrections(steps: Sequence[Step]) -> Relinking:
    """Give what a reader's corrections on the way say of the first scan and the last."""
    if not steps:
        return Relinking()
    found, corrected = _chained(step.found_links for step in steps), _chained(step.links for step in steps)
    seen_first, seen_last = steps[0].relinking.seen_earlier, steps[-1].relinking.seen_later
    if len(steps) > 1:
        onwards, up_to_last = (_chained(step.links for step in some) for some in (steps[1:], steps[:-1]))
        seen_first = {last: seen_first[second] for second, last in sorted(onwards) if second in seen_first}
        seen_last = {first: seen_last[before] for first, before in sorted(up_to_last) if before in seen_last}
    return Relinking(tuple(sorted(corrected - found)), tuple(sorted(found - corrected)), seen_first, seen_last)


def along_course(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Carry the corrections of each scan and the next into the comparisons with the baseline and the nadir."""
    steps = list(map(Step.of, comparisons))

    def corrected(far: Comparison | None, end: int) -> Comparison | None:
        return far and replace(far, relinking=carried_corrections(steps[end - far.span : end]))

    return [
        replace(pair, farther={name: corrected(far, end) for name, far in pair.farther.items()})
        if pair.farther
        else pair
        for end, pair in enumerate(comparisons, 1)
    ]


def _chained(steps: Iterable[frozenset[Link]]) -> frozenset[Link]:
    def joined(before: frozenset[Link], after: frozenset[Link]) -> frozenset[Link]:
        return frozenset((first, last) for first, middle in before for same, last in after if same == middle)

    return reduce(joined, steps)
