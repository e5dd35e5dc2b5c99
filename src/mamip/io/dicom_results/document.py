"""Wraps a PDF in a DICOM object."""

from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage

from mamip.io.dicom_results.context import Context
from mamip.io.dicom_results.items import attach, code
from mamip.io.dicom_results.verification import verification_flag

IMAGING_REPORT = code("18748-4", "LN", "Diagnostic Imaging Report")


def pdf_document(context: Context, pdf: bytes, series_number: int, kind: str) -> Dataset:
    document = context.new_object(EncapsulatedPDFStorage, "DOC", series_number, kind=kind)
    attach(
        document,
        ConversionType="WSD",
        AcquisitionDateTime="",
        BurnedInAnnotation="YES",
        DocumentTitle=f"PSMA PET {kind}" if context.reading.study.radiotracer.may_be_staged else f"PET {kind}",
        ConceptNameCodeSequence=IMAGING_REPORT,
        VerificationFlag=verification_flag(context),
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
        EncapsulatedDocumentLength=len(pdf),
    )
    return document
