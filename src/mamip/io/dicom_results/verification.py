"""Puts a signature into a structured report, by the SR Document General Module of PS3.3, section C.17.2."""

import re

from pydicom import Dataset

from mamip.domain.sign_off import Signature
from mamip.io.dicom_results.context import Context
from mamip.io.dicom_results.items import attach, item

_LONGEST_BYTES = 64
"""A person's name and an organisation's may each be this long."""


def verification_flag(context: Context) -> str:
    return "VERIFIED" if context.sign_off.signature else "UNVERIFIED"


def attach_verification(report: Dataset, context: Context) -> None:
    signature = context.sign_off.signature
    attach(
        report,
        CompletionFlag="COMPLETE",
        PreliminaryFlag="FINAL" if signature else "PRELIMINARY",
        VerificationFlag=verification_flag(context),
    )
    if not signature:
        return
    name, organisation = person_name(signature), _short(context.reading.study.institution, _LONGEST_BYTES)
    if not f"{name}{organisation}".isascii():
        report.SpecificCharacterSet = "ISO_IR 192"
    observer = item(
        VerifyingObserverName=name,
        VerifyingObserverIdentificationCodeSequence=[],
        VerifyingOrganization=organisation or "Not stated",
        VerificationDateTime=f"{signature.time:%Y%m%d%H%M%S%z}",
    )
    attach(report, VerifyingObserverSequence=[observer])


def person_name(signature: Signature) -> str:
    """Nothing tells which part of a full name is the family's, so all of it stands in the first component."""
    return _short(re.sub(r"[=^]", " ", signature.name), _LONGEST_BYTES - 1) + "^"


def _short(text: str, length: int) -> str:
    """A backslash would make two values of one."""
    return text.replace("\\", " ").encode()[:length].decode(errors="ignore").strip()
