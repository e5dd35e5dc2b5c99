"""Reads the scans of an arrival into the output folder. All of this runs in the worker's process."""

import gc
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mamip.apps.intake.arrival import Arrival, ScanOutcome, Status
from mamip.apps.intake.questions import Answer, as_exported, for_the_page, question_about
from mamip.apps.intake.upload import dropped_names
from mamip.apps.intake.worker import problem_in
from mamip.detection.pipeline import Pipeline
from mamip.domain.recipe import Recipe
from mamip.domain.study import Origin, Study
from mamip.io.discovery import find_inputs
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.io.patients import PatientSheet
from mamip.io.tree import close_zips
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import as_text, digest
from mamip.report.referral import person_name
from mamip.store.folder import ScanFolder
from mamip.store.job import Job, run_job
from mamip.store.journal import Journal
from mamip.store.names import JOURNAL
from mamip.store.output import Destination, OutputFolder

_SAMPLE = "simulated-sample"
_HOW_IT_CAME = {"drop": "Added it through the page", "pacs": "Retrieved it from the PACS", "sample": "Added the sample"}


class ReadingSettings(NamedTuple):
    """It says where the results go, and which model makes them."""

    out: Path
    model: str | Path | None = None
    recipe: Recipe | None = None
    patients: Path | None = None
    """This is the department's table of figures for the SUV, which the node goes by too."""


class Found(NamedTuple):
    scans: int
    notes: list[str]


class Began(NamedTuple):
    key: str
    title: str


class Ended(NamedTuple):
    key: str
    outcome: ScanOutcome


@dataclass(frozen=True, eq=False)
class _ReceivedInput(Input):
    """Its files will be removed, so its result names no path, and keeps the study."""

    dropped_as: str = field(kw_only=True)
    loaded: Study = field(kw_only=True)

    def origin(self, overrides: Overrides | None = None) -> Origin:
        return replace(self.loaded.origin, path="", within="", member=self.dropped_as)

    def load(self, overrides: Overrides | None = None, **how: Any) -> Study:
        return replace(self.loaded, origin=self.origin())


@cache
def _output(out: Path) -> OutputFolder:
    return OutputFolder(out)


@cache
def _pipeline(settings: ReadingSettings) -> Pipeline:
    return Pipeline(settings.model, settings.recipe)


def get_ready(settings: ReadingSettings) -> None:
    """Load the libraries, the kernels, the model and the index, so that the first scan waits for none of them."""
    from mamip.apps.warm_up import warm_up

    warm_up(_pipeline(settings))
    _output(settings.out).index.refreshed()
    gc.freeze()  # or every search for garbage would go through all of that


def read_arrival(settings: ReadingSettings, arrival: Arrival, files: Path) -> Iterator[Found | Began | Ended]:
    """Read each scan that has no outcome yet."""
    if arrival.kind == "sample":
        yield Ended(_SAMPLE, _stored(settings, arrival, _sample(files), arrival.label, _SAMPLE))
        return
    try:
        found, names = find_inputs([files]), dropped_names(files)
        is_settled = not any(item.series and item.series.question for item in found.inputs)
        # Until it is settled, the reader has yet to say which series is used.
        notes = found.passed_over(as_exported) if is_settled else found.notes
        yield Found(len(found.inputs), [_without_paths(note, files, is_note=True) for note in notes])
        for item in found.inputs:
            key = item.series.name + digest(item.series.study) if item.series else _key_of_file(item, files)
            if key not in arrival.outcomes:
                title = _title(item, names) or arrival.label
                yield Began(key, title)
                outcome = _read(settings, arrival, item, title, arrival.answers.get(key, Answer()), files)
                yield Ended(key, outcome.model_copy(update={"message": _without_paths(outcome.message, files)}))
    finally:
        close_zips()


def _key_of_file(item: Input, files: Path) -> str:
    return digest(item.name, item.source.removeprefix(as_text(files)), item.refusal.replace(as_text(files), ""))


def _read(
    settings: ReadingSettings, arrival: Arrival, item: Input, title: str, answer: Answer, files: Path
) -> ScanOutcome:
    try:
        item = _with_series(item, answer.series, files)
        study = item.load(Overrides(**_from_table(item, settings.patients) | answer.overrides().given()))
    except Refusal as refusal:
        question = question_about(item, refusal, answer)
        status: Status = "asking" if question else "refused"
        return ScanOutcome(title=title, status=status, message=one_line(refusal), question=question)
    except Exception as error:
        return ScanOutcome(title=title, status="failed", message=problem_in(error))
    dropped_as = "" if item.patient_id or arrival.kind == "pacs" else title if item.file else arrival.label
    parts = item.name, item.root, item.file, item.series, item.study
    received = _ReceivedInput(*parts, dropped_as=dropped_as, loaded=study)
    return _stored(settings, arrival, received, title, f"scan-{study.pet.digest[:12]}")


def _from_table(item: Input, patients: Path | None) -> dict[str, Any]:
    if not patients or not item.series:
        return {}
    sheet, scan = PatientSheet(patients), (item.patient_id, item.date)
    return sheet.lookup(*scan, sheet.index([scan]), dated=True).given()


def _with_series(item: Input, chosen: list[str], files: Path) -> Input:
    """Give the scan that the reader has chosen in place of one whose series compete."""
    if not chosen or not item.series:
        return item
    found = find_inputs([files], "+".join(chosen)).inputs
    scans = [scan for scan in found if scan.series and scan.series.used and scan.series.study == item.series.study]
    if len(scans) != 1 or len(scans[0].series.parts if scans[0].series else ()) != len(chosen) - 1:
        raise Refusal("these series do not make one scan. Choose one for each part of the body with `series=`.")
    return scans[0]


def _stored(
    settings: ReadingSettings, arrival: Arrival, item: _ReceivedInput, title: str, volume_name: str
) -> ScanOutcome:
    output, study = _output(settings.out), item.loaded
    if item.series:
        (place,) = output.places([(item.name, item.origin(), item.patient_id)])
    else:
        place = _destination_of_volume(output, study, volume_name)
    if known := _known_folder(output, place, study):
        return ScanOutcome(title=title, status="known", name=known)
    job = Job(item, place, Overrides(**study.origin.read_options), received=True)
    outcome = run_job(job, lambda: _pipeline(settings))
    if not outcome.ok:
        status: Status = "failed" if outcome.status == "failed" else "refused"
        return ScanOutcome(title=title, status=status, message=outcome.message)
    output.clear_failure(outcome.name)
    if outcome.status == "done":
        with (folder := ScanFolder(output.path / outcome.name)).locked():
            after, words = outcome.findings.saved_through if outcome.findings else 0, _HOW_IT_CAME[arrival.kind]
            journal = Journal(folder.path / JOURNAL)
            journal.append("received", arrival.author, after, name=arrival.author_name, words=words)
    return ScanOutcome(title=title, status="read" if outcome.status == "done" else "known", name=outcome.name)


def _destination_of_volume(output: OutputFolder, study: Study, name: str) -> Destination:
    """A volume file is known by its voxels, whatever it is called."""
    entries, voxels = output.index.refreshed(), study.pet.digest
    same = [other for other, entry in entries.items() if entry.source and entry.source.voxels == voxels]
    names = name, f"{name}_{voxels[-8:]}"
    return Destination(output.path, (), names, tuple((other, voxels) for other in same))


def _known_folder(output: OutputFolder, place: Destination, study: Study) -> str:
    """Name the folder that has this very scan, if reading this copy could only take its CT or its header away."""
    for name in (*dict(place.related), *place.names):
        entry = output.index.entries.get(name)
        if not (entry and entry.is_result and entry.source and entry.source.voxels == study.pet.digest):
            continue
        source, folder = entry.source, ScanFolder(output.path / name)
        is_same_patient = study.patient_id in ("", source.patient_id)
        adds_nothing = not study.dicom and (source.series_uid or not study.ct or name.startswith(_SAMPLE))
        if is_same_patient and folder.is_whole() and (adds_nothing or not study.ct):
            has_images = folder.keeps_study() or Path(source.path).exists()
            if has_images or (source.series_uid and not study.dicom):
                return name
    return ""


def _sample(files: Path) -> _ReceivedInput:
    """Simulate a PET/CT. It has no DICOM header, so nothing of it can be sent to a PACS."""
    from mamip.apps.simulation import demo_scan

    labelled = demo_scan()
    ct = labelled.simulated_ct
    facts: dict[str, Any] = {"patient_id": "SIMULATED", "date": date.today().isoformat(), "find_ct": lambda: (ct, ())}
    study = replace(labelled.study, **facts).noting(Notice("simulated_sample"))
    return _ReceivedInput(_SAMPLE, files, dropped_as="", loaded=study)


def _title(item: Input, dropped: dict[Path, str]) -> str:
    """Say which scan is meant, to a reader who must answer a question about it."""
    if item.series:
        name = ""
        with suppress(Refusal, ValueError):
            name = person_name(str(item.series.first.get("PatientName") or ""))
        return ", ".join(filter(None, (name, item.patient_id and f"ID {item.patient_id}", item.date)))
    path, member = (item.file.path, item.file.member) if item.file else (item.root, "")
    return "/".join(filter(None, (dropped.get(path, ""), member)))


def _without_paths(message: str, files: Path, is_note: bool = False) -> str:
    """The folder in which the files wait means nothing to the reader."""
    return for_the_page(re.sub(rf"{re.escape(as_text(files))}(?:[/\\]\d+(?=[/\\]))*[/\\]?", "", message), is_note)
