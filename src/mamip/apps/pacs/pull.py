"""Retrieves many studies into one folder. One that fails does not stop the others."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.pulled import TABLE, PulledStudy, PulledTable, Status
from mamip.apps.pacs.retrieval import NoUsablePet, Progress
from mamip.apps.pacs.studies import FoundStudy, Matches, Query
from mamip.apps.pacs.transport import Unreachable
from mamip.apps.pacs.wanted import Wanted
from mamip.domain.tracers import is_wanted
from mamip.plumbing.errors import Refusal, one_line, spelled
from mamip.plumbing.files import digest, make_private_folder

_MOST_MATCHES = 2000
_MOST_OUTAGES = 3
"""A pull stops once the PACS has been unreachable so many times in a row."""
_FIRST_PET = date(1990, 1, 1)


@dataclass
class Pull:
    archive: Archive
    out: Path
    with_earlier: bool = False
    tracer: str | None = None
    only_lists: bool = False
    progress: Progress | None = None
    _outages: int = field(default=_MOST_OUTAGES - 1, init=False)
    """It starts high, so that a PACS which has never answered stops the pull at once."""
    _done: dict[str, PulledStudy] = field(default_factory=dict, init=False)

    def run(self, wanted: list[Wanted], report: Callable[[Wanted, list[PulledStudy]], None]) -> list[PulledStudy]:
        """Work through the searches, and tell `report` of each. A study that is here is not fetched again."""
        make_private_folder(self.out)
        try:
            alone = FileLock(self.out / ".pull.lock").acquire(timeout=0)
        except Timeout:
            raise Refusal(f"another pull is writing to {self.out}. Wait for it, or choose another folder.") from None
        with alone:
            table, pulled = PulledTable(self.out), list[PulledStudy]()
            searches: dict[str, Wanted] = {}
            for one in wanted:
                searches.setdefault(digest(replace(one, line=None)), one)
            for name, one in searches.items():
                table.expect(name, _row_of_search(one, "waiting", "The pull has not finished this. Run it again."))
            table.write()
            for name, one in searches.items():
                try:
                    rows = list(self._rows(one))
                except Unreachable as error:
                    advice = f" Run the same pull again to go on. {TABLE} shows how far it came." if pulled else ""
                    raise Unreachable(f"{error}{advice}") from None
                table.note(name, rows)
                report(one, rows)
                pulled += rows
            table.write()
        return pulled

    def _rows(self, wanted: Wanted) -> Iterator[PulledStudy]:
        try:
            query = wanted.query()
            studies, is_cut_short = self._search(query)
            self._outages = 0
            _refuse_several_patients(query, studies)
        except Refusal as error:
            yield _row_of_search(wanted, "failed", self._noted(error))
            return
        if is_cut_short:
            yield _row_of_search(wanted, "failed", "the PACS lists only some of the studies. Search more narrowly.")
        elif not studies:
            yield _row_of_search(wanted, "missing", self._other_days(query) or _why_missing(wanted))
        rows = [(study, self._pulled(study, wanted)) for study in studies]
        yield from (row for _, row in rows)
        if self.with_earlier:
            yield from self._earlier_rows([study for study, row in rows if row.status != "skipped"], wanted)

    def _other_days(self, query: Query) -> str:
        """Say if only the date keeps a search from a match. The dates are left out, since the terminal shows this."""
        if query.patient_id and (query.first_date or query.last_date):
            with suppress(Refusal):  # the search itself has been answered
                if self.archive.search(replace(query, first_date=None, last_date=None), _MOST_MATCHES).studies:
                    return "the PACS has a PET study of this patient, but of another day. Check the date."
        return ""

    def _earlier_rows(self, studies: list[FoundStudy], wanted: Wanted) -> Iterator[PulledStudy]:
        """The studies come the latest first, so each patient's first has all the others among its earlier ones."""
        listed, latest = set(studies), list[FoundStudy]()
        for study in studies:
            if any(study.is_of_same_patient(other) for other in latest):
                continue
            latest.append(study)
            try:
                earlier = [other for other in self.archive.earlier_studies(study) if other not in listed]
            except Refusal as error:
                message = f"its earlier studies could not be looked for: {self._noted(error)}"
                yield PulledStudy("failed", study.patient_id, is_earlier=True, line=wanted.line, message=message)
                continue
            yield from (replace(self._pulled(other, wanted), is_earlier=True) for other in earlier)

    def _search(self, query: Query) -> Matches:
        """Where the PACS lists only so many studies, each half of the dates is searched on its own."""
        matches = self.archive.search(query, _MOST_MATCHES)
        first, last = query.first_date or _FIRST_PET, query.last_date or date.today()
        is_by_date = query.first_date or query.last_date
        if not (matches.is_cut_short and matches.studies and is_by_date and first < last):
            return matches
        middle = first + (last - first) // 2
        later = self._search(replace(query, first_date=middle + timedelta(days=1), last_date=last))
        earlier = self._search(replace(query, first_date=first, last_date=middle))
        return Matches([*later.studies, *earlier.studies], later.is_cut_short or earlier.is_cut_short)

    def _pulled(self, study: FoundStudy, wanted: Wanted) -> PulledStudy:
        if study.folder_name not in self._done:
            self._done[study.folder_name] = self._retrieved(study)
        return replace(self._done[study.folder_name], line=wanted.line)

    def _retrieved(self, study: FoundStudy) -> PulledStudy:
        row = PulledStudy(
            "found", study.patient_id, study.accession, study.date, description=study.description, study_uid=study.uid
        )
        try:
            tracers = self.archive.tracers(study) if self.tracer else []
            if tracers and not any(is_wanted(tracer.group, self.tracer) for tracer in tracers):
                return replace(row, status="skipped", message=f"its tracer is {tracers[0]}.")
            if self.only_lists:
                return row
            retrieved = self.archive.retrieve(study, self.out / study.folder_name, self.progress)
        except NoUsablePet as error:
            return replace(row, status="missing", message=str(error))
        except Refusal as error:
            return replace(row, status="failed", message=self._noted(error))
        self._outages = 0
        message = "" if retrieved.is_new else "it was here already."
        return replace(row, status="retrieved", folder=study.folder_name, images=retrieved.images, message=message)

    def _noted(self, error: Refusal) -> str:
        """Give an error's message for the table, or raise it if the PACS seems to be gone for good."""
        if isinstance(error, Unreachable):
            self._outages += 1
            if self._outages >= _MOST_OUTAGES:
                raise error
        return spelled(one_line(error))


def _row_of_search(wanted: Wanted, status: Status, message: str) -> PulledStudy:
    days = wanted.date or " to ".join(str(day) for day in (wanted.first_date, wanted.last_date) if day)
    return PulledStudy(
        status, wanted.patient_id, wanted.accession, days, line=wanted.line, study_uid=wanted.study_uid, message=message
    )


def _refuse_several_patients(query: Query, studies: list[FoundStudy]) -> None:
    if query.accession and len({study.patient_id.casefold() for study in studies}) > 1:
        raise Refusal("several patients have a study with this accession number. Give the patient ID with it.")
    if query.patient_id and len({study.issuer for study in studies} - {""}) > 1:
        raise Refusal("several hospitals have given this ID to a patient. Give the accession numbers with it.")


def _why_missing(wanted: Wanted) -> str:
    if any(mark in wanted.patient_id + wanted.accession for mark in ",; "):
        return "the PACS has no PET study that fits. If these are several numbers, give each its own option or row."
    may_lack_zeros = any(text.isdigit() and text[0] != "0" for text in (wanted.patient_id, wanted.accession))
    hint = (
        " If the number begins with zeros, the spreadsheet has dropped them." if may_lack_zeros and wanted.line else ""
    )
    return f"the PACS has no PET study that fits.{hint}"
