"""This module compares readings of one patient. It measures them alike, registers them, and matches their lesions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

from mamip.clinical.comparable import cautions, check_scans, in_order
from mamip.clinical.counterparts import ScanToCompare, counterparts
from mamip.clinical.matching import link, refined
from mamip.clinical.registration import register
from mamip.clinical.response_rule import drawn_outlines, response_rule
from mamip.clinical.staging import with_anatomy
from mamip.clinical.volume_rules import with_rule
from mamip.domain.comparison import Comparison, Link, Reference
from mamip.domain.course import Step, burden_ml, nadir
from mamip.domain.earlier import LEAST_SHARED, shared_trunk
from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.reading import Reading
from mamip.imaging.warp import Warp
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

__all__ = ["compare_in_turn", "compared", "in_order", "measured_twice", "under"]
Registration = Callable[[Reading, Reading], Warp]


class _Matched(NamedTuple):
    warps: tuple[Warp, Warp]
    links: frozenset[Link]


def compare_in_turn(
    readings: Sequence[Reading],
    volume_rule: str | None = None,
    one_patient: bool = False,
    registration: Registration = register,
) -> list[Comparison]:
    """Sort some readings by date, and compare each with the one before, the baseline and the nadir, under one rule.

    `one_patient` is the user's word that the scans are one patient's, whatever their headers say.
    """
    check_scans([reading.study for reading in readings], one_patient)
    readings = [with_anatomy(readings[position]) for position in in_order(readings)]
    rule, notices = response_rule(readings, volume_rule)
    scans = [measured_twice(reading, rule) for reading in readings]
    as_read = [scan.measured for scan in scans] if volume_rule else readings
    comparisons: list[Comparison] = []
    for pair, read in zip(pairwise(scans), pairwise(as_read)):
        comparison = compared(*pair, registration=registration, of_rule=notices)
        steps = list(map(Step.of, [*comparisons, comparison]))
        farther = _farther(scans[: len(steps) + 1], steps, registration, notices)
        comparisons.append(replace(comparison, as_read=read, farther=farther))
    return comparisons


def under(reading: Reading, rule: str) -> Reading:
    return reading if (reading.recipe.volume_rule or DEFAULT_RULE) == rule else with_rule(reading, rule)


def measured_twice(reading: Reading, rule: str, measured: Reading | None = None) -> ScanToCompare:
    """Give a reading as found and under a rule. `measured` is the latter, if the caller has it already."""
    return ScanToCompare(under(reading, DEFAULT_RULE), measured or under(reading, rule))


def compared(
    earlier: ScanToCompare,
    later: ScanToCompare,
    steps: Sequence[Step] = (),
    registration: Registration = register,
    of_rule: Sequence[Notice] = (),
) -> Comparison:
    """Compare two scans. `steps` lead from the one to the other, by way of the scans between them.

    Where those all show the same trunk, their registrations are joined, which is far quicker than a new one.
    """
    if steps and all(step.covers_alike for step in steps):
        registration = partial(_joined, steps, earlier.found)
    warps, links = _matched(earlier.found, later.found, registration)
    seen = (
        counterparts(earlier, later, warps[0], {first for first, _ in links}, looks_ahead=True),
        counterparts(later, earlier, warps[1], {second for _, second in links}, looks_ahead=False),
    )
    measured = earlier.measured, later.measured
    notices = (*cautions(*measured), *of_rule, *drawn_outlines(*measured))
    return Comparison(*measured, measured, warps, links, seen, notices, span=max(len(steps), 1))


def _farther(
    scans: list[ScanToCompare], steps: list[Step], registration: Registration, of_rule: list[Notice]
) -> dict[Reference, Comparison | None]:
    """Compare the last scan with the baseline and the nadir, unless they are the scan before it."""
    comparable = [n for n, scan in enumerate(scans[:-1]) if _shows_the_same(scan.found, scans[-1].found)]
    if not comparable:
        return {}
    lowest = comparable[nadir([burden_ml(scans[n].measured) for n in comparable])]
    positions: dict[Reference, int] = {"baseline": comparable[0], "nadir": lowest}
    made: dict[int, Comparison | None] = dict.fromkeys(set(positions.values()) - {len(scans) - 2})
    for position in made:
        with suppress(Refusal):
            made[position] = compared(scans[position], scans[-1], steps[position:], registration, of_rule)
    return {name: made[position] for name, position in positions.items() if position in made}


def _shows_the_same(earlier: Reading, later: Reading) -> bool:
    assert earlier.covered_mm and later.covered_mm
    is_alike = earlier.study.radiotracer.may_be_compared_with(later.study.radiotracer)
    return is_alike and shared_trunk(earlier.covered_mm, later.covered_mm) >= LEAST_SHARED


def _joined(steps: Sequence[Step], earlier: Reading, fixed: Reading, _moving: Reading) -> Warp:
    warps = [step.warps[0] for step in steps] if fixed is earlier else [step.warps[1] for step in reversed(steps)]
    return Warp.through(warps[0].grid, reduce(lambda mm, warp: warp(mm), warps, warps[0].grid.points_mm()))


def _matched(earlier: Reading, later: Reading, registration: Registration) -> _Matched:
    """Register and link two scans. The same one is held still in either order, so the links stay the same."""
    is_swapped = later.study.pet.digest < earlier.study.pet.digest
    fixed, moving = (later, earlier) if is_swapped else (earlier, later)
    there = refined(registration(fixed, moving), fixed.lesions, moving.lesions)
    back, links = there.inverse(moving.study.pet.body_view.grid), link(there, fixed, moving)
    if is_swapped:
        return _Matched((back, there), frozenset((first, second) for second, first in links))
    return _Matched((there, back), frozenset(links))
