"""This module chooses the earlier scan that a response is judged against, from plain facts about both scans."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mamip.domain.tracers import Tracer

_TRUNK_MM = (-100.0, 650.0)
"""The trunk runs from below the pubis to the neck, in mm above the bladder of the reference body."""
LEAST_SHARED = 0.7
"""Both of two scans must show this share of the trunk that either shows."""


@dataclass(frozen=True)
class ScanFacts:
    """These facts are known of a scan without its images. Whatever is unknown is left empty."""

    name: str
    patient_id: str = ""
    date: str = ""
    """The date is written as 2025-01-31."""
    time: str = ""
    """The time is written as 10:35:00."""
    study_uid: str = ""
    tracer: Tracer = field(default_factory=Tracer)
    covered_mm: tuple[float, float] | None = None
    """The scan reaches from the one height to the other, above the bladder of the reference body."""
    birth_date: str = ""
    is_reviewed: bool = False


class EarlierScan(NamedTuple):
    """This is one of the patient's earlier scans, with any objection to comparing with it."""

    scan: ScanFacts
    objection: str
    """This says why the scan is not comparable, as in "its tracer is F-18 FDG". It is empty if it is."""


class EarlierChoice(NamedTuple):
    """This is the outcome of choosing an earlier scan."""

    chosen: ScanFacts | None
    reason: str
    """This says what was chosen and why, without naming the patient. It is empty if there is no earlier scan."""
    earlier: list[EarlierScan]
    """These are the patient's scans of earlier days: the latest day first, and a day's best scan first."""


def choose_earlier(scan: ScanFacts, others: Iterable[ScanFacts]) -> EarlierChoice:
    """Choose the patient's last comparable scan. `others` may hold any scans, in any order, and this one too."""
    earlier = [EarlierScan(other, _objection(scan, other)) for other in others if _is_earlier(other, scan)]
    earlier.sort(key=lambda entry: (entry.scan.time, entry.scan.name))  # a day's first scan is its standard one
    earlier.sort(key=lambda entry: _merit(scan, entry), reverse=True)
    chosen = next((entry.scan for entry in earlier if not entry.objection), None)
    passed_over = [
        f"The scan of {other.date} is passed over: {objection}."
        for other, objection in earlier
        if objection and (not chosen or other.date >= chosen.date)
    ]
    verdict = f"The scan of {chosen.date} is the last comparable one." if chosen else "No earlier scan is comparable."
    return EarlierChoice(chosen, " ".join([verdict, *dict.fromkeys(passed_over)]) if earlier else "", earlier)


def _is_earlier(other: ScanFacts, scan: ScanFacts) -> bool:
    """A scan of the same day or the same study shows the same disease, however late it was taken."""
    patient = scan.patient_id.strip().casefold()
    if not patient or other.patient_id.strip().casefold() != patient:
        return False
    return bool(other.date) and other.date < scan.date and not (scan.study_uid and other.study_uid == scan.study_uid)


def _objection(scan: ScanFacts, other: ScanFacts) -> str:
    if scan.birth_date and other.birth_date and scan.birth_date != other.birth_date:
        return "it has another date of birth"
    if not other.tracer.may_be_compared_with(scan.tracer):
        return f"its tracer is {other.tracer}, and this scan's is {scan.tracer}"
    if _shared(scan, other) < LEAST_SHARED:
        return "it shows another part of the body"
    return ""


def _merit(scan: ScanFacts, entry: EarlierScan) -> tuple[str, bool, bool, bool, float]:
    other = entry.scan
    same_tracer = not other.tracer.cautions_against(scan.tracer)
    return other.date, not entry.objection, same_tracer, other.is_reviewed, round(_shared(scan, other), 1)


def _shared(first: ScanFacts, second: ScanFacts) -> float:
    return shared_trunk(first.covered_mm, second.covered_mm) if first.covered_mm and second.covered_mm else LEAST_SHARED


def shared_trunk(first: tuple[float, float], second: tuple[float, float]) -> float:
    """Of the trunk that either range shows, give the share that both do. Two of the legs are compared as they are."""
    ranges = [first, second]
    in_trunk = [(max(low, _TRUNK_MM[0]), min(high, _TRUNK_MM[1])) for low, high in ranges]
    if any(high - low > 150 for low, high in in_trunk):
        ranges = in_trunk
    lows, highs = zip(*ranges)
    return max(min(highs) - max(lows), 0) / max(max(highs) - min(lows), 1)
