"""Holds one comparison's links in memory, while its journal and its folder stay the truth."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock

from mamip.clinical.follow_up import compare_in_turn
from mamip.clinical.registration import register
from mamip.domain.comparison import Comparison
from mamip.domain.reading import Reading
from mamip.editing.link_edits import Pairs, link_parts, relinkings, with_link_parts
from mamip.editing.parts import Changes, Parts, differing
from mamip.imaging.warp import Warp
from mamip.plumbing.files import Version, make_private_folder, version_of
from mamip.store.comparison import asked_of, check_folder, compared_again, save_links, with_saved_links, write_outputs
from mamip.store.dependents import is_out_of_date
from mamip.store.editor import Editor
from mamip.store.folder import ScanFolder
from mamip.store.journal import Journal
from mamip.store.links import Links
from mamip.store.names import JOURNAL, LINKS, LOCK
from mamip.store.open_review import OpenReview
from mamip.store.review_state import UnsavedEdits


class OpenComparison(Editor[Pairs]):
    """Its value shows the scans with their unsaved edits, and its files show them as they are saved.

    Call `follow_scans` before anything else.
    """

    def __init__(self, out: Path, folders: list[Path], review_of: Callable[[Path], OpenReview]) -> None:
        """`review_of` gives the open review of a scan's folder."""
        super().__init__(Journal(out / JOURNAL))
        self.out, self.folders = out, folders
        self._found: list[Comparison] = []
        """These are the comparisons of the saved scans, without any correction of the links."""
        self._edited: list[Comparison] | None = None
        """These are the same with the scans' unsaved edits, while there are any."""
        self._review_of = review_of
        self._followed_edits: dict[Path, Version] = {}
        self._registrations: dict[tuple[str, str], Warp] = {}
        self._unsaved = UnsavedEdits()
        self._compared: tuple[object, ...] | None = None
        self._links_version: tuple[Version, int] | None = None

    @property
    def lags_its_scans(self) -> bool:
        return self._compared != self.inputs()

    @property
    def is_behind(self) -> bool:
        """Say whether another process has changed the links. This needs no lock."""
        return self.journal.is_behind or not self._links_version or self._links_version[0] != self._saved_links()

    @property
    def lags_unsaved_edits(self) -> bool:
        return self._followed_edits != self.unsaved_edits()

    def unsaved_edits(self) -> dict[Path, Version]:
        """Give the version of each scan's journal that has unsaved edits."""
        return {folder: version_of(folder / JOURNAL) for folder in self.folders if self._unsaved(folder)}

    def inputs(self) -> tuple[object, ...]:
        """Give something that changes with any of the scans, and with the way that they are to be compared."""
        return frozenset(ScanFolder(folder).version for folder in self.folders), asked_of(self.out)

    def follow_scans(self) -> None:
        """Compare the scans again if one has changed, and bring the outputs up to date."""
        with self.mutex:
            inputs = self.inputs()
            if inputs == self._compared and not is_out_of_date(self.out):
                return
            if inputs != self._compared:
                check_folder(self.out)
                self._registrations.clear()
                self._found, self.folders = compared_again(self.folders, self.out, self._registered)
                self._edited, self._followed_edits = None, {}
            make_private_folder(self.out)
            with self._folder_lock():
                self._write()
                self._compared, self._links_version = inputs, None
                self.follow_folder()

    def follow_unsaved_edits(self) -> None:
        """Compare the scans as their readers have them now, and write nothing. The caller must not hold the lock."""
        with self.mutex:
            edits = self.unsaved_edits()
            if edits == self._followed_edits:
                return
            readings = list(map(self._with_unsaved_edits, self.folders)) if edits else []
            edited = compare_in_turn(readings, *asked_of(self.out), self._registered) if edits else None
            with self._folder_lock():
                self._edited, self._followed_edits, self._links_version = edited, edits, None
                self.follow_folder()

    def save(self, author: str | None = None, name: str = "") -> None:
        """Write links.json and every output. The caller holds the lock."""
        mirrored = Links(pairs=relinkings(self.value))  # those that were made with the scans in the other order too
        save_links(self.out, self.journal, mirrored, author, name)
        self._write()
        self.follow_folder()

    def _with_unsaved_edits(self, folder: Path) -> Reading:
        review = self._review_of(folder)
        with review.current():
            return review.value

    def _registered(self, fixed: Reading, moving: Reading) -> Warp:
        """No decision on a lesion changes a registration, which is the slowest part of comparing."""
        key = fixed.study.pet.digest, moving.study.pet.digest
        if key not in self._registrations:
            self._registrations[key] = register(fixed, moving)
        return self._registrations[key]

    def _write(self) -> None:
        write_outputs(self._found, self.out, self.folders, *asked_of(self.out))

    def _saved_links(self) -> Version:
        return version_of(self.out / LINKS)

    def _folder_lock(self) -> AbstractContextManager[Any]:
        return FileLock(self.out / LOCK)

    def _reload(self) -> bool:
        saved = self.journal.latest("saved")
        version = self._saved_links(), saved.number if saved else 0
        if version == self._links_version:
            return False
        self.saved, self.saved_through, self._links_version = (
            with_saved_links(self._edited or self._found, self.out),
            version[1],
            version,
        )
        return True

    def _changes_between(self, before: Pairs, after: Pairs) -> Changes:
        return differing(link_parts(relinkings(before)), link_parts(relinkings(after)))

    def _parts_of(self, value: Pairs, names: list[str]) -> Parts:
        parts = link_parts(relinkings(value))
        return {name: parts.get(name) for name in names}

    def _with_parts(self, value: Pairs, parts: Parts) -> Pairs:
        return with_link_parts(value, parts)
