"""Writes a signed response to treatment as DICOM: a structured report and the PDF, in the later scan's study."""

from collections.abc import Sequence
from pathlib import Path

from mamip.domain.reading import Reading
from mamip.domain.sign_off import SignOff
from mamip.io.dicom.frames import WITHOUT_WARNINGS
from mamip.io.dicom_results.context import Context, Predecessor
from mamip.io.dicom_results.document import pdf_document
from mamip.io.dicom_results.sr import text_report


def write_response(
    later: Reading,
    texts: Sequence[str],
    pdf: bytes,
    folder: Path,
    predecessors: Sequence[Predecessor],
    sign_off: SignOff,
) -> None:
    """`predecessors` are the signed responses that this one amends."""
    assert sign_off.signature
    context = Context(later, predecessors, sign_off.signature.time, sign_off)
    objects = {
        "sr": text_report(context, texts, 906, "response SR"),
        "pdf": pdf_document(context, pdf, 907, "response report"),
    }
    folder.mkdir()
    with WITHOUT_WARNINGS:
        for name, dataset in objects.items():
            (folder / f"{name}.dcm").write_bytes(context.encode(dataset)[0].content)
