"""Keeps summary.csv and the other tables of the whole output folder up to date while readers work."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from mamip.apps.intake.worker import Worker
from mamip.apps.worklist.connection import in_words
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import version_of
from mamip.store.output import SUMMARY, OutputFolder

_WRITTEN_AT_ONCE = 100
"""Up to so many scans, Save waits for the tables. Beyond that, they follow it, and another process writes them."""
_GATHER_S = 10
"""The tables of a large folder wait so long for further changes, since writing them takes seconds."""


class FolderTables:
    def __init__(self, output: OutputFolder) -> None:
        self._output, self._worker, self._beside = output, Worker(), ThreadPoolExecutor(1)
        self._are_due, self._is_finished = threading.Event(), threading.Event()

    def write(self) -> list[str]:
        """Write them now if that is quick, and otherwise soon. The sentences say which could not be written."""
        if not 0 < len(self._output.index.entries) <= _WRITTEN_AT_ONCE:
            self.write_soon()
            return []
        try:
            return self._output.write_summary()
        except OSError as error:
            return [f"The tables of the whole folder are out of date: {in_words(error)}"]

    def write_soon(self) -> None:
        if not self._are_due.is_set() and not self._is_finished.is_set():
            self._are_due.set()
            self._beside.submit(self._write_beside)

    def catch_up(self) -> None:
        """Write them if a kill came between a result and them. The index must be up to date."""
        written = version_of(self._output.path / SUMMARY)
        versions = (entry.version for entry in self._output.index.entries.values())
        if written and any(version and version[1] > written[1] for version in versions):
            self.write_soon()

    def finish(self) -> None:
        """Wait until they hold every change."""
        self._is_finished.set()
        self._beside.shutdown()
        self._worker.close()

    def _write_beside(self) -> None:
        is_large = len(self._output.index.entries) > _WRITTEN_AT_ONCE
        if is_large:
            self._is_finished.wait(_GATHER_S)
        self._are_due.clear()
        with suppress(OSError, Refusal):  # the next change, or the next start, tries again
            if is_large:
                self._worker.call(_write_tables, self._output.path)
            else:
                self._output.write_summary()


_output_at = cache(OutputFolder)


def _write_tables(out: Path) -> None:
    _output_at(out).write_summary()
