"""The scans and comparisons of one output folder, as `mamip open` offers them."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from mamip.apps.node.release import held_scans, hold_review
from mamip.apps.worklist.comparison_connection import ComparisonConnection
from mamip.apps.worklist.connection import in_words
from mamip.apps.worklist.scan_connection import ScanConnection
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real, version_of
from mamip.report.banner import with_banner
from mamip.report.pages import as_served, render_page
from mamip.report.scan_view import View
from mamip.store.comparison import follow_scan
from mamip.store.dependents import compared_folders
from mamip.store.folder import ScanFolder
from mamip.store.names import COMPARISON, PDF, REPORT
from mamip.store.open_comparison import OpenComparison
from mamip.store.open_review import OpenReview
from mamip.store.output import SUMMARY, OutputFolder
from mamip.store.review_state import UnsavedEdits
from mamip.store.state import ScanGone

_KEPT_OPEN = 2
"""Beside those that a page shows, so many of the last scans and comparisons stay in memory."""
_SUMMARISED_AT_ONCE = 100
"""Up to so many scans, Save waits for the tables of the whole folder. Beyond that they follow it."""
_PAGE_LOADS_S = 0.8
"""The browser needs the cores for about so long, so reading ahead waits."""
_NO_IMAGES = (
    "The scan's images are no longer at hand, so this is the report as it was stored. To review it here, put the scan "
    "back, send it to the node again, or give its new place to mamip review with --scan."
)


class NotFound(Exception):
    """No scan or comparison has that name."""


class Worklist:
    """It takes an output folder, one scan's folder, or a comparison's."""

    def __init__(self, out: Path) -> None:
        out = real(out)
        self.comparison = out if (out / COMPARISON).exists() else None
        self.only = out.name if ScanFolder(out).last_findings() else None
        self.output = OutputFolder(out / "scans" if self.comparison else out.parent if self.only else out)
        if not (self.comparison or self.only or (out / SUMMARY).exists() or self.output.rows()):
            raise Refusal(f"{out} holds no results. Give a folder that `mamip detect`, `compare` or `serve` wrote.")
        self._open = WeakValueDictionary[Path, Any]()
        self._recent = deque[Any](maxlen=_KEPT_OPEN)
        self._gone = set[Path]()
        """The scans whose images turned out to be missing or changed."""
        self._unsaved = UnsavedEdits()
        self._opening, self._summary_is_due = threading.Lock(), threading.Event()
        self._is_finished = threading.Event()
        self._beside = ThreadPoolExecutor(1)
        """It does what may follow an answer: reading ahead, the folder's tables, and comparisons."""

    def start(self) -> None:
        self._beside.submit(self._catch_up)

    def finish(self) -> None:
        self._is_finished.set()
        self._beside.shutdown()

    def front_page(self) -> str:
        if self.comparison:
            return self.comparison_page()
        held, index = held_scans(self.output.path), self.output.index
        rows = [row for row in self.output.rows() if self.only in (None, row["scan"])]
        return render_page(
            "worklist.html",
            rows=sorted(rows, key=lambda row: (row["patient_id"].casefold(), row["date"], row["scan"])),
            open=sum(row["status"] != "reviewed" for row in rows),
            held=held,
            has_unsaved_edits=lambda name: self._unsaved(self.output.path / name),
            choice=lambda name: None if self.only else index.earlier_scans(name),
        )

    def scan_page(self, name: str) -> str:
        """Where the stored page will do, the scan itself is loaded while the browser unpacks the pictures."""
        folder = self._folder(name)
        try:
            page = None if folder.path in self._gone else folder.page_at_hand()
            page = page or self._review(name).page()
        except ScanGone:
            return self._stored_page(folder)
        threading.Thread(target=self._load, args=(name,), daemon=True).start()
        return as_served(page, {"inWorklist": not self.comparison})

    def scan_pdf(self, name: str) -> bytes:
        folder = self._folder(name)
        with folder.locked():
            if not (folder.path / PDF).exists():
                raise Refusal("this scan was read by an earlier mamip. It has a PDF once it is saved.")
            return (folder.path / PDF).read_bytes()

    def connect_to_scan(self, page: str, name: str) -> ScanConnection:
        return ScanConnection(self._review(name), page, partial(self._earlier_scans, name), self._after_saving)

    def comparison_page(self, later: str = "", earlier: str = "") -> str:
        page = self._output_of(self._comparison(later, earlier), REPORT).decode()
        return as_served(page, {"inWorklist": bool(later)})

    def comparison_pdf(self, later: str = "", earlier: str = "") -> bytes:
        return self._output_of(self._comparison(later, earlier), PDF)

    def connect_to_comparison(self, page: str, later: str = "", earlier: str = "") -> ComparisonConnection:
        return ComparisonConnection(self._comparison(later, earlier), page)

    def _folder(self, name: str) -> ScanFolder:
        """Only the names of the worklist's own scans lead anywhere."""
        if self.comparison and (path := self._compared_scans(self.comparison).get(name)):
            return ScanFolder(path)
        folder = ScanFolder(self.output.path / name)
        is_a_name = Path(name).name == name and not name.startswith(".") and name.isprintable()
        if not (is_a_name and self.only in (None, name) and (folder.version or folder.is_interrupted())):
            raise NotFound
        return folder

    def _review(self, name: str) -> OpenReview:
        folder = self._folder(name)
        review = self._opened(folder.path, partial(OpenReview, folder))
        try:
            with review.current():
                self._gone.discard(folder.path)
                return review
        except ScanGone:
            self._gone.add(folder.path)
            raise

    def _comparison(self, later: str, earlier: str) -> OpenComparison:
        if later and later != earlier:
            out, folders = self.output.follow_up(later, earlier), [self._folder(earlier).path, self._folder(later).path]
        elif self.comparison and not later:
            out, named = self.comparison, compared_folders(self.comparison)
            if len(folders := list(filter(None, named))) < len(named):
                raise Refusal("this comparison was made from readings that have no folder. Open its report.html.")
        else:
            raise NotFound
        comparison = self._opened(out, partial(OpenComparison, out, folders, self._shared_review))
        comparison.follow_scans()
        return comparison

    def _compared_scans(self, comparison: Path) -> dict[str, Path]:
        """A comparison's own folder serves its scans by their number, wherever they lie."""
        numbered = enumerate(compared_folders(comparison), 1)
        return {f"scan-{number}": path for number, path in numbered if path and ScanFolder(path).version}

    def _shared_review(self, path: Path) -> OpenReview:
        review: OpenReview = self._opened(path, partial(OpenReview, ScanFolder(path)))
        return review

    def _opened(self, path: Path, make: Any) -> Any:
        """Give the one editor that all pages of a folder share."""
        with self._opening:
            editor = self._open.get(path) or self._open.setdefault(path, make())
            if editor not in self._recent:
                self._recent.append(editor)
            return editor

    def _output_of(self, comparison: OpenComparison, name: str) -> bytes:
        with comparison.current():
            return (comparison.out / name).read_bytes()

    def _stored_page(self, folder: ScanFolder) -> str:
        if (folder.path / REPORT).exists():
            return with_banner((folder.path / REPORT).read_text(encoding="utf-8"), _NO_IMAGES)
        return render_page("findings.html", title=folder.name, findings=folder.last_findings(), note=_NO_IMAGES)

    def _earlier_scans(self, name: str) -> list[View]:
        earlier = [] if self.only else self.output.index.earlier_scans(name).earlier
        return [{"name": scan.name, "date": scan.date} for scan, objection in earlier if not objection][:2]

    def _after_saving(self, scan_folder: Path) -> list[str]:
        """Give what the reader should know. The review itself is saved, whatever goes wrong here."""
        hold_review(scan_folder)
        problems = []
        if 0 < len(self.output.index.entries) <= _SUMMARISED_AT_ONCE:
            try:
                problems = self.output.write_summary()
            except OSError as error:
                problems = [f"The tables of the whole folder are out of date: {in_words(error)}"]
        elif not self._summary_is_due.is_set():
            self._summary_is_due.set()
            self._beside.submit(self._summarise)
        self._beside.submit(follow_scan, scan_folder)
        return problems

    def _load(self, name: str) -> None:
        with suppress(NotFound, Refusal, OSError, RuntimeError):  # the page is told when it connects
            review = self._review(name)
            if not self._is_finished.wait(_PAGE_LOADS_S):
                self._beside.submit(review.read_ahead)

    def _summarise(self) -> None:
        self._summary_is_due.clear()
        self.output.write_summary()

    def _catch_up(self) -> None:
        """Write the folder's tables if a kill came between a Save and them."""
        written = version_of(self.output.path / SUMMARY)
        versions = (entry.version for entry in self.output.index.refreshed().values())
        if written and any(version and version[1] > written[1] for version in versions):
            with suppress(OSError):
                self.output.write_summary()
