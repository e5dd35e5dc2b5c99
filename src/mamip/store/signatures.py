"""Ties a signature to one content. Every result that is written passes through here, so no change can keep one."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from mamip.domain.reading import Reading
from mamip.domain.sign_off import Cause, Signature, SignOff
from mamip.plumbing.files import digest, write_text
from mamip.store.findings import Findings
from mamip.store.names import DICOM, FINDINGS, MASK, OUTLINES, PDF, SIGNED, SIGNED_PREFIX, TEXT

_NOT_SIGNED: dict[str, Any] = {
    **dict.fromkeys(("job", "saved_through", "written_on", "last_id", "dicom", "sign_off"), True),
    "source": {"path", "member", "within", "ct"},
}
"""These parts of the findings say where and when they are kept, and are in no report."""


def next_sign_off(
    findings: Findings, reading: Reading, last: Findings | None, readers: tuple[str, ...], signature: Signature | None
) -> SignOff:
    """Give the sign-off of findings that are about to be written. `signature` is given if a reader signs them now."""
    before = last.sign_off if last else SignOff()
    if signature:
        signed = replace(signature, content=_content(findings, reading), summary=_summary(reading))
        return before.signed(signed, readers)
    if not last or not before.last_signature:
        return replace(before, readers=readers)
    if before.signature and before.signature.content == _content(findings, reading):
        return before
    cause = _cause(last, findings)
    is_already_amended = cause == "rewritten" and not before.signature
    return replace(before if is_already_amended else before.after(cause), readers=readers)


def keep_signed(outputs: Path, findings: Findings) -> None:
    """Copy a signed report's outputs into a folder beside them, which no later change touches."""
    assert findings.sign_off.signature
    (kept := outputs / SIGNED.format(findings.sign_off.signature.number)).mkdir()
    for name in (PDF, TEXT):
        shutil.copyfile(outputs / name, kept / name)
    for name in (MASK, OUTLINES):
        shutil.copyfile(outputs / name, kept / f"{SIGNED_PREFIX}{name}")
    write_text(kept / f"{SIGNED_PREFIX}{FINDINGS}", findings.text())
    if (outputs / DICOM).exists():
        shutil.copytree(outputs / DICOM, kept / DICOM)


def stamp_of(findings: Findings) -> str:
    """Give a hash of all that the findings say. Signing them, or moving their folder, leaves it the same.

    So does a key that a later release adds, since defaults are left out.
    """
    return digest(findings.model_dump_json(exclude=_NOT_SIGNED, exclude_defaults=True))


def _summary(reading: Reading) -> str:
    count, stage = len(reading.lesions), reading.mitnm.partition("; ")[0]
    lesions = f"{count or 'no'} {'lesions' if count > 1 else 'lesion'}"
    return f"{lesions} and the stage {stage}" if stage else lesions


def _content(findings: Findings, reading: Reading) -> str:
    study, outlines = reading.study, sorted((lesion.id, lesion.region.checksum) for lesion in reading.everything)
    cited = study.dicom, bool(study.ct), study.ct and study.ct.series
    return digest(stamp_of(findings), outlines, cited)


def _cause(last: Findings, findings: Findings) -> Cause:
    if last.source.patient_id != findings.source.patient_id:
        return "other_patient"
    if last.source.voxels != findings.source.voxels:
        return "other_suvs"
    if last.run != findings.run:
        return "other_run"
    return "edited" if last.revision != findings.revision else "rewritten"
