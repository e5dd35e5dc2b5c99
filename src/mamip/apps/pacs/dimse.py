"""Speaks to a PACS by C-FIND, C-GET, C-MOVE and C-STORE, in the Study Root model of PS3.4."""

import errno
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import pynetdicom
from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRBigEndian, SecondaryCaptureImageStorage
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import QR_FIND_SERVICE_CLASS_STATUS, QR_MOVE_SERVICE_CLASS_STATUS, code_to_category

from mamip.apps.pacs.settings import PacsSettings
from mamip.apps.pacs.transport import (
    ALREADY_STORED,
    LOSSLESS,
    LOSSY,
    READABLE_SYNTAXES,
    UNCOMPRESSED,
    VOLUME_CLASSES,
    BrokenOff,
    Cancelled,
    Level,
    PacsError,
    PartialAnswer,
    Selection,
    Store,
    Unreachable,
)
from mamip.plumbing.errors import Refusal

_FIND, _MOVE, _GET = (UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
_SUCCESS, _OUT_OF_RESOURCES, _UNKNOWN_DESTINATION = 0x0000, 0xA700, 0xA801
_RETRIEVED_CLASSES = (*VOLUME_CLASSES, SecondaryCaptureImageStorage)
_MESSAGE_ID = 1
_CONNECT_S, _CANCEL_S, _POLL_S = 10, 2, 0.05
_PDU_BYTES = 2**17
_moving = threading.Lock()
Responses = Iterator[tuple[Dataset, Dataset | None]]


class Dimse:
    def __init__(self, settings: PacsSettings) -> None:
        self.settings = settings
        self._tls = settings.tls.context(server=False) if settings.tls else None

    def find(
        self, level: Level, keys: Mapping[str, str], wanted: Iterable[str], cancel: threading.Event
    ) -> Generator[Dataset, None, None]:
        identifier = _identifier(level, dict.fromkeys(wanted, "") | dict(keys))
        with self._associated([build_context(_FIND, list(UNCOMPRESSED))]) as association:
            self._require(association, _FIND, "cannot be searched: it does not offer C-FIND to mamip.")
            request, count = _Request(association, _FIND, self.settings, cancel), 0
            with request.answered_by(association.send_c_find(identifier, _FIND, _MESSAGE_ID)) as matches:
                for match in matches:
                    if match is None:
                        raise PacsError(f"{self.settings.address} gave an answer that cannot be read.")
                    count += 1
                    yield match
        code = request.final_status.Status
        if code_to_category(code) in ("Cancel", "Warning") or (code == _OUT_OF_RESOURCES and count):
            raise PartialAnswer(f"{self.settings.address} stopped after {count} matches.")
        if code != _SUCCESS:
            meaning = _in_words(code, QR_FIND_SERVICE_CLASS_STATUS)
            raise PacsError(f"{self.settings.address} could not search: {meaning}.")

    def fetch(self, selection: Selection, receive: Callable[[bytes], None], cancel: threading.Event) -> None:
        keys = {"StudyInstanceUID": selection.study, "SeriesInstanceUID": selection.series}
        keys |= {"SOPInstanceUID": selection.image} if selection.image else {}
        identifier = _identifier("IMAGE" if selection.image else "SERIES", keys)
        model = _MOVE if self.settings.move_port else _GET
        contexts, roles = [build_context(model, list(UNCOMPRESSED))], []
        if model == _GET:  # with a context for each kind of compression, the PACS can send what it has stored
            syntaxes = [[*UNCOMPRESSED], *([syntax] for syntax in (ExplicitVRBigEndian, *LOSSLESS, *LOSSY))]
            contexts += [build_context(kind, list(group)) for kind in _RETRIEVED_CLASSES for group in syntaxes]
            roles = [build_role(kind, scp_role=True) for kind in _RETRIEVED_CLASSES]
        with (
            _turn_to_move(cancel) if model == _MOVE else nullcontext(),
            self._associated(contexts, roles) as association,
        ):
            self._require(association, model, _NO_MOVE if model == _MOVE else _NO_GET)
            request = _Request(association, model, self.settings, cancel)
            handler = request.storing_with(receive)
            with self._listening(association, handler, cancel) if model == _MOVE else nullcontext():
                if model == _MOVE:
                    responses = association.send_c_move(identifier, self._move_title, model, _MESSAGE_ID)
                else:
                    association.bind(evt.EVT_C_STORE, handler)
                    responses = association.send_c_get(identifier, model, _MESSAGE_ID)
                with request.answered_by(responses) as pending:
                    for _ in pending:
                        pass
        self._check_retrieval(request.final_status)

    @contextmanager
    def storing(self, sop_classes: Iterable[str]) -> Iterator[Store]:
        with self._associated([build_context(kind, list(UNCOMPRESSED)) for kind in sop_classes]) as association:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}

            def store(dataset: Dataset) -> str:
                if dataset.SOPClassUID not in accepted:
                    return "it does not take this kind"
                code = association.send_c_store(dataset).get("Status") if association.is_established else None
                if code is None:
                    raise Unreachable(f"{self.settings.address} stopped answering while a result was sent.")
                is_stored = code == ALREADY_STORED or code_to_category(code) in ("Success", "Warning")
                return "" if is_stored else f"status {code:04X}"

            yield store

    @property
    def _move_title(self) -> str:
        return self.settings.move_title or self.settings.ae_title

    @contextmanager
    def _associated(self, contexts: list[PresentationContext], roles: Any = None) -> Iterator[Association]:
        """The association is not established if the PACS answers, but takes none of the contexts."""
        settings, (title, host, port) = self.settings, self.settings.peer
        entity = pynetdicom.AE(settings.ae_title)
        entity.connection_timeout = min(_CONNECT_S, settings.timeout_seconds)
        entity.acse_timeout = entity.dimse_timeout = settings.timeout_seconds
        entity.network_timeout = None
        tls = (self._tls, host) if self._tls else None
        try:
            association = entity.associate(
                host, port, contexts, title, _PDU_BYTES, roles, tls_args=tls, evt_handlers=[_SEND_AT_ONCE]
            )
        except OSError:
            raise Unreachable(f"{settings.address} does not answer: no computer is called {host}.") from None
        if association.is_rejected:
            raise Unreachable(
                f"{settings.address} rejects the connection. Check its title, and ask its administrator to allow "
                f"the AE title {settings.ae_title} from this computer."
            )
        if not association.is_established and not association.rejected_contexts:
            advice = "its address and the TLS certificates" if tls else "its address, and that it is running"
            raise Unreachable(f"{settings.address} does not answer. Check {advice}.")
        try:
            yield association
        finally:
            association.acse_timeout = _CANCEL_S
            association.release()

    def _require(self, association: Association, model: UID, problem: str) -> None:
        if model not in {context.abstract_syntax for context in association.accepted_contexts}:
            raise Unreachable(f"{self.settings.address} {problem}")

    @contextmanager
    def _listening(
        self, association: Association, handler: Callable[[Any], int], cancel: threading.Event
    ) -> Iterator[None]:
        """Take images on the network that leads to the PACS. Another program may have the port, and is waited for."""
        settings = self.settings
        entity = pynetdicom.AE(self._move_title)
        entity.require_called_aet, entity.maximum_pdu_size = True, _PDU_BYTES
        for kind in _RETRIEVED_CLASSES:
            entity.add_supported_context(kind, list(READABLE_SYNTAXES))
        place = association.dul.socket.socket.getsockname()[0], settings.move_port or 0  # type: ignore[union-attr]
        tls = settings.tls.context(server=True) if settings.tls else None
        handlers: list[Any] = [(evt.EVT_C_STORE, handler), _SEND_AT_ONCE]
        deadline = time.monotonic() + settings.timeout_seconds
        while True:
            try:
                server = entity.make_server(place, ssl_context=tls, evt_handlers=handlers)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                    raise Refusal(f"the port {place[1]} cannot be opened for C-MOVE: {error.strerror}.") from None
            if cancel.wait(_POLL_S):
                raise Cancelled
        entity._servers.append(server)  # as start_server does, whose own polling would make each stop take 0.5 s
        threading.Thread(target=server.serve_forever, args=(_POLL_S,), daemon=True).start()
        try:
            yield
        finally:
            for incoming in server.active_associations:
                incoming.join(_CANCEL_S)
            entity.shutdown()

    def _check_retrieval(self, status: Dataset) -> None:
        address, failed = self.settings.address, status.get("NumberOfFailedSuboperations") or 0
        move_advice = (
            f"It must know the AE title {self._move_title} at port {self.settings.move_port} of this computer."
        )
        if status.Status == _UNKNOWN_DESTINATION:
            raise Unreachable(f"{address} does not know where to send the images. {move_advice}")
        if code_to_category(status.Status) == "Failure":
            problem = f"{address} could not send the images: {_in_words(status.Status, QR_MOVE_SERVICE_CLASS_STATUS)}."
            raise PacsError(f"{problem} {move_advice}" if self.settings.move_port else problem)
        if failed:
            raise PartialAnswer(f"{address} could not send {failed} of the images.")
        has_only_warnings = code_to_category(status.Status) == "Warning" and status.get("NumberOfWarningSuboperations")
        if status.Status != _SUCCESS and not has_only_warnings:
            raise PartialAnswer(f"{address} stopped before it had sent all the images.")


_NO_GET = (
    "does not offer C-GET. Ask its administrator to enter this computer as a destination for C-MOVE, and give "
    "that port as `move_port=`."
)
_NO_MOVE = "does not offer C-MOVE. Leave out `move_port=`, so that C-GET is used."


class _Request:
    """This watches one C-FIND, C-GET or C-MOVE, and ends it if the caller cancels or the PACS falls silent.

    An image that arrives is a sign of life too, since a PACS need not report on a C-MOVE until it has finished.
    """

    def __init__(self, association: Association, model: UID, settings: PacsSettings, cancel: threading.Event) -> None:
        self.final_status = Dataset()
        self._association, self._model, self._settings, self._cancel = association, model, settings, cancel
        self._heard_at = time.monotonic()
        self._is_unwanted, self._is_over = threading.Event(), threading.Event()
        self._has_timed_out = False
        self._failure: Exception | None = None
        association.dimse_timeout = None

    def storing_with(self, receive: Callable[[bytes], None]) -> Callable[[Any], int]:
        """Give the handler of C-STORE. An error in `receive`, such as a full disk, ends the request and is raised."""

        def handle(event: Any) -> int:
            self._heard_at = time.monotonic()
            try:
                receive(event.encoded_dataset())
            except Exception as error:
                self._failure = self._failure or error
                self._is_unwanted.set()
                return _OUT_OF_RESOURCES
            return _SUCCESS

        return handle

    @contextmanager
    def answered_by(self, responses: Responses) -> Iterator[Iterator[Dataset | None]]:
        """Give the identifiers of the pending responses. If the block leaves some unread, the request is cancelled."""
        self._heard_at = time.monotonic()
        (watcher := threading.Thread(target=self._watch, daemon=True)).start()
        pending = self._pending(responses)
        try:
            yield pending
        except KeyboardInterrupt:
            self._association.abort()
            raise
        finally:
            if "Status" not in self.final_status:
                self._is_unwanted.set()
            for _ in pending if self._association.is_established else ():
                pass
            self._is_over.set()
            watcher.join()  # a C-CANCEL after the association's release would crash pynetdicom's thread
        if self._failure:
            raise self._failure
        if self._cancel.is_set():
            raise Cancelled
        if self._has_timed_out:
            raise Unreachable(f"{self._settings.address} was silent for {self._settings.timeout_seconds:g} seconds.")
        if "Status" not in self.final_status:
            raise BrokenOff(
                f"{self._settings.address} broke off the connection. Ask its administrator whether the AE title "
                f"{self._settings.ae_title} may search and retrieve."
            )

    def _pending(self, responses: Responses) -> Iterator[Dataset | None]:
        for status, identifier in responses:
            self._heard_at = time.monotonic()
            if "Status" in status and code_to_category(status.Status) == "Pending":
                yield identifier
            else:
                self.final_status = status

    def _watch(self) -> None:
        while not self._is_over.wait(_POLL_S):
            if self._cancel.is_set() or self._is_unwanted.is_set():
                with suppress(RuntimeError):  # the association has ended meanwhile
                    self._association.send_c_cancel(_MESSAGE_ID, query_model=self._model)
                if not self._is_over.wait(_CANCEL_S):
                    self._give_up()
                return
            if time.monotonic() - self._heard_at > self._settings.timeout_seconds:
                self._has_timed_out = True
                self._give_up()
                return

    def _give_up(self) -> None:
        """Wake the thread that waits for a response. It aborts the association, as after a timeout of its own."""
        self._association.dimse.msg_queue.put((None, None))


@contextmanager
def _turn_to_move(cancel: threading.Event) -> Iterator[None]:
    """Threads take turns, since they would all listen on one port."""
    while not _moving.acquire(timeout=_POLL_S):
        if cancel.is_set():
            raise Cancelled
    try:
        yield
    finally:
        _moving.release()


def _send_at_once(event: Any) -> None:
    """Without this, each small message would wait 40 ms for the answer to the one before."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


_SEND_AT_ONCE: Any = evt.EVT_CONN_OPEN, _send_at_once


def _identifier(level: Level, keys: Mapping[str, str]) -> Dataset:
    """Text is sent in the simplest character set that holds it, since not every PACS knows UTF-8."""
    identifier = Dataset()
    if (highest := max(map(ord, "".join(keys.values())), default=0)) > 127:
        identifier.SpecificCharacterSet = "ISO_IR 100" if highest < 256 else "ISO_IR 192"
    for keyword, value in {"QueryRetrieveLevel": level, **keys}.items():
        setattr(identifier, keyword, value)
    return identifier


def _in_words(code: int, meanings: Mapping[int, tuple[str, str]]) -> str:
    """The PACS's own comment is left out, since it may name a patient."""
    return f"{meanings[code][1].lower()} (status {code:04X})" if code in meanings else f"status {code:04X}"
