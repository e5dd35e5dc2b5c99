"""Defines findings.json, and converts a reading to it and back."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from mamip.domain.anatomy import ORGAN_LABELS
from mamip.domain.lesion import Remarks, Status, is_rated_equivocal
from mamip.domain.measurements import Totals
from mamip.domain.outline import Basis
from mamip.domain.place import Site
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.recipe import Recipe
from mamip.domain.reference import ReferenceOrgan, Sphere
from mamip.domain.sign_off import SignOff
from mamip.domain.stage import Letter
from mamip.domain.study import Origin, Study
from mamip.domain.therapy import Therapy
from mamip.domain.tracers import Tracer
from mamip.imaging.region import Region
from mamip.plumbing.errors import Refusal, first_problem
from mamip.store.migrations import FINDINGS_FORMAT, upgraded_findings
from mamip.store.stored_parts import StoredLesion, StoredNotice, StoredReference
from mamip.version import __version__

STUDY_FACTS = ("patient_id", "date", "tracer", "nuclide", "described_tracer", "header_tracer")
"""A source and a study share these fields."""
_DERIVED_NOTICES = ("under_threshold", "threshold_raised", "only_proposed", "only_second_reader")
"""A reading works these out from its lesions."""


class StoredModel(BaseModel):
    name: str
    architecture: str
    digest: str
    trained_on: str
    simulated_only: bool
    patients: list[str] = []
    validated_on: str = ""

    def info(self) -> ModelInfo:
        return ModelInfo(**self.model_dump(exclude={"patients"}), patients=tuple(self.patients))


class Source(BaseModel):
    path: str = ""
    member: str = ""
    series_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    date: str = ""
    time: str = ""
    birth_date: str = ""
    patient_name: str = ""
    accession_number: str = ""
    tracer: str = ""
    nuclide: str = ""
    described_tracer: str = ""
    header_tracer: str | None = None
    """This is the header's name for the tracer, where `tracer` was stated by the user."""
    voxels: str = ""
    """This is a hash of the SUV and its grid, which ties decisions to this scan."""
    read_options: dict[str, Any] = {}
    ct: str = ""
    within: str = ""

    @classmethod
    def of(cls, study: Study) -> Self:
        facts = {
            name: getattr(study, name)
            for name in (*STUDY_FACTS, "time", "birth_date", "patient_name", "accession_number")
        }
        return cls.model_validate(vars(study.origin) | facts | {"voxels": study.pet.digest})

    @property
    def radiotracer(self) -> Tracer:
        return Tracer.of(self.tracer, self.nuclide, self.described_tracer, is_stated=self.header_tracer is not None)

    def origin(self) -> Origin:
        return Origin(self.path, self.member, self.series_uid, self.study_uid, self.read_options, self.ct, self.within)


class StoredTotals(BaseModel):
    lesion_count: int
    volume_ml: float
    tla: float
    suv_max: float | None
    suv_mean: float | None
    dmax_mm: float | None


class Edition(BaseModel):
    """An edition says which version of a series' DICOM result the folder holds."""

    content: str = ""
    """This is a hash of what the objects say. While it stays the same, so do their UIDs."""
    made: datetime | None = None
    supersedes: list[dict[str, str]] = []
    """These are the UIDs of each earlier version."""


class Findings(BaseModel):
    format: Literal[1, 2, 3]
    mamip_version: str
    run: str
    job: str = ""
    """This is a hash of the input files and of every option, by which a rerun knows that it may skip the scan."""
    source: Source
    proposals_file: str = ""
    model: StoredModel
    settings: dict[str, Any]
    suv: dict[str, Any]
    warnings: list[str]
    notices: list[StoredNotice]
    unlike_training_data: bool
    reviewed: bool = False
    revision: int
    """This counts how many times a reader has saved it."""
    saved_through: int = 0
    """This numbers the last entry of the journal that it holds. Later ones are edits that are not saved."""
    written_on: date | None = None
    last_id: int = 0
    volume_rule: str = ""
    mitnm: str = ""
    totals: StoredTotals
    totals_by_site: dict[Site, StoredTotals] = {}
    reference: dict[ReferenceOrgan, StoredReference | None] = {}
    reference_missing: dict[ReferenceOrgan, str] = {}
    """This says why each reference that is null has no sphere."""
    therapy: Therapy | None = None
    letter: Letter = Letter()
    covered_mm: tuple[float, float] | None = None
    organ_labels: dict[str, int] = {}
    lesions: list[StoredLesion]
    benign: list[StoredLesion] = []
    candidates: list[StoredLesion] = []
    rejected: list[StoredLesion] = []
    first_read_only: list[StoredLesion] | None = None
    dicom: Edition | None = None
    sign_off: SignOff = SignOff()

    @classmethod
    def of(cls, reading: Reading, job: str = "", dicom: Edition | None = None, saved_through: int = 0) -> Self:
        def group(*statuses: Status) -> list[StoredLesion]:
            return [StoredLesion.of(lesion, reading) for lesion in reading.with_status(*statuses)]

        return cls(
            format=FINDINGS_FORMAT,
            mamip_version=__version__,
            run=reading.run,
            job=job,
            source=Source.of(reading.study),
            proposals_file=reading.proposals_file,
            model=StoredModel(**asdict(reading.model)),
            settings=reading.recipe.model_dump(),
            suv=dict(reading.study.derivation),
            warnings=reading.warnings,
            notices=[StoredNotice.of(notice, notice in reading.study.notices) for notice in reading.notices],
            unlike_training_data=reading.unlike_training_data,
            reviewed=reading.reviewed,
            revision=reading.revision,
            saved_through=saved_through,
            written_on=reading.written_on,
            last_id=reading.last_id,
            volume_rule=reading.volume_rule,
            mitnm=reading.mitnm,
            totals=StoredTotals(**asdict(reading.totals)),
            totals_by_site={site: StoredTotals(**asdict(totals)) for site, totals in reading.totals_by_site.items()},
            reference={
                name: StoredReference.of(sphere, reading.reference_suv[name]) if isinstance(sphere, Sphere) else None
                for name, sphere in reading.references.items()
            },
            reference_missing={name: reason for name, reason in reading.references.items() if isinstance(reason, str)},
            therapy=reading.therapy,
            letter=reading.letter,
            covered_mm=reading.covered_mm,
            organ_labels=ORGAN_LABELS if reading.anatomy else {},
            lesions=[StoredLesion.of(lesion, reading) for lesion in reading.lesions],
            benign=[StoredLesion.of(lesion, reading) for lesion in reading.benign],
            candidates=group("candidate"),
            rejected=group("rejected"),
            first_read_only=group("first_read") if reading.has_first_read else None,
            dicom=dicom,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(upgraded_findings(json.loads(path.read_bytes())))
        except (ValueError, AttributeError, TypeError) as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else error
            raise Refusal(f"{path} is damaged or from a later mamip: {problem}.") from None

    def text(self) -> str:
        return self.model_dump_json(indent=2)

    @property
    def undecided(self) -> int:
        return sum(status in ("proposed", "first_read") for _, status in self.with_statuses()) + len(self._unrated)

    @property
    def open_findings(self) -> int:
        """This counts what is undecided, but for the model's equivocal foci, as `Reading.open_findings` does."""
        return self.undecided - sum(not focus.found_only_by for focus in self._unrated)

    @property
    def _unrated(self) -> list[StoredLesion]:
        return [focus for focus in self.candidates if focus.equivocal and not is_rated_equivocal(focus.certainty)]

    @property
    def equivocal(self) -> int:
        return sum(candidate.equivocal for candidate in self.candidates)

    @property
    def is_complete_review(self) -> bool:
        return self.reviewed and not self.open_findings

    @property
    def is_sample(self) -> bool:
        """Say whether it is the simulated scan that the worklist offers to try, which is nobody's patient."""
        return any(notice.code == "simulated_sample" for notice in self.notices)

    @property
    def has_readers_work(self) -> bool:
        marked = (x.decision != "unreviewed" or x.remarks() != Remarks() for x, _ in self.with_statuses())
        moved = (sphere and sphere.placed_by == "reader" for sphere in self.reference.values())
        is_edited = self.revision > 0 and self.saved_through > 0
        return is_edited or self.is_complete_review or any(marked) or any(moved) or self.letter != Letter()

    def summary(self) -> str:
        return Totals(**self.totals.model_dump()).describe(self.equivocal)

    def with_statuses(self) -> Iterator[tuple[StoredLesion, Status]]:
        groups: dict[Status, list[StoredLesion]] = {
            "proposed": self.lesions + self.benign,
            "rejected": self.rejected,
            "candidate": self.candidates,
            "first_read": self.first_read_only or [],
        }
        for undecided, lesions in groups.items():
            for lesion in lesions:
                yield lesion, undecided if lesion.decision == "unreviewed" else lesion.decision

    def reading(self, study: Study, regions: Mapping[int, Region], bases: Mapping[int, Basis]) -> Reading:
        lesions = tuple(x.lesion(regions[x.id], bases.get(x.id), study, status) for x, status in self.with_statuses())
        return Reading(
            study,
            lesions,
            self.model.info(),
            Recipe(**self.settings),
            self.run,
            tuple(x.notice() for x in self.notices if not x.of_scan and x.code not in _DERIVED_NOTICES),
            self.unlike_training_data,
            has_first_read=self.first_read_only is not None,
            revision=self.revision,
            last_id=self.last_id,
            written_on=self.written_on,
            proposals_file=self.proposals_file,
            references={
                name: sphere.sphere() if sphere else self.reference_missing.get(name, "")
                for name, sphere in self.reference.items()
            },
            covered_mm=self.covered_mm,
            letter=self.letter,
        )
