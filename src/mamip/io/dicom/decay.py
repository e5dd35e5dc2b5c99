"""The time that each slice's activity refers to, and the dose that was left then."""

import math
from datetime import datetime, timedelta

import numpy as np

from mamip.io.dicom.facts import Facts
from mamip.io.dicom.frames import Frame, tag_name
from mamip.plumbing.errors import Refusal

_HOUR = 3600
_SERIES_TIME_SLACK_S = 2
_FRAME_SLACK_S = 90


def decayed_dose_bq(facts: Facts) -> np.ndarray:
    """The dose at each slice's reference time."""
    dose = facts.dose_bq()
    rule, times = _reference_times(facts)
    facts.record["decay_rule"] = rule
    if not times:
        return np.full(len(facts.frames), dose)
    half_life = facts.half_life_s()
    injected = _injection_time(facts, min(times), half_life)
    elapsed = np.array([(moment - injected).total_seconds() for moment in times])
    if elapsed.max() - elapsed.min() > 6 * _HOUR:
        raise Refusal("the slices' acquisition times lie more than 6 hours apart. Export the series again.")
    facts.record.update(injection_time=injected.isoformat(), reference_time=min(times).isoformat())
    if max(times) > min(times):
        facts.record["last_reference_time"] = max(times).isoformat()
    return dose * np.exp2(-elapsed / half_life)


def _reference_times(facts: Facts) -> tuple[str, list[datetime]]:
    frames = facts.frames
    correction = facts.same("DecayCorrection")
    if facts.same("DecayCorrected") == "YES" and (stated := facts.same("DecayCorrectionDateTime")):
        if moment := frames[0].moment(stated):
            return "DecayCorrectionDateTime", [moment] * len(frames)
    elif correction == "NONE" or facts.same("DecayCorrected") == "NO":
        return "NONE: each slice's acquisition time plus its frame's average time", [
            _midpoint(facts, f) for f in frames
        ]
    if correction == "START":
        rule, moment = _start_time(facts)
        return f"START: {rule}", [moment] * len(frames)
    if correction == "ADMIN":
        return "ADMIN: corrected to the injection", _stated_injection(facts)
    keyword = "DecayCorrectionDateTime" if frames[0].enhanced else "DecayCorrection"
    raise Refusal(f"{tag_name(keyword)} is missing or unknown, so the time of the activity is too. Use --suv-factor.")


def _stated_injection(facts: Facts) -> list[datetime]:
    """Nothing has decayed under ADMIN, unless the user corrects the injection time that the scanner went by."""
    if facts.overrides.injection_time is None:
        return []
    from_header = Facts(facts.frames, type(facts.overrides)())
    try:
        day, clock = from_header.injection()
    except Refusal:
        return []
    scanned = _acquired(facts.frames[0]) or datetime(2000, 1, 1)
    return [datetime.combine(day or scanned.date(), clock)] * len(facts.frames)


def _start_time(facts: Facts) -> tuple[str, datetime]:
    frames, first = facts.frames, facts.frames[0]
    maker = first.text("Manufacturer")
    is_ge = maker.startswith(("GE ", "GEMS", "GENERAL ELECTRIC", "GE_", "GEHC")) or maker == "GE"
    for vendor, group, element, creator in (("Siemens", 0x71, 0x22, "SIEMENS"), ("GE", 0x09, 0x0D, "GEMS_PET")):
        if first.moment(first.private(group, element, creator)):
            stated = [f.moment(text) for text, f in {f.private(group, element, creator): f for f in frames}.items()]
            known = [moment for moment in stated if moment]
            if (max(known) - min(known)).total_seconds() > _SERIES_TIME_SLACK_S:
                raise Refusal(f"{vendor}'s private decay time differs between slices. Use --suv-factor.")
            return f"{vendor}'s private time ({group:04X},10{element:02X})", min(known)

    series = _on_scan_day(first, "SeriesDate", facts.same("SeriesTime"))
    acquired = [_acquired(frame) for frame in frames]
    earliest = min((moment for moment in acquired if moment), default=None)
    if series and earliest:
        # Anonymisers shift dates unevenly, so only the clocks are compared.
        series += timedelta(days=round((earliest - series) / timedelta(days=1)))
        if abs((series - earliest).total_seconds()) <= _SERIES_TIME_SLACK_S:
            return "SeriesTime, which matches the earliest acquisition", series
    offsets = [frame.number("FrameReferenceTime") for frame in frames]
    if all(acquired) and None not in offsets and (is_ge or all(_duration_s(frame) for frame in frames)):
        starts = [
            (moment if is_ge and moment else _midpoint(facts, frame)) - timedelta(milliseconds=offset or 0)
            for frame, moment, offset in zip(frames, acquired, offsets)
        ]
        if len(set(acquired)) == 1:  # some scanners give every bed the first bed's acquisition time
            starts = [max(starts)]
        if (max(starts) - min(starts)).total_seconds() > _FRAME_SLACK_S:
            raise Refusal(
                "no START rule fits: the slices' AcquisitionTime and FrameReferenceTime give different "
                "starts. Export the original series, or use --suv-factor."
            )
        average = "" if is_ge else " plus the frame's average time"
        return f"AcquisitionTime{average} less FrameReferenceTime", sorted(starts)[len(starts) // 2]
    if series and earliest and series <= earliest:
        return "SeriesTime, which is before the earliest acquisition", series
    raise Refusal(
        "no START rule fits: SeriesTime is missing, later than the acquisition or not comparable with it, "
        "and the frame times are incomplete. Export the original series, or use --suv-factor."
    )


def _on_scan_day(frame: Frame, date_keyword: str, clock: str) -> datetime | None:
    days = (frame.text(keyword) for keyword in (date_keyword, "SeriesDate", "AcquisitionDate", "StudyDate"))
    return frame.moment(next(filter(None, days), "19000101") + clock) if clock else None


def _acquired(frame: Frame) -> datetime | None:
    moment = frame.moment(frame.get("FrameAcquisitionDateTime"))
    if moment is None and (moment := _on_scan_day(frame, "AcquisitionDate", frame.text("AcquisitionTime"))):
        # Without a date of its own, a bed that was scanned after midnight belongs to the next day.
        series = None if frame.get("AcquisitionDate") else _on_scan_day(frame, "SeriesDate", frame.text("SeriesTime"))
        if series and series - moment > timedelta(hours=20):
            moment += timedelta(days=1)
    return moment or frame.moment(frame.get("AcquisitionDateTime"))


def _duration_s(frame: Frame) -> float:
    return max(frame.number("FrameAcquisitionDuration") or frame.number("ActualFrameDuration") or 0, 0) / 1000


def _midpoint(facts: Facts, frame: Frame) -> datetime:
    """When the activity equalled its average over the frame."""
    if stated := frame.moment(frame.get("FrameReferenceDateTime")):
        return stated
    start, duration = _acquired(frame), _duration_s(frame)
    if not start or not duration:
        keyword = "ActualFrameDuration" if start else "AcquisitionTime"
        raise Refusal(f"{tag_name(keyword)} is missing, and the decay cannot be known without it. Use --suv-factor.")
    rate = math.log(2) / (facts.record.get("half_life_s") or facts.half_life_s())
    return start + timedelta(seconds=math.log(rate * duration / -math.expm1(-rate * duration)) / rate)


def _injection_time(facts: Facts, scanned: datetime, half_life: float) -> datetime:
    day, clock = facts.injection()
    short, given = half_life < 3 * _HOUR, facts.overrides.injection_time is not None
    longest = min(6 * _HOUR, 6 * half_life) if short else (6 if given else 2) * half_life

    def gap_s(moment: datetime) -> float:
        return (scanned - moment).total_seconds()

    if not day and not short:
        raise Refusal(
            "the injection has no date, and this nuclide may be scanned days later. "
            "Give date and time with --injection-time."
        )
    injected = datetime.combine(day or scanned.date(), clock)
    if short and not (day and (given or -_HOUR <= gap_s(injected) <= longest)):
        injected = datetime.combine(scanned.date(), clock)
        if gap_s(injected) < -_HOUR:
            injected -= timedelta(days=1)
        if day:
            facts.note("The injection's date did not fit the scan's, so only its clock time was used.")
    if not -_HOUR <= gap_s(injected) <= longest:
        raise Refusal(
            f"the injection time lies {gap_s(injected) / _HOUR:.1f} hours before the scan, outside the "
            f"plausible -1 to {longest / _HOUR:.1f}. Give the right one with --injection-time."
        )
    if gap_s(injected) < -60 and not facts.record["decay_rule"].startswith("ADMIN"):
        facts.note("The injection time is after the start of the scan. Check it.")
    return injected
