"""Answers C-ECHO and C-STORE."""

import io
import logging
import socket
import sqlite3
import sys
import threading
from typing import Any

import pydicom
import pynetdicom
from pydicom.tag import Tag
from pynetdicom import evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from mamip.apps.node.queue import Queue
from mamip.apps.node.seats import Seats
from mamip.apps.node.settings import NodeSettings
from mamip.apps.pacs.transport import READABLE_SYNTAXES
from mamip.plumbing.errors import Refusal

log = logging.getLogger("mamip.node")
_SUCCESS, _OUT_OF_RESOURCES, _NOT_UNDERSTOOD = 0x0000, 0xA700, 0xC000
_NEEDED = ("SOPInstanceUID", "Modality", "ManufacturerModelName", "PatientID", "StudyInstanceUID", "SeriesInstanceUID")
_HANDSHAKE_S = 20
_OVERHEAD_BYTES = 2**20
"""An association may send this much beside an object, for its negotiation, commands and framing."""


class _Server(ThreadedAssociationServer):
    def get_request(self) -> Any:
        """Leave the TLS handshake to the connection's own thread, so that a silent caller holds up nobody."""
        assert self.socket
        return self.socket.accept()

    def finish_request(self, request: Any, address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request.settimeout(_HANDSHAKE_S)
        try:
            if not request.recv(1, socket.MSG_PEEK):
                return
        except OSError:
            log.warning("Dropped %s: it connected, and said nothing for %d s.", address[0], _HANDSHAKE_S)
            request.close()
            return
        try:
            request = self.ssl_context.wrap_socket(request, server_side=True) if self.ssl_context else request
        except OSError:
            log.warning("Rejected %s: no valid TLS certificate.", address[0])
            return
        super().finish_request(request, address)


class Receiver:
    def __init__(self, settings: NodeSettings, queue: Queue) -> None:
        self.settings, self.queue, self.seats = settings, queue, Seats(settings.max_associations)
        entity = pynetdicom.AE(settings.ae_title)
        entity.require_called_aet = True
        entity.maximum_associations, entity.maximum_pdu_size = sys.maxsize, 2**17  # the seats are counted in `Seats`
        entity.acse_timeout = _HANDSHAKE_S
        entity.add_supported_context(Verification)
        for context in pynetdicom.AllStoragePresentationContexts:
            entity.add_supported_context(str(context.abstract_syntax), list(READABLE_SYNTAXES))
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, self._meter),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_C_STORE, self._store),
        ]
        tls = settings.tls.context(server=True) if settings.tls else None
        try:
            self.server = entity.make_server(
                (settings.host, settings.port), ssl_context=tls, evt_handlers=handlers, server_class=_Server
            )
        except OSError as error:
            raise Refusal(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}. Choose another --port."
            ) from None
        entity._servers.append(self.server)  # as start_server does, so that shutdown finds it
        self.entity, self.port = entity, self.server.server_address[1]
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.entity.shutdown()

    def _meter(self, event: Any) -> None:
        """Cut a connection that sends more than one object's worth, before pynetdicom has buffered it all."""
        association, receive = event.assoc, event.assoc.dul.socket.recv
        association.received_bytes = 0

        def metered(count: int) -> bytearray:
            association.received_bytes += count
            self.seats.heard(association)
            if association.received_bytes > 1.01 * self.settings.max_object_mb * 2**20 + _OVERHEAD_BYTES:
                log.warning("Dropped %s: it sent an object over the limit.", event.address[0])
                raise ConnectionAbortedError
            return receive(count)

        association.dul.socket.recv = metered

    def _admit(self, event: Any) -> None:
        requestor = event.assoc.requestor
        try:
            admitted = self.settings.admits(requestor.primitive.calling_ae_title, requestor.address)
        except ValueError:  # pynetdicom would take an exception here as consent
            admitted = False
        if not admitted:
            log.warning(
                "Rejected %r at %s: not among the allowed callers.",
                requestor.primitive.calling_ae_title,
                requestor.address,
            )
            event.assoc.acse.send_reject(0x01, 0x01, 0x03)
            event.assoc.kill()
        elif not self.seats.take(event.assoc):
            log.warning("Rejected %s: all %d associations are busy.", requestor.address, self.settings.max_associations)
            event.assoc.acse.send_reject(0x02, 0x03, 0x02)
            event.assoc.kill()

    def _store(self, event: Any) -> int:
        with self.seats.storing(event.assoc):
            return self._stored(event)

    def _stored(self, event: Any) -> int:
        event.assoc.received_bytes = 0
        content = event.encoded_dataset()
        if len(content) > self.settings.max_object_mb * 2**20:
            log.warning("Refused an object of %.1f MB, over the limit.", len(content) / 2**20)
            return _OUT_OF_RESOURCES
        try:
            tags: Any = list(map(Tag, _NEEDED))
            header = pydicom.filereader.read_partial(
                io.BytesIO(content), lambda tag, *_: tag > 0x0020000E, specific_tags=tags
            )
            instance, modality, maker, patient, study, series = (str(header.get(name) or "") for name in _NEEDED)
            if not instance or not series:
                raise ValueError
        except Exception:
            log.warning("Refused an object that names no series or instance.")
            return _NOT_UNDERSTOOD
        if maker == "mamip":  # our own result, routed back
            return _SUCCESS
        try:
            self.queue.receive(content, patient, study, series, instance, modality if modality.isalpha() else "")
        except (OSError, sqlite3.Error) as error:
            log.error("Refused an image, which cannot be stored: %s", getattr(error, "strerror", None) or error)
            return _OUT_OF_RESOURCES
        return _SUCCESS
