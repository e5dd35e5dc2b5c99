"""Reads a CT that is no part of its PET's DICOM study.

The user gives it, or a cohort's layout puts it beside the PET.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mamip.domain.study import AIR_HU, Ct, Study
from mamip.imaging.image import Image
from mamip.io.tree import File, walk
from mamip.io.volume import is_volume, read_volume, stem
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import as_text, real
from mamip.plumbing.threads import in_background


def with_ct(study: Study, ct: Path | Image) -> Study:
    """Give a study a CT in place of any of its own: an image, a volume file, or DICOM in a folder or zip."""
    try:
        if isinstance(ct, Path) and not (ct.is_file() and is_volume(ct.name)):
            found, notices = _dicom_ct(study, ct)
            image = found.preview
        else:
            image = read_volume(File(ct)).image if isinstance(ct, Path) else ct
            found, notices = Ct.of(image), ()
        if not np.nanmin(image.thinned(6).values) < AIR_HU / 2:
            raise Refusal("it is not in HU: nothing in it is as low as air. Give the original CT.")
        if not study.grid.window_over(image.grid):
            raise Refusal("it lies outside the PET. Check that the two belong together.")
    except Refusal as error:
        raise Refusal(f"the CT {ct if isinstance(ct, Path) else 'in memory'}: {error}") from error
    origin = replace(study.origin, ct=as_text(real(ct)) if isinstance(ct, Path) else "")
    return replace(study, origin=origin, find_ct=lambda: (found, notices))


def with_ct_read_ahead(study: Study) -> Study:
    """Give the study with its CT being read in a thread, so that it is at hand once the lesions have been found."""
    return replace(study, find_ct=in_background(study.find_ct).result) if study.find_ct else study


def _dicom_ct(study: Study, path: Path) -> tuple[Ct, tuple[Notice, ...]]:
    """Read a CT from DICOM. The user vouches for its frame of reference, but not for its patient."""
    from mamip.io.dicom.clock import parse_stamp
    from mamip.io.dicom.ct import find_ct
    from mamip.io.dicom.extent import Extent
    from mamip.io.dicom.series import find_series

    if not path.exists():
        raise Refusal("it does not exist. Check the path.")
    cts = [series for series in find_series(walk(path).files)[0] if series.modality == "CT"]
    if not cts:
        raise Refusal("it is neither a NIfTI, MHA or NRRD file, nor a folder or zip with a DICOM CT.")
    if study.patient_id:
        cts = [series for series in cts if series.study[0].casefold() in ("", study.patient_id.casefold())]
    if not cts:
        raise Refusal("it has another patient's ID than the PET. Give this patient's CT.")
    cts = [series for series in cts if series.study[1] == study.origin.study_uid] or cts
    if len({(series.study[0], series.date) for series in cts}) > 1:
        cts = [series for series in cts if study.patient_id and series.date == study.date]
    if not cts:
        raise Refusal("it holds CTs of several patients or days. Give the folder of the one that belongs to the PET.")
    for series in cts:
        series.kind = "ct"
    attributes, heights = study.dicom.attributes if study.dicom else {}, study.grid.corners_mm()[:, 2]
    began = parse_stamp(attributes.get("SeriesDate", "") + attributes.get("SeriesTime", ""))
    pet = Extent(attributes.get("FrameOfReferenceUID", ""), heights.min(), heights.max(), began, began)
    found, notices = find_ct(pet, cts, is_given=True)
    if not found:
        raise Refusal(
            " ".join(str(notice["reason"]) for notice in notices) or "it has too few slices. Give its folder."
        )
    return found, notices


def ct_files(file: File) -> list[File]:
    """Give the files in which cohorts' layouts would have the CT of a PET file."""
    name = stem(file.name)
    if re.search(r"_000[01]$", name):
        others = [name[:-1] + str(1 - int(name[-1]))]
    else:
        others = ["CTres", "CT"] if name.upper() in ("PET", "SUV") else []
    return [file.with_ending(file.name, other + file.name[len(name) :]) for other in others]


def ct_beside(file: File) -> tuple[Ct | None, tuple[Notice, ...]]:
    for other in ct_files(file):
        try:
            if other.exists() and (image := read_volume(other).image).values.min() < AIR_HU / 2:
                return Ct.of(image), ()
        except Refusal as error:
            return None, (Notice.of("ct_file_unused", name=other.name, reason=error),)
    return None, ()
