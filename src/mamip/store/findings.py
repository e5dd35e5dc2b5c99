"""findings.json: its schema, and the way from a reading to it and back."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_serializer

from mamip.domain.lesion import Decision, FoundBy, Lesion, Site, Status
from mamip.domain.measurements import Point, Totals
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.recipe import Recipe
from mamip.domain.study import Origin, Study
from mamip.imaging.region import Region
from mamip.plumbing.errors import Refusal, first_problem
from mamip.version import __version__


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
    touches_edge: bool
    origin: FoundBy = "model"
    decision: Decision = "unreviewed"
    site: Site | None = None
    comment: str = ""
    in_first_read: bool | None = None
    added_at: StoredPoint | None = None
    redrawn: bool = False

    @classmethod
    def of(cls, lesion: Lesion) -> Self:
        points = {"center_mm": lesion.center_mm, "peak_mm": lesion.peak_mm, "added_at": lesion.added_at}
        stored = {name: StoredPoint.of(at) for name, at in points.items() if at}
        return cls.model_validate(lesion.row() | stored | {"redrawn": lesion.redrawn})

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key not in ("added_at", "redrawn")}


class StoredModel(BaseModel):
    name: str
    architecture: str
    digest: str
    trained_on: str
    simulated_only: bool
    patients: list[str] = []

    def info(self) -> ModelInfo:
        return ModelInfo(**self.model_dump(exclude={"patients"}), patients=tuple(self.patients))


class Source(BaseModel):
    path: str = ""
    member: str = ""
    series_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    date: str = ""
    tracer: str = ""
    voxels: str = ""
    """A hash of the SUV and its grid, which ties decisions to this scan."""
    read_options: dict[str, Any] = {}

    @classmethod
    def of(cls, study: Study) -> Self:
        facts = {"patient_id": study.patient_id, "date": study.date, "tracer": study.tracer}
        return cls.model_validate(vars(study.origin) | facts | {"voxels": study.pet.digest})

    def origin(self) -> Origin:
        return Origin(self.path, self.member, self.series_uid, self.study_uid, self.read_options)


class StoredTotals(BaseModel):
    lesion_count: int
    volume_ml: float
    tla: float
    suv_max: float | None
    suv_mean: float | None
    dmax_mm: float | None


class Edition(BaseModel):
    """Which version of a series' DICOM result the folder holds."""

    content: str = ""
    """A hash of what the objects say. While it stays the same, so do their UIDs."""
    made: datetime | None = None
    supersedes: list[dict[str, str]] = []
    """The UIDs of each earlier version."""


class Findings(BaseModel):
    format: Literal[1] = 1
    mamip_version: str
    run: str
    job: str = ""
    """A hash of the input files and of every option, by which a rerun knows that it may skip the scan."""
    source: Source
    model: StoredModel
    settings: dict[str, Any]
    suv: dict[str, Any]
    warnings: list[str]
    unlike_training_data: bool
    reviewed: bool = False
    revision: int | None = None
    """Version 0.1.0 did not count its reviews, and called a scan reviewed after any."""
    totals: StoredTotals
    lesions: list[StoredLesion]
    candidates: list[StoredLesion] = []
    rejected: list[StoredLesion] = []
    first_read_only: list[StoredLesion] | None = None
    dicom: Edition | None = None

    @classmethod
    def of(cls, reading: Reading, job: str = "", dicom: Edition | None = None) -> Self:
        def group(*statuses: Status) -> list[StoredLesion]:
            return list(map(StoredLesion.of, reading.with_status(*statuses)))

        return cls(
            mamip_version=__version__,
            run=reading.run,
            job=job,
            source=Source.of(reading.study),
            model=StoredModel(**asdict(reading.model)),
            settings=reading.recipe.model_dump(),
            suv=dict(reading.study.derivation),
            warnings=reading.warnings,
            unlike_training_data=reading.unlike_training_data,
            reviewed=reading.reviewed,
            revision=reading.revision,
            totals=StoredTotals(**asdict(reading.totals)),
            lesions=group("proposed", "accepted"),
            candidates=group("candidate"),
            rejected=group("rejected"),
            first_read_only=group("first_read") if reading.has_first_read else None,
            dicom=dicom,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise Refusal(f"{path} is damaged or from a later mamip: {first_problem(error)}.") from None

    def text(self) -> str:
        return self.model_dump_json(indent=2)

    @property
    def reviews(self) -> int:
        return int(self.reviewed) if self.revision is None else self.revision

    @property
    def undecided(self) -> int:
        return sum(status in ("proposed", "first_read") for _, status in self.with_statuses())

    @property
    def is_complete_review(self) -> bool:
        return self.reviewed and not self.undecided

    @property
    def has_readers_work(self) -> bool:
        marked = (x.decision != "unreviewed" or x.site or x.comment for x, _ in self.with_statuses())
        return self.is_complete_review or any(marked)

    def summary(self) -> str:
        return Totals(**self.totals.model_dump()).describe()

    def with_statuses(self) -> Iterator[tuple[StoredLesion, Status]]:
        groups: dict[Status, list[StoredLesion]] = {
            "proposed": self.lesions,
            "rejected": self.rejected,
            "candidate": self.candidates,
            "first_read": self.first_read_only or [],
        }
        for undecided, lesions in groups.items():
            for lesion in lesions:
                yield lesion, undecided if lesion.decision == "unreviewed" else lesion.decision

    def reading(self, study: Study, regions: dict[int, Region]) -> Reading:
        lesions = tuple(
            Lesion(
                own.id,
                regions[own.id],
                study.pet,
                own.score,
                status,
                **own.model_dump(include={"origin", "site", "comment", "in_first_read", "redrawn"}),
                added_at=own.added_at.point() if own.added_at else None,
            )
            for own, status in self.with_statuses()
        )
        return Reading(
            study,
            lesions,
            self.model.info(),
            Recipe(**self.settings),
            self.run,
            tuple(self.warnings),
            self.unlike_training_data,
            has_first_read=self.first_read_only is not None,
            revision=self.reviews,
        )
