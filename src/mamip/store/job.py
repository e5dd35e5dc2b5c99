"""Reads one scan and writes its folder, unless that folder is up to date or holds a reader's work."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from mamip.detection.given import with_first_read
from mamip.detection.pipeline import Reader
from mamip.domain.reading import Reading
from mamip.domain.study import DicomSeries, Study
from mamip.io.ct import with_ct, with_ct_read_ahead
from mamip.io.inputs import Input
from mamip.io.masks import read_mask
from mamip.io.overrides import Overrides
from mamip.io.tree import File, fingerprint, walk
from mamip.notices import Notice
from mamip.plumbing.errors import Incomplete, InUse, Refusal, Unreadable, one_line, spelled
from mamip.plumbing.files import as_text, digest, real
from mamip.plumbing.imports import import_meanwhile
from mamip.store.assigned import with_assigned
from mamip.store.findings import Findings, Source
from mamip.store.folder import ScanFolder
from mamip.store.kept_study import is_same_but_for_scale, kept_study
from mamip.store.names import KEPT_STUDY, MASK
from mamip.store.output import Destination, OutputFolder
from mamip.store.review_state import ReviewProgress
from mamip.store.state import State

Failure = Literal["incomplete", "refused", "failed"]


@dataclass(frozen=True)
class Job:
    item: Input
    place: Destination
    overrides: Overrides = field(default_factory=Overrides)
    dicom: bool = True
    first_read: Path | None = None
    structures: str | None = None
    force: bool = False
    received: bool = False
    """It came to the node or through the worklist, so a later copy corrects it, and its files will be removed."""
    ct: Path | None = None
    anatomy: Path | None = None


@dataclass(frozen=True)
class Outcome:
    name: str
    """This is the name of the scan's folder. A scan without a folder has this name in the summary."""
    label: str
    status: Literal["done", "skipped"] | Failure
    message: str = ""
    findings: Findings | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.status in ("done", "skipped")


def run_job(job: Job, pipeline: Callable[[], Reader]) -> Outcome:
    """Carry out a job. A fault of the scan is given as its outcome, so that the rest of a batch goes on.

    The pipeline is asked for only once it is needed, so that a refusal is quick.
    """
    load, name = cache(partial(_load, job)), job.place.name
    try:
        with job.place.claimed(load) as folder:
            name = folder.name
            return _run(job, folder, cache(lambda: with_assigned(load(), folder)), pipeline)
    except Exception as error:
        return Outcome(name, job.item.label, *_failure(error, job.received))


def record(output: OutputFolder, job: Job, outcome: Outcome) -> Outcome:
    """Note a failure for the summary, or clear an earlier one."""
    item, outcome = job.item, replace(outcome, message=spelled(outcome.message))
    try:
        if outcome.ok:
            output.clear_failure(outcome.name)
            output.clear_failure(job.place.name)
        else:
            source = {
                "source": item.source,
                "root": item.origin().path,
                "patient_id": item.patient_id,
                "date": item.date,
            }
            output.record_failure(outcome.name, status=outcome.status, message=outcome.message, **source)
    except OSError as error:
        return replace(outcome, message=f"{outcome.message} It could not be noted in the summary: {error.strerror}.")
    return outcome


def _failure(error: Exception, received: bool) -> tuple[Failure, str]:
    if isinstance(error, InUse):  # the scan is not at fault, so it is tried again
        return "failed", one_line(error)
    if isinstance(error, Refusal):
        return "incomplete" if received and isinstance(error, Incomplete) else "refused", one_line(error)
    if isinstance(error, MemoryError):
        return "failed", "there is not enough memory for it. Close other programs, or crop the scan."
    if isinstance(error, OSError):
        return "failed", f"{error.strerror or error}. Check the disk and the folder, and run again."
    return "failed", f"a fault in mamip: {type(error).__name__}: {one_line(error)}"


def _load(job: Job) -> Study:
    if not job.item.refusal:
        import_meanwhile("mamip.plumbing.compiling", "mamip.store.outputs")
    study = job.item.load(job.overrides)
    study = with_ct(study, job.ct) if job.ct else study
    return study.noting(Notice("completeness_unverified")) if job.received and not study.counted else study


def _run(job: Job, folder: ScanFolder, load: Callable[[], Study], pipeline: Callable[[], Reader]) -> Outcome:
    current = folder.current()
    if current and (current.findings.has_readers_work or _has_unsaved_edits(current)):
        return _beside_a_reader(job, folder, current, load, pipeline)
    try:
        if not current or job.item.refusal:
            load()
        stamp = _stamp(job, pipeline())
        unmoved = current and current.findings.source.path == job.item.origin().path
        if current and current.findings.job == stamp and unmoved and folder.is_whole() and not job.force:
            return Outcome(folder.name, job.item.label, "skipped", "unchanged", current.findings)
        if current and current.has_readers_work():
            return _beside_a_reader(job, folder, current, load, pipeline)
        reading = pipeline()(with_ct_read_ahead(load()), job.anatomy)
        if job.first_read:
            first_read = read_mask(job.first_read, reading.study, structures=job.structures)
            reading = with_first_read(reading, first_read, job.anatomy)
        return _written(job, folder, stamp, reading)
    except InUse:
        raise
    except Exception:
        if current and not current.has_readers_work() and _has_changed(job.item, current.findings.source):
            folder.set_aside()
        raise


def _has_unsaved_edits(state: State) -> bool:
    return ReviewProgress.of(state.scan_folder, state.findings).has_unsaved_edits


def _beside_a_reader(
    job: Job, folder: ScanFolder, current: State, load: Callable[[], Study], pipeline: Callable[[], Reader]
) -> Outcome:
    """A reader's outlines and decisions are never redone. They follow the series when it is corrected."""
    from mamip.store.corrections import with_other_header, with_other_suvs  # a first reading needs no editing code

    findings, source, stamp = current.findings, current.findings.source, _input_stamp(job)
    is_mask_alone = not findings.revision and not _has_unsaved_edits(current)
    note = f"its {MASK} is edited; `mamip review` applies that" if is_mask_alone else "a reader has worked on it"
    skipped = Outcome(folder.name, job.item.label, "skipped", note, findings)
    has_new_ct = job.ct and source.ct != as_text(real(job.ct))
    if (
        findings.job.startswith(stamp)
        and source.path == job.item.origin().path
        and folder.keeps_study()
        and not has_new_ct
    ):
        return skipped
    study, kept = load(), kept_study(folder.path / KEPT_STUDY, findings)
    if study.pet.digest != source.voxels:
        is_a_correction = job.received or (not current.has_readers_work() and _is_same_scan(study, kept, source))
        if not is_a_correction:
            raise Refusal(
                f"{folder.path} holds a reader's decisions on other SUVs of this scan, and is left as it is. "
                "Choose another output folder to run it again."
            )
        corrected = with_other_suvs(folder, current, kept, pipeline()(study, job.anatomy))
        return _written(job, folder, _stamp(job, pipeline()), *corrected)
    if kept and not study.ct:
        study = replace(study, find_ct=kept.find_ct)
    has_new_tracer = study.radiotracer.is_stated and study.tracer != source.tracer
    is_corrected = (kept and _cited(study) != _cited(kept)) or study.patient_id != source.patient_id
    if is_corrected or has_new_ct or has_new_tracer:
        return _written(job, folder, stamp, *with_other_header(folder, kept, study))
    if not folder.keeps_study():
        folder.keep(study)
    return skipped


def _is_same_scan(study: Study, kept: Study | None, source: Source) -> bool:
    """Say whether other SUVs come from the same series or the same image, and not from another file of that name."""
    if source.series_uid:
        return study.origin.series_uid == source.series_uid
    return is_same_but_for_scale(kept, study) if kept else dict(study.origin.read_options) != source.read_options


def _cited(study: Study) -> tuple[DicomSeries | None, DicomSeries | None]:
    return study.dicom, study.ct.series if study.dicom and study.ct else None


def _written(
    job: Job,
    folder: ScanFolder,
    stamp: str,
    reading: Reading,
    saved_through: int | None = None,
    first_answer: Reading | None = None,
) -> Outcome:
    if job.received and folder.supersedes_with(reading):
        reading = reading.noting(Notice("supersedes"))
    findings = folder.write(
        reading,
        job=stamp,
        dicom=job.dicom,
        keeps_study=job.received or saved_through is not None,
        first_answer=(Findings.of(first_answer, stamp), first_answer) if first_answer else None,
        saved_through=saved_through,
    )
    if job.received:
        folder.note_sent()
    return Outcome(folder.name, job.item.label, "done", findings=findings)


def _has_changed(item: Input, source: Source) -> bool:
    """Say whether the input, read as it was then, is refused or gives other voxels. Other faults do not count."""
    readable = replace(item, refusal="") if item.file or (item.series and item.series.used) else item
    try:
        return readable.load(Overrides(**source.read_options)).pet.digest != source.voxels
    except (Unreadable, OSError, MemoryError):
        return False
    except Refusal:
        return item.root.exists()


def _input_stamp(job: Job) -> str:
    return digest(job.item.fingerprint(), job.overrides)


def _stamp(job: Job, pipeline: Reader) -> str:
    """Give a hash of the input and of every option. It begins with the hash of the input alone."""
    first_read = job.first_read and (fingerprint([File(job.first_read)]), job.structures)
    beside = [fingerprint(walk(path).files) for path in (job.ct, job.anatomy) if path]
    return _input_stamp(job) + digest(job.dicom and bool(job.item.series), first_read, pipeline.digest, *beside)


def save_reading(output: OutputFolder, reading: Reading, name: str, dicom: bool = True) -> ScanFolder:
    """Write a reading that was made elsewhere into its scan's folder, unless that holds a reader's work."""
    study = reading.study
    output.create()
    (place,) = output.places([(name, study.origin, study.patient_id)])
    with place.claimed(lambda: study) as folder:
        current = folder.current()
        if (assigned := with_assigned(study, folder)) is not study:
            reading = reading.on(assigned)
        has_work = current and (current.has_readers_work() or _has_unsaved_edits(current))
        if current and has_work and not _holds_all_of(current, reading):
            raise Refusal(f"{folder.path} holds a reader's work, and is left as it is. Choose another output folder.")
        folder.write(reading, dicom=dicom)
    output.clear_failure(folder.name)
    return folder


def _holds_all_of(current: State, reading: Reading) -> bool:
    """Say whether a reading is the stored one, measured anew, so that writing it loses nothing of a reader's."""
    from mamip.store.carrying import differences

    findings = current.findings
    if (findings.run, findings.revision) != (reading.run, reading.revision) or _has_unsaved_edits(current):
        return False
    return not current.edited_mask() and not differences(current.reading(reading.study), reading)
