"""Writes the result as DICOM: a segmentation, a structured report, a structure set, the PDF and pictures."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pydicom
from PIL.Image import Image as Picture
from pydicom.uid import SecondaryCaptureImageStorage

from mamip.domain.reading import Reading
from mamip.domain.sign_off import UNSIGNED, SignOff
from mamip.io.dicom.frames import WITHOUT_WARNINGS, tolerant
from mamip.io.dicom_results.context import Context, Predecessor
from mamip.io.dicom_results.document import pdf_document
from mamip.io.dicom_results.items import attach
from mamip.io.dicom_results.rtstruct import structure_set
from mamip.io.dicom_results.seg import segmentation
from mamip.io.dicom_results.sr import measurement_report
from mamip.plumbing.errors import Refusal


def write_dicom(
    reading: Reading,
    pictures: Sequence[Picture],
    pdf: bytes,
    folder: Path,
    predecessors: Sequence[Predecessor] = (),
    made: datetime | None = None,
    sign_off: SignOff = UNSIGNED,
) -> None:
    """`pictures` have a palette. Many archives show neither SEG nor SR, so they carry the result too."""
    folder.mkdir(parents=True, exist_ok=True)
    with WITHOUT_WARNINGS:
        context = Context(reading, predecessors, made, sign_off)
        (seg,), (structures,) = context.encode(segmentation(context)), context.encode(structure_set(context))
        objects = {"seg": seg, "sr": context.encode(measurement_report(context, seg))[0], "rtstruct": structures}
        objects["pdf"] = context.encode(pdf_document(context, pdf, 905, "report"))[0]
        captures = context.encode(*(_capture(context, picture, n) for n, picture in enumerate(pictures, 1)))
        objects |= {f"picture-{number:02d}": capture for number, capture in enumerate(captures, 1)}
    for name, encoded in objects.items():
        (folder / f"{name}.dcm").write_bytes(encoded.content)


def trace_ahead(reading: Reading) -> None:
    """Trace a reading's contours now, so that writing it later is quick."""
    structure_set(Context(reading))


def as_predecessor(folder: Path) -> Predecessor | None:
    """Give the objects in a folder as a later result cites them. A response has no structure set."""
    tags = ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]
    try:
        with tolerant(folder):
            report, structures = pydicom.dcmread(folder / "sr.dcm", specific_tags=tags), folder / "rtstruct.dcm"
            structures_uid = (
                pydicom.dcmread(structures, specific_tags=tags).SOPInstanceUID if structures.exists() else ""
            )
            uids = report.StudyInstanceUID, report.SeriesInstanceUID, report.SOPInstanceUID, structures_uid
            return Predecessor(*map(str, uids))
    except Refusal:
        return None


def _capture(context: Context, picture: Picture, number: int) -> pydicom.Dataset:
    image = context.new_object(SecondaryCaptureImageStorage, "OT", 904, number, "pictures")
    image.set_pixel_data(np.asarray(picture), "PALETTE COLOR", 8, generate_instance_uid=False)
    for colour, levels in zip(("Red", "Green", "Blue"), np.reshape(picture.getpalette() or [], (256, 3)).T):
        image.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        image.add_new(f"{colour}PaletteColorLookupTableData", "OW", (levels * 257).astype("<u2").tobytes())
    attach(image, ImageType=["DERIVED", "SECONDARY"], ConversionType="WSD", PatientOrientation="", Laterality="")
    if not context.sign_off.signature:
        image.ImageComments = context.sign_off.signature_in_words()
    return image
