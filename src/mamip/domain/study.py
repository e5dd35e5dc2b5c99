"""A study is one examination: its PET, its CT if it has one, who and when, and where it was read from."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mamip.domain.tracers import EVERY_TRACER, Tracer, checked_tracer
from mamip.imaging.grid import AxisOrder, Grid
from mamip.imaging.image import Image
from mamip.imaging.layout import clear_below_zero, in_c_order
from mamip.notices import Notice, worded

AIR_HU = -1000.0
PREVIEW_MM = (1.1, 2.8)
"""A CT is shown and kept at about this voxel size, in a slice and from one slice to the next."""


def iso_date(dicom_date: str) -> str:
    """Write DICOM's 20250131 as 2025-01-31."""
    return re.sub(r"^(\d{4})\D?(\d\d)\D?(\d\d)$", r"\1-\2-\3", dicom_date)


class SliceId(NamedTuple):
    """A slice's identity is what a DICOM result must cite to refer to it."""

    sop_class: str
    sop_instance: str
    frame: int | None = None
    """The frames of an Enhanced object count from 1."""
    series: str = ""
    """This is the UID of its series, where that is one that was joined to the scan's first."""


@dataclass(frozen=True)
class DicomSeries:
    """This holds what a DICOM result must cite of a series."""

    uid: str
    slices: tuple[SliceId, ...]
    normal: tuple[float, float, float]
    heights_mm: tuple[float, ...]
    """These are the slices' positions along the normal, in ascending order."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """These are the attributes of the patient, the study and the frame of reference, by DICOM keyword."""


@dataclass(frozen=True, eq=False)
class Ct:
    """A CT is read only when it is needed, and at the resolution that is needed."""

    load: Callable[[tuple[float, float]], Image]
    """This gives the CT in HU. Voxels finer than the given mm may be averaged or left out; zeros keep them all."""
    series: DicomSeries | None = None

    @classmethod
    def of(cls, image: Image, series: DicomSeries | None = None) -> "Ct":
        return cls(lambda mm: image.upright().thinned(np.array([mm[0], *mm])), series)

    @cached_property
    def preview(self) -> Image:
        return self.load(PREVIEW_MM)

    def on(self, grid: Grid) -> Image:
        return self.load((0, 0)).resample(grid, outside=AIR_HU)


CtSearch = Callable[[], tuple[Ct | None, tuple[Notice, ...]]]
"""A search gives the CT, and a notice for each one that cannot be used."""


@dataclass(frozen=True)
class Origin:
    """An origin says where a study can be read again, and how. A study from memory has no path."""

    path: str = ""
    member: str = ""
    """This is the volume file's name inside a zip."""
    series_uid: str = ""
    study_uid: str = ""
    read_options: Mapping[str, Any] = field(default_factory=dict)
    ct: str = ""
    """This is the path of a CT that was given separately."""
    within: str = ""
    """This folder or zip below `path` holds the DICOM study, so that the rest need not be searched again."""


@dataclass(frozen=True, eq=False)
class Study:
    """A study is one PET in SUV, with its patient, its date, its tracer and any CT.

    Example:
        >>> study = mamip.read_scan("dicom/")
        >>> study.date, str(study.radiotracer)
        ('2025-01-31', 'Ga-68 PSMA-11')
        >>> study.suv.max(), study.grid.spacing_mm
    """

    pet: Image
    """This is the body-weight SUV as C-ordered float32, with axes running (closest to) left, posterior and superior."""
    patient_id: str = ""
    date: str = ""
    tracer: str = ""
    """This is the tracer as the user states it, or else as the header has it. `radiotracer` says what it means."""
    not_pet: str = ""
    """This says why the header shows that the scan is not a PET, such as "the nuclide is Lu-177"."""
    origin: Origin = field(default_factory=Origin)
    derivation: Mapping[str, Any] = field(default_factory=lambda: {"rule": "given as SUV"})
    notices: tuple[Notice, ...] = ()
    counted: bool = True
    """This is false for a DICOM series that does not state how many slices it has."""
    stored_order: AxisOrder = field(default_factory=AxisOrder)
    nifti_forms: Mapping[str, Any] | None = None
    """These fields of the input's NIfTI header give its position, and are copied to the mask."""
    dicom: DicomSeries | None = None
    find_ct: CtSearch | None = None
    kept_in: str = ""
    """This names the copy in a result folder that the study was read from, if it was."""
    nuclide: str = ""
    """This is the header's nuclide, such as "Ga-68"."""
    described_tracer: str = ""
    """The header's descriptions name this tracer, such as "PSMA-1007"."""
    header_tracer: str | None = None
    """This is the header's name for the tracer, once the user has stated one. It is None until then."""

    def __post_init__(self) -> None:
        if self.suv.dtype != np.float32 or not self.suv.flags.c_contiguous or AxisOrder.of(self.grid) != AxisOrder():
            raise ValueError("the PET must be C-ordered float32 with upright axes, as Study.of makes it")

    @classmethod
    def of(cls, stored: Image, *, in_place: bool = False, **facts: Any) -> "Study":
        """Take SUV in any axis order. NaN, infinite and negative voxels count as zero.

        With `in_place`, the caller gives up its voxels, which spares a copy if they are laid out upright.
        """
        upright = stored.upright()
        suv = upright.values
        if not (in_place and suv.dtype == np.float32 and suv.flags.c_contiguous):
            suv = in_c_order(upright.values, np.float32)
        undefined = clear_below_zero(suv)
        study = cls(Image(suv, upright.grid), stored_order=AxisOrder.of(stored.grid), **facts)
        return study.noting(Notice.of("not_a_number", voxels=undefined)) if undefined else study

    def __repr__(self) -> str:
        return f"<Study {' '.join(filter(None, (self.date, self.tracer, 'on', repr(self.grid))))}>"

    @property
    def suv(self) -> np.ndarray:
        return self.pet.values

    @property
    def grid(self) -> Grid:
        return self.pet.grid

    @property
    def stored_grid(self) -> Grid:
        return self.stored_order.undo_grid(self.grid)

    @property
    def ct(self) -> Ct | None:
        """This is the study's CT, if it has one. It is looked for when it is first needed."""
        return self._ct_search[0]

    @property
    def ct_notices(self) -> tuple[Notice, ...]:
        return self._ct_search[1]

    @property
    def warnings(self) -> list[str]:
        """These are the notices, in words."""
        return worded(self.notices)

    @property
    def uptake_minutes(self) -> float | None:
        """The uptake time runs from the injection to the time that the scan was corrected to."""
        injected, scanned = (self.derivation.get(f"{moment}_time") for moment in ("injection", "reference"))
        if not injected or not scanned:
            return None
        return (datetime.fromisoformat(scanned) - datetime.fromisoformat(injected)).total_seconds() / 60

    @cached_property
    def radiotracer(self) -> Tracer:
        return Tracer.of(self.tracer, self.nuclide, self.described_tracer, is_stated=self.header_tracer is not None)

    @property
    def patient_name(self) -> str:
        """The name is as DICOM has it, such as "Doe^John". Like the next four, it is empty if it is unknown."""
        return self._attribute("PatientName")

    @property
    def birth_date(self) -> str:
        """The date of birth is written as 1950-01-31."""
        return iso_date(self._attribute("PatientBirthDate"))

    @property
    def time(self) -> str:
        """The series began at this time of day, written as 10:35:00."""
        digits = re.match(r"(\d\d):?(\d\d):?(\d\d)?", self._attribute("SeriesTime") or self._attribute("StudyTime"))
        return ":".join(digits.groups("00")) if digits else ""

    @property
    def accession_number(self) -> str:
        return self._attribute("AccessionNumber")

    @property
    def institution(self) -> str:
        return self._attribute("InstitutionName")

    def with_tracer(self, name: str | None) -> "Study":
        """State the tracer, by any of its names. An empty name goes back to the header's.

        A family alone, such as "PSMA", keeps the ligand that the header names.
        """
        in_header = self.tracer if self.header_tracer is None else self.header_tracer
        notices = tuple(notice for notice in self.notices if notice.code != "stated_nuclide_differs")
        if not name or (name := checked_tracer(name)) == EVERY_TRACER:
            return self._relabelled(tracer=in_header, header_tracer=None, notices=notices)
        stated = Tracer.of(name, is_stated=True)
        if self.nuclide and stated.nuclide not in ("", self.nuclide):
            notices += (Notice.of("stated_nuclide_differs", stated=stated, nuclide=self.nuclide),)
        if name.lower() == stated.family:
            name = in_header if Tracer.of(in_header, is_stated=True).family == stated.family else name.upper()
        return self._relabelled(tracer=name, header_tracer=in_header, notices=notices)

    def noting(self, *notices: Notice) -> "Study":
        return replace(self, notices=tuple(dict.fromkeys((*self.notices, *notices))))

    def _attribute(self, keyword: str) -> str:
        return self.dicom.attributes.get(keyword, "").strip() if self.dicom else ""

    def _relabelled(self, **facts: Any) -> "Study":
        """Change facts that have no bearing on the CT, so that one which has been read is not read again."""
        return replace(self, find_ct=(lambda: self._ct_search) if "_ct_search" in vars(self) else self.find_ct, **facts)

    @cached_property
    def _ct_search(self) -> tuple[Ct | None, tuple[Notice, ...]]:
        return self.find_ct() if self.find_ct else (None, ())
