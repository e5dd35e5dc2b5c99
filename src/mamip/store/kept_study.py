"""Keeps a study inside its scan folder, so that the folder serves after its source has moved or been removed."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from mamip.domain.study import Ct, DicomSeries, Study
from mamip.imaging.grid import AxisOrder, Grid
from mamip.imaging.image import Image
from mamip.io.nifti import write_nifti, write_suv
from mamip.io.tree import File
from mamip.io.volume import read_volume
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.store.findings import STUDY_FACTS, Findings
from mamip.store.migrations import scan_notices

_FACTS, _PET, _CT = "study.json", "suv.nii.gz", "ct.nii.gz"
_CT_MARGIN = 16
"""So many voxels are kept beyond the PET's body."""


class _Facts(BaseModel):
    format: Literal[1] = 1
    affine: list[list[float]]
    """This is the exact affine of the upright PET. NIfTI rounds it."""
    axes: tuple[int, ...]
    flipped: tuple[int, ...]
    not_pet: str
    counted: bool
    warnings: list[str] = []
    nifti_forms: dict[str, Any] | None
    dicom: DicomSeries | None
    ct: DicomSeries | None


def keep_study(study: Study, folder: Path) -> None:
    """Write the PET in SUV without loss, the CT as it is shown, and what DICOM results must cite of both."""
    write_suv(study, folder / _PET)
    if study.ct:
        ct = study.ct.preview
        ct = ct.cropped(ct.grid.window_over(study.pet.body_view.grid, _CT_MARGIN) or (slice(None),) * 3)
        hu = ct.values if ct.values.dtype == np.int16 else np.rint(np.clip(ct.values, -32768, 32767)).astype(np.int16)
        write_nifti(Image(hu, ct.grid), folder / _CT, "HU")
    facts = _Facts(
        affine=study.grid.affine.tolist(),
        **asdict(study.stored_order),
        not_pet=study.not_pet,
        counted=study.counted,
        nifti_forms=dict(study.nifti_forms) if study.nifti_forms else None,
        dicom=study.dicom,
        ct=study.ct.series if study.ct else None,
    )
    write_text(folder / _FACTS, facts.model_dump_json(exclude={"warnings"}))


def kept_study(folder: Path, findings: Findings) -> Study | None:
    """Give the kept study, or None if the folder keeps none, or not the one of these findings."""
    try:
        facts = _Facts.model_validate_json((folder / _FACTS).read_bytes())
        order = AxisOrder(facts.axes, facts.flipped)
        suv = np.ascontiguousarray(order.apply(read_volume(File(folder / _PET), upright_as=np.float32).image.values))
    except (OSError, ValidationError, Refusal):
        return None
    source = findings.source
    study = Study(
        Image(suv, Grid(suv.shape, np.array(facts.affine))),
        **source.model_dump(include=set(STUDY_FACTS)),
        not_pet=facts.not_pet,
        origin=source.origin(),
        derivation=findings.suv,
        notices=scan_notices([stored.notice() for stored in findings.notices if stored.of_scan], facts.warnings),
        counted=facts.counted,
        stored_order=order,
        nifti_forms=facts.nifti_forms,
        dicom=facts.dicom,
        find_ct=partial(_kept_ct, folder / _CT, facts.ct) if (folder / _CT).exists() else None,
        kept_in=str(folder),
    )
    return study if study.pet.digest == source.voxels else None


def is_same_but_for_scale(kept: Study, study: Study) -> bool:
    """Say whether two studies are one image, as when a series comes again with its weight corrected."""
    if not kept.grid.matches(study.grid):
        return False
    return bool(np.allclose(kept.suv / kept.suv.max(), study.suv / study.suv.max(), rtol=1e-3, atol=1e-6))


def _kept_ct(path: Path, series: DicomSeries | None) -> tuple[Ct, tuple[Notice, ...]]:
    image = read_volume(File(path)).image
    return Ct(lambda _: image, series), ()
