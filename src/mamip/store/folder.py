"""One scan's folder. Everything is written aside and then moved in, findings.json last."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mamip.domain.reading import Result
from mamip.io.csv_files import write_lesions
from mamip.io.nifti import write_nifti
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.report.picture import overview
from mamip.report.scan_page import ct_sheet, write_report
from mamip.store.findings import Findings
from mamip.store.results import FINDINGS, OUTLINES

if TYPE_CHECKING:
    from mamip.io.inputs import Input

_OUTPUTS = ("lesions.nii.gz", "lesions.csv", "mip.png", "report.html", "dicom", OUTLINES)


def write_scan(result: Result, folder: Path, item: "Input | None" = None, dicom: bool = True) -> Findings:
    """Write every output. `item` is where the scan came from, for its study's CT. Returns the findings as written."""
    aside = folder / ".partial"
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        findings = _write_all(result, aside, folder.name, item, dicom)
        (folder / FINDINGS).unlink(missing_ok=True)
        shutil.rmtree(folder / "dicom", ignore_errors=True)
        for name in _OUTPUTS:
            if (aside / name).exists():
                (aside / name).replace(folder / name)
        (aside / "last").replace(folder / FINDINGS)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    return findings


def _write_all(result: Result, folder: Path, title: str, item: "Input | None", dicom: bool) -> Findings:
    ct = sheet = None
    if item and item.series:
        from mamip.io.dicom.ct import find_ct

        try:
            ct = find_ct(item.series, item.study)
            sheet = ct_sheet(ct, result.scan) if ct else None
        except Refusal as error:
            ct, warnings = None, list(dict.fromkeys([*result.warnings, f"The CT is not shown: {error}"]))
            result = replace(result, findings=result.findings.model_copy(update={"warnings": warnings}))
    findings = result.findings
    flag = "UNLIKE TRAINING DATA; " if findings.unlike_training_data else ""
    data = "simulation" if findings.model.simulated_only else findings.model.trained_on
    write_nifti(
        result.mask(), result.scan, folder / "lesions.nii.gz", f"{flag}research use; {findings.model.name}; {data}"
    )
    write_lesions(findings, folder / "lesions.csv")
    overview(result).save(folder / "mip.png", compress_level=1)
    write_report(result, folder / "report.html", title, sheet)
    if dicom and result.scan.dicom_frames:
        from mamip.io.dicom_results import write_dicom

        write_dicom(result, folder / "dicom", ct)
    if not findings.reviewed:
        outlines = result.outlines
        voxels = np.concatenate([np.empty(0, int), *outlines.values()]).astype(np.uint32)
        ends = np.cumsum([len(part) for part in outlines.values()], dtype=int)
        np.savez(folder / OUTLINES, ids=np.array(list(outlines), int), ends=ends, voxels=voxels)
    write_text(folder / "last", findings.model_dump_json(indent=2))
    return findings


def set_aside(folder: Path) -> None:
    """Move the outputs of an input that has changed and now fails to outdated/, so they cannot pass for its own."""
    if (folder / FINDINGS).exists():
        outdated = folder / "outdated"
        shutil.rmtree(outdated, ignore_errors=True)
        outdated.mkdir()
        (folder / FINDINGS).replace(outdated / "outdated-findings.json")
        for name in _OUTPUTS[:-1]:
            if (folder / name).exists():
                (folder / name).replace(outdated / name)
