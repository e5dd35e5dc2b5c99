"""Runs each received PET series once it is whole."""

import logging
import time
from typing import Any

from mamip.apps.job import Job, run_job
from mamip.apps.node.queue import Entry, Queue
from mamip.apps.node.settings import NodeSettings
from mamip.detection.pipeline import Pipeline
from mamip.domain.tracers import tracer_family
from mamip.io.dicom.series import choose, find_series
from mamip.io.inputs import Input
from mamip.io.tree import walk

log = logging.getLogger("mamip.node")
_MOST_TRIES = 5
_RETRY_S = 30


def read_entry(entry: Entry, queue: Queue, settings: NodeSettings, pipeline: Pipeline) -> None:
    """The try is counted before it is made, so that a series which kills the node cannot do so for ever."""
    if entry.tries >= _MOST_TRIES:
        reason = entry.reason if entry.reason != "being read" else "the node stopped each time it was read"
        changes: dict[str, Any] = {"state": "failed", "reason": reason}
    elif queue.update(entry, tries=entry.tries + 1, reason="being read"):
        log.info("%s: reading %d images", entry.name, entry.images)
        changes = _run(entry, queue, settings, pipeline)
    else:
        return
    if queue.update(entry, **changes):
        log.info("%s: %s", entry.name, changes["state"])


def _run(entry: Entry, queue: Queue, settings: NodeSettings, pipeline: Pipeline) -> dict[str, Any]:
    folder = queue.images_of(entry.key)
    own, _ = find_series(walk(folder, []))
    if not own:
        return {"state": "refused", "reason": "its images are damaged. Send it again."}
    cts = [
        series
        for ct in queue.entries("study = ? AND modality = 'CT' AND images", entry.study)
        for series in find_series(walk(queue.images_of(ct.key), []))[0]
    ]
    if not choose([own[0], *cts], None):
        return {"state": "refused", "reason": own[0].verdict}
    warnings: tuple[str, ...] = ()
    if 0 < entry.first_sent_images < entry.images:
        warnings = (
            f"This result supersedes an earlier one, made when only {entry.first_sent_images} images had arrived.",
        )
    item = Input(own[0].name, folder, series=own[0], study=(own[0], *cts))
    outcome = run_job(Job(item, settings.output, warnings=warnings, arriving=True), lambda: pipeline)
    if outcome.status == "failed":
        return {"state": "waiting", "reason": outcome.message, "next_try": time.time() + _RETRY_S * 2**entry.tries}
    if not outcome.findings:
        return {"state": outcome.status, "reason": outcome.message}
    done = {"name": outcome.name, "tries": 0, "next_try": 0}
    findings = outcome.findings
    flagged = findings.unlike_training_data or tracer_family(findings.source.tracer) not in ("psma", "")
    if flagged and not settings.send_flagged:
        return {**done, "state": "held", "reason": next(iter(findings.warnings), "the tracer is not PSMA")}
    return {**done, "state": "unsent" if settings.send_to else "done", "reason": ""}
