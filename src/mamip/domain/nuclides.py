"""A scan may have been made with these nuclides."""

import re
from typing import NamedTuple

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_SAME_HALF_LIFE = 0.03


class Nuclide(NamedTuple):
    """A nuclide has a name and a half-life."""

    element: str
    symbol: str
    mass: int
    half_life_s: float
    emits_positrons: bool = True

    def __str__(self) -> str:
        return f"{self.symbol}-{self.mass}"

    def has_half_life(self, seconds: float) -> bool:
        return abs(seconds / self.half_life_s - 1) < _SAME_HALF_LIFE


NUCLIDES = (
    Nuclide("fluorine", "F", 18, 109.77 * _MINUTE),
    Nuclide("gallium", "Ga", 68, 67.7 * _MINUTE),
    Nuclide("carbon", "C", 11, 20.36 * _MINUTE),
    Nuclide("scandium", "Sc", 44, 4.0 * _HOUR),
    Nuclide("copper", "Cu", 61, 3.34 * _HOUR),
    Nuclide("copper", "Cu", 64, 12.70 * _HOUR),
    Nuclide("zirconium", "Zr", 89, 78.4 * _HOUR),
    Nuclide("iodine", "I", 124, 4.18 * _DAY),
    Nuclide("technetium", "Tc", 99, 6.01 * _HOUR, False),
    Nuclide("indium", "In", 111, 2.80 * _DAY, False),
    Nuclide("iodine", "I", 123, 13.22 * _HOUR, False),
    Nuclide("iodine", "I", 131, 8.02 * _DAY, False),
    Nuclide("lutetium", "Lu", 177, 6.65 * _DAY, False),
    Nuclide("terbium", "Tb", 161, 6.95 * _DAY, False),
    Nuclide("lead", "Pb", 203, 51.9 * _HOUR, False),
    Nuclide("lead", "Pb", 212, 10.6 * _HOUR, False),
    Nuclide("radium", "Ra", 223, 11.43 * _DAY, False),
    Nuclide("actinium", "Ac", 225, 9.92 * _DAY, False),
)


def named_nuclide(text: str) -> Nuclide | None:
    """Find the nuclide that a text names, as in "Ga-68", "[68Ga]" or "^68^Gallium"."""
    for nuclide in NUCLIDES:
        name, mass = f"(?:{nuclide.element}|{nuclide.symbol})", f"{nuclide.mass}m?"
        if re.search(rf"(?<![a-z]){name}[-\s^]*{mass}(?!\d)|(?<!\d){mass}[-\s^]*{name}(?![a-z])", text, re.I):
            return nuclide
    return None
