"""Runs each received PET series once it is whole."""

import logging
import time
from typing import Any

from mamip.apps.node.queue import Entry, Queue
from mamip.apps.node.settings import NodeSettings
from mamip.detection.pipeline import Pipeline
from mamip.domain.tracers import tracer_family
from mamip.io.dicom.series import choose, find_series
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.io.patients import PatientSheet
from mamip.io.tree import walk
from mamip.plumbing.errors import Refusal, spelled, spelling
from mamip.store.comparison import compare_folders
from mamip.store.folder import ScanFolder
from mamip.store.job import Job, record, run_job
from mamip.store.output import OutputFolder

log = logging.getLogger("mamip.node")
_MOST_TRIES = 5
_RETRY_S = 30
Changes = dict[str, Any]


def read_entry(entry: Entry, queue: Queue, settings: NodeSettings, pipeline: Pipeline, output: OutputFolder) -> None:
    """The try is counted before it is made, so that a series which kills the node cannot do so for ever."""
    if entry.tries >= _MOST_TRIES:
        reason = entry.reason if entry.reason != "being read" else "the node stopped each time it was read"
        changes: Changes = {"state": "failed", "reason": reason}
    elif queue.update(entry, tries=entry.tries + 1, reason="being read"):
        log.info("%s: reading %d images", entry.name, entry.images)
        with spelling(_as_column):
            changes = _run(entry, queue, settings, pipeline, output)
    else:
        return
    if queue.update(entry, **changes):
        log.info("%s: %s", entry.name, changes["state"])
        _compare_with_earlier(changes.get("name"), output)


def _compare_with_earlier(name: str | None, output: OutputFolder) -> None:
    """With the same patient's last scan, if the node has it. The result is on its way meanwhile."""
    for earlier in next((row.get("earlier", []) for row in output.rows() if row["scan"] == name), [])[:1]:
        try:
            folders = [ScanFolder(output.path / str(own)) for own in (earlier["name"], name)]
            compare_folders(folders, output.follow_up(str(name), earlier["name"]))
            log.info("%s: compared with %s", name, earlier["name"])
        except Refusal as error:
            log.warning("%s: not compared with %s: %s", name, earlier["name"], error)


def _as_column(name: str, value: str) -> str:
    return f'the column "{name.replace("_", " ")}" of the node\'s patients table'


def _run(entry: Entry, queue: Queue, settings: NodeSettings, pipeline: Pipeline, output: OutputFolder) -> Changes:
    try:
        item = _input(entry, queue)
        overrides = _figures(item, settings)
    except Refusal as error:
        return {"state": "refused", "reason": spelled(str(error))}
    (place,) = output.places([(item.name, item.origin(), item.patient_id)])
    job = Job(item, place, overrides, received=True)
    outcome = record(output, job, run_job(job, lambda: pipeline))
    if outcome.status == "failed":
        return {"state": "waiting", "reason": outcome.message, "next_try": time.time() + _RETRY_S * 2**entry.tries}
    if not outcome.findings:
        advice = f" Then run `mamip release` on {entry.name}." if "patients table" in outcome.message else ""
        return {"state": outcome.status, "reason": outcome.message + advice}
    queue.supersede_others(entry, outcome.name)
    done, findings = {"name": outcome.name, "tries": 0, "next_try": 0}, outcome.findings
    was_released = outcome.status == "skipped" and entry.first_sent_images
    flagged = findings.unlike_training_data or tracer_family(findings.source.tracer) not in ("psma", "")
    if flagged and not settings.send_flagged and not was_released:
        return {**done, "state": "held", "reason": next(iter(findings.warnings), "the tracer is not PSMA")}
    return {**done, "state": "unsent" if settings.send_to else "done", "reason": ""}


def _input(entry: Entry, queue: Queue) -> Input:
    folder = queue.images_of(entry.key)
    own, _ = find_series(walk(folder).files)
    if not own:
        raise Refusal("its images are damaged. Send it again.")
    cts = queue.entries("study = ? AND modality = 'CT' AND images", entry.study)
    study = [own[0], *(series for ct in cts for series in find_series(walk(queue.images_of(ct.key)).files)[0])]
    if not choose(study):
        raise Refusal(own[0].verdict)
    return Input(own[0].name, folder, series=own[0], study=tuple(study))


def _figures(item: Input, settings: NodeSettings) -> Overrides:
    """The table is read anew for each series. A row without a date would hold for the next scan too."""
    if not settings.patients:
        return Overrides()
    sheet = PatientSheet(settings.patients)
    return sheet.lookup(item.patient_id, item.date, sheet.index([(item.patient_id, item.date)]), dated=True)
