"""Asks the reader for what a scan's files leave open: a figure for the SUV, or which of two series to read."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from mamip.io.cells import parse_number
from mamip.io.discovery import SEE_INSPECT
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.plumbing.errors import Refusal, one_line, spelled, spelling

if TYPE_CHECKING:
    from mamip.io.dicom.series import Series


class Field(NamedTuple):
    label: str
    unit: str = ""
    kind: Literal["number", "text", "tick"] = "number"


FIELDS = {
    "weight": Field("Weight", "kg"),
    "height": Field("Height", "cm"),
    "sex": Field("Sex", "M, F or O", "text"),
    "dose": Field("Injected dose", "MBq"),
    "injection_time": Field("Injection time", "as 10:35, or 2025-01-31 10:35", "text"),
    "half_life": Field("Half-life", "seconds"),
    "suv_factor": Field("SUV factor", "SUV for each unit of the image"),
    "cropped": Field("Cropped on purpose", kind="tick"),
}


class SeriesOption(BaseModel):
    name: str
    words: str


class Answer(BaseModel):
    figures: dict[str, str] = {}
    """Each stands as the reader typed it."""
    series: list[str] = []

    def overrides(self) -> Overrides:
        if unknown := self.figures.keys() - FIELDS.keys():
            raise Refusal(f"mamip does not ask for {unknown.pop()!r}.")
        typed = {name: text.strip() for name, text in self.figures.items() if text.strip()}
        values: dict[str, Any] = {name: _value(FIELDS[name], text) for name, text in typed.items()}
        return Overrides(**values)


class Question(BaseModel):
    fields: list[str] = []
    """These are names in `FIELDS`."""
    series: list[SeriesOption] = []
    has_parts: bool = False
    """If the scan was acquired in parts, the reader chooses a series for each."""

    def checked(self, answer: Answer, before: Answer) -> Answer:
        """Join an answer to the earlier ones about its scan, or refuse it if it cannot be meant."""
        if self.series:
            if not answer.series or not set(answer.series) <= {option.name for option in self.series}:
                raise Refusal("choose the series to read.")
            return Answer(figures=before.figures, series=answer.series)
        try:
            if not answer.overrides().given():
                raise Refusal("fill in what is asked for.")
        except Refusal as error:
            raise Refusal(for_the_page(one_line(error))) from None
        return Answer(figures=answer.figures, series=before.series)


def _value(field: Field, text: str) -> float | str:
    """A time may be typed as 9.30. In a table that could be decimal hours, so only the page takes it."""
    if field is FIELDS["injection_time"]:
        return re.sub(r"(?<!\S)(\d\d?)\.(\d\d)$", r"\1:\2", text)
    return parse_number(text.lower().removesuffix(field.unit.lower())) if field.kind == "number" else text


def question_about(item: Input, refusal: Refusal, answer: Answer) -> Question | None:
    """Give the question whose answer may lift a refusal. Whatever was answered before can be corrected in it."""
    if item.refusal:
        return None
    if item.series and "series" in refusal.fields:
        options = [SeriesOption(name=rival.name, words=_described(rival)) for rival in _rivals(item.series, item.study)]
        return Question(series=options, has_parts=bool(item.series.parts))
    named = {*refusal.fields, *(name for name, text in answer.figures.items() if text.strip())}
    usable = FIELDS if item.series else ["suv_factor"]
    fields = [name for name in usable if name in named]
    return Question(fields=fields) if fields else None


def for_the_page(message: str, is_note: bool = False) -> str:
    """Name the settings in a message as the page labels them. A note has no list of series to choose from."""

    def in_the_page(setting: str, _: object) -> str:
        if setting == "series":
            return "adding that series by itself" if is_note else "the list of series"
        option = f"the option --{setting.replace('_', '-')} of mamip detect"
        return f"the field “{FIELDS[setting].label}”" if setting in FIELDS else option

    with spelling(in_the_page):
        words = spelled(message.replace(SEE_INSPECT, "Add the whole study, with its attenuation-corrected PET."))
    return words[:1].upper() + words[1:]


def as_exported(series: "Series") -> str:
    """Give a series' number and description, by which the reader finds it in the PACS."""
    number, description = (series.first.text(keyword) for keyword in ("SeriesNumber", "SeriesDescription"))
    return " ".join(filter(None, (number, description and f"“{description}”"))) or series.name


def _rivals(scan: "Series", study: "tuple[Series, ...]") -> "list[Series]":
    """Give the PET series that show what a scan, or one of its parts, shows."""
    shown = [part.extent for part in (scan, *scan.parts)]
    usable = (series for series in study if series.kind == "pet" and not series.objection())
    return [x for x in usable if any(x.extent.covers(extent) or extent.covers(x.extent) for extent in shown)]


def _described(series: "Series") -> str:
    from mamip.io.dicom import fitness
    from mamip.io.dicom.nuclides import injection_of

    facts = [series.first.text("SeriesDescription"), f"{len(series.slice_positions)} slices"]
    with suppress(Refusal):
        injection, injected = injection_of(series.first), fitness.injected(series)
        weight, dose = injection.number("PatientWeight"), injection.number("RadionuclideTotalDose")
        facts.append(f"weight {weight:g} kg" if weight else "no weight")
        facts.append(f"dose {dose / 1e6 if dose >= 1e4 else dose:.0f} MBq" if dose else "no dose")
        facts.append(f"injected at {injected:%H:%M}" if injected else "")
    return f"{series.title.capitalize()}: {', '.join(filter(None, facts))}"
