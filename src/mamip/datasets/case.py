"""A case is one labelled scan of a cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from mamip.domain.anatomy import Anatomy
from mamip.domain.place import Place, Site, side_at
from mamip.domain.study import Ct, Study
from mamip.imaging.image import Image
from mamip.imaging.region import Region, regions_of
from mamip.io.layouts import Part


@dataclass(frozen=True, eq=False)
class LabelledStudy:
    """A labelled study is a scan together with its reference segmentation."""

    study: Study
    labels: Image
    """The label map lies on the PET's grid, and numbers the lesions from 1."""
    sites: dict[int, Site] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """The notes say what was skipped or changed while the mask was read."""
    body_regions: dict[int, str] = field(default_factory=dict)
    """This gives the body region of each lesion, where it is known."""
    anatomy: Anatomy | None = None
    """Only a simulated scan has a known anatomy. That of a phantom has no positions in the reference body."""
    simulated_ct: Ct | None = None
    """The simulated CT is kept apart from the study, so that a method sees it only when it is meant to."""

    @property
    def pet(self) -> Image:
        return self.study.pet

    @cached_property
    def regions(self) -> dict[int, Region]:
        return regions_of(self.labels)

    def place(self, number: int) -> Place:
        """Return a lesion's site, region and side, as far as they are known."""
        side = None
        if self.anatomy and self.anatomy.position:
            side = side_at(self.anatomy.in_reference_body(self.regions[number].center_mm[None])[0, 0])
        return Place(self.sites.get(number), self.body_regions.get(number), side)

    def without_air(self) -> "LabelledStudy":
        """Crop the PET and its labels to the body, which is the part that a detector on the MIPs sees."""
        pet = self.pet.without_air
        return replace(self, study=replace(self.study, pet=pet), labels=self.labels.resample(pet.grid, "nearest"))

    @property
    def warnings(self) -> tuple[str, ...]:
        """List everything that was skipped or changed while the scan and its mask were read."""
        return (*self.study.warnings, *self.notes)


@dataclass(frozen=True)
class Case:
    """A case names a labelled scan and knows how to load it, but holds no voxels."""

    name: str
    patient: str
    load: Callable[[], LabelledStudy]
    fingerprint: str
    """The fingerprint changes when the files do, and is the key of the caches."""
    part: Part | None = None
    """This is the part of the split to which the cohort assigns the case, if it does."""
    tracer: str = ""
    aliases: tuple[str, ...] = ()
    """A prediction for the case may go by one of these names too, such as that of the folder which `detect` writes."""
    fold: int | None = None
    """This is the fold that holds the case out, if the cohort comes with folds."""
    public_patient: str = ""
    """This is the patient's name in the public PSMA cohort, if the scan is known to come from there."""
