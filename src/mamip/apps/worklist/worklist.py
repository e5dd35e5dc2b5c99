"""Offers the scans and comparisons of one output folder to the pages of `mamip open`."""

import gc
import itertools
import shutil
import threading
from collections import deque
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from mamip.apps.intake.intake import Intake
from mamip.apps.intake.pacs_link import PacsLink
from mamip.apps.intake.set_up import prepare_output_folder, reading_settings
from mamip.apps.intake.views import arrival_view
from mamip.apps.node.release import hold_review
from mamip.apps.pacs.outbox import Outbox
from mamip.apps.worklist.blinding import visibility
from mamip.apps.worklist.comparison_connection import ComparisonConnection
from mamip.apps.worklist.folder_tables import FolderTables
from mamip.apps.worklist.front_page import PAGE_CONSTANTS, FrontPage, PageRequest
from mamip.apps.worklist.identity import Identity, local_identity
from mamip.apps.worklist.listing import Listing
from mamip.apps.worklist.scan_connection import ScanConnection
from mamip.apps.worklist.sender import Sender
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real
from mamip.report.banner import with_banner
from mamip.report.pages import as_served, render_page
from mamip.report.scan_view import View
from mamip.store.comparison import follow_scan
from mamip.store.corrections import assign_patient
from mamip.store.dependents import compared_folders
from mamip.store.folder import ScanFolder
from mamip.store.names import COMPARISON, FINDINGS, PDF, REPORT
from mamip.store.open_comparison import OpenComparison
from mamip.store.open_review import OpenReview
from mamip.store.output import OutputFolder
from mamip.store.review_state import ReviewState
from mamip.store.second_read import follow_corrections, note_second_signature
from mamip.store.second_reader import SecondRead
from mamip.store.state import ScanGone

_MAY_AWAIT_SENDING: tuple[ReviewState, ...] = ("released", "open", "sent")
"""A released result may have been edited since, and one that is sent may have a response still to go."""
_KEPT_OPEN = 2
"""Beside those that a page shows, so many of the last scans and comparisons stay in memory."""
_PAGE_LOADS_S = 0.8
"""The browser needs the cores for about so long, so reading ahead waits."""
_NO_IMAGES = (
    "The scan's images are no longer at hand, so this is the report as it was stored. To review it here, put the scan "
    "back, send it to the node again, or give its new place to mamip review with --scan."
)


class NotFound(Exception):
    """No scan or comparison has that name."""


class Worklist:
    """It takes an output folder, which may be new or empty, or one scan's folder, or a comparison's.

    `settings_file` is the department's, and names its PACS and its model. `is_shared` says that readers sign in.
    """

    def __init__(
        self, out: Path, settings_file: Path | None = None, *, is_shared: bool = False, model: str | Path | None = None
    ) -> None:
        out = real(out)
        self.comparison = out if (out / COMPARISON).exists() else None
        self.only = out.name if ScanFolder(out).last_findings() else None
        self.output = OutputFolder(out / "scans" if self.comparison else out.parent if self.only else out)
        self.takes_scans = not (self.comparison or self.only)
        self.pacs = PacsLink(settings_file, is_shared)
        settings = reading_settings(out, settings_file, model)
        if self.takes_scans:
            prepare_output_folder(self.output)
        self.listing, self._tables = Listing(self.output, self.only), FolderTables(self.output)
        self.intake = Intake(settings, self.pacs, self._after_reading, self.known_studies)
        self.outbox = Outbox(self.pacs.settings, lambda scan_folder: self.listing.follow([scan_folder.name]))
        self.front = FrontPage(self.listing, self.outbox)
        self.sender = Sender(self.outbox)
        self._open = WeakValueDictionary[Path, Any]()
        self._recent = deque[Any](maxlen=_KEPT_OPEN)
        self._gone = set[Path]()
        """These are the scans whose images turned out to be missing or changed."""
        self._opening, self._is_finished = threading.Lock(), threading.Event()
        self._beside = ThreadPoolExecutor(1)
        """It does what may follow an answer: reading ahead, and making comparisons again."""

    def start(self) -> None:
        self.listing.start()
        if self.takes_scans:
            self.intake.start()
        threading.Thread(target=self._catch_up, daemon=True).start()

    def warm_up(self) -> None:
        """Begin to load all that reading and reviewing need, so that the first scan is as quick as any other."""
        threading.Thread(target=self._warm_up, daemon=True).start()

    def finish(self) -> None:
        self._is_finished.set()
        self.intake.finish()
        self.outbox.close()
        self._beside.shutdown()
        self._tables.finish()
        self.listing.finish()

    def front_page(self, identity: Identity | None = None) -> str:
        if self.comparison:
            return self.comparison_page()
        first_view = self.front_view(PageRequest(), identity or local_identity())
        return render_page("worklist.html", first_view=first_view, takes_scans=self.takes_scans, **PAGE_CONSTANTS)

    def front_view(self, asked: PageRequest, identity: Identity) -> View:
        """Give all that the worklist's page shows. The arrivals come first, so that none is ahead of its row."""
        arrivals = self.intake.arrivals()
        with self._opening:
            open_scans = [path.name for path in self._open if path.parent == self.output.path]
        table, rows = self.front.table(asked, identity, open_scans), self.listing.rows_at_hand(identity).rows
        added = (outcome.name for arrival in arrivals for outcome in arrival.outcomes.values())
        reviewed = {name for name in added if name in rows and rows[name].is_reviewed}
        views = [arrival_view(arrival, reviewed) for arrival in reversed(arrivals)]
        return {"arrivals": views, "table": table, "pacs": self.pacs.view()}

    def known_studies(self) -> set[str]:
        """Give the UIDs of the studies that have a result here."""
        entries = self.output.index.entries.values()
        return {entry.source.study_uid for entry in entries if entry.source and entry.is_result}

    def assign_patient(self, name: str, facts: dict[str, str], identity: Identity) -> None:
        folder = self.scan_folder(name)
        if not visibility(folder.path, identity).first_read:
            raise Refusal("you are this scan's second reader, so somebody else must change its patient.")
        assign_patient(folder, facts, identity.login, identity.name if identity.is_verified else "")
        self._after_saving(folder.path)

    def remove_sample(self, name: str, identity: Identity) -> None:
        """Remove the simulated sample. A patient's scan is never removed through the page."""
        folder = self.scan_folder(name)
        if not (row := self.listing.rows_at_hand(identity).rows.get(name)) or not row.is_sample:
            raise Refusal("only the simulated sample can be removed here.")
        with folder.locked():
            (folder.path / FINDINGS).unlink()
        shutil.rmtree(folder.path, ignore_errors=True)
        self.listing.follow([name])
        self._tables.write_soon()

    def scan_page(self, name: str, second_read: bool = False) -> str:
        """Where the stored page will do, the scan itself is loaded while the browser unpacks the pictures."""
        folder = self.scan_folder(name, second_read)
        try:
            page = None if folder.path in self._gone else folder.page_at_hand()
            page = page or self._review(name, second_read).page()
        except ScanGone:
            return self._stored_page(folder)
        threading.Thread(target=self._load, args=(name, second_read), daemon=True).start()
        return as_served(page, {"inWorklist": not self.comparison})

    def scan_pdf(self, name: str, second_read: bool = False) -> bytes:
        folder = self.scan_folder(name, second_read)
        with folder.locked():
            if not (folder.path / PDF).exists():
                raise Refusal("this scan was read by an earlier mamip. It has a PDF once it is saved.")
            return (folder.path / PDF).read_bytes()

    def connect_to_scan(
        self, page: str, name: str, identity: Identity | None = None, second_read: bool = False
    ) -> ScanConnection:
        review, identity = self._review(name, second_read), identity or local_identity()
        if second_read:
            return ScanConnection(review, page, identity, Sender(), list, self._after_saving_second_read)
        earlier_scans = partial(self._earlier_scans, name, identity)
        connection = ScanConnection(review, page, identity, self.sender, earlier_scans, self._after_saving)
        self.front.presence.enter(connection, name, identity)
        return connection

    def comparison_page(self, later: str = "", earlier: str = "") -> str:
        page = self._output_of(self._comparison(later, earlier), REPORT).decode()
        return as_served(page, {"inWorklist": bool(later)})

    def comparison_pdf(self, later: str = "", earlier: str = "") -> bytes:
        return self._output_of(self._comparison(later, earlier), PDF)

    def connect_to_comparison(
        self, page: str, later: str = "", earlier: str = "", identity: Identity | None = None
    ) -> ComparisonConnection:
        return ComparisonConnection(self._comparison(later, earlier), page, identity, self.sender)

    def scan_called(self, name: str) -> ScanFolder | None:
        """Only the names of the worklist's own scans lead anywhere."""
        if self.comparison and (path := self._compared_scans(self.comparison).get(name)):
            return ScanFolder(path)
        folder = ScanFolder(self.output.path / name)
        is_a_name = name and Path(name).name == name and not name.startswith(".") and name.isprintable()
        return folder if is_a_name and self.only in (None, name) and folder.path.is_dir() else None

    def scan_folder(self, name: str, second_read: bool = False) -> ScanFolder:
        """Give the folder of a scan that has a result, or that of its second read."""
        folder = self.scan_called(name)
        if not folder or not (folder.version or folder.is_interrupted()):
            raise NotFound
        if not second_read:
            return folder
        if not SecondRead(folder.path).reader:
            raise NotFound
        follow_corrections(folder)
        return ScanFolder(SecondRead(folder.path).folder)

    def _review(self, name: str, second_read: bool) -> OpenReview:
        folder = self.scan_folder(name, second_read)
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
            out, folders = self.output.follow_up(later, earlier), [self.scan_folder(x).path for x in (earlier, later)]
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

    def _earlier_scans(self, name: str, identity: Identity) -> list[View]:
        earlier = [] if self.only else self.output.index.earlier_scans(name).earlier
        comparable = (scan for scan, objection in earlier if not objection)
        scans = (scan for scan in comparable if visibility(self.output.path / scan.name, identity).first_read)
        return [{"name": scan.name, "date": scan.date} for scan in itertools.islice(scans, 2)]

    def _after_saving_second_read(self, folder: Path) -> list[str]:
        note_second_signature(ScanFolder(folder.parents[1]))
        return []

    def _after_saving(self, scan_folder: Path) -> list[str]:
        """Give what the reader should know. The review itself is saved, whatever goes wrong here."""
        hold_review(scan_folder)
        self.listing.follow([scan_folder.name])
        problems = self._tables.write()
        self._beside.submit(follow_scan, scan_folder)
        return problems

    def _load(self, name: str, second_read: bool) -> None:
        with suppress(NotFound, Refusal, OSError, RuntimeError):  # the page is told when it connects
            review = self._review(name, second_read)
            if not self._is_finished.wait(_PAGE_LOADS_S):
                self._beside.submit(review.read_ahead)

    def _after_reading(self, name: str) -> None:
        hold_review(self.output.path / name)
        self.listing.follow([name])
        self._tables.write_soon()
        self._beside.submit(follow_scan, self.output.path / name)

    def _catch_up(self) -> None:
        """Do what a kill has left undone: the folder's tables, and sending what readers have released."""
        names = [name for state in _MAY_AWAIT_SENDING for name in self.listing.names_in_state(state)]
        self._tables.catch_up()
        for name in takewhile(lambda _: not self._is_finished.is_set(), names):
            with suppress(Refusal, OSError):  # a damaged folder says so when it is opened, and stops no other
                self.sender.resume(self.output.path / name)

    def _warm_up(self) -> None:
        """The reading process goes first. After an install it compiles the kernels, which this one then only loads."""
        with suppress(Refusal, CancelledError, RuntimeError):  # a fault shows with the first scan
            if self.takes_scans:
                self.intake.warm_up().result()
            from mamip.apps.warm_up import warm_up

            warm_up()
            self.listing.wait_for_rows()
            gc.freeze()  # or each search for garbage would go through the libraries and the index, while edits wait
