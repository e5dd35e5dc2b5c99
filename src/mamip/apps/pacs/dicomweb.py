"""Speaks to a PACS by QIDO-RS, WADO-RS and STOW-RS, as PS3.18 describes them."""

import base64
import io
import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ReadTimeoutError
from urllib3.util import Retry

from mamip.apps.pacs.settings import PASSWORD_VARIABLE, PacsSettings
from mamip.apps.pacs.studies import text_of
from mamip.apps.pacs.transport import (
    ALREADY_STORED,
    Cancelled,
    Level,
    PacsError,
    PartialAnswer,
    Selection,
    Store,
    Unreachable,
)
from mamip.plumbing.errors import Refusal

_PAGE = 500
_CONNECT_S = 10
_SENT_IN_ONE_PIECE_BYTES = 2**31
_UNIQUE_KEYS = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID", "IMAGE": "SOPInstanceUID"}
_MORE_RESULTS = re.compile(r"additional results|exceeded the maximum", re.I)
"""With these words a Warning header says that matches were left out, in the present standard and in earlier ones."""
_NEEDLESS_ESCAPE = re.compile("%2A|%2F|%3A|%40")
"""A query may hold * / : and @ as they are, and some releases of Orthanc understand them only so."""
_PAST_THE_END = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_NOT_TLS = re.compile("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|record layer failure")
"""These are OpenSSL's names for an answer that is not TLS at all."""
_DOWN = (*_BUSY, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
_AS_STORED, _UNCOMPRESSED = (("application/dicom", "*"),), ("application/dicom",)


class _Session(requests.Session):
    """This keeps the last response, whose status and headers dicomweb-client does not pass on.

    It takes no proxy from the environment and follows no redirection, so that patients' data go to the PACS alone.
    """

    last: requests.Response

    def __init__(self, settings: PacsSettings) -> None:
        super().__init__()
        self.trust_env, self.max_redirects = False, 0
        self.headers["Accept"] = "application/dicom+json"
        if isinstance(login := settings.login(), tuple):
            self.headers["Authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
        elif login:
            self.headers["Authorization"] = f"Bearer {login}"
        if tls := settings.tls:
            self.verify = str(tls.ca)
            self.cert = (str(tls.certificate), str(tls.key or tls.certificate)) if tls.certificate else None
        while_busy = Retry(
            2, 0, False, other=0, status_forcelist=_BUSY, backoff_factor=0.5, retry_after_max=10, raise_on_status=False
        )
        self.mount(settings.address.partition(":")[0] + "://", HTTPAdapter(max_retries=while_busy))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        request.headers.pop("Host", None)  # dicomweb-client leaves the port out of it
        path, mark, query = str(request.url).partition("?")
        request.url = path + mark + _NEEDLESS_ESCAPE.sub(lambda escape: unquote(escape[0]), query)
        self.last = super().send(request, **options)
        return self.last


class DicomWeb:
    def __init__(self, settings: PacsSettings) -> None:
        self.settings = settings
        settings.login()  # faults in the settings show now, and not at the first request
        if settings.tls:
            settings.tls.context(server=False)

    def find(
        self, level: Level, keys: Mapping[str, str], wanted: Iterable[str], cancel: threading.Event
    ) -> Generator[Dataset, None, None]:
        """Some servers do not decode a query, so one that needs escapes is also put with wildcards in their place."""
        seen, fields = set[tuple[str, str]](), list(wanted)
        with self._connected("search") as (client, session):
            yield from self._pages(partial(_page, client, level, keys, fields), session, level, seen, cancel)
            if level == "STUDY" and (loose := _without_escapes(keys)) != keys:
                try:
                    yield from self._pages(partial(_page, client, level, loose, fields), session, level, seen, cancel)
                except requests.HTTPError:
                    if session.last.status_code != HTTPStatus.BAD_REQUEST:  # that is, it takes no wildcards
                        raise

    def _pages(
        self,
        ask: Callable[[int, int], list[Any]],
        session: _Session,
        level: Level,
        seen: set[tuple[str, str]],
        cancel: threading.Event,
    ) -> Iterator[Dataset]:
        """Pages are asked for until one brings nothing new, since not every server warns that there are more.

        If that comes after a full page, the server may be mishandling the offset, and is asked for larger pages.
        """
        offset, limit, has_more, was_full, listed = 0, _PAGE, False, False, set[tuple[str, str]]()
        while not cancel.is_set():
            try:
                page = [_as_dataset(match) for match in ask(offset, limit)]
            except requests.HTTPError:
                if session.last.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and limit > 1 and not was_full:
                    limit //= 2
                    continue
                if not offset or has_more or session.last.status_code not in _PAST_THE_END:
                    raise
                page = []
            says_more, before = _says_more(session.last), len(listed)
            for match in page:
                listed.add(name := (text_of(match, "PatientID"), text_of(match, _UNIQUE_KEYS[level])))
                if name not in seen:
                    seen.add(name)
                    yield match
            if len(listed) > before:
                offset, has_more, was_full = offset + len(page), says_more, len(page) == limit
            elif was_full and offset and limit >= _PAGE:
                offset, limit, has_more = 0, 4 * len(listed), False
            elif says_more or has_more:
                raise PartialAnswer(f"{self.settings.address} stopped after {len(listed)} matches.")
            else:
                return
        raise Cancelled

    def fetch(self, selection: Selection, receive: Callable[[bytes], None], cancel: threading.Event) -> None:
        for content in self._images(selection):
            if cancel.is_set():
                raise Cancelled
            receive(content)

    @contextmanager
    def storing(self, sop_classes: Iterable[str]) -> Iterator[Store]:
        with self._connected("store results") as (_, session):
            session.options(f"{self.settings.address}/studies", timeout=self._timeouts)
            if session.last.status_code in (HTTPStatus.UNAUTHORIZED, *_DOWN):
                session.last.raise_for_status()
        yield self._store

    def _images(self, selection: Selection) -> Iterator[bytes]:
        with self._connected("send the images") as (client, session):
            try:
                images = _retrieve(client, selection, _AS_STORED)
            except requests.HTTPError:
                if session.last.status_code not in (HTTPStatus.NOT_ACCEPTABLE, HTTPStatus.BAD_REQUEST):
                    raise
                images = _retrieve(client, selection, _UNCOMPRESSED)
            for image in images:
                image.save_as(content := io.BytesIO())
                yield content.getvalue()
            if session.last.status_code == HTTPStatus.PARTIAL_CONTENT:
                raise PartialAnswer(f"{self.settings.address} could send only some of the images (HTTP 206).")

    def _store(self, dataset: Dataset) -> str:
        """Each object has a request of its own, so that no answer leaves in doubt which object it is about."""
        with self._connected("store results") as (client, session):
            client.set_chunk_size(_SENT_IN_ONE_PIECE_BYTES)
            try:
                answer = client.store_instances([dataset])
            except requests.HTTPError:
                if session.last.status_code not in (HTTPStatus.CONFLICT, HTTPStatus.UNSUPPORTED_MEDIA_TYPE):
                    raise
                answer = Dataset()
            response, media_type = session.last, session.last.headers.get("Content-Type", "")
            if "json" in media_type and response.content:
                answer = _as_dataset(content[0] if isinstance(content := response.json(), list) else content)
            if failures := [*answer.get("FailedSOPSequence", []), *answer.get("OtherFailuresSequence", [])]:
                code = failures[0].get("FailureReason") or 0
                return "" if code == ALREADY_STORED else f"status {code:04X}"
            if "html" in media_type and response.ok:  # such as a proxy's page for logging in
                raise ValueError
            is_stored = response.status_code == HTTPStatus.OK or (response.ok and answer.get("ReferencedSOPSequence"))
            return "" if is_stored else f"HTTP {response.status_code}"

    @property
    def _timeouts(self) -> tuple[float, float]:
        return min(_CONNECT_S, self.settings.timeout_seconds), self.settings.timeout_seconds

    @contextmanager
    def _connected(self, task: str) -> Iterator[tuple[DICOMwebClient, _Session]]:
        """The libraries' errors are not passed on, since they quote the URL, with the patient in it."""
        with _Session(self.settings) as session:
            client = DICOMwebClient(self.settings.address, session, permissive_uid=True, timeout=self._timeouts)
            client.set_http_retry_params(retry=False)
            try:
                yield client, session
            except (Refusal, MemoryError):
                raise
            except Exception as error:
                raise self._explained(error, task) from None
            finally:
                with suppress(AttributeError):
                    session.last.close()

    def _explained(self, error: Exception, task: str) -> PacsError:
        address = self.settings.address
        if isinstance(error, requests.HTTPError) and error.response is not None:
            code = error.response.status_code
            if code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                advice = "Check the user and password, or the token."
                if not self.settings.login():
                    advice = f"Give `user=`, with the password in the settings or in the variable {PASSWORD_VARIABLE}."
                return Unreachable(f"{address} does not let mamip {task} (HTTP {code}). {advice}")
            if code in _DOWN:
                return Unreachable(f"{address} is busy or down (HTTP {code}).")
            advice = " Check its URL, which often ends in /dicom-web." if code < 500 and task == "search" else ""
            return PacsError(f"{address} could not {task} (HTTP {code}).{advice}")
        if isinstance(error, requests.TooManyRedirects):
            return Unreachable(f"{address} redirects to another address. Give the DICOMweb service's own URL.")
        if isinstance(error, requests.exceptions.SSLError) and _NOT_TLS.search(str(error)):
            return Unreachable(f"{address} does not answer with TLS. Check its port, and that it offers https.")
        if isinstance(error, requests.exceptions.SSLError):
            return Unreachable(f"{address} has no certificate that mamip trusts, or wants one. Check the TLS settings.")
        if isinstance(error, requests.ReadTimeout) or any(isinstance(x, ReadTimeoutError) for x in error.args):
            return Unreachable(f"{address} was silent for {self.settings.timeout_seconds:g} seconds.")
        if isinstance(error, requests.ConnectionError):
            return Unreachable(f"{address} does not answer. Check its address, and that it is running.")
        if isinstance(error, requests.exceptions.ChunkedEncodingError):
            return PacsError(f"{address} broke off its answer.")
        return PacsError(f"{address} gave an answer that is not DICOMweb, or is damaged. Check its URL.")


def _says_more(response: requests.Response) -> bool:
    is_partial = response.status_code == HTTPStatus.PARTIAL_CONTENT
    return is_partial or bool(_MORE_RESULTS.search(response.headers.get("Warning", "")))


def _without_escapes(keys: Mapping[str, str]) -> dict[str, str]:
    """Put a wildcard for what a URL must escape, and for the comma, which would part a list of values."""
    loose = {keyword: re.sub(r"[^A-Za-z0-9._~/:@-]+", "*", value) for keyword, value in keys.items()}
    return {keyword: value if len(value.replace("*", "")) > 1 else keys[keyword] for keyword, value in loose.items()}


def _page(
    client: DICOMwebClient, level: Level, keys: Mapping[str, str], fields: list[str], offset: int, limit: int
) -> list[Any]:
    options: dict[str, Any] = {"limit": limit, "offset": offset or None, "fields": fields}
    if level == "STUDY":
        return client.search_for_studies(search_filters=dict(keys), **options)
    study = _in_url(keys["StudyInstanceUID"])
    if level == "SERIES":
        return client.search_for_series(study, **options)
    return client.search_for_instances(study, _in_url(keys["SeriesInstanceUID"]), **options)


def _retrieve(client: DICOMwebClient, selection: Selection, media_types: Any) -> Iterable[Dataset]:
    study, series = _in_url(selection.study), _in_url(selection.series)
    if selection.image:
        return [client.retrieve_instance(study, series, _in_url(selection.image), media_types)]
    return client.iter_series(study, series, media_types)


def _in_url(uid: str) -> str:
    """A UID comes from a header, so it may hold anything."""
    if not uid.strip("."):
        raise PacsError("the PACS lists a study, series or image without a valid UID.")
    return quote(uid, safe="")


def _as_dataset(match: dict[str, Any]) -> Dataset:
    """An attribute that breaks the standard is left out, so that it does not hide the others."""
    dataset = Dataset()
    for tag, attribute in match.items():
        if not re.fullmatch("[0-9A-Fa-f]{8}", tag):
            raise ValueError("the answer is not DICOM")
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            dataset.update(Dataset.from_json({tag: attribute}))
    return dataset
