"""Reads a series' dates and times, and puts them all on the scanner's clock."""

from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo
from functools import cached_property, lru_cache
from itertools import chain

from pydicom.valuerep import DT, TM

from mamip.io.dicom.frames import Frame

_PRIVATE_TIMES = {"Siemens": (0x71, 0x22, "SIEMENS"), "GE": (0x09, 0x0D, "GEMS_PET")}
_DAY = timedelta(days=1)


def parse_stamp(text: object) -> datetime | None:
    """Read a DICOM date and time, with its UTC offset if it has one.

    It is None unless it is real and precise to the minute.
    """
    return _parsed_stamp(str(text or "").strip().replace(":", "").replace(",", "."))


@lru_cache(maxsize=256)
def _parsed_stamp(text: str) -> datetime | None:
    if len(text) >= 12 and text[:12].isdigit():
        with suppress(ValueError):
            return datetime.fromisoformat(DT(text).isoformat())
    return None


@lru_cache(maxsize=256)
def parse_clock(text: str) -> time | None:
    return time.fromisoformat(TM(text.replace(":", "").replace(",", ".")).isoformat()) if text else None


def on_day_of(moment: datetime, other: datetime) -> datetime:
    """Move a time by whole days to lie nearest to another, since anonymisers shift dates unevenly."""
    return moment + round((other - moment) / _DAY) * _DAY


class Clock:
    def __init__(self, frames: list[Frame]) -> None:
        self.frames, self.first = frames, frames[0]

    def local(self, text: object) -> datetime | None:
        """Put a time on the scanner's clock.

        Where the scanner's UTC offset is unknown, it is taken to be that of the time.
        """
        moment = parse_stamp(text)
        if moment and moment.tzinfo and self.zone:
            moment = moment.astimezone(self.zone)
        return moment and moment.replace(tzinfo=None)

    @cached_property
    def zone(self) -> tzinfo | None:
        """Give the scanner's UTC offset.

        Where none is stated, it is the one in the header that puts the scan's times together.
        """
        if stated := self.first.text("TimezoneOffsetFromUTC"):
            return datetime.strptime(stated, "%z").tzinfo
        keywords = ("AcquisitionDateTime", "FrameAcquisitionDateTime", "DecayCorrectionDateTime")
        texts = [*map(self.first.get, keywords), *(self.first.private(*place) for place in _PRIVATE_TIMES.values())]
        scanned = [moment for moment in map(parse_stamp, texts) if moment and moment.tzinfo]
        if not scanned:
            return None
        injections = self.first.get("RadiopharmaceuticalInformationSequence") or []
        others = [parse_stamp(item.get("RadiopharmaceuticalStartDateTime")) for item in injections]
        zones = [moment.tzinfo for moment in (*scanned, *others) if moment and moment.tzinfo]
        if not (plain := self._dated(self.first, "AcquisitionDate", "AcquisitionTime") or self.series):
            return zones[0]
        return min(zones, key=lambda z: abs(on_day_of(scanned[0].astimezone(z).replace(tzinfo=None), plain) - plain))

    @cached_property
    def series(self) -> datetime | None:
        return self._dated(self.first, "SeriesDate", "SeriesTime")

    @cached_property
    def acquired(self) -> list[datetime | None]:
        """Give the time at which each slice's frame began."""
        return [self._acquired(frame) for frame in self.frames]

    @cached_property
    def earliest(self) -> datetime | None:
        return min((moment for moment in self.acquired if moment), default=None)

    def private_start(self) -> tuple[str, list[datetime]] | None:
        """Give the name and the distinct values of a vendor's private decay time, unless it has been blanked."""
        for vendor, place in _PRIVATE_TIMES.items():
            if self.local(self.first.private(*place)):
                texts = {frame.private(*place) for frame in self.frames}
                moments = [moment for text in texts if (moment := self.local(text))]
                near_midnight = self.earliest and self.earliest.hour == 0
                if moments[0].time() != time() or near_midnight:
                    return f"{vendor}'s private time ({place[0]:04X},10{place[1]:02X})", moments
        return None

    def _dated(self, frame: Frame, date_keyword: str, time_keyword: str) -> datetime | None:
        if not (clock := frame.text(time_keyword)):
            return None
        days = (frame.text(keyword) for keyword in (date_keyword, "SeriesDate", "AcquisitionDate", "StudyDate"))
        return next((moment for day in chain(days, ["19000101"]) if day and (moment := parse_stamp(day + clock))), None)

    def _acquired(self, frame: Frame) -> datetime | None:
        if moment := self.local(frame.get("FrameAcquisitionDateTime")):
            return moment
        if not (moment := self._dated(frame, "AcquisitionDate", "AcquisitionTime")):
            return self.local(frame.get("AcquisitionDateTime"))
        # Without a date of its own, a bed that was scanned after midnight belongs to the next day.
        undated = not frame.get("AcquisitionDate")
        return moment + _DAY if undated and self.series and self.series - moment > timedelta(hours=20) else moment
