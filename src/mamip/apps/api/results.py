"""This module opens stored results."""

from pathlib import Path

from mamip.apps.api.follow_up import Comparison
from mamip.apps.api.readings import Reading
from mamip.domain.course import along_course
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real
from mamip.plumbing.progress import say
from mamip.store.comparison import compared_again, with_saved_links
from mamip.store.dependents import compared_folders
from mamip.store.folder import ScanFolder
from mamip.store.names import COMPARISON
from mamip.store.output import OutputFolder
from mamip.store.review_state import UnsavedEdits


def load(folder: str | Path) -> Reading | Comparison:
    """Open a stored reading or comparison, as it was last saved. No model reads the scan again, and nothing changes.

    Args:
        folder: A scan's folder in the output of `detect`, an output folder with one scan, or a folder of `compare`.
            A comparison is that of its last two scans as they stand now, with the reader's links.
    """
    path = real(folder)
    if (path / COMPARISON).exists():
        return _comparison(path)
    if not ScanFolder(path).last_findings():
        results = OutputFolder(path).results()
        if len(results) != 1:
            held = f"the results of {len(results)} scans" if results else "no result"
            raise Refusal(f"{folder} holds {held}. Give one scan's folder, or a comparison's.")
        path = results[0].scan_folder
    reading = ScanFolder(path).reading()
    _say_unsaved(path)
    return Reading._of(reading)


def _comparison(out: Path) -> Comparison:
    folders = compared_folders(out)
    if None in folders:
        raise Refusal(f"{out} compares a reading that was never saved, so it cannot be opened. See its {COMPARISON}.")
    comparisons, ordered = compared_again(list(filter(None, folders)), out)
    for folder in ordered:
        _say_unsaved(folder)
    return Comparison._of(along_course(with_saved_links(comparisons, out))[-1])


def _say_unsaved(scan_folder: Path) -> None:
    if UnsavedEdits()(scan_folder):
        say(f"{scan_folder} has edits that are not saved, and so are left out. Save them in `mamip open`.", "yellow")
