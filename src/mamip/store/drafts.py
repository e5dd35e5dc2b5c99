"""Edits that a reader has made through `mamip open`, and has not saved yet."""

from contextlib import suppress
from pathlib import Path

from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, write_text
from mamip.store.decisions import Decisions

_DRAFTS = "drafts"


def drafts_in(scan_folder: Path) -> list[Decisions]:
    drafts = []
    for path in sorted(scan_folder.glob(f"{_DRAFTS}/[!.]*.json")):
        with suppress(Refusal):
            drafts.append(Decisions.read(path))
    return drafts


def keep_draft(scan_folder: Path, draft: Decisions) -> None:
    """In place of the one that was begun on the same findings."""
    write_text(_path(scan_folder, draft), draft.text())


def drop_draft(scan_folder: Path, draft: Decisions) -> None:
    _path(scan_folder, draft).unlink(missing_ok=True)
    with suppress(OSError):
        (scan_folder / _DRAFTS).rmdir()


def _path(scan_folder: Path, draft: Decisions) -> Path:
    return scan_folder / _DRAFTS / f"draft-{digest(draft.scan, draft.run, draft.revision)}.json"
