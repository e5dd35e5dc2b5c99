"""Checks the figures for the SUV that the user gives in place of the header's."""

import math
from typing import Annotated, Any, TypedDict, Unpack, get_args

from mamip.domain.tracers import checked_tracer
from mamip.plumbing.errors import Misuse, Refusal

_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F", "o": "O", "other": "O"}


class SuvOptions(TypedDict, total=False):
    """These figures supply or replace a DICOM header's. A volume takes only `suv_factor` and `tracer`."""

    weight: Annotated[float | None, "The patient's weight in kg, in place of the header's."]
    height: Annotated[float | None, "The patient's height in cm or m."]
    sex: Annotated[str | None, "The patient's sex: M, F or O."]
    dose: Annotated[float | None, "The injected activity in MBq. A figure of 10000 or more is taken as Bq."]
    injection_time: Annotated[str | None, 'The time of the injection, as 10:35 or "2025-01-31 10:35".']
    half_life: Annotated[float | None, "The nuclide's half-life in seconds."]
    suv_factor: Annotated[float | None, "The factor from the image's values to SUV. It replaces the whole calculation."]
    cropped: Annotated[bool | None, "Read a series that lacks slices at its ends, with a warning."]
    tracer: Annotated[
        str | None,
        "The tracer, such as PSMA-1007. Among several tracers, it chooses the scans: psma (the default), fdg or all.",
    ]


OPTIONS = {name: get_args(annotation) for name, annotation in SuvOptions.__annotations__.items()}
"""This gives each option's type and description."""


class Overrides:
    """These are `SuvOptions` that have been checked. Each is an attribute, which is None unless it was given."""

    def __init__(self, **options: Unpack[SuvOptions]) -> None:
        if unknown := options.keys() - OPTIONS.keys():
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        given: dict[str, Any] = dict(options)
        self._given = {
            name: _checked(name, given[name])
            for name in OPTIONS
            if given.get(name) is not None and given[name] is not False
        }
        if self.suv_factor and len(self.figures()) > 1:
            raise Misuse("`suv_factor=` replaces the whole calculation, so give it without the other figures.")

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONS:
            raise AttributeError(name)
        return self._given.get(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Overrides) and self._given == other._given

    def __repr__(self) -> str:
        return f"Overrides({self._given})"

    def given(self) -> dict[str, Any]:
        return dict(self._given)

    def figures(self) -> dict[str, Any]:
        """Give the options that were given and bear on the SUV."""
        return {name: value for name, value in self._given.items() if name not in ("cropped", "tracer")}


def _checked(name: str, value: Any) -> Any:
    """Check one option. As in a header, a number's size later tells grams from kg, cm from m, and Bq from MBq."""
    if name == "cropped":
        return bool(value)
    if name == "tracer":
        return checked_tracer(value)
    if name == "sex":
        if value.lower() not in _SEXES:
            raise Misuse(f"`sex=` must be M, F or O, not {value!r}.")
        return _SEXES[value.lower()]
    if name == "injection_time":
        from mamip.io.cells import parse_moment

        try:
            day, clock = parse_moment(value)
        except Refusal as error:
            raise Misuse(f"`injection_time=`: {error}") from None
        return f"{day or ''} {clock}".strip()
    if not (math.isfinite(value) and value > 0):
        raise Misuse(f"`{name}=` must be a number above zero, not {value}.")
    return float(value)
