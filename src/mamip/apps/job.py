"""One scan of a batch: skipped if it is done, otherwise read, searched and written."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mamip.domain.reading import Result
from mamip.domain.study import Scan
from mamip.io.inputs import Input, other_name
from mamip.io.overrides import Overrides
from mamip.io.tree import File, fingerprint
from mamip.plumbing.errors import Incomplete, Refusal, one_line
from mamip.plumbing.files import digest
from mamip.store import summary
from mamip.store.findings import Findings
from mamip.store.results import FINDINGS, FIRST_ANSWER, read_findings

if TYPE_CHECKING:
    from mamip.detection.pipeline import Pipeline

_UNVERIFIED = "Completeness is unverified: the series does not state its number of slices."
_NEEDED = ("lesions.nii.gz", "lesions.csv", "report.html")


@dataclass(frozen=True)
class Job:
    item: Input
    out: Path
    overrides: Overrides = field(default_factory=Overrides)
    dicom: bool = True
    first_read: Path | None = None
    structures: str | None = None
    force: bool = False
    warnings: tuple[str, ...] = ()
    arriving: bool = False
    """Whether more slices may still come, as they may over the network."""


@dataclass(frozen=True)
class Outcome:
    name: str
    label: str
    status: Literal["done", "skipped", "incomplete", "refused", "failed"]
    message: str = ""
    findings: Findings | None = None

    @property
    def ok(self) -> bool:
        return self.status in ("done", "skipped")


def run_job(job: Job, pipeline: "Callable[[], Pipeline]") -> Outcome:
    """Never raises for a fault of the scan, so that the rest of a batch goes on.

    The pipeline is asked for only once a scan has been read, so that a refusal is quick.
    """
    try:
        if job.item.refusal and not (job.item.name and (job.out / job.item.name / FINDINGS).exists()):
            raise Refusal(job.item.refusal)
        with summary.lock(job.out / job.item.name):
            outcome = _run(job, pipeline)
            summary.clear_failure(job.out, job.item.name)
            return outcome
    except Refusal as error:
        return failure(
            job, "incomplete" if job.arriving and isinstance(error, Incomplete) else "refused", one_line(error)
        )
    except MemoryError:
        return failure(job, "failed", "there is not enough memory for it. Close other programs, or crop the scan.")
    except OSError as error:
        return failure(job, "failed", f"{error.strerror or error}. Check the disk and the folder, and run again.")
    except Exception as error:
        return failure(job, "failed", f"a fault in mamip: {type(error).__name__}: {one_line(error)}")


def failure(job: Job, status: Literal["incomplete", "refused", "failed"], message: str) -> Outcome:
    item = job.item
    source = {"source": item.source, "root": str(item.root.resolve()), "patient_id": item.patient_id, "date": item.date}
    try:
        summary.record_failure(job.out, item.name, status=status, message=message, **source)
    except OSError as error:
        message += f" It could not be noted in the summary: {error.strerror}."
    return Outcome(item.name, item.label, status, message)


def _stored(folder: Path) -> Findings | None:
    """What the folder holds, or held before a review was interrupted."""
    for name in (FINDINGS, FIRST_ANSWER):
        if (folder / name).exists():
            return read_findings(folder / name)
    return None


def _same_source(findings: Findings, item: Input) -> bool:
    source = findings.source
    if item.series:
        return source.series_uid == item.series.uid and (source.patient_id, source.study_uid) == item.series.study
    return source.path == str(item.root.resolve()) and source.member == (item.file.member if item.file else "")


def _folder_of(job: Job, load: Callable[[], Scan]) -> tuple[Path, Findings | None]:
    """Where the scan's outputs belong, and what is there. Another scan of the same name keeps its folder."""
    spare = job.out / other_name(job.item)
    folder = spare if spare.exists() else job.out / job.item.name
    stored = _stored(folder)
    if stored and not _same_source(stored, job.item) and load().digest != stored.source.voxels:
        return spare, None
    return folder, stored


def _run(job: Job, pipeline: "Callable[[], Pipeline]") -> Outcome:
    item, load = job.item, cache(partial(job.item.load, job.overrides))
    folder, stored = _folder_of(job, load)
    reviewed = (folder / FIRST_ANSWER).exists()
    try:
        if item.refusal:
            raise Refusal(item.refusal)
        if not stored:
            load()
        stamp = _stamp(job, pipeline())
        whole = all((folder / name).exists() for name in (FINDINGS, *_NEEDED))
        if stored and stored.job == stamp and whole and (reviewed or (_same_source(stored, item) and not job.force)):
            return Outcome(folder.name, item.label, "skipped", "unchanged", stored)
        if reviewed:
            raise Refusal(
                f"{folder} holds a reader's decisions on an earlier run, and is left as it is. "
                "Choose another output folder to run it again."
            )
        from mamip.store.folder import write_scan

        result = _detect(job, pipeline(), load(), stamp)
        return Outcome(folder.name, item.label, "done", findings=write_scan(result, folder, item, job.dicom))
    except Exception:
        if stored and not reviewed and item.root.exists():
            from mamip.store.folder import set_aside

            set_aside(folder)
        raise


def _stamp(job: Job, pipeline: "Pipeline") -> str:
    item = job.item
    first_read = job.first_read and (fingerprint([File(job.first_read)]), job.structures)
    others = sorted((series.uid, len(series.files)) for series in item.study if series.kind == "ct")
    options = (job.overrides, job.dicom and bool(item.series), first_read, job.warnings)
    return digest(item.fingerprint(), others, options, pipeline.digest)


def _detect(job: Job, pipeline: "Pipeline", scan: Scan, stamp: str) -> Result:
    item = job.item
    unverified = [_UNVERIFIED] * (job.arriving and not scan.counted)
    result = pipeline(replace(scan, warnings=(*scan.warnings, *unverified, *job.warnings)))
    findings = result.findings
    findings.job = stamp
    findings.source.path = str(item.root.resolve())
    findings.source.member = item.file.member if item.file else ""
    findings.source.read_options = job.overrides.given()
    if item.series:
        findings.source.series_uid, findings.source.study_uid = item.series.uid, item.series.study[1]
    if job.first_read:
        from mamip.detection.first_read import compare
        from mamip.io.masks import read_mask

        findings.run = digest(findings.run, fingerprint([File(job.first_read)]), job.structures)
        result = compare(result, read_mask(job.first_read, scan.grid, structures=job.structures))
    return result
