"""Defines the stored point, lesion, notice and reference sphere, which findings and decisions share."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

from mamip.domain.lesion import Certainty, Decision, FoundBy, Lesion, Remarks, Status
from mamip.domain.measurements import Point
from mamip.domain.outline import Basis, Threshold
from mamip.domain.place import BODY_REGIONS, NamedSide, Place, Side, Site
from mamip.domain.reading import TABLE_COLUMNS, Reading
from mamip.domain.reference import Sphere
from mamip.domain.study import Study
from mamip.imaging.region import Region
from mamip.notices import Notice


class StoredPoint(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    left: float
    posterior: float
    superior: float

    @classmethod
    def of(cls, point: Point) -> Self:
        return cls(**point._asdict())

    def point(self) -> Point:
        return Point(self.left, self.posterior, self.superior)


class Chosen(BaseModel):
    """This is what a reader says of a lesion."""

    model_config = ConfigDict(extra="forbid")

    site: Site | None = None
    region: str | None = None
    side: NamedSide | None = None
    expression_score: int | None = Field(default=None, ge=0, le=3)
    certainty: Certainty | None = None
    comment: str = ""
    merged_into: int | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        Place(self.site or (BODY_REGIONS[self.region].site if self.region in BODY_REGIONS else None), self.region)
        return self

    def remarks(self) -> Remarks:
        return Remarks(**self.model_dump(include=set(Chosen.model_fields)))


_NAMED = ("site", "region", "side", "expression_score")
_ONLY_IF_SET = (
    *("added_at", "redrawn", "key", "merged_into", "proposed_place", "structure"),
    *("threshold_suv", "asked_threshold_suv", "found_only_by"),
)


class StoredLesion(BaseModel):
    """Its figures are written for other programs. mamip measures its outline again."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: int
    score: float | None
    center_mm: StoredPoint
    peak_mm: StoredPoint
    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    tla: float
    long_axis_mm: float | None = None
    short_axis_mm: float | None = None
    height_mm: float | None = None
    touches_edge: bool
    origin: FoundBy = "model"
    decision: Decision = "unreviewed"
    site: Site | None = None
    region: str | None = None
    side: Side | None = None
    structure: str = ""
    place_uncertain: bool = False
    expression_score: int | None = None
    named_by: dict[str, Literal["model", "reader"]] = {}
    """This says who named its site, region, side and expression score."""
    proposed_place: Place | None = None
    """This is given where a reader has corrected the place, or where the lesion lies in several regions."""
    certainty: Certainty | None = None
    comment: str = ""
    in_first_read: bool | None = None
    added_at: StoredPoint | None = None
    redrawn: bool = False
    key: str = ""
    merged_into: int | None = None
    threshold_suv: float | None = None
    asked_threshold_suv: float | None = None
    equivocal: bool = False
    found_only_by: Literal["proposals", "second_reader"] | None = None

    @classmethod
    def of(cls, lesion: Lesion, reading: Reading) -> Self:
        row, said = reading.row(lesion), vars(lesion.remarks)
        points = {"center_mm": lesion.center_mm, "peak_mm": lesion.peak_mm, "added_at": lesion.added_at}
        named_by = {name: "model" for name in _NAMED if row[name] is not None}
        named_by |= {name: "reader" for name in named_by if said[name] is not None}
        named_by |= {"side": "reader"} if lesion.remarks.side == "unknown" else {}
        proposed = lesion.proposed_place
        is_more_than_shown = proposed.zones or proposed.outside_sites or any(said[name] for name in _NAMED[:3])
        more: dict[str, Any] = {
            **{name: StoredPoint.of(at) for name, at in points.items() if at},
            "named_by": named_by | ({"site": "reader"} if lesion.remarks.region else {}),
            "proposed_place": proposed if is_more_than_shown else None,
            "redrawn": lesion.redrawn,
            "equivocal": lesion.equivocal,
            "key": lesion.key,
            "merged_into": lesion.remarks.merged_into,
        }
        if lesion.threshold:
            more["asked_threshold_suv"], more["threshold_suv"] = lesion.threshold
        return cls.model_validate(row | more)

    @property
    def place(self) -> Place:
        return Place(self.site, self.region, self.side, self.structure, self.place_uncertain)

    def row(self) -> dict[str, Any]:
        center = {f"{axis}_mm": mm for axis, mm in self.center_mm}
        cells = {name: value for name, value in self if name in TABLE_COLUMNS}
        return cells | center | {"site_named_by": self.named_by.get("site")}

    def remarks(self) -> Remarks:
        named = {name: getattr(self, name) for name in _NAMED if self.named_by.get(name) != "model"}
        if self.named_by.get("side") == "reader":
            named["side"] = self.side or "unknown"
        return Remarks(**named, certainty=self.certainty, comment=self.comment, merged_into=self.merged_into)

    def lesion(self, region: Region, basis: Basis | None, study: Study, status: Status) -> Lesion:
        used_suv = self.threshold_suv
        return Lesion(
            self.id,
            region,
            study.pet,
            self.score,
            status,
            proposed_place=self.proposed_place or (self.place if self.named_by.get("site") == "model" else Place()),
            remarks=self.remarks(),
            added_at=self.added_at.point() if self.added_at else None,
            threshold=None if used_suv is None else Threshold(self.asked_threshold_suv or used_suv, used_suv),
            explicit_basis=basis,
            **self.model_dump(include={"origin", "in_first_read", "redrawn", "key", "found_only_by", "equivocal"}),
        )

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key not in _ONLY_IF_SET}


class StoredNotice(BaseModel):
    code: str
    fields: dict[str, Any] = {}
    of_scan: bool = False
    """This is true if it arose in loading the scan, and so goes when the scan is loaded anew."""

    @classmethod
    def of(cls, notice: Notice, of_scan: bool) -> Self:
        return cls(code=notice.code, fields=dict(notice.fields), of_scan=of_scan)

    @model_validator(mode="after")
    def _known(self) -> Self:
        self.notice()
        return self

    def notice(self) -> Notice:
        return Notice.of(self.code, **self.fields)


class StoredSphere(BaseModel):
    center_mm: StoredPoint
    diameter_mm: float = Field(gt=0, le=100)
    placed_by: Literal["model", "reader"] = "reader"

    def sphere(self) -> Sphere:
        return Sphere(self.center_mm.point(), self.diameter_mm, self.placed_by)


class StoredReference(StoredSphere):
    suv_mean: float
    suv_sd: float

    @classmethod
    def of(cls, sphere: Sphere, uptake: tuple[float, float]) -> Self:
        figures = {"center_mm": StoredPoint.of(sphere.center_mm), "suv_mean": uptake[0], "suv_sd": uptake[1]}
        return cls.model_validate(vars(sphere) | figures)
