"""The patient's and the injection's figures, from the header or from the user, in known units."""

from collections.abc import Callable, Hashable
from datetime import date, datetime, time
from typing import Any, TypeVar

from pydicom.valuerep import TM

from mamip.io.cells import parse_moment
from mamip.io.dicom.frames import Frame, tag_name
from mamip.io.overrides import Overrides, option
from mamip.plumbing.errors import Refusal

T = TypeVar("T", bound=Hashable)


def injection_of(frame: Frame) -> Frame:
    """The frame's radiopharmaceutical, as a frame of its own."""
    items = list(frame.get("RadiopharmaceuticalInformationSequence") or [])
    if (agent := frame.get("RadiopharmaceuticalAgentNumber")) is not None:
        items = [item for item in items if item.get("RadiopharmaceuticalAgentNumber", agent) == agent]
    return Frame(frame.file, frame.dataset, frame.index, (*items[:1], frame.dataset))


def tracer_name(frame: Frame) -> str:
    injection = injection_of(frame)
    codes = injection.get("RadiopharmaceuticalCodeSequence") or []
    names = [injection.get("Radiopharmaceutical"), *(code.get("CodeMeaning") for code in codes)]
    return " / ".join(dict.fromkeys(str(name) for name in names if name))


class Facts:
    """Each figure is read when a rule asks for it, and is then noted in `record`. None ever has a default."""

    def __init__(self, frames: list[Frame], overrides: Overrides) -> None:
        self.frames, self.overrides = frames, overrides
        self.record: dict[str, Any] = {}
        self.notes: list[str] = []
        self.used: set[str] = set()
        self._injections = [injection_of(frame) for frame in {id(f.dataset): f for f in frames}.values()]

    def weight_kg(self) -> float:
        weight = self._figure("weight", "PatientWeight", self.frames)
        if weight >= 1000:
            self.note(f"The weight {weight:g} was read as grams.")
            weight /= 1000
        return self._checked("weight", "weight_kg", weight, 1, 500)

    def height_cm(self) -> float:
        height = self._figure("height", "PatientSize", self.frames)
        if height > 3 and self.overrides.height is None:
            self.note(f"The height {height:g} was read as cm.")
        return self._checked("height", "height_cm", height if height > 3 else 100 * height, 40, 260)

    def sex(self) -> str:
        sex = self._value("sex", "PatientSex", self.frames, lambda frame: frame.text("PatientSex"))
        if sex not in ("M", "F", "O"):
            raise Refusal(f"{tag_name('PatientSex')} is none of M, F and O. Give it with --sex.")
        self.record["sex"] = sex
        return sex

    def dose_bq(self) -> float:
        if len({item.get("RadionuclideTotalDose") for item in self._all_injections()}) > 1 and not self.overrides.dose:
            raise Refusal("the header lists several injections with different doses. Give the right one with --dose.")
        dose = self._figure("dose", "RadionuclideTotalDose", self._injections)
        if dose < 1e4 and self.overrides.dose is None and not self.frames[0].enhanced:
            self.note(f"The dose {dose:g} was read as MBq.")
        return self._checked("dose", "dose_bq", dose * 1e6 if dose < 1e4 else dose, 1e6, 1e10)

    def half_life_s(self) -> float:
        half_life = self._figure("half_life", "RadionuclideHalfLife", self._injections)
        return self._checked("half_life", "half_life_s", half_life, 300, 1e6)

    def injection(self) -> tuple[date | None, time]:
        """The injection's clock time, and its date if that is known."""
        value = self._value("injection_time", "RadiopharmaceuticalStartTime", self._injections, _start)
        return parse_moment(value) if isinstance(value, str) else value

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def same(self, keyword: str) -> str:
        """A code that all slices must share."""
        values = {frame.text(keyword) for frame in self.frames}
        if len(values) > 1:
            raise Refusal(f"{tag_name(keyword)} differs between slices. Export the series again.")
        return values.pop()

    def _all_injections(self) -> list[Any]:
        if self.frames[0].get("RadiopharmaceuticalAgentNumber") is not None:
            return []
        items = self.frames[0].get("RadiopharmaceuticalInformationSequence") or []
        return [item for item in items if item.get("RadionuclideTotalDose")]

    def _figure(self, name: str, keyword: str, frames: list[Frame]) -> float:
        return self._value(name, keyword, frames, lambda frame: frame.number(keyword))

    def _value(self, name: str, keyword: str, frames: list[Frame], read: Callable[[Frame], Any]) -> Any:
        if (given := getattr(self.overrides, name)) is not None:
            self.used.add(name)
            return given
        values = {read(frame) or None for frame in frames}
        if values == {None} or len(values) > 1:
            problem = "differs between slices" if len(values) > 1 else "is missing"
            raise Refusal(f"the {name.replace('_', ' ')}, {tag_name(keyword)}, {problem}. Give it with {option(name)}.")
        return values.pop()

    def _checked(self, name: str, key: str, value: float, low: float, high: float) -> float:
        if not low <= value <= high:
            what, unit = key.rsplit("_", 1)
            raise Refusal(
                f"a {what.replace('_', '-')} of {value:g} {unit.replace('bq', 'Bq')} is not plausible. "
                f"Give the right one with {option(name)}."
            )
        self.record[key] = value
        return value


def _start(injection: Frame) -> tuple[date | None, time] | None:
    stamp = injection.text("RadiopharmaceuticalStartDateTime")
    full = injection.moment(stamp)
    clock = injection.text("RadiopharmaceuticalStartTime").replace(":", "")
    if not clock:
        return (full.date(), full.time()) if full else None
    alone = time.fromisoformat(TM(clock).isoformat())
    if not full:
        return (date.fromisoformat(stamp[:8]) if stamp else None), alone
    apart_s = abs((datetime.combine(full.date(), alone) - full).total_seconds())
    if apart_s > 60 and stamp[8:12] != clock[:4]:
        raise Refusal(
            f"the header gives two injection times, {alone} and {full.time()}. "
            "Give the right one with --injection-time."
        )
    return full.date(), full.time()
