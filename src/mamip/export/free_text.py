"""This module takes from free text only what is known to name nobody: a PSA, and a scanner's maker and model."""

import re
from typing import NamedTuple

from mamip.io.cells import parse_number
from mamip.io.table import words
from mamip.plumbing.errors import Refusal

_PSA = re.compile(
    r"(?:psa[\s:=]*)?(?P<below>[<≤])?\s*(?P<number>\d{1,5}(?:[.,]\d{1,3})?)\s*(?:ng\s*/\s*ml|[µμu]g\s*/\s*l)?"
    r"(?:[\s,;(]+(?:on |of |am |vom )?(?:\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?[./]\d{4})\)?)?\.?",
    re.I,
)
_MAKERS = {
    "Siemens": r"siemens|cps\b|cti\b",
    "GE": r"ge\b|gems\b|general electric",
    "Philips": "philips",
    "Canon": "canon|toshiba",
    "United Imaging": r"uih\b|united imaging",
    "Mediso": "mediso",
    "Shimadzu": "shimadzu",
    "Neusoft": "neusoft",
}
_MODELS = (
    *("Vision Quadra", "Vision 600", "Vision 450", "Vision", "mCT Flow", "mCT", "mMR", "Horizon", "Trinion"),
    *("TruePoint", "Biograph", "Discovery MI DR", "Discovery MI", "Discovery IQ", "Discovery STE", "Discovery ST"),
    *("Discovery RX", "Discovery LS", "Discovery 600", "Discovery 610", "Discovery 690", "Discovery 710"),
    *("Omni Legend", "Optima 560", "SIGNA PET/MR", "Gemini TF", "Gemini", "Ingenuity TF", "Vereos", "Cartesion Prime"),
    *("Celesteion", "uEXPLORER", "uMI Panorama", "uMI Vista", "uMI 550", "uMI 780", "uPMR 790", "AnyScan"),
)
"""A name stands before any shorter one that it holds."""


class Psa(NamedTuple):
    """A PSA is one laboratory value, in ng/mL."""

    ng_ml: float
    is_below: bool
    """This is true if the figure is the assay's limit, as in "<0.01"."""


def psa_in(text: str) -> Psa | None:
    """Read one figure in ng/mL, which may have its date behind it. Text that says more than that gives None."""
    if not (match := _PSA.fullmatch(text.strip())):
        return None
    try:
        return Psa(parse_number(match["number"]), bool(match["below"]))
    except Refusal:
        return None


def scanner_name(maker: str, model: str) -> str:
    """Name a scanner in words of the lists above alone, since a site can write anything into those two fields."""
    known_maker = next((name for name, pattern in _MAKERS.items() if re.match(pattern, maker.strip(), re.I)), "")
    known_model = next((name for name in _MODELS if words(name) in words(model)), "")
    return f"{known_maker} {known_model}".strip()
