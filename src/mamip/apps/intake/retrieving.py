"""Retrieves studies from the PACS. This runs in a worker's process, since the DICOM libraries keep Python busy."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from pathlib import Path

from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.settings import PacsSettings
from mamip.apps.pacs.studies import FoundStudy

_TELL_EVERY_S = 0.2


def retrieve(settings: PacsSettings, study: dict[str, str], files: Path) -> Iterator[tuple[int, int]]:
    """Retrieve a study, and tell now and then how many of how many images have come."""
    counts = [(0, 0)]
    with ThreadPoolExecutor(1) as beside:
        retrieval = beside.submit(
            Archive(settings).retrieve, FoundStudy(**study), files / "0", lambda *count: counts.append(count)
        )
        while not wait([retrieval], _TELL_EVERY_S).done:
            yield counts[-1]
        retrieval.result()


def earlier_studies(settings: PacsSettings, study: dict[str, str]) -> Iterator[dict[str, str]]:
    yield from map(asdict, Archive(settings).earlier_studies(FoundStudy(**study)))
