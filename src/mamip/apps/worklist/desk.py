"""What the worklist and the reports of one output folder ask for."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mamip.apps.node.release import held_scans, hold_review, release
from mamip.clinical.staging import with_anatomy
from mamip.domain.study import Study
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real
from mamip.report.pages import as_served, render_page
from mamip.report.referral import Referral
from mamip.report.scan_page import page_reading, scan_page
from mamip.store.comparison import COMPARISON, Links, compare_folders, compared_folders
from mamip.store.decisions import Decisions
from mamip.store.drafts import drafts_in, drop_draft, keep_draft
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder, applied_drafts
from mamip.store.output import SUMMARY, OutputFolder
from mamip.store.outputs import PDF, REPORT
from mamip.store.review import Review, apply_review
from mamip.store.state import State


class NotFound(Exception):
    pass


class Desk:
    """For an output folder, one scan's folder, or a comparison's."""

    def __init__(self, out: Path) -> None:
        out = real(out)
        self.comparison = out if (out / COMPARISON).exists() else None
        self.only = out.name if ScanFolder(out).current() else None
        self.output = OutputFolder(out / "scans" if self.comparison else out.parent if self.only else out)
        self._lock = threading.Lock()
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[str, Future[tuple[Findings, Study]]] = {}
        """The scan of the report that was opened last. It is read while the reader works, so that Save is quick."""
        if not self.comparison and not (self.output.path / SUMMARY).exists() and not self._rows():
            raise Refusal(f"{out} holds no results. Give a folder that `mamip detect`, `compare` or `serve` wrote.")

    def get(self, path: list[str]) -> tuple[str | bytes, str]:
        """The content, and its media type."""
        match path:
            case [""] if not self.comparison:
                return self._worklist(), "text/html"
            case [name, "report.html"]:
                return self._report(self._folder(name)), "text/html"
            case [name, "report.pdf"]:
                return _pdf(self._folder(name).path)
            case [*where, "report.html" | ""]:
                out = self._compared(where)
                return as_served((out / REPORT).read_text(encoding="utf-8"), {"inWorklist": bool(where)}), "text/html"
            case [*where, "report.pdf"]:
                return _pdf(self._compared(where))
        raise NotFound

    def post(self, path: list[str], body: bytes) -> dict[str, Any]:
        match path:
            case [name, "review"]:
                return self._review(self._folder(name), Decisions.parse(body, "it"))
            case [name, "draft" | "discard" as verb]:
                (keep_draft if verb == "draft" else drop_draft)(self._folder(name).path, Decisions.parse(body, "it"))
                return {}
            case [name, "send"] if self._folder(name).name in held_scans(self.output.path):
                release(self.output.path, name)
                return {"message": "The node sends this result."}
            case [*where, "links"]:
                self._compared(where, Links.parse(body, "it"))
                return {}
        raise NotFound

    def _rows(self) -> list[dict[str, Any]]:
        with self._lock:
            rows = self.output.rows()
        return [row | {"earlier": []} if self.only else row for row in rows if self.only in (None, row["scan"])]

    def _folder(self, name: str) -> ScanFolder:
        """Only the names in the worklist lead anywhere."""
        if not any(row["scan"] == name and "to_check" in row for row in self._rows()):
            raise NotFound
        return ScanFolder(self.output.path / name)

    def _compared(self, where: list[str], links: Links | None = None) -> Path:
        """The folder of a comparison, which is made anew, since its scans may have been reviewed meanwhile."""
        match where:
            case [] if self.comparison:
                out, names = self.comparison, compared_folders(self.comparison)
                if not all(names):
                    raise Refusal("this comparison was made from readings that have no folder. Open its report.html.")
                folders = [ScanFolder(Path(name)) for name in names]
            case [later, "follow-up", earlier]:
                out, folders = self.output.follow_up(later, earlier), [self._folder(earlier), self._folder(later)]
            case _:
                raise NotFound
        compare_folders(folders, out, links)
        return out

    def _worklist(self) -> str:
        held, rows = held_scans(self.output.path), self._rows()
        rows = [
            row | {"has_draft": bool(drafts_in(self.output.path / row["scan"])), "is_held": row["scan"] in held}
            for row in sorted(rows, key=lambda row: (row["patient_id"].casefold(), row["date"], row["scan"]))
        ]
        return render_page("worklist.html", rows=rows, open=sum(row["status"] != "reviewed" for row in rows))

    def _report(self, folder: ScanFolder) -> str:
        served = {
            "drafts": [draft.model_dump(mode="json", exclude_unset=True) for draft in drafts_in(folder.path)],
            "sendable": folder.name in held_scans(self.output.path),
            "earlier": next(row["earlier"] for row in self._rows() if row["scan"] == folder.name)[:2],
        }
        with folder.locked():
            state = folder.current()
            if not state:
                raise NotFound
            self._read_ahead(state)
            if state.findings.format > 1 and (folder.path / REPORT).exists():
                return as_served((folder.path / REPORT).read_text(encoding="utf-8"), served)
            reading = with_anatomy(state.reading(state.study()))
            return as_served(scan_page(Referral.of(reading, folder.name), folder.name), served)

    def _review(self, folder: ScanFolder, decisions: Decisions) -> dict[str, Any]:
        ahead = self._ahead.get(folder.name)
        ready = ahead.result() if ahead and not ahead.exception() else None
        applied = apply_review(folder.path, Review(decisions, ready=ready))
        drop_draft(folder.path, decisions)
        hold_review(folder.path, applied.reading.reviewed)
        if state := folder.current():
            self._read_ahead(state)
        return {
            "reading": page_reading(Referral.of(applied.reading, folder.name), applied_drafts(folder.path)),
            "notes": applied.notes,
            "sendable": folder.name in held_scans(self.output.path),
        }

    def _read_ahead(self, state: State) -> None:
        def read() -> tuple[Findings, Study]:
            study = state.study()
            _ = study.ct and study.ct.preview, state.reading(study).views
            return state.findings, study

        self._ahead = {state.scan_folder.name: self._reader.submit(read)}


def _pdf(folder: Path) -> tuple[bytes, str]:
    if not (folder / PDF).exists():
        raise Refusal("this scan was read by an earlier mamip. It has a PDF once it is saved.")
    return (folder / PDF).read_bytes(), "application/pdf"
