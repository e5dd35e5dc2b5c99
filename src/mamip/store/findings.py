"""What mamip says about one scan: the content of findings.json."""

from itertools import combinations
from math import dist
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from mamip.domain.study import Site
from mamip.models.card import Lift
from mamip.plumbing.errors import Misuse

RESEARCH_USE = "For research use only. Not a medical device."


class Point(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    left: float
    posterior: float
    superior: float

    def as_tuple(self) -> tuple[float, float, float]:
        return self.left, self.posterior, self.superior


class Lesion(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: int
    score: float | None
    """None for a lesion that a reader added."""
    center_mm: Point
    peak_mm: Point
    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    tla: float
    touches_edge: bool
    origin: Literal["model", "reader", "first_read"] = "model"
    decision: Literal["unreviewed", "accepted", "rejected"] = "unreviewed"
    site: Site | None = None
    comment: str = ""
    in_first_read: bool | None = None


class Totals(BaseModel):
    lesion_count: int
    volume_ml: float
    tla: float
    suv_max: float | None
    suv_mean: float | None
    dmax_mm: float | None

    @classmethod
    def of(cls, lesions: list[Lesion]) -> Self:
        volume, tla = sum(lesion.volume_ml for lesion in lesions), sum(lesion.tla for lesion in lesions)
        centers = [lesion.center_mm.as_tuple() for lesion in lesions]
        return cls(
            lesion_count=len(lesions),
            volume_ml=volume,
            tla=tla,
            suv_max=max((lesion.suv_max for lesion in lesions), default=None),
            suv_mean=tla / volume if lesions else None,
            dmax_mm=max((dist(*pair) for pair in combinations(centers, 2)), default=0.0 if lesions else None),
        )


class Recipe(BaseModel):
    """How a scan is read. What is None comes from the model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    views: int | None = Field(default=None, ge=2, le=360)
    lift: Lift = "depth"
    iterations: int | None = Field(default=None, ge=1, le=100)
    subsets: int | None = Field(default=None, ge=1, le=180)
    outline: Literal["threshold", "medsam"] = "threshold"
    medsam: str | None = None
    """A hub name, a folder, a checkpoint or a fine-tuned model folder."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    outline_fraction: float | None = Field(default=None, gt=0, lt=1)

    @classmethod
    def named(cls, name: Literal["fast", "paper"], **choices: Any) -> Self:
        """One of the two recipes, with the choices that are not None in place of its own."""
        own: dict[str, Any] = {"views": 36, "lift": "osem", "outline": "medsam"} if name == "paper" else {}
        return cls(**(own | {key: value for key, value in choices.items() if value is not None}))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.iterations or self.subsets) and self.lift != "osem":
            raise Misuse("--iterations and --subsets belong to --lift osem.")
        if self.medsam and self.outline != "medsam":
            raise Misuse("--medsam belongs to --outline medsam.")
        return self


class ModelInfo(BaseModel):
    name: str
    architecture: str
    digest: str
    trained_on: str
    simulated_only: bool
    patients: list[str] = []
    """Hashes of the patients it was trained and tuned on, by which `evaluate` warns of a leak."""

    def describe(self) -> str:
        caveat = " It has not been validated on patients." if self.simulated_only else ""
        return f"Model {self.name}, trained on {self.trained_on}.{caveat} {RESEARCH_USE}"


class Source(BaseModel):
    path: str = ""
    member: str = ""
    """The volume file's name inside a zip."""
    series_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    date: str = ""
    tracer: str = ""
    voxels: str = ""
    """A hash of the SUV and its grid, which ties decisions to this scan."""
    read_options: dict[str, Any] = {}


class Findings(BaseModel):
    format: Literal[1] = 1
    mamip_version: str
    run: str
    """A hash of the voxels, the model and the settings."""
    job: str = ""
    """A hash of the input files and of every option, by which a rerun knows that it may skip the scan."""
    source: Source
    model: ModelInfo
    settings: Recipe
    suv: dict[str, Any]
    warnings: list[str]
    unlike_training_data: bool
    reviewed: bool = False
    totals: Totals
    lesions: list[Lesion]
    candidates: list[Lesion] = []
    """Just under the score threshold. They are in neither the mask nor the totals."""
    rejected: list[Lesion] = []
    first_read_only: list[Lesion] | None = None
    """With a first read: the physician's lesions that mamip did not find."""
