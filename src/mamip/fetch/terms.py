"""Every download first states its size and licence and checks the disk, and then shows its progress."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn, TransferSpeedColumn

from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real
from mamip.plumbing.progress import errors, say

_SPARE_BYTES = 100_000_000
Confirm = Callable[[], bool]
"""This function asks the user whether to go on, once the offer has been shown."""


@dataclass(frozen=True)
class Offer:
    """An offer describes what is about to be downloaded."""

    title: str
    licence: str
    source: str
    """This is the owners' page, where the licence and the citation stand."""
    size_bytes: int
    missing_bytes: int
    """An earlier run has not brought this much yet."""
    disk_bytes: int | None = None
    """The missing part takes this much room on disk, where that differs from its size."""


def agree(offer: Offer, folder: Path, confirm: Confirm | None = None) -> None:
    """Show the offer. Refuse if the folder's disk has no room for it, or if the user declines."""
    left = f", of which {decimal(offer.missing_bytes)} are missing" if offer.missing_bytes < offer.size_bytes else ""
    say(offer.title, "bold")
    say(f"Size: {decimal(offer.size_bytes)}{left}, into {folder}")
    if offer.disk_bytes is not None:
        say(f"Disk: up to {decimal(offer.disk_bytes)}")
    say(f"Licence: {offer.licence}. See {offer.source}")
    if not offer.missing_bytes:
        return
    require_space(folder, offer.missing_bytes if offer.disk_bytes is None else offer.disk_bytes)
    if confirm and not confirm():
        raise Refusal("nothing was downloaded.")


def require_space(folder: Path, needed_bytes: int) -> None:
    """Refuse unless the disk has room. The folder need not exist yet."""
    nearest = next(path for path in (real(folder), *real(folder).parents) if path.exists())
    free, needed = shutil.disk_usage(nearest).free, needed_bytes + _SPARE_BYTES
    if free < needed:
        raise Refusal(
            f"{folder} needs {decimal(needed)} of free space, and its disk has {decimal(free)}. "
            "Make room, or choose another folder."
        )


@contextmanager
def byte_progress(description: str, total_bytes: int, done_bytes: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that moves it on by some bytes."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TransferSpeedColumn()
    with Progress(*columns, TimeRemainingColumn(), console=errors, disable=not errors.is_terminal) as bar:
        task = bar.add_task(description, total=total_bytes, completed=done_bytes)
        yield lambda count: bar.advance(task, count)
