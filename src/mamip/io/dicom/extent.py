"""Says where and when a series was acquired, which is the evidence that series are chosen by."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

_SAME_TIME = timedelta(seconds=90)
_MOST_UNCOVERED_MM, _MOST_UNCOVERED_SHARE = 40.0, 0.15
_SAME_END_MM = 10.0


@dataclass(frozen=True)
class Extent:
    frame_uid: str
    """This is the UID of its frame of reference. Heights in different frames say nothing of each other."""
    low_mm: float
    high_mm: float
    began: datetime | None = None
    ended: datetime | None = None
    """Its last bed position began at this time."""

    @property
    def length_mm(self) -> float:
        return self.high_mm - self.low_mm

    def shared_mm(self, other: "Extent") -> float:
        """Give the height that both span, whatever their frames."""
        return max(min(self.high_mm, other.high_mm) - max(self.low_mm, other.low_mm), 0.0)

    def covers(self, other: "Extent") -> bool:
        """Tell whether it shows all of the body that the other does, but for a few slices at the ends."""
        if (
            not self.frame_uid or self.frame_uid != other.frame_uid
        ):  # an anonymiser may give each reconstruction a frame of its own
            ends_apart_mm = max(abs(self.low_mm - other.low_mm), abs(self.high_mm - other.high_mm))
            return ends_apart_mm < _SAME_END_MM and self.is_simultaneous(other)
        uncovered_mm = other.length_mm - self.shared_mm(other)
        return uncovered_mm <= min(_MOST_UNCOVERED_MM, _MOST_UNCOVERED_SHARE * other.length_mm)

    def is_simultaneous(self, other: "Extent") -> bool:
        """Tell whether nothing says that the two were acquired one after the other."""
        if not (self.began and self.ended and other.began and other.ended):
            return True
        return max(self.began, other.began) - min(self.ended, other.ended) <= _SAME_TIME

    def minutes_after(self, other: "Extent") -> float:
        """Give the time from the other's start to this one's, which is zero where either is unknown."""
        return (self.began - other.began).total_seconds() / 60 if self.began and other.began else 0.0

    def joined(self, other: "Extent") -> "Extent":
        times = [moment for moment in (self.began, self.ended, other.began, other.ended) if moment]
        low, high = min(self.low_mm, other.low_mm), max(self.high_mm, other.high_mm)
        return replace(self, low_mm=low, high_mm=high, began=min(times, default=None), ended=max(times, default=None))
