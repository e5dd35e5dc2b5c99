"""Facts for the SUV that the user gives, in place of the header's."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from mamip.io.cells import parse_moment
from mamip.plumbing.errors import Misuse, Refusal

_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F", "o": "O", "other": "O"}


@dataclass(frozen=True)
class Overrides:
    """Numbers follow the header's rules: grams are told from kg, cm from m, and Bq from MBq by their size."""

    weight: float | None = None
    height: float | None = None
    sex: str | None = None
    dose: float | None = None
    injection_time: str | None = None
    """A clock time, with or without a date."""
    half_life: float | None = None
    """In seconds."""
    suv_factor: float | None = None
    """SUV for each unit of the rescaled image. It replaces every other rule."""
    cropped: bool | None = None
    """Whether the series is known to have fewer slices than its header counts."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cropped", self.cropped or None)
        for name, value in self.figures().items():
            if not isinstance(value, str) and not (math.isfinite(value) and value > 0):
                raise Misuse(f"`{name}=` must be a number above zero, not {value}.")
        if self.sex is not None:
            if self.sex.lower() not in _SEXES:
                raise Misuse(f"`sex=` must be M, F or O, not {self.sex!r}.")
            object.__setattr__(self, "sex", _SEXES[self.sex.lower()])
        if self.injection_time is not None:
            try:
                day, clock = parse_moment(self.injection_time)
            except Refusal as error:
                raise Misuse(f"`injection_time=`: {error}") from None
            object.__setattr__(self, "injection_time", f"{day or ''} {clock}".strip())
        if self.suv_factor and len(self.figures()) > 1:
            raise Misuse("`suv_factor=` replaces the whole calculation, so give it without the other figures.")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def figures(self) -> dict[str, Any]:
        """Those of the given facts that bear on the SUV."""
        return {name: value for name, value in self.given().items() if name != "cropped"}


NAMES = tuple(field.name for field in fields(Overrides))
