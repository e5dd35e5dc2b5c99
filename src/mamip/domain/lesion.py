"""A lesion is an outline, together with what the model and the reader say of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from mamip.domain.measurements import Diameters, Measurements, Point
from mamip.domain.outline import DEFAULT_RULE, Basis, Outline, Threshold
from mamip.domain.place import BODY_REGIONS, NamedSide, Place, Site, Zone
from mamip.imaging.image import Image
from mamip.imaging.nearest import nearest_points
from mamip.imaging.region import Region

Status = Literal["proposed", "candidate", "first_read", "accepted", "rejected"]
"""Until a reader decides, a lesion is over the score threshold, under it, or only in the physician's first read."""
Decision = Literal["unreviewed", "accepted", "rejected"]
FoundBy = Literal["model", "reader", "first_read"]
Certainty = Literal["1", "2", "3A", "3B", "3C", "3D", "4", "5"]
"""These are the categories of PSMA-RADS 1.0."""
BENIGN: tuple[Certainty, ...] = ("1", "2")
_LEAST_PART_ML = 2.0
"""What an edit leaves of a zone counts as a part of the lesion from this volume on."""


class Part(NamedTuple):
    """A part holds the voxels of a lesion that lie in one site."""

    region: Region
    measurements: Measurements
    diameters: Diameters


def is_rated_equivocal(certainty: str | None) -> bool:
    """Tell whether a reader has given PSMA-RADS 3. For an equivocal focus, that is a decision to leave it so."""
    return (certainty or "").startswith("3")


@dataclass(frozen=True)
class Remarks:
    """This is what a reader says of a lesion. What is None is left to the model."""

    site: Site | None = None
    region: str | None = None
    side: NamedSide | None = None
    expression_score: int | None = None
    certainty: Certainty | None = None
    comment: str = ""
    merged_into: int | None = None
    """This names the lesion that took the voxels of one that no longer counts."""


@dataclass(frozen=True, eq=False)
class Lesion:
    """A lesion is one finding of a reading, with its voxels, its place in the body and its measurements.

    Example:
        >>> lesion = reading.lesions[0]
        >>> lesion.place.describe()
        'rib, left'
        >>> lesion.volume_ml, lesion.suv_max, lesion.diameters.long_axis_mm
    """

    id: int
    """This is its label in the mask. No edit changes it, and no other lesion of the reading ever takes it."""
    region: Region
    pet: Image
    score: float | None = None
    """The score runs from 0 to 1. It is None unless a model found the lesion."""
    status: Status = "proposed"
    origin: FoundBy = "model"
    proposed_place: Place = field(default_factory=Place)
    remarks: Remarks = field(default_factory=Remarks)
    in_first_read: bool | None = None
    added_at: Point | None = None
    """A reader pointed here to add it."""
    redrawn: bool = False
    """This is true if a reader drew or corrected its voxels."""
    key: str = ""
    """A report in which it was added knows it by this key."""
    threshold: Threshold | None = None
    """This threshold gave its voxels, if a volume rule or a reader chose one."""
    explicit_basis: Basis | None = None
    """This is None while the lesion's region is all that there is to know of its outline. See `basis`."""
    found_only_by: Literal["proposals", "second_reader"] | None = None
    """This names the one of two programs that found the lesion. It is None if both did, or only one read the scan."""
    equivocal: bool = False
    """This is true for a candidate that the reader is asked to look at."""

    def __post_init__(self) -> None:
        if not len(self.region):
            raise ValueError(f"lesion {self.id} has no voxels")

    def __repr__(self) -> str:
        return f"<Lesion {self.id}, {self.status}: {self.volume_ml:.2f} mL, SUVmax {self.suv_max:.1f}>"

    @property
    def counts(self) -> bool:
        """This is true if it is in the mask and the totals."""
        return self.status in ("proposed", "accepted") and self.remarks.certainty not in BENIGN

    @property
    def is_benign(self) -> bool:
        """This is true for a finding of PSMA-RADS 1 or 2, which is reported apart and counts nowhere."""
        return self.status in ("proposed", "accepted") and self.remarks.certainty in BENIGN

    @property
    def decision(self) -> Decision:
        return self.status if self.status in ("accepted", "rejected") else "unreviewed"

    @cached_property
    def basis(self) -> Basis:
        """The lesion's outline under each volume rule is made from this basis."""
        drawn = {DEFAULT_RULE: Outline(self.region)} if self.redrawn else {}
        return self.explicit_basis or Basis(self.region, Region.empty(self.region.grid), drawn)

    def changed(self, **changes: Any) -> "Lesion":
        """Give a copy with other fields, or itself if they are the same. What was measured of its voxels is kept."""
        differing = {name: value for name, value in changes.items() if value != getattr(self, name)}
        if not differing:
            return self
        copy = replace(self, **differing)
        if not differing.keys() & {"region", "pet", "threshold"}:
            vars(copy).update({name: vars(self)[name] for name in ("measurements", "diameters") if name in vars(self)})
        return copy

    def outlined(self, outline: Outline, basis: Basis, rule: str) -> "Lesion":
        """Give it the outline that it has under the rule of that name. It stays itself if nothing changes."""
        region, threshold, redrawn = outline.region, outline.threshold, rule in basis.drawn
        if (region, threshold, basis, redrawn) == (self.region, self.threshold, self.basis, self.redrawn):
            return self
        return self.changed(region=region, threshold=threshold, explicit_basis=basis, redrawn=redrawn)

    @cached_property
    def measurements(self) -> Measurements:
        return Measurements.of(self.region, self.pet)

    @cached_property
    def diameters(self) -> Diameters:
        return Diameters.of(self.region, self.pet, self.threshold.used_suv if self.threshold else None)

    @cached_property
    def place(self) -> Place:
        """This is the proposed place with the reader's corrections, and the zones that the outline still reaches."""
        place = self.proposed_place
        if place.zones:
            zones = _reached(place.zones, self.region)
            largest = replace(place, zones=zones).each_region[0]
            place = replace(largest, zones=zones if len(zones) > 1 else ())
        return place.corrected(self.remarks.site, self.remarks.region, self.remarks.side)

    @cached_property
    def parts(self) -> dict[Site | None, Part]:
        """These are its voxels by site. Only a confluent lesion has more than one part."""
        sites = [place.site for place in self.place.each_region]
        if len(set(sites)) == 1:
            return {self.site: Part(self.region, self.measurements, self.diameters)}
        of_voxels = np.array(sites)[_nearest_zones(self.place.zones, self.region)]
        regions = {site: Region(self.region.grid, self.region.flat[of_voxels == site]) for site in sites}
        return {site: Part(x, Measurements.of(x, self.pet), Diameters.of(x, self.pet)) for site, x in regions.items()}

    @property
    def site(self) -> Site | None:
        return self.place.site

    @property
    def comment(self) -> str:
        return self.remarks.comment

    @property
    def center_mm(self) -> Point:
        return self.measurements.center_mm

    @property
    def peak_mm(self) -> Point:
        return self.measurements.peak_mm

    @property
    def volume_ml(self) -> float:
        return self.region.volume_ml

    @property
    def suv_max(self) -> float:
        return self.measurements.suv_max

    @property
    def suv_mean(self) -> float:
        return self.measurements.suv_mean

    @property
    def suv_peak(self) -> float:
        return self.measurements.suv_peak

    @property
    def tla(self) -> float:
        return self.measurements.tla

    @property
    def touches_edge(self) -> bool:
        return self.measurements.touches_edge

    def row(self) -> dict[str, Any]:
        """Give its facts as a flat dict. `Reading.row` adds what depends on the rest of the reading."""
        figures = dict(vars(self.measurements))
        center = {f"{axis}_mm": mm for axis, mm in figures.pop("center_mm")._asdict().items()}
        del figures["peak_mm"]
        said = ("origin", "decision", "site", "comment", "in_first_read", "found_only_by")
        facts = {name: getattr(self, name) for name in said}
        place = {name: getattr(self.place, name) for name in ("region", "side", "structure")}
        place |= {"place_uncertain": self.place.uncertain, "certainty": self.remarks.certainty}
        return {"id": self.id, "score": self.score, **center, **figures, **facts, **place, **vars(self.diameters)}


def _nearest_zones(zones: tuple[Zone, ...], region: Region) -> np.ndarray:
    """Give the index of each voxel's zone."""
    points_mm = np.concatenate([zone.points_mm for zone in zones]).astype(float)
    zone_of_point = np.repeat(np.arange(len(zones)), [len(zone.points_mm) for zone in zones])
    return zone_of_point[nearest_points(region.grid.to_world(region.voxels), points_mm)]


def _reached(zones: tuple[Zone, ...], region: Region) -> tuple[Zone, ...]:
    """Give the zones that hold a part of the region. The largest zone of the largest site comes first."""
    volumes_ml = np.bincount(_nearest_zones(zones, region), minlength=len(zones)) * region.grid.voxel_ml
    sites = np.array([BODY_REGIONS[zone.region].site for zone in zones])
    ranked = sorted(range(len(zones)), key=lambda n: (-volumes_ml[sites == sites[n]].sum(), -volumes_ml[n]))
    return tuple(zones[n] for n in ranked if n == ranked[0] or volumes_ml[n] >= _LEAST_PART_ML)
