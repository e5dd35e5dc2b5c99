"""Runs the receiver, the reader, the sender and the fetcher side by side."""

import logging
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress

import pynetdicom
from filelock import FileLock, Timeout

from mamip.apps.node.fetcher import fetch_earlier
from mamip.apps.node.queue import Queue
from mamip.apps.node.reader import read_entry
from mamip.apps.node.receiver import Receiver
from mamip.apps.node.sender import send_entry
from mamip.apps.node.settings import NodeSettings
from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.transport import silence_libraries
from mamip.apps.warm_up import warm_up
from mamip.detection.pipeline import Pipeline
from mamip.domain.recipe import Recipe
from mamip.io.patients import PatientSheet
from mamip.plumbing.errors import Refusal
from mamip.store.output import OutputFolder

log = logging.getLogger("mamip.node")
_POLL_S = 0.1
_DAY_S = 86400


def serve(settings: NodeSettings, stop: threading.Event | None = None) -> None:
    """Run the node until `stop` is set."""
    stop = stop or threading.Event()
    # The libraries' own messages quote header values, which must stay out of the log.
    pynetdicom._config.LOG_HANDLER_LEVEL = "none"
    silence_libraries()
    warnings.showwarning = lambda *_, **__: None
    queue = Queue(settings.output, create=True)
    try:
        alone = FileLock(queue.folder / "node.lock").acquire(timeout=0)
    except Timeout:
        raise Refusal(f"another node is serving {settings.output}. Stop it, or choose another folder.") from None
    with alone, closing(queue):
        if settings.patients:
            PatientSheet(settings.patients)
        for pacs in filter(None, (settings.source(), settings.destination())):
            Archive(pacs)  # a fault in its TLS files or its login shows now
        pipeline = Pipeline(settings.model, Recipe(min_score=settings.min_score, effort=settings.effort))
        queue.remove_unfinished_files()
        receiver = Receiver(settings, queue)
        log.info("Listening as %s on %s:%d", settings.ae_title, settings.host, receiver.port)
        output = OutputFolder(settings.output)

        def read() -> None:
            for entry in queue.due("waiting", settings.quiet_seconds)[:1]:
                read_entry(entry, queue, settings, pipeline, output)
                output.write_summary()

        def send() -> None:
            for entry in queue.due("unsent")[:1]:
                send_entry(entry, queue, settings)

        def fetch() -> None:
            for lookup in queue.lookups("is_open AND next_try <= ?", time.time())[:1]:
                fetch_earlier(lookup, queue, settings, stop)

        def tidy() -> None:
            queue.remove_old_images(settings.keep_days * _DAY_S)
            stop.wait(min(60, 1 + settings.keep_days * _DAY_S))

        steps = (send, fetch, tidy) if settings.fetch_earlier else (send, tidy)
        threads = [threading.Thread(target=_repeat, args=(step, stop), daemon=True) for step in steps]
        try:
            for thread in threads:
                thread.start()
            with suppress(Refusal):  # a model may need more than the phantom has
                warm_up(pipeline)
            _repeat(read, stop)
        finally:
            stop.set()
            receiver.close()
            for thread in threads:
                thread.join(10)


def _repeat(step: Callable[[], None], stop: threading.Event) -> None:
    while not stop.wait(_POLL_S):
        try:
            step()
        except Exception as error:  # such as a full disk. The queue is unchanged, so the step is tried again.
            log.error("%s: %s", type(error).__name__, getattr(error, "strerror", None) or "the step is tried again")
            stop.wait(5)
