"""A lesion: an outline, and what the model and the reader say of it."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from mamip.domain.measurements import Measurements, Point
from mamip.imaging.image import Image
from mamip.imaging.region import Region

Site = Literal["local", "regional_node", "distant_node", "bone", "visceral"]
SITES: tuple[Site, ...] = get_args(Site)
Status = Literal["proposed", "candidate", "first_read", "accepted", "rejected"]
"""Until a reader decides: over the score threshold, just under it, or in the physician's first read alone."""
Decision = Literal["unreviewed", "accepted", "rejected"]
FoundBy = Literal["model", "reader", "first_read"]


@dataclass(frozen=True, eq=False)
class Lesion:
    id: int
    """Its label in the mask. No edit changes it, and no other lesion of the reading ever takes it."""
    region: Region
    pet: Image
    score: float | None = None
    """None unless a model found it."""
    status: Status = "proposed"
    origin: FoundBy = "model"
    site: Site | None = None
    comment: str = ""
    in_first_read: bool | None = None
    added_at: Point | None = None
    """Where a reader pointed, to add it."""
    redrawn: bool = False
    """Whether a reader drew or corrected its voxels."""

    def __post_init__(self) -> None:
        if not len(self.region):
            raise ValueError(f"lesion {self.id} has no voxels")

    def __repr__(self) -> str:
        return f"<Lesion {self.id}, {self.status}: {self.volume_ml:.2f} mL, SUVmax {self.suv_max:.1f}>"

    @property
    def counts(self) -> bool:
        """Whether it is in the mask and the totals."""
        return self.status in ("proposed", "accepted")

    @property
    def decision(self) -> Decision:
        return self.status if self.status in ("accepted", "rejected") else "unreviewed"

    @cached_property
    def measurements(self) -> Measurements:
        return Measurements.of(self.region, self.pet)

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
        """Flat, with the columns of lesions.csv."""
        figures = asdict(self.measurements)
        center = {f"{axis}_mm": mm for axis, mm in figures.pop("center_mm")._asdict().items()}
        del figures["peak_mm"]
        remarks = {name: getattr(self, name) for name in ("origin", "decision", "site", "comment", "in_first_read")}
        return {"id": self.id, "score": self.score, **center, **figures, **remarks}
