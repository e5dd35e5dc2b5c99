"""Finds the time that each slice's activity refers to, and the share of the dose that was left then."""

import math
from datetime import datetime, time, timedelta

import numpy as np

from mamip.io.dicom.clock import on_day_of
from mamip.io.dicom.facts import SuvFacts
from mamip.io.dicom.frames import Frame, tag_name
from mamip.plumbing.errors import Refusal

_HOUR = 3600
_SERIES_TIME_SLACK_S = 2
_FRAME_SLACK_S = 90
_LONGEST_LEAD_S = 1800
"""A scan may have begun this long before a series' first slice, where the series holds only the later beds."""
_MOST_HALF_LIVES = 6
_SHORTEST_UPTAKE_MINUTES = 5
_ADVICE = "Export the original series, or give `suv_factor=` if you know the factor to SUV."


def share_left(facts: SuvFacts) -> np.ndarray:
    """Give the share of the dose that was left at each slice's reference time."""
    rule, times = _reference_times(facts)
    facts.record["decay_rule"] = rule
    if times is None:
        return _admin_correction(facts)
    if (max(times) - min(times)).total_seconds() > 6 * _HOUR:
        raise Refusal("the slices' acquisition times lie more than 6 hours apart. Export the series again.")
    facts.record["reference_time"] = min(times).isoformat()
    if max(times) > min(times):
        facts.record["last_reference_time"] = max(times).isoformat()
    return _decayed(facts, times)


def _decayed(facts: SuvFacts, times: list[datetime]) -> np.ndarray:
    half_life = facts.half_life_s()
    injected = _injection_time(facts, min(times), half_life)
    facts.record["injection_time"] = injected.isoformat()
    return np.exp2(-np.array([(moment - injected).total_seconds() for moment in times]) / half_life)


def _admin_correction(facts: SuvFacts) -> np.ndarray:
    """Give the share for an image that is corrected to the injection.

    It is 1 unless the user corrects the figures that the scanner went by.
    """
    corrected = [name for name in ("injection_time", "half_life") if getattr(facts.overrides, name)]
    check_scanners_uptake_time(facts)
    if facts.is_as_scanned or not any(map(facts.states, corrected)):
        return np.ones(len(facts.frames))
    if None in facts.clock.acquired and "half_life" in corrected:
        raise Refusal(f"{tag_name('AcquisitionTime')} is missing, so the scanner's decay correction cannot be undone.")
    scanner = facts.as_scanned()
    day, clock = scanner.injection()
    times = [moment or datetime.combine(day or datetime.min, clock) for moment in facts.clock.acquired]
    return _decayed(facts, times) / _decayed(scanner, times)


def _reference_times(facts: SuvFacts) -> tuple[str, list[datetime] | None]:
    frames, correction = facts.frames, facts.same("DecayCorrection")
    if facts.same("DecayCorrected") == "YES" and (stated := facts.clock.local(facts.same("DecayCorrectionDateTime"))):
        earliest = facts.clock.earliest
        if earliest and (on_day_of(stated, earliest) - earliest).total_seconds() > _LONGEST_LEAD_S:
            stated = _refuse_or_overrule(facts, "DecayCorrectionDateTime", stated, earliest)
        return "DecayCorrectionDateTime", [stated] * len(frames)
    if correction == "NONE" or facts.same("DecayCorrected") == "NO":
        times = [_average_time(facts, frame, start) for frame, start in zip(frames, facts.clock.acquired)]
        return "NONE: each slice's acquisition time plus its frame's average time", times
    if correction in ("START", "ADMIN") and "DECY" not in (frames[0].text("CorrectedImage") or "DECY"):
        facts.note("decay_correction_unlisted", correction=correction)
    if correction == "START":
        rule, moment = _start_time(facts)
        return f"START: {rule}", [moment] * len(frames)
    if correction == "ADMIN":
        return "ADMIN: corrected to the injection", None
    keyword = "DecayCorrectionDateTime" if frames[0].enhanced else "DecayCorrection"
    raise Refusal(f"{tag_name(keyword)} is missing or unknown, so the dose's decay cannot be worked out. {_ADVICE}")


def _start_time(facts: SuvFacts) -> tuple[str, datetime]:
    """Give the rule and the scan's start.

    That is the vendor's private time if the public ones bear it out, or else the first public rule that fits.
    """
    facts.same("SeriesTime")
    clock, earliest = facts.clock, facts.clock.earliest
    _check_acquisition_stamp(facts)
    if not (private := clock.private_start()):
        return _public_start(facts)
    name, stated = private
    if (max(stated) - min(stated)).total_seconds() > _SERIES_TIME_SLACK_S:
        raise Refusal(f"{name} differs between slices. {_ADVICE}")
    if earliest is None:
        return name, min(stated)
    start, series, frames = on_day_of(min(stated), earliest), _series_time(facts), _frame_starts(facts)
    public = [earliest, *frames, *([series] if series and series <= earliest else [])]
    if any(abs((start - moment).total_seconds()) <= _FRAME_SLACK_S for moment in public):
        return name, start
    if 0 < (earliest - start).total_seconds() <= _LONGEST_LEAD_S and not frames:
        facts.note("start_before_first_slice", name=name, start=f"{start:%H:%M:%S}", acquired=f"{earliest:%H:%M:%S}")
        return name, start
    _refuse_or_overrule(facts, name, start, earliest)
    return _public_start(facts)


def _refuse_or_overrule(facts: SuvFacts, name: str, stated: datetime, acquired: datetime) -> datetime:
    """Refuse two times that disagree, unless the user gives the injection's time on the acquisition's clock."""
    conflict = f"{name} is {stated:%H:%M:%S}, but the first slice was acquired at {acquired:%H:%M:%S}"
    if not facts.overrides.injection_time and not facts.is_as_scanned:
        raise Refusal(
            f"{conflict}, as when an anonymiser shifts only some times. Export the original series, or give "
            f"`injection_time=` for a scan at {acquired:%H:%M}."
        )
    facts.note("start_time_overruled", name=name, start=f"{stated:%H:%M:%S}", acquired=f"{acquired:%H:%M:%S}")
    return acquired


def _check_acquisition_stamp(facts: SuvFacts) -> None:
    earliest, stamp = facts.clock.earliest, facts.clock.local(facts.frames[0].get("AcquisitionDateTime"))
    if earliest and stamp and stamp.time() != datetime.min.time():
        first = facts.clock.acquired[0] or earliest
        if min(abs((on_day_of(stamp, began) - began).total_seconds()) for began in (earliest, first)) > _LONGEST_LEAD_S:
            _refuse_or_overrule(facts, "AcquisitionDateTime", stamp, earliest)


def _series_time(facts: SuvFacts) -> datetime | None:
    series, earliest = facts.clock.series, facts.clock.earliest
    return on_day_of(series, earliest) if series and earliest else None


def _public_start(facts: SuvFacts) -> tuple[str, datetime]:
    series, earliest = _series_time(facts), facts.clock.earliest
    if series and earliest and abs((series - earliest).total_seconds()) <= _SERIES_TIME_SLACK_S:
        return "SeriesTime, which matches the earliest acquisition", series
    if starts := _frame_starts(facts):
        if (max(starts) - min(starts)).total_seconds() > _FRAME_SLACK_S:
            raise Refusal(
                "the header does not say when the scan began, which the decay correction needs (no START rule fits: "
                f"the slices' AcquisitionTime and FrameReferenceTime give different starts). {_ADVICE}"
            )
        average = "" if _is_ge(facts.frames[0]) else " plus the frame's average time"
        return f"AcquisitionTime{average} less FrameReferenceTime", sorted(starts)[len(starts) // 2]
    if series and earliest and series <= earliest:
        if (earliest - series).total_seconds() > _LONGEST_LEAD_S:
            _refuse_or_overrule(facts, "SeriesTime", series, earliest)
            return "the earliest acquisition", earliest
        return "SeriesTime, which is before the earliest acquisition", series
    raise Refusal(
        "the header does not say when the scan began, which the decay correction needs (no START rule fits: "
        "SeriesTime is missing, later than the acquisition or not comparable with it, and the frame times are "
        f"incomplete). {_ADVICE}"
    )


def _frame_starts(facts: SuvFacts) -> list[datetime]:
    """Give the scan's start by each slice, as its time less its FrameReferenceTime.

    There is none if those are unusable.
    """
    frames, is_ge = facts.frames, _is_ge(facts.frames[0])
    acquired = [moment for moment in facts.clock.acquired if moment]
    offsets = [offset for frame in frames if (offset := frame.number("FrameReferenceTime")) is not None]
    if min(len(acquired), len(offsets)) < len(frames) or not (is_ge or all(map(_duration_s, frames))):
        return []
    if len(set(offsets)) == 1 < len(set(acquired)):  # one value for every bed is a placeholder
        return []
    starts = [
        (moment if is_ge else _average_time(facts, frame, moment)) - timedelta(milliseconds=offset)
        for frame, moment, offset in zip(frames, acquired, offsets)
    ]
    return [max(starts)] if len(set(acquired)) == 1 else starts  # some scanners give every bed the first one's time


def _is_ge(frame: Frame) -> bool:
    maker = frame.text("Manufacturer")
    return maker == "GE" or maker.startswith(("GE ", "GEMS", "GENERAL ELECTRIC", "GE_", "GEHC"))


def _duration_s(frame: Frame) -> float:
    return max(frame.number("FrameAcquisitionDuration") or frame.number("ActualFrameDuration") or 0, 0) / 1000


def _average_time(facts: SuvFacts, frame: Frame, start: datetime | None) -> datetime:
    """Give the time at which the activity equalled its average over the frame."""
    if stated := facts.clock.local(frame.get("FrameReferenceDateTime")):
        return stated
    if not start or not (duration := _duration_s(frame)):
        keyword = "ActualFrameDuration" if start else "AcquisitionTime"
        raise Refusal(f"{tag_name(keyword)} is missing, and the decay cannot be known without it. {_ADVICE}")
    rate = math.log(2) / (facts.record.get("half_life_s") or facts.half_life_s())
    return start + timedelta(seconds=math.log(rate * duration / -math.expm1(-rate * duration)) / rate)


def _injection_time(facts: SuvFacts, scanned: datetime, half_life: float) -> datetime:
    day, clock = facts.injection()
    short, given = half_life < 3 * _HOUR, facts.overrides.injection_time is not None
    longest = min(6 * _HOUR if short else math.inf, _MOST_HALF_LIVES * half_life)

    def gap_s(moment: datetime) -> float:
        return (scanned - moment).total_seconds()

    if not day and not short and not facts.is_as_scanned:
        raise Refusal(
            "the injection has no date, and this nuclide may be scanned days later. "
            "Give date and time with `injection_time=`."
        )
    injected = datetime.combine(day or scanned.date(), clock)
    if short and not (day and (given or -_HOUR <= gap_s(injected) <= longest)):
        injected = datetime.combine(scanned.date(), clock)
        if gap_s(injected) < (-12 if facts.is_as_scanned else -1) * _HOUR:
            injected -= timedelta(days=1)
        if day and day != injected.date():
            facts.note("injection_date_ignored")
    if not -_HOUR <= gap_s(injected) <= longest and not facts.is_as_scanned:
        raise Refusal(
            f"the injection time lies {gap_s(injected) / _HOUR:.1f} hours before the scan, outside the "
            f"plausible -1 to {longest / _HOUR:.1f}. Give the right one with `injection_time=`."
        )
    if not facts.is_as_scanned:
        _check_uptake_time(facts, injected, scanned)
    return injected


def _check_uptake_time(facts: SuvFacts, injected: datetime, reference: datetime) -> None:
    """Refuse an injection at the time of the scan.

    A scanner writes that when it is given none, and so does an anonymiser that blanks both.
    """
    acquired = on_day_of(facts.clock.earliest or reference, reference)
    minutes = (max(acquired, reference) - injected).total_seconds() / 60
    if minutes >= _SHORTEST_UPTAKE_MINUTES:
        return
    if not facts.overrides.injection_time:
        raise Refusal(
            f"the injection time, {injected:%H:%M}, leaves no uptake time before the scan at {acquired:%H:%M}, so it "
            "is not the true one. Give the true time with `injection_time=`."
        )
    facts.note("no_uptake_time", minutes=round(minutes))


def check_scanners_uptake_time(facts: SuvFacts) -> None:
    """Refuse an image that the scanner has corrected to an injection at the scan's own time.

    Times at midnight were blanked afterwards, and say nothing of what the scanner went by.
    """
    if facts.overrides.injection_time or facts.is_as_scanned:
        return
    try:
        acquired, (day, clock) = facts.clock.earliest, facts.injection()
    except (Refusal, ValueError):
        return
    if acquired and clock != time() and day in (None, acquired.date()):
        injected = datetime.combine(acquired.date(), clock)
        if abs(acquired - injected) < timedelta(minutes=_SHORTEST_UPTAKE_MINUTES):
            _check_uptake_time(facts, injected, acquired)
