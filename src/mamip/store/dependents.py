"""Finds the comparisons that were made from a scan, and marks them once that scan has changed."""

import json
import os
from pathlib import Path

from filelock import FileLock

from mamip.plumbing.files import as_text, check_replaceable, move, real, write_text
from mamip.report.banner import with_banner
from mamip.store.migrations import FINDINGS_FORMAT, unregistered_comparisons
from mamip.store.names import COMPARISON, FOLLOW_UP, LOCK, OUTDATED, PDF, REPORT, TEXT

OUT_OF_DATE = "This comparison is out of date: one of its scans has changed since it was made."
_REGISTER = ".compared-in"
"""In a scan's folder, it has a line of JSON with the path of each comparison that was made from the scan."""


def register_comparison(scan_folder: Path, out: Path) -> None:
    """Note both its absolute path and its relative one, so that either folder can be moved."""
    if real(out) in comparisons_of(scan_folder):
        return
    paths = [str(real(out))]
    if real(out).drive == real(scan_folder).drive:
        paths.append(os.path.relpath(real(out), real(scan_folder)))
    with (scan_folder / _REGISTER).open("a", encoding="ascii") as file:
        file.writelines(f"{json.dumps(path)}\n" for path in paths)


def comparisons_of(scan_folder: Path) -> list[Path]:
    """Give the folders of the comparisons that this very folder is part of, and not a copy of it."""
    register = scan_folder / _REGISTER
    noted = register.read_text(encoding="ascii").splitlines() if register.exists() else []
    paths = [*scan_folder.glob(f"{FOLLOW_UP}/*"), *(scan_folder / json.loads(x) for x in noted if x.endswith('"'))]
    made = [path for path in dict.fromkeys(map(real, paths)) if (path / COMPARISON).exists()]
    return [path for path in made if real(scan_folder) in compared_folders(path)]


def compared_folders(out: Path) -> list[Path | None]:
    """Give the scan folders that a comparison was made from. A reading that was never saved has none."""
    if out.parent.name == FOLLOW_UP and (earlier := out.parents[2] / out.name).is_dir():
        return [earlier, out.parents[1]]
    scans = json.loads((out / COMPARISON).read_bytes())["scans"]
    return [_found_again(out, scan) if scan["folder"] else None for scan in scans]


def _found_again(out: Path, scan: dict[str, str]) -> Path:
    """A comparison that was moved or copied together with its scans goes with those."""
    beside = real(out / scan.get("relative_folder", scan["folder"]))
    return beside if beside.is_dir() else Path(scan["folder"])


def folder_entry(out: Path, folder: Path | None) -> dict[str, str]:
    """Give the keys by which comparison.json names a scan's folder."""
    if not folder or real(out).drive != folder.drive:
        return {"folder": as_text(folder) if folder else ""}
    return {"folder": as_text(folder), "relative_folder": as_text(os.path.relpath(folder, real(out)))}


def mark_comparisons(scan_folder: Path, stored_format: int = FINDINGS_FORMAT, withdrawn: bool = False) -> None:
    """Mark every comparison of a scan whose result is about to change. `stored_format` is that of the old result."""
    for out in unregistered_comparisons(scan_folder, stored_format):
        register_comparison(scan_folder, out)
    for out in comparisons_of(scan_folder):
        with FileLock(out / LOCK):
            mark_out_of_date(out, withdrawn)


def is_out_of_date(out: Path) -> bool:
    return not (out / COMPARISON).exists() or bool(json.loads((out / COMPARISON).read_bytes()).get("out_of_date"))


def mark_out_of_date(out: Path, withdrawn: bool = False) -> None:
    """Its page and its JSON say so, and its reports for the referrer are put aside. The caller holds its lock.

    A withdrawn one cannot be made again as it was, as when a scan turns out to be another patient's. All of it goes.
    """
    if not (out / COMPARISON).exists() or (is_out_of_date(out) and not withdrawn and not (out / PDF).exists()):
        return
    check_replaceable(*(out / name for name in (PDF, TEXT, REPORT, COMPARISON)))
    if (out / REPORT).exists():
        advice = f"{OUT_OF_DATE} Open it with mamip open, or run mamip compare again."
        write_text(out / REPORT, with_banner((out / REPORT).read_text(encoding="utf-8"), advice))
    content = json.loads((out / COMPARISON).read_bytes())
    write_text(out / COMPARISON, json.dumps(content | {"out_of_date": True}, indent=1))
    (out / OUTDATED).mkdir(exist_ok=True)
    for name in (TEXT, PDF, REPORT, COMPARISON) if withdrawn else (TEXT, PDF):
        if (out / name).exists():
            move(out / name, out / OUTDATED / f"{OUTDATED}-{name}")
