"""Stores results in the PACS, trying again until they are accepted."""

import logging
import socket
import time

import pydicom
import pynetdicom
from pynetdicom.status import code_to_category

from mamip.apps.node.queue import Entry, Queue
from mamip.apps.node.settings import NodeSettings
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import digest
from mamip.store.folder import ScanFolder
from mamip.store.outputs import DICOM

log = logging.getLogger("mamip.node")
_LONGEST_WAIT_S = 300


def send_entry(entry: Entry, queue: Queue, settings: NodeSettings) -> None:
    """Objects that were accepted once are not sent again. One cut off by a kill is, with the same UID."""
    folder = ScanFolder(settings.output / entry.name)
    try:
        with folder.locked():
            state, paths = folder.current(), folder.dicom_objects()
            if not state or not paths:
                queue.update(entry, state="waiting", reason="its result is gone, and is made again", tries=0)
                return
            if digest(state.findings.source.patient_id, state.findings.source.study_uid) != entry.study:
                queue.update(
                    entry, state="ignored", reason="superseded: the series came again under another patient ID."
                )
                return
            kinds = {path: path.stem.partition("-")[0].replace("picture", "pictures") for path in paths}
            objects = [pydicom.dcmread(path) for kind in settings.send_objects for path in paths if kinds[path] == kind]
            if unsent := [dataset for dataset in objects if not queue.is_delivered(dataset.SOPInstanceUID)]:
                _store(unsent, folder, entry, queue, settings)
    except Exception as error:
        wait_s = min(2 ** min(entry.tries, 20), _LONGEST_WAIT_S)
        queue.update(entry, reason=one_line(error), tries=entry.tries + 1, next_try=time.time() + wait_s)
        log.warning("%s: not sent, next try in %d s: %s", entry.name, wait_s, one_line(error))
        return
    if queue.update(entry, state="done", reason="delivered"):
        log.info("%s: delivered", entry.name)


def _store(
    objects: list[pydicom.FileDataset], folder: ScanFolder, entry: Entry, queue: Queue, settings: NodeSettings
) -> None:
    title, host, port = settings.destination()
    entity = pynetdicom.AE(settings.ae_title)
    entity.connection_timeout = 10
    for sop_class in {dataset.SOPClassUID for dataset in objects}:
        entity.add_requested_context(
            sop_class, [pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian]
        )
    tls = (settings.send_tls.context(server=False), host) if settings.send_tls else None
    association = entity.associate(host, port, ae_title=title, tls_args=tls)
    if not association.is_established:
        if association.rejected_contexts and not association.is_rejected:
            raise _not_accepted(settings, {dataset.SOPClassUID.name for dataset in objects})
        raise Refusal(f"{settings.send_to} {'rejects us' if association.is_rejected else 'does not answer'}")
    association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
    try:
        folder.note_sent(pydicom.dcmread(folder.path / DICOM / "sr.dcm").SOPInstanceUID)
        accepted, refused = {context.abstract_syntax for context in association.accepted_contexts}, set()
        for dataset in objects:
            status = association.send_c_store(dataset).get("Status") if dataset.SOPClassUID in accepted else None
            if status is not None and code_to_category(status) in ("Success", "Warning"):
                queue.mark_delivered(entry, dataset.SOPInstanceUID)
            else:
                refused.add(dataset.SOPClassUID.name + (f" (status {status:04X})" if status else ""))
        if refused:
            raise _not_accepted(settings, refused)
    finally:
        association.release()


def _not_accepted(settings: NodeSettings, kinds: set[str]) -> Refusal:
    return Refusal(
        f"{settings.send_to} does not accept {', '.join(sorted(kinds))}. "
        "Allow that there, or leave it out of the node's setting send_objects."
    )
