"""Takes each arrival through its steps: received or retrieved, read, asked about, and cleaned up."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from mamip.apps.intake import reading
from mamip.apps.intake.arrival import Arrival, ArrivalFolder, ScanOutcome
from mamip.apps.intake.pacs_link import PacsLink
from mamip.apps.intake.questions import Answer, for_the_page
from mamip.apps.intake.upload import DroppedFile, Upload, check_limits, label_of
from mamip.apps.intake.worker import Worker, WorkerStopped, problem_in
from mamip.plumbing.errors import Refusal, one_line
from mamip.report.referral import person_name

_SILENT_UPLOAD_S = 120
"""An upload that has sent nothing for so long has been given up, as when its tab was closed."""
_SHOWN_FOR_S = 120
"""An arrival that went well stays in the page so long. Any other stays until a reader dismisses it."""
_CUT_OFF = "Not all of the files arrived, so none of them was read. Add them again."
_GONE = "this is no longer among the scans that are being added."


class _Dismissed(Exception):
    """A reader has removed the arrival that was being worked on, or the server is ending."""


@dataclass(eq=False)
class _Held:
    """This is an arrival that this server holds."""

    folder: ArrivalFolder
    arrival: Arrival
    upload: Upload | None = None
    worker: Worker | None = None
    """This is the worker that is busy with it just now."""


class Intake:
    """Threads may share it.

    `on_read` is told the name of each scan's folder once that is written. `known_studies` gives the UIDs of the studies
    that are in the worklist.
    """

    def __init__(
        self,
        settings: reading.ReadingSettings,
        pacs: PacsLink,
        on_read: Callable[[str], object],
        known_studies: Callable[[], Collection[str]],
    ) -> None:
        self._settings, self._pacs, self._on_read, self._known_studies = settings, pacs, on_read, known_studies
        self._held: dict[str, _Held] = {}
        self._lock, self._is_finished = threading.RLock(), False
        self._reader, self._retriever = Worker(), Worker()
        self._to_read, self._to_retrieve = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def start(self) -> None:
        """Take up what an earlier server has left."""
        with self._lock:
            for folder, arrival in ArrivalFolder.left_over(self._settings.out):
                held = self._held[arrival.id] = _Held(folder, arrival)
                if arrival.step == "receiving":
                    self._end(held, _CUT_OFF)
                elif arrival.step != "ended":
                    self._queue(held)
                elif arrival.went_well:
                    folder.remove()
                elif not arrival.needs_files:
                    folder.remove_files()

    def warm_up(self) -> Future[None]:
        return self._to_read.submit(self._reader.call, reading.get_ready, self._settings)

    def finish(self) -> None:
        """Stop at once. The next server goes on with what is left."""
        with self._lock:
            self._is_finished = True
        for worker, queue in ((self._reader, self._to_read), (self._retriever, self._to_retrieve)):
            worker.close()
            queue.shutdown(cancel_futures=True)
        for held in self._held.values():
            held.folder.release()

    def arrivals(self) -> list[Arrival]:
        """Give them as they stand now, the oldest first."""
        with self._lock:
            for held in list(self._held.values()):
                idle_s = time.time() - held.arrival.changed
                if held.arrival.step == "receiving" and idle_s > _SILENT_UPLOAD_S:
                    self._end(held, _CUT_OFF)
                elif held.arrival.went_well and idle_s > _SHOWN_FOR_S:
                    del self._held[held.arrival.id]
            return [held.arrival for held in self._held.values()]

    def begin_drop(self, files: list[DroppedFile], author: str, author_name: str) -> str:
        """Get ready for the files' bytes, and give the arrival's id."""
        check_limits(files, self._settings.out)
        facts: dict[str, Any] = {"label": label_of(files), "total": sum(file.size for file in files)}
        held = self._hold(Arrival(kind="drop", step="receiving", author=author, author_name=author_name, **facts))
        held.upload = Upload.begin(held.folder.files, files)
        return held.arrival.id

    def receive(self, arrival_id: str, offset: int, data: bytes, author: str) -> None:
        """Write some of a drop's bytes. With the last of them, it is read."""
        held = self._find(arrival_id)
        if not (upload := held.upload) or held.arrival.author != author:
            raise Refusal(held.arrival.problem or "these files are not expected.")
        try:
            upload.write(offset, data)
        except OSError as error:
            with suppress(_Dismissed):
                self._end(held, for_the_page(problem_in(error)))
            raise Refusal(held.arrival.problem or _GONE) from None
        with self._lock:
            if held.upload and self._is_held(held):
                self._show(held, done=upload.received)
                if upload.received == upload.size:
                    self._queue(held)

    def add_sample(self, author: str, author_name: str) -> None:
        label = "The simulated sample scan"
        self._queue(
            self._hold(Arrival(kind="sample", label=label, step="waiting", author=author, author_name=author_name))
        )

    def retrieve(self, study: dict[str, str], with_earlier: bool, author: str, author_name: str) -> None:
        """Retrieve a study, given by the fields of a `FoundStudy`, unless it is on its way already."""
        self._pacs.needed()
        patient = person_name(study["patient_name"]), study["patient_id"] and f"ID {study['patient_id']}"
        title = ", ".join(filter(None, (*patient, study["date"])))
        labels = {"pacs": title, "earlier": f"Earlier studies of {title}"} if with_earlier else {"pacs": title}
        with self._lock:
            on_the_way = [(x.arrival.kind, x.arrival.study) for x in self._held.values() if x.arrival.step != "ended"]
            for kind, label in labels.items():
                if (kind, study) not in on_the_way:
                    facts: dict[str, Any] = {"kind": kind, "label": label, "study": study, "step": "retrieving"}
                    self._queue(self._hold(Arrival(author=author, author_name=author_name, **facts)))

    def answer(self, arrival_id: str, key: str, answer: Answer) -> None:
        """Take the answer to the question about one scan, and read that scan again."""
        with self._lock:
            held = self._find(arrival_id)
            outcomes, before = dict(held.arrival.outcomes), held.arrival.answers.get(key, Answer())
            if key not in outcomes or not (question := outcomes.pop(key).question):
                raise Refusal("somebody has answered that already.")
            answer = question.checked(answer, before)
            self._note(held, outcomes=outcomes, answers=held.arrival.answers | {key: answer})
            if held.arrival.step == "ended":
                self._queue(held)

    def retry(self, arrival_id: str) -> None:
        with self._lock:
            held = self._find(arrival_id)
            if held.arrival.step == "ended" and held.arrival.needs_files:
                outcomes = {key: x for key, x in held.arrival.outcomes.items() if x.status != "failed"}
                self._show(held, outcomes=outcomes, problem="", can_retry=False)
                self._queue(held)

    def dismiss(self, arrival_id: str) -> None:
        """Stop an arrival, and remove its files. The scans that have been read stay in the worklist."""
        with self._lock:
            if held := self._held.pop(arrival_id, None):
                if held.worker:
                    held.worker.interrupt()
                held.upload = None
                held.folder.remove()

    def _hold(self, arrival: Arrival) -> _Held:
        held = _Held(ArrivalFolder.create(self._settings.out, arrival), arrival)
        with self._lock:
            self._held[arrival.id] = held
        return held

    def _find(self, arrival_id: str) -> _Held:
        if not (held := self._held.get(arrival_id)):
            raise Refusal(_GONE)
        return held

    def _is_held(self, held: _Held) -> bool:
        return held.arrival.id in self._held and not self._is_finished

    def _show(self, held: _Held, **changes: Any) -> None:
        """Change an arrival in the page alone. Each change makes a new value, so that readers need no lock."""
        with self._lock:
            if not self._is_held(held):
                raise _Dismissed
            held.arrival = held.arrival.model_copy(update={**changes, "changed": time.time()})

    def _note(self, held: _Held, **changes: Any) -> None:
        """Change an arrival so that the change outlasts a kill."""
        with self._lock:
            self._show(held, **changes)
            held.folder.write(held.arrival)

    def _queue(self, held: _Held) -> None:
        with self._lock:
            held.upload = None
            if held.arrival.study and not held.arrival.is_retrieved:
                self._note(held, step="retrieving", done=0, total=0)
                self._to_retrieve.submit(self._run, self._retrieve, held, self._retriever)
            else:
                self._note(held, step="waiting", done=0, total=0)
                self._to_read.submit(self._run, self._read, held, self._reader)

    def _run(self, step: Callable[[_Held], None], held: _Held, worker: Worker) -> None:
        with suppress(_Dismissed):
            try:
                with self._busy(held, worker):
                    step(held)
            except _Dismissed:
                raise
            except Exception as error:
                self._end(held, for_the_page(problem_in(error)), can_retry=True)

    @contextmanager
    def _busy(self, held: _Held, worker: Worker) -> Iterator[None]:
        with self._lock:
            self._show(held)
            held.worker = worker
        try:
            yield
        finally:
            with self._lock:
                held.worker = None if held.worker is worker else held.worker

    def _retrieve(self, held: _Held) -> None:
        from mamip.apps.intake import retrieving

        arrival, settings = held.arrival, self._pacs.needed()
        if arrival.kind == "earlier":
            found = list(self._retriever.stream(retrieving.earlier_studies, settings, arrival.study))
            self._show(held)
            known = self._known_studies()
            for study in (study for study in found if study["uid"] not in known):
                self.retrieve(study, False, arrival.author, arrival.author_name)
            self._show(held, notes=[_about_earlier(len(found), sum(study["uid"] in known for study in found))])
            return self._end(held)
        with closing(self._retriever.stream(retrieving.retrieve, settings, arrival.study, held.folder.files)) as counts:
            for done, total in counts:
                self._show(held, done=done, total=total)
        self._show(held, is_retrieved=True)
        self._queue(held)

    def _read(self, held: _Held) -> None:
        """Go over the arrival until every scan has an outcome. A question may be answered meanwhile."""
        while True:
            answers = held.arrival.answers
            self._note(held, step="reading")
            is_through = self._read_once(held)
            with self._lock:
                if is_through and held.arrival.answers is answers:
                    return self._end(held)

    def _read_once(self, held: _Held) -> bool:
        """Say whether the worker got to the end. If it dies, the scan that it was reading is passed over."""
        began: reading.Began | None = None
        news = self._reader.stream(reading.read_arrival, self._settings, held.arrival, held.folder.files)
        try:
            with closing(news):
                for message in news:
                    began = message if isinstance(message, reading.Began) else None
                    if isinstance(message, reading.Found):
                        self._show(held, total=message.scans, done=len(held.arrival.outcomes), notes=message.notes)
                    elif isinstance(message, reading.Ended):
                        self._note_outcome(held, *message)
        except WorkerStopped as error:
            if not began:
                raise
            self._note_outcome(
                held, began.key, ScanOutcome(title=began.title, status="failed", message=one_line(error))
            )
            return False
        return True

    def _note_outcome(self, held: _Held, key: str, outcome: ScanOutcome) -> None:
        if outcome.name:
            self._on_read(outcome.name)
        with self._lock:
            outcomes = held.arrival.outcomes | {key: outcome}
            self._note(held, outcomes=outcomes, done=len(outcomes))

    def _end(self, held: _Held, problem: str = "", can_retry: bool = False) -> None:
        with self._lock:
            self._show(held, step="ended", problem=problem, can_retry=can_retry)
            held.upload, arrival = None, held.arrival
            with suppress(OSError):  # as on a full disk. The page is told all the same.
                held.folder.write(arrival)
        if arrival.went_well:
            held.folder.remove()
        elif not arrival.needs_files:
            held.folder.remove_files()


def _about_earlier(found: int, known: int) -> str:
    if not found:
        return "The PACS has no earlier PSMA PET of this patient."
    in_worklist = f", {known} of them in the worklist already" if known else ""
    return f"Found {found} earlier {'study' if found == 1 else 'studies'}{in_worklist}."
