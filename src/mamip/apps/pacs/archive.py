"""Gives a PACS as the worklist, `mamip pull` and the node use it, whichever protocol it speaks."""

import tempfile
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, closing
from datetime import date
from itertools import islice
from pathlib import Path

from mamip.apps.pacs.retrieval import Progress, Retrieval, Retrieved
from mamip.apps.pacs.series import list_series
from mamip.apps.pacs.settings import PacsSettings
from mamip.apps.pacs.studies import STUDY_FIELDS, FoundStudy, Matches, Query
from mamip.apps.pacs.transport import PacsError, PartialAnswer, Store, Transport, silence_libraries
from mamip.domain.tracers import Tracer

MOST_MATCHES = 200
_MOST_UNASKED = 5000
"""A PACS that ignores a key may answer with all that it holds, so a search ends after so many other studies."""


class Archive:
    """An archive is used as in `Archive(settings).search(Query(patient_id="123"))`.

    Making one opens no connection, and threads may share it. Its methods wait for the PACS, and raise `PacsError` if
    that fails. Once their `cancel` event is set, they raise `Cancelled`.
    """

    def __init__(self, settings: PacsSettings) -> None:
        self.settings = settings
        self._transport: Transport
        if settings.is_web:
            from mamip.apps.pacs.dicomweb import DicomWeb

            self._transport = DicomWeb(settings)
        else:
            from mamip.apps.pacs.dimse import Dimse

            self._transport = Dimse(settings)
        silence_libraries()

    def check(self) -> None:
        """Raise `PacsError` unless the PACS lets mamip search."""
        self.search(Query(first_date=date.today(), last_date=date.today()), most=1)

    def search(self, query: Query, most: int = MOST_MATCHES, cancel: threading.Event | None = None) -> Matches:
        """Find the studies with PET that fit the query."""
        cancel, keys = cancel or threading.Event(), query.matching_keys() | {"ModalitiesInStudy": "PT"}
        found, unasked, is_cut_short = dict[str, FoundStudy](), 0, False
        try:
            with closing(self._transport.find("STUDY", keys, STUDY_FIELDS.values(), cancel)) as answers:
                for study in map(FoundStudy.of, answers):
                    if study.uid and query.fits(study) and "PT" in (study.modalities or "PT").split():
                        found[study.folder_name] = study
                    else:
                        unasked += 1
                    if is_cut_short := len(found) > most or unasked > _MOST_UNASKED:
                        break
        except PartialAnswer:
            is_cut_short = True
        studies = [study for study in islice(found.values(), most) if study.modalities or self._has_pet(study, cancel)]
        return Matches(sorted(studies, key=lambda study: study.date, reverse=True), is_cut_short)

    def earlier_studies(
        self, study: FoundStudy, most: int | None = None, cancel: threading.Event | None = None
    ) -> list[FoundStudy]:
        """Find the patient's PSMA PET studies of earlier days, the latest first.

        Since PSMA scans often carry FDG's name, those that name the same tracer as this study count too.
        """
        if not study.patient_id or not study.date:
            return []
        matches = self.search(Query(patient_id=study.patient_id), cancel=cancel)
        if matches.is_cut_short:
            raise PacsError(f"{self.settings.address} lists only some of the patient's studies.")
        earlier, tracers = list[FoundStudy](), None
        for other in matches.studies:
            if len(earlier) == most:
                break
            if not (other.is_of_same_patient(study) and "" < other.date < study.date):
                continue
            candidates = self.tracers(other, cancel)
            if candidates and not any(tracer.may_be_staged for tracer in candidates):
                tracers = self.tracers(study, cancel) if tracers is None else tracers
                candidates = [one for one in candidates if any(map(one.may_be_compared_with, tracers))]
            earlier += [other] if candidates else []
        return earlier

    def tracers(self, study: FoundStudy, cancel: threading.Event | None = None) -> list[Tracer]:
        """Give the tracer of each of a study's usable PET series. One image of each is retrieved for that."""
        with tempfile.TemporaryDirectory() as scratch:
            return Retrieval(self._transport, study, Path(scratch) / "study", cancel or threading.Event()).tracers()

    def retrieve(
        self, study: FoundStudy, folder: Path, progress: Progress | None = None, cancel: threading.Event | None = None
    ) -> Retrieved:
        """Retrieve a study's PET and the CT that goes with it into `folder`, which exists only once all has come.

        After a failure or a kill, the same call goes on from the series that it had reached. If the folder exists,
        only what the PACS has gained since is retrieved.
        """
        return Retrieval(self._transport, study, folder, cancel or threading.Event()).run(progress)

    def storing(self, sop_classes: Iterable[str]) -> AbstractContextManager[Store]:
        """Give the function that sends objects of these classes, once the PACS has answered."""
        return self._transport.storing(sop_classes)

    def _has_pet(self, study: FoundStudy, cancel: threading.Event) -> bool:
        return any(series.modality in ("PT", "") for series in list_series(self._transport, study, cancel))
