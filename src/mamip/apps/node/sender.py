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
from mamip.store.results import FINDINGS
from mamip.store.summary import lock

log = logging.getLogger("mamip.node")
_LONGEST_WAIT_S = 300


def send_entry(entry: Entry, queue: Queue, settings: NodeSettings) -> None:
    """Objects that were accepted once are not sent again. One cut off by a kill is, with the same UID."""
    folder = settings.output / entry.name
    try:
        with lock(folder):
            if not (folder / FINDINGS).exists() or not (folder / "dicom").exists():
                queue.update(entry, state="waiting", reason="its result is gone, and is made again", tries=0)
                return
            objects = [
                pydicom.dcmread(path)
                for path in sorted((folder / "dicom").glob("*.dcm"), key=lambda p: (p.stem != "seg", p.stem))
            ]
        if unsent := [dataset for dataset in objects if not queue.is_delivered(dataset.SOPInstanceUID)]:
            _store(unsent, entry, queue, settings)
    except Exception as error:
        wait_s = min(2 ** min(entry.tries, 20), _LONGEST_WAIT_S)
        queue.update(entry, reason=one_line(error), tries=entry.tries + 1, next_try=time.time() + wait_s)
        log.warning("%s: not sent, next try in %d s: %s", entry.name, wait_s, one_line(error))
        return
    if queue.update(entry, state="done", reason="delivered"):
        log.info("%s: delivered", entry.name)


def _store(objects: list[pydicom.FileDataset], entry: Entry, queue: Queue, settings: NodeSettings) -> None:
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
        raise Refusal(f"{settings.send_to} {'rejects us' if association.is_rejected else 'does not answer'}")
    association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
    try:
        accepted, refused = {context.abstract_syntax for context in association.accepted_contexts}, set()
        for dataset in objects:
            status = association.send_c_store(dataset).get("Status") if dataset.SOPClassUID in accepted else None
            if status is not None and code_to_category(status) in ("Success", "Warning"):
                queue.mark_delivered(entry, dataset.SOPInstanceUID)
            else:
                refused.add(dataset.SOPClassUID.name + (f" (status {status:04X})" if status else ""))
        if refused:
            raise Refusal(f"{settings.send_to} did not accept {', '.join(sorted(refused))}")
    finally:
        association.release()
