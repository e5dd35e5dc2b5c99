"""Fetches from the PACS the earlier scan that a new one is to be compared with.

A fetched study is read like any other, but its result is not sent unasked, and nothing is fetched for it in turn.
"""

import logging
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import pydicom

from mamip.apps.node.queue import Lookup, Queue
from mamip.apps.node.settings import NodeSettings
from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.retrieval import NoUsablePet, WrongPatient
from mamip.apps.pacs.sending import wait_after
from mamip.apps.pacs.studies import FoundStudy
from mamip.apps.pacs.transport import Cancelled, Unreachable
from mamip.plumbing.errors import one_line
from mamip.plumbing.files import digest
from mamip.store.folder import ScanFolder
from mamip.store.output import OutputFolder

log = logging.getLogger("mamip.node")
_MOST_TRIES = 8
"""A PACS that answers is given up after so many failures. One that is down is waited for."""
_NAMING_TAGS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "Modality")


def fetch_earlier(lookup: Lookup, queue: Queue, settings: NodeSettings, stop: threading.Event) -> None:
    scratch, next_try = queue.folder / "fetching" / lookup.study, None
    try:
        reason = _fetch(lookup, queue, settings, scratch, stop)
    except Cancelled:
        return
    except Exception as error:
        is_final = isinstance(error, NoUsablePet | WrongPatient) or lookup.tries + 1 >= _MOST_TRIES
        if isinstance(error, Unreachable) or not is_final:
            next_try = time.time() + wait_after(lookup.tries)
        reason = f"its earlier scan is not fetched{' yet' if next_try else ''}: {one_line(error)}"
    queue.update_lookup(lookup, reason, next_try)
    log.info("%s: %s", lookup.name, reason)
    if not next_try:
        with suppress(FileNotFoundError):
            shutil.rmtree(scratch)


def _fetch(lookup: Lookup, queue: Queue, settings: NodeSettings, scratch: Path, stop: threading.Event) -> str:
    """Put the patient's last PSMA PET study into the queue, unless it is here, and say what was found."""
    findings, pacs = ScanFolder(settings.output / lookup.name).last_findings(), settings.source()
    if not findings or not pacs or not findings.source.patient_id or not findings.source.date:
        return "no earlier scan is looked for, since it has no result, no patient ID or no date"
    source, archive = findings.source, Archive(pacs)
    study = FoundStudy(source.study_uid, source.patient_id, birth_date=source.birth_date, date=source.date)
    if not (found := archive.earlier_studies(study, most=1, cancel=stop)):
        return "the PACS has no earlier PSMA PET of this patient"
    earlier = found[0]
    if queue.has_study(digest(earlier.patient_id, earlier.uid)) or _has_result(settings.output, earlier):
        return f"its earlier scan, of {earlier.date}, is here already"
    files = sorted(archive.retrieve(earlier, scratch / earlier.folder_name, cancel=stop).folder.glob("*/*.dcm"))
    with queue.adding_fetched(digest(*_names(files[0])[:2])):
        for file in files:
            queue.add_image(file.read_bytes(), *_names(file))
    return f"its earlier scan, of {earlier.date}, was fetched"


def _names(file: Path) -> list[str]:
    header = pydicom.dcmread(file, specific_tags=list(_NAMING_TAGS))
    return [str(header.get(keyword) or "") for keyword in _NAMING_TAGS]


def _has_result(out: Path, study: FoundStudy) -> bool:
    """Say whether the study has come in another way, such as through the worklist."""
    sources = (entry.source for entry in OutputFolder(out).index.refreshed().values() if entry.is_result)
    return any(source and (source.patient_id, source.study_uid) == (study.patient_id, study.uid) for source in sources)
