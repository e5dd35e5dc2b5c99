"""Holds a scan that was found and not yet read, and reads it as a checked study."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mamip.domain.study import Origin, Study
from mamip.imaging.image import Image
from mamip.imaging.layout import LARGE_VOXELS
from mamip.io.ct import ct_beside
from mamip.io.overrides import Overrides
from mamip.io.plausible import refuse_other_images, scale_problem, weight_doubts
from mamip.io.tree import File, fingerprint
from mamip.io.volume import Volume, is_nifti, nifti_shape, read_volume, voxels_file
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import as_text, digest, real

if TYPE_CHECKING:
    from mamip.io.dicom.series import Series


@dataclass(frozen=True, eq=False)
class Input:
    """An input is a volume file or a DICOM series, or something that is already known to be refused."""

    name: str
    """Its output folder would have this name."""
    root: Path
    """This is the path under which it can be found again."""
    file: File | None = None
    series: "Series | None" = None
    study: "tuple[Series, ...]" = ()
    """These are all the series of its study, itself included."""
    refusal: str = ""

    @property
    def source(self) -> str:
        return str(self.file or File(self.root))

    @property
    def label(self) -> str:
        """Give the name by which messages call it."""
        return f"{self.source} (series {self.name})" if self.series else self.source

    @property
    def patient_id(self) -> str:
        return self.series.study[0] if self.series else ""

    @property
    def date(self) -> str:
        return self.series.date if self.series else ""

    def origin(self, overrides: Overrides | None = None) -> Origin:
        uids = (self.series.uid, self.series.study[1]) if self.series else ("", "")
        member = self.file.member if self.file else ""
        return Origin(
            as_text(real(self.root)), member, *uids, overrides.given() if overrides else {}, within=self._within
        )

    @cached_property
    def _within(self) -> str:
        files = (file for series in self.study for file in series.files)
        holders = {file.path if file.member else file.path.parent for file in files}
        below = {folder for folder in map(real, holders) if folder.is_relative_to(real(self.root))}
        return as_text(os.path.commonpath(below)) if below and len(below) == len(holders) else ""

    def may_be_large(self) -> bool:
        """Tell whether the PET may have far more voxels than usual. One that will be refused takes no memory."""
        with suppress(Refusal):
            if self.series:
                from mamip.io.dicom.frames import tolerant

                with tolerant(self.label):
                    return sum(math.prod(part.shape) for part in (self.series, *self.series.parts)) > LARGE_VOXELS
            if self.file and not self.refusal:
                return not is_nifti(self.file.name) or math.prod(nifti_shape(self.file)) > LARGE_VOXELS
        return False

    def fingerprint(self) -> str:
        """Give a hash that changes with the content of its files, and with the CTs of its study."""
        parts = (self.series, *self.series.parts) if self.series else ()
        files = {self.file, voxels_file(self.file)} if self.file else [file for part in parts for file in part.files]
        return digest(fingerprint(files), sorted((s.uid, len(s.files)) for s in self.study if s.kind == "ct"))

    def load(self, overrides: Overrides | None = None, *, strict: bool = True, uneven: bool = False) -> Study:
        """Read it as SUV. With `strict` off, a scale that the header or the user vouches for is only warned of.

        With `uneven`, slices that are unevenly spaced are taken, and the caller resamples them by `dicom.heights_mm`.
        """
        overrides = overrides or Overrides()
        if self.series and not self.refusal:
            from mamip.io.dicom.pet import read_series
            from mamip.io.dicom.suv import check_activity

            study = _checked_scale(read_series(self.series, self.study, overrides, uneven), overrides, strict)
            check_activity(study)
            if weight_kg := study.derivation.get("weight_kg"):
                study = study.noting(*weight_doubts(study.pet, weight_kg))
            study = study.with_tracer(overrides.tracer)
        elif self.file and not self.refusal:
            # A factor multiplies the values in the file's type, which may be more precise.
            volume = read_volume(self.file, upright_as=None if overrides.suv_factor else np.float32)
            study = study_of_volume(volume, overrides, strict=strict, in_place=True)
            study = replace(study, find_ct=partial(ct_beside, self.file))
        else:
            raise Refusal(self.refusal)
        return replace(study, origin=self.origin(overrides))


def study_of_volume(volume: Volume, overrides: Overrides, *, strict: bool = True, in_place: bool = False) -> Study:
    """Check a volume from a file or from memory, and make it a study. With `in_place`, the study takes its voxels."""
    if unusable := [name for name in overrides.figures() if name != "suv_factor"]:
        raise Refusal(f"`{unusable[0]}=` needs a DICOM header to work with. For a volume, use `suv_factor=`.")
    values = volume.image.values
    derivation: dict[str, Any] = {"rule": "the file's values, taken as body-weight SUV"}
    if overrides.suv_factor:
        values = values * np.float32(overrides.suv_factor)
        derivation = {"rule": "multiplied by the given factor", "factor": overrides.suv_factor}
    refuse_other_images(values)
    facts = {"derivation": derivation, "notices": volume.notices, "nifti_forms": volume.nifti_forms}
    study = Study.of(Image(values, volume.image.grid), in_place=in_place, **facts)
    return _checked_scale(study.with_tracer(overrides.tracer), overrides, strict)


def _checked_scale(study: Study, overrides: Overrides, strict: bool) -> Study:
    if not (found := scale_problem(study.suv, study.grid.voxel_ml)):
        return study
    problem, too_high = found
    if not strict and (overrides.suv_factor or (study.dicom and not too_high)):
        return study.noting(Notice.of("odd_scale", problem=problem))
    advice = "Check the weight and dose, or give" if study.dicom else "Give the PET in SUV, or convert it with"
    raise Refusal(f"{problem}. {'Check' if overrides.suv_factor else advice} `suv_factor=`.")
