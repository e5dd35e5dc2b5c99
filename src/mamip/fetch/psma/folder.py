"""The fetched cohort's folder has autoPET's layout, and a record of each study by which a later run resumes."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from mamip.datasets.public import fixed_part, public_patient
from mamip.fetch.psma.catalogue import ListedStudy
from mamip.fetch.psma.conversion import Converted
from mamip.fetch.psma.uptake_times import TABLE
from mamip.io.csv_files import write_csv
from mamip.io.nifti import write_nifti
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.plumbing.progress import say

STUDIES = "studies.csv"
DOI = "https://doi.org/10.7937/r7ep-3x37"
CREDIT = "PSMA-PET-CT-Lesions, by Jeblick et al., LMU Munich"
_WORK = ".fetch"
_COLUMNS = (
    *("case", "patient", "part", "status", "scanner", "nuclide", "lesion_ml"),
    *("uptake_minutes", "owners_uptake_minutes", "owners_suv_ratio", "notes"),
)


class Record(BaseModel):
    """A record says what became of one study. It is written after the study's files."""

    format: Literal[1] = 1
    case: str
    scanner: str
    failure: str = ""
    sources: list[str] = []
    """The study was made from the series at these addresses."""
    checksums: dict[str, str] = {}
    """This holds the SHA-256 of each file, by its path in the cohort."""
    nuclide: str = ""
    lesion_ml: float | None = None
    uptake_minutes: float | None = None
    half_life_s: float | None = None
    notes: list[str] = []

    def owners_suv_ratio(self, owners_uptake_s: float | None) -> float | None:
        """Give the SUV by the owners' uptake time over the SUV by the headers', where both are known."""
        if not (owners_uptake_s and self.half_life_s) or self.uptake_minutes is None:
            return None
        return math.exp2((owners_uptake_s - 60 * self.uptake_minutes) / self.half_life_s)

    def row(self, owners_uptake_s: float | None) -> dict[str, Any]:
        patient = public_patient(self.case)
        return self.model_dump() | {
            "patient": patient,
            "part": fixed_part(patient),
            "status": "ready" if self.checksums else "left out",
            "owners_uptake_minutes": owners_uptake_s and owners_uptake_s / 60,
            "owners_suv_ratio": self.owners_suv_ratio(owners_uptake_s),
            "notes": " ".join(filter(None, (self.failure, *self.notes))),
        }


@dataclass(frozen=True)
class CohortFolder:
    """A cohort folder stores the converted studies, and knows which of them are complete."""

    path: Path

    def refuse_another(self) -> None:
        """Refuse a folder that holds anything but an earlier fetch."""
        if self.path.is_file():
            raise Refusal(f"{self.path} is a file. Give a folder.")
        others = (entry for entry in self.path.glob("[!.]*") if entry.name != TABLE)
        if not (self.path / _WORK).exists() and any(others):
            raise Refusal(f"{self.path} is not empty, and `mamip fetch psma` did not write it. Choose another folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        (self.path / _WORK).mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _WORK / "lock").acquire(timeout=0)
        except Timeout:
            raise Refusal(f"another run is fetching into {self.path}. Wait for it to end.") from None
        with lock:
            for unfinished in self.path.glob("*/.partial-*"):
                unfinished.unlink()
            yield

    def downloads(self, study: ListedStudy) -> Path:
        """Give the folder that holds a study's DICOM until it has been converted."""
        return self.path / _WORK / "dicom" / study.name

    def has(self, study: ListedStudy, ct: bool) -> bool:
        """Tell whether an earlier run converted these very series, and its files are as it wrote them."""
        record = self.record(study.name)
        if not record or not {series.url for series in study.series(ct).values()} <= set(record.sources):
            return False
        return all(_checksum(self.path / name) == checksum for name, checksum in record.checksums.items())

    def has_failed(self, study: ListedStudy) -> bool:
        return bool((record := self.record(study.name)) and record.failure)

    def record(self, case: str) -> Record | None:
        with suppress(FileNotFoundError, ValidationError):
            return Record.model_validate_json(self._record_path(case).read_bytes())
        return None

    def records(self) -> list[Record]:
        return [record for path in sorted((self.path / _WORK).glob("*.json")) if (record := self.record(path.stem))]

    def add(self, study: ListedStudy, converted: Converted) -> Record:
        """Write a study's files, and remove its DICOM. The PET comes last, since it makes the study a case."""
        part = "Ts" if study.part == "test" else "Tr"
        images = {
            f"labels{part}/{study.name}.nii.gz": converted.mask,
            f"images{part}/{study.name}_0000.nii.gz": converted.ct,
            f"images{part}/{study.name}_0001.nii.gz": converted.study.pet,
        }
        earlier, checksums = self.record(study.name), {}
        for name, image in images.items():
            if image is not None:
                self._keep_if_changed(name, earlier)
                write_nifti(image, self.path / name)
                checksums[name] = _checksum(self.path / name)
        record = Record(
            case=study.name,
            scanner=study.scanner,
            sources=[series.url for series in study.series(converted.ct is not None).values()],
            checksums=checksums,
            nuclide=converted.study.nuclide,
            lesion_ml=int(converted.mask.values.sum()) * converted.mask.grid.voxel_ml,
            uptake_minutes=converted.study.uptake_minutes,
            half_life_s=converted.study.derivation.get("half_life_s"),
            notes=converted.notes,
        )
        write_text(self._record_path(study.name), record.model_dump_json())
        shutil.rmtree(self.downloads(study))
        return record

    def note_failure(self, study: ListedStudy, reason: str) -> None:
        """Keep the reason, beside whatever an earlier run made of the study."""
        record = self.record(study.name) or Record(case=study.name, scanner=study.scanner)
        write_text(self._record_path(study.name), record.model_copy(update={"failure": reason}).model_dump_json())

    def describe(self, coming: Iterable[ListedStudy] = ()) -> None:
        """Write nnU-Net's description and split, for the studies that are here and those that are about to be."""
        cases = sorted({record.case for record in self.records() if record.checksums} | {one.name for one in coming})
        train, validation = (
            [case for case in cases if fixed_part(public_patient(case)) == part] for part in ("train", "validation")
        )
        description = {
            "name": CREDIT,
            "reference": DOI,
            "channel_names": {"0": "CT", "1": "SUV"},
            "labels": {"background": 0, "tumor": 1},
            "numTraining": len(train) + len(validation),
            "file_ending": ".nii.gz",
        }
        write_text(self.path / "splits_final.json", json.dumps([{"train": train, "val": validation}], indent=1))
        write_text(self.path / "dataset.json", json.dumps(description, indent=1))

    def write_table(self, owners_uptake_s: dict[str, float]) -> None:
        rows = [record.row(owners_uptake_s.get(record.case)) for record in self.records()]
        write_csv(self.path / STUDIES, _COLUMNS, rows)

    def _record_path(self, case: str) -> Path:
        return self.path / _WORK / f"{case}.json"

    def _keep_if_changed(self, name: str, earlier: Record | None) -> None:
        """Move aside a file that is not as it was written, since somebody may have corrected it."""
        checksum = _checksum(self.path / name)
        if earlier and checksum and earlier.checksums.get(name, checksum) != checksum:
            aside = self.path / _WORK / "replaced" / checksum[:8] / Path(name).name
            aside.parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).replace(aside)
            say(f"{self.path / name} had changed, and is now {aside}.", "yellow")


def _checksum(path: Path) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
