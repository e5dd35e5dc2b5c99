"""Runs each received PET series once it is whole."""

import logging
import time
from typing import Any

from mamip.apps.node.queue import FETCHED, Entry, Queue
from mamip.apps.node.release import is_flagged, why_held
from mamip.apps.node.settings import NodeSettings
from mamip.detection.pipeline import Pipeline
from mamip.io.discovery import PassedOver, received_input
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.io.patients import PatientSheet
from mamip.plumbing.errors import Refusal, spelled, spelling
from mamip.store.comparison import compare_folders, follow_scan
from mamip.store.dependents import is_out_of_date
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.job import Job, record, run_job
from mamip.store.output import OutputFolder
from mamip.store.review_state import ReviewProgress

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
        log.info("%s: %s", entry.name, "ready to be sent" if changes["state"] == "unsent" else changes["state"])
        if "name" in changes:
            _compare_with_earlier(changes["name"], output)


def _compare_with_earlier(name: str, output: OutputFolder) -> None:
    """Compare each of the patient's scans with its last comparable one, where that is missing or out of date.

    An earlier scan may arrive after a later one. The result is on its way meanwhile.
    """
    output.index.refreshed()
    for later in output.index.same_patient(name):
        choice = output.index.earlier_scans(later)
        if not (earlier := choice.chosen) or name not in (later, earlier.name):
            continue
        try:
            if is_out_of_date(out := output.follow_up(later, earlier.name)):
                compare_folders([output.path / earlier.name, output.path / later], out)
                log.info("%s: compared with %s", later, earlier.name)
        except Refusal as error:
            log.warning("%s: not compared with %s: %s", later, earlier.name, error)
    follow_scan(output.path / name)


def _as_column(name: str, value: str) -> str:
    return f'the column "{name.replace("_", " ")}" of the node\'s patients table'


def _run(entry: Entry, queue: Queue, settings: NodeSettings, pipeline: Pipeline, output: OutputFolder) -> Changes:
    try:
        item = _input(entry, queue, output)
        overrides = _figures(item, settings)
    except PassedOver as verdict:
        return {"state": "ignored", "reason": str(verdict)}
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
    folder, done = ScanFolder(output.path / outcome.name), {"name": outcome.name, "tries": 0, "next_try": 0}
    if queue.is_fetched(entry.study):
        if not ReviewProgress.of(folder.path, outcome.findings).needs_release:
            return {**done, "state": "done", "reason": FETCHED}
    elif settings.fetch_earlier and outcome.findings.source.radiotracer.may_be_staged:
        queue.add_lookup(entry, outcome.name)
    if reason := _why_not_sent(folder, outcome.findings, queue, settings):
        return {**done, "state": "held", "reason": reason}
    is_released = settings.pacs and ReviewProgress.of(folder.path, outcome.findings).is_released
    return {**done, "state": "unsent" if settings.send_to or is_released else "done", "reason": ""}


def _why_not_sent(folder: ScanFolder, findings: Findings, queue: Queue, settings: NodeSettings) -> str:
    """Give the reason to hold a result, and nothing if it may go to the PACS or is there already."""
    with folder.locked():
        findings = state.findings if (state := folder.current()) else findings
        progress = ReviewProgress.of(folder.path, findings)
        if progress.is_released or (folder.dicom_objects() and queue.is_delivered(folder.report_uid())):
            return ""
    if progress.needs_release:
        return why_held(progress)
    if is_flagged(findings) and not settings.send_flagged:
        return next(iter(findings.warnings), "the tracer is not PSMA")
    return ""


def _input(entry: Entry, queue: Queue, output: OutputFolder) -> Input:
    """Only a reconstruction that came together with this one may be read in its place."""
    others = queue.entries("study = ? AND modality IN ('PT', 'CT') AND images AND key != ?", entry.study, entry.key)
    rivals = [x for x in others if x.modality == "PT" and (x.state == "waiting" or x.changed > entry.last_image)]
    has_result = ScanFolder(output.path / entry.name).version is not None
    beside, among = ([queue.images_of(other.key) for other in part] for part in (others, [] if has_result else rivals))
    return received_input(queue.images_of(entry.key), beside, among)


def _figures(item: Input, settings: NodeSettings) -> Overrides:
    """The table is read anew for each series. A row without a date would hold for the next scan too."""
    if not settings.patients:
        return Overrides()
    sheet = PatientSheet(settings.patients)
    return sheet.lookup(item.patient_id, item.date, sheet.index([(item.patient_id, item.date)]), dated=True)
