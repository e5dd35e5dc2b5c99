"""Takes the patient's and the injection's figures from the header or from the user, in known units."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

from mamip.domain.nuclides import named_nuclide
from mamip.io.cells import parse_moment
from mamip.io.dicom.clock import Clock, on_day_of, parse_clock, parse_stamp
from mamip.io.dicom.frames import Frame, tag_name
from mamip.io.dicom.nuclides import coded_nuclide, injection_of, tracer_name, why_not_pet
from mamip.io.overrides import Overrides
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_MBQ_PER_KG = 0.3, 25.0
"""Doses run from the lowest of total-body scanners to twice the highest of any. One typed in mCi falls below."""
_BMI, _ADULT_HEIGHT_CM = (10.0, 70.0), (120.0, 220.0)
_SAME_TIME_S = 60
_KEYWORDS = {
    "weight": "PatientWeight",
    "height": "PatientSize",
    "dose": "RadionuclideTotalDose",
    "half_life": "RadionuclideHalfLife",
}


class SuvFacts:
    """Each figure is read when a rule asks for it, and is then noted in `record`. None ever has a default."""

    def __init__(self, frames: list[Frame], overrides: Overrides) -> None:
        self.frames, self.overrides, self.clock = frames, overrides, Clock(frames)
        self.record: dict[str, Any] = {}
        self.notices: list[Notice] = []
        self.used: set[str] = set()
        self.is_as_scanned = False
        self._in_slices: dict[str, set[Any]] = {}
        self._injections = [injection_of(frame) for frame in {id(f.dataset): f for f in frames}.values()]

    def as_scanned(self) -> "SuvFacts":
        """Give the figures that the scanner went by, however wrong. The user's stand in for those that are missing."""
        lacking = {name: value for name, value in self.overrides.figures().items() if not self.states(name)}
        scanner = SuvFacts(self.frames, Overrides(**lacking))
        scanner.is_as_scanned = True
        return scanner

    def states(self, name: str) -> bool:
        """Tell whether the header has a figure for one of the `Overrides`."""
        if name == "sex":
            return self.frames[0].text("PatientSex") in ("M", "F", "O")
        if name == "injection_time":
            return any(self._injections[0].get(f"RadiopharmaceuticalStart{end}") for end in ("Time", "DateTime"))
        with suppress(Refusal):
            return bool(self._injections[0].number(_KEYWORDS[name]))
        return False

    def weight_kg(self) -> float:
        weight = self._figure("weight")
        if weight >= 1000:
            self.note("weight_in_grams", weight=weight)
            weight /= 1000
        if not self.overrides.weight and not self.is_as_scanned:
            self._refuse_swapped(weight)
        return self._checked("weight", "weight_kg", weight, 1, 500)

    def height_cm(self) -> float:
        height = self._figure("height")
        if height > 3 and self.overrides.height is None:
            self.note("height_in_cm", height=height)
        in_metres = height <= (40 if self.is_as_scanned else 3)
        return self._checked("height", "height_cm", 100 * height if in_metres else height, 40, 260)

    def sex(self) -> str:
        sex = self._value("sex", "PatientSex", lambda frame: frame.text("PatientSex"))
        if sex not in ("M", "F", "O"):
            raise Refusal(f"{tag_name('PatientSex')} is none of M, F and O. Give it with `sex=`.")
        self.record["sex"] = sex
        return sex

    def dose_bq(self) -> float:
        if len({item.get("RadionuclideTotalDose") for item in self._all_injections()}) > 1 and not self.overrides.dose:
            raise Refusal("the header lists several injections with different doses. Give the right one with `dose=`.")
        dose = self._figure("dose")
        if dose < 1e4 and self.overrides.dose is None and not self.frames[0].enhanced:
            self.note("dose_in_mbq", dose=dose)
        return self._checked("dose", "dose_bq", dose * 1e6 if dose < 1e4 else dose, 1e6, 2e10)

    def check_dose_fits_weight(self) -> None:
        """Refuse a dose that does not fit the weight.

        A low one that the user gives is believed, and a therapy's may be far above any PET's.
        """
        mbq, weight = self.dose_bq() / 1e6, self.weight_kg()
        too_low = mbq / weight < _MBQ_PER_KG[0] and not self.overrides.dose
        if too_low or (mbq / weight > _MBQ_PER_KG[1] and not why_not_pet(self.frames[0])):
            hint = f" If it is in mCi, it is {37 * mbq:.0f} MBq." if too_low else ""
            raise Refusal(
                f"a dose of {mbq:g} MBq is not plausible for a weight of {weight:g} kg.{hint} "
                "Give the right figure with `dose=` or `weight=`."
            )

    def half_life_s(self) -> float:
        half_life = self._checked("half_life", "half_life_s", self._figure("half_life"), 300, 1e6)
        if self.overrides.half_life or self.is_as_scanned:
            return half_life
        if (coded := coded_nuclide(self.frames[0])) and not coded.has_half_life(half_life):
            raise Refusal(
                f"the header gives a half-life of {half_life:g} s, and the nuclide {coded}, which has "
                f"{coded.half_life_s:.0f} s. Give the right one with `half_life=`."
            )
        named = named_nuclide(tracer_name(self.frames[0]))  # only a label, picked from a list that may lack the tracer
        if named and not coded and not named.has_half_life(half_life):
            self.note("half_life_unlike_name", half_life=half_life, nuclide=str(named))
        return half_life

    def injection(self) -> tuple[date | None, time]:
        """Give the injection's clock time, and its date if that is known."""
        value = self._value("injection_time", "RadiopharmaceuticalStartTime", self._start)
        return parse_moment(value) if isinstance(value, str) else value

    def note(self, code: str, **fields: Any) -> None:
        if (notice := Notice.of(code, **fields)) not in self.notices:
            self.notices.append(notice)

    def same(self, keyword: str) -> str:
        """Give an attribute that all slices must share."""
        values = {frame.text(keyword) for frame in self.frames}
        if len(values) > 1:
            raise Refusal(f"{tag_name(keyword)} differs between slices. Export the series again.")
        return values.pop()

    def _refuse_swapped(self, weight: float) -> None:
        """Refuse a weight and a height that make no human being, and make one in each other's places."""
        if not self.overrides.height and not self.states("height"):
            return
        height = self.overrides.height or self._injections[0].number("PatientSize") or 0
        height_cm, weight_as_cm = (100 * figure if 0 < figure <= 3 else figure for figure in (height, weight))
        if height_cm <= 0 or not _ADULT_HEIGHT_CM[0] <= weight_as_cm <= _ADULT_HEIGHT_CM[1]:
            return
        as_stated, swapped = weight / (height_cm / 100) ** 2, height_cm / (weight_as_cm / 100) ** 2
        if not _BMI[0] <= as_stated <= _BMI[1] and _BMI[0] <= swapped <= _BMI[1]:
            raise Refusal(
                f"a weight of {weight:g} kg at a height of {height_cm / 100:.2f} m is not plausible: the two seem "
                "swapped. Give the right figure with `weight=`."
            )

    def _all_injections(self) -> list[Any]:
        if self.frames[0].get("RadiopharmaceuticalAgentNumber") is not None:
            return []
        items = self.frames[0].get("RadiopharmaceuticalInformationSequence") or []
        return [item for item in items if item.get("RadionuclideTotalDose")]

    def _figure(self, name: str) -> float:
        return self._value(name, _KEYWORDS[name], lambda frame: frame.number(_KEYWORDS[name]))

    def _value(self, name: str, keyword: str, read: Callable[[Frame], Any]) -> Any:
        if (given := getattr(self.overrides, name)) is not None:
            self.used.add(name)
            return given
        if name not in self._in_slices:
            self._in_slices[name] = {read(frame) or None for frame in self._injections}
        values = self._in_slices[name]
        if values == {None} or len(values) > 1:
            problem = "differs between slices" if len(values) > 1 else "is missing"
            raise Refusal(f"the {name.replace('_', ' ')}, {tag_name(keyword)}, {problem}. Give it with `{name}=`.")
        return next(iter(values))

    def _checked(self, name: str, key: str, value: float, low: float, high: float) -> float:
        if not low <= value <= high and not self.is_as_scanned:
            what, unit = key.rsplit("_", 1)
            raise Refusal(
                f"a {what.replace('_', '-')} of {value:g} {unit.replace('bq', 'Bq')} is not plausible. "
                f"Give the right one with `{name}=`."
            )
        self.record[key] = value
        return value

    def _start(self, injection: Frame) -> tuple[date | None, time] | None:
        """Give the injection's time from the header's date and time, checked against its time alone."""
        stamp = injection.text("RadiopharmaceuticalStartDateTime")
        stated, full = parse_stamp(stamp), self.clock.local(stamp)
        alone = parse_clock(injection.text("RadiopharmaceuticalStartTime"))
        if not stated or not full or (alone and full.time() == time()):  # midnight is how anonymisers keep a date alone
            day = parse_stamp(stamp[:8] + "0000")
            return (day and day.date(), alone) if alone else None
        zone_unknown = stated.tzinfo and not self.clock.zone
        if alone is None:
            if zone_unknown and not stated.utcoffset():
                self.note("injection_in_utc")
            return full.date(), full.time()
        apart_s = abs((datetime.combine(full.date(), alone) - full).total_seconds())
        if apart_s <= _SAME_TIME_S or (alone.hour, alone.minute) == (stated.hour, stated.minute):
            return full.date(), full.time()
        if zone_unknown and not stated.utcoffset() and apart_s % 1800 < 1:  # the one in UTC, the other on the wall
            return on_day_of(datetime.combine(full.date(), alone), full).date(), alone
        if self.is_as_scanned:
            raise Refusal(
                f"the header gives two injection times, {alone} and {full.time()}, so it is not known which one the "
                "scanner's SUV is based on. Export the series in Bq/mL."
            )
        raise Refusal(
            f"the header gives two injection times, {alone} and {full.time()}. Give the true one as `injection_time=`."
        )
