"""Finds the tracer and the nuclide in the several places where a header names them."""

import re
from contextlib import suppress

from pydicom.uid import NuclearMedicineImageStorage

from mamip.domain.nuclides import NUCLIDES, Nuclide, named_nuclide
from mamip.domain.tracers import Tracer, described_tracer
from mamip.io.dicom.frames import Frame
from mamip.plumbing.errors import Refusal


def injection_of(frame: Frame) -> Frame:
    """Give a frame in which the attributes of the radiopharmaceutical are looked up first."""
    items = list(frame.get("RadiopharmaceuticalInformationSequence") or [])
    if (agent := frame.get("RadiopharmaceuticalAgentNumber")) is not None:
        items = [item for item in items if item.get("RadiopharmaceuticalAgentNumber", agent) == agent]
    return Frame(frame.file, frame.dataset, frame.index, (*items[:1], frame.dataset))


def tracer_name(frame: Frame) -> str:
    injection = injection_of(frame)
    names = [injection.get("Radiopharmaceutical"), _meaning(injection, "RadiopharmaceuticalCodeSequence")]
    return " / ".join(dict.fromkeys(str(name) for name in names if name))


def tracer_facts(frame: Frame) -> dict[str, str]:
    """Give what a header says of the tracer, as the fields of a `Study`."""
    described = described_tracer(frame.text("SeriesDescription")) or described_tracer(
        " ".join(map(frame.text, ("StudyDescription", "ProtocolName")))
    )
    if not described and described_tracer(frame.text("PatientID")) == "PSMA":  # as public cohorts name their patients
        described = "PSMA"
    nuclide = coded_nuclide(frame) or _nuclide_by_half_life(frame)
    return {"tracer": tracer_name(frame), "nuclide": str(nuclide or ""), "described_tracer": described}


def likely_tracer(frame: Frame) -> str:
    """Give the `tracer_family` that the whole header speaks for."""
    facts = tracer_facts(frame)
    return Tracer.of(facts["tracer"], facts["nuclide"], facts["described_tracer"]).group


def coded_nuclide(frame: Frame) -> Nuclide | None:
    return named_nuclide(_meaning(injection_of(frame), "RadionuclideCodeSequence"))


def _nuclide_by_half_life(frame: Frame) -> Nuclide | None:
    with suppress(Refusal):
        half_life = injection_of(frame).number("RadionuclideHalfLife") or 0
        return next((nuclide for nuclide in NUCLIDES if nuclide.has_half_life(half_life)), None)
    return None


def why_not_pet(frame: Frame) -> str:
    """Say what shows that a series with Modality PT is a SPECT, if anything does."""
    nuclides = coded_nuclide(frame) or named_nuclide(tracer_name(frame)), _nuclide_by_half_life(frame)
    if gamma := [nuclide for nuclide in nuclides if nuclide and not nuclide.emits_positrons]:
        return f"its nuclide is {gamma[0]}, which PET cannot image"
    if re.search(
        r"(?<![A-Z])X?SPECT(?![A-Z])|RECON TOMO", f"{frame.text('SeriesDescription')} {frame.text('ImageType')}"
    ):
        return "it is described as a SPECT"
    return "it is stored as a gamma camera's image" if frame.text("SOPClassUID") == NuclearMedicineImageStorage else ""


def _meaning(injection: Frame, sequence: str) -> str:
    return " / ".join(str(code.get("CodeMeaning") or "") for code in injection.get(sequence) or [])
