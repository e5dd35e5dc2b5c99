"""What was injected: the tracer and the nuclide, from the several places where a header names them."""

import re
from contextlib import suppress
from typing import NamedTuple

from pydicom.uid import NuclearMedicineImageStorage

from mamip.domain.tracers import tracer_family
from mamip.io.dicom.frames import Frame
from mamip.plumbing.errors import Refusal

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_SAME_HALF_LIFE = 0.03


class Nuclide(NamedTuple):
    element: str
    symbol: str
    mass: int
    half_life_s: float
    emits_positrons: bool = True

    def __str__(self) -> str:
        return f"{self.symbol}-{self.mass}"

    def has_half_life(self, seconds: float) -> bool:
        return abs(seconds / self.half_life_s - 1) < _SAME_HALF_LIFE


_NUCLIDES = (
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


def injection_of(frame: Frame) -> Frame:
    """The frame's radiopharmaceutical, as a frame of its own."""
    items = list(frame.get("RadiopharmaceuticalInformationSequence") or [])
    if (agent := frame.get("RadiopharmaceuticalAgentNumber")) is not None:
        items = [item for item in items if item.get("RadiopharmaceuticalAgentNumber", agent) == agent]
    return Frame(frame.file, frame.dataset, frame.index, (*items[:1], frame.dataset))


def tracer_name(frame: Frame) -> str:
    injection = injection_of(frame)
    names = [injection.get("Radiopharmaceutical"), _meaning(injection, "RadiopharmaceuticalCodeSequence")]
    return " / ".join(dict.fromkeys(str(name) for name in names if name))


def likely_tracer(frame: Frame) -> str:
    """Its family. Many scanners have no PSMA in their list of tracers, so that such scans carry FDG's name."""
    family, nuclide = tracer_family(tracer_name(frame)), coded_nuclide(frame)
    described = " ".join(map(frame.text, ("PatientID", "StudyDescription", "SeriesDescription", "ProtocolName")))
    if family == "fdg" and "FDG" not in described and tracer_family(described) == "psma":
        return "psma"
    return "" if family == "fdg" and nuclide and nuclide.mass != 18 else family


def coded_nuclide(frame: Frame) -> Nuclide | None:
    return named_nuclide(_meaning(injection_of(frame), "RadionuclideCodeSequence"))


def named_nuclide(text: str) -> Nuclide | None:
    """As in "Ga-68", "[68Ga]" or "^68^Gallium"."""
    for nuclide in _NUCLIDES:
        name, mass = f"(?:{nuclide.element}|{nuclide.symbol})", f"{nuclide.mass}m?"
        if re.search(rf"(?<![a-z]){name}[-\s^]*{mass}(?!\d)|(?<!\d){mass}[-\s^]*{name}(?![a-z])", text, re.I):
            return nuclide
    return None


def why_not_pet(frame: Frame) -> str:
    """What shows that a series with Modality PT is a SPECT, if anything does."""
    injection = injection_of(frame)
    named = coded_nuclide(frame) or named_nuclide(tracer_name(frame))
    nuclides = [named] if named else []
    with suppress(Refusal):
        half_life = injection.number("RadionuclideHalfLife") or 0
        nuclides += [nuclide for nuclide in _NUCLIDES if nuclide.has_half_life(half_life)][:1]
    if gamma := [nuclide for nuclide in nuclides if not nuclide.emits_positrons]:
        return f"its nuclide is {gamma[0]}, which PET cannot image"
    if re.search(
        r"(?<![A-Z])X?SPECT(?![A-Z])|RECON TOMO", f"{frame.text('SeriesDescription')} {frame.text('ImageType')}"
    ):
        return "it is described as a SPECT"
    return "it is stored as a gamma camera's image" if frame.text("SOPClassUID") == NuclearMedicineImageStorage else ""


def _meaning(injection: Frame, sequence: str) -> str:
    return " / ".join(str(code.get("CodeMeaning") or "") for code in injection.get(sequence) or [])
