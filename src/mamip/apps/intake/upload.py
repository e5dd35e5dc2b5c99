"""Receives dropped files. The page lists them first, and then sends their bytes, one file after the other, in pieces.

No path that the page gives is used on disk as it is: folders get numbers, and a file's name is made harmless.
"""

import re
import shutil
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text

MOST_FILES, MOST_GB, DEEPEST_FOLDER = 50_000, 20, 16
PIECE_BYTES = 8 << 20
"""The page sends at most so much in one request."""
_SPARE_BYTES = 500_000_000
"""So much of the disk must stay free, for the results and for the readers' edits."""
_LONGEST_NAME = 64
_LIST = ".dropped.json"
_LAYOUT_FOLDER = re.compile(r"(images|labels|organs)T[rs]")
"""Folders of these names tell a cohort's PETs from its masks, so they keep them."""
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\b", re.I)


class DroppedFile(BaseModel):
    path: str
    size: NonNegativeInt


class _Placed(NamedTuple):
    dropped_as: str
    stored_as: str
    """It is empty for a hidden file, which is not stored."""
    size: int


_PLACED = TypeAdapter(list[_Placed])


def check_limits(files: list[DroppedFile], out: Path) -> None:
    """Refuse a drop before any of it is sent."""
    size = sum(file.size for file in files)
    if not size:
        raise Refusal("what was dropped is empty. Drop a folder of DICOM files, a zip or a NIfTI file.")
    if len(files) > MOST_FILES:
        raise Refusal(f"these are {len(files):,} files, and one drop may have {MOST_FILES:,}. Drop them in parts.")
    if size > MOST_GB * 1e9:
        raise Refusal(f"these files have {size / 1e9:.1f} GB, and one drop may have {MOST_GB} GB. Drop them in parts.")
    if size + _SPARE_BYTES > (free := shutil.disk_usage(out).free):
        raise Refusal(f"the disk has only {free / 1e9:.1f} GB free, which is too little for these files. Make room.")
    for file in files:
        parts = _parts(file.path)
        if not parts or ".." in parts:
            raise Refusal("a file's path leads out of the dropped folder. Drop the folder that holds the scans.")
        if len(parts) > DEEPEST_FOLDER + 1:
            raise Refusal(f"some files lie more than {DEEPEST_FOLDER} folders deep. Drop the folder that holds them.")


def label_of(files: list[DroppedFile]) -> str:
    """Say what was dropped, in a few words."""
    first, *others = dict.fromkeys(_parts(file.path)[0] for file in files)
    return f"{first[:100]} and {len(others):,} more" if others else first[:100]


class Upload:
    """A piece may be sent twice, as after a break in the connection, but none may be left out."""

    def __init__(self, folder: Path, placed: list[_Placed]) -> None:
        self.folder, self._placed = folder, placed
        self._ends = list(accumulate(file.size for file in placed))
        self.received, self.size = 0, self._ends[-1]

    @classmethod
    def begin(cls, folder: Path, files: list[DroppedFile]) -> Self:
        placed = _placed(files)
        write_text(folder / _LIST, _PLACED.dump_json(placed).decode())
        for parent in {file.stored_as.rpartition("/")[0] for file in placed}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for file in placed:
            if file.stored_as and not file.size:
                (folder / file.stored_as).touch()
        return cls(folder, placed)

    def write(self, offset: int, data: bytes) -> None:
        if not 0 <= offset <= self.received or offset + len(data) > self.size:
            raise Refusal("these bytes do not follow on what has been received. Drop the files again.")
        rest = memoryview(data)
        while rest:
            position = bisect_right(self._ends, offset)
            file = self._placed[position]
            within = offset - (self._ends[position] - file.size)
            part, rest = rest[: file.size - within], rest[file.size - within :]
            if file.stored_as:
                with (self.folder / file.stored_as).open("r+b" if within else "wb") as stream:
                    stream.seek(within)
                    stream.write(part)
            offset += len(part)
        self.received = offset


def dropped_names(folder: Path) -> dict[Path, str]:
    """Give the path that each received file had when it was dropped."""
    placed = _PLACED.validate_json((folder / _LIST).read_bytes()) if (folder / _LIST).exists() else []
    return {folder / file.stored_as: file.dropped_as for file in placed if file.stored_as}


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]


def _placed(files: list[DroppedFile]) -> list[_Placed]:
    folders: dict[tuple[str, ...], str] = {(): ""}
    taken, placed = set[str](), []

    def free_path(folder: str, name: str) -> str:
        """Two names may differ only in their letter case, or in what was made harmless."""
        while (folder + name).casefold() in taken:
            name = f"{len(taken)}_{name}"
        taken.add((folder + name).casefold())
        return folder + name

    def stored_folder(parts: tuple[str, ...]) -> str:
        if parts not in folders:
            parent = stored_folder(parts[:-1])
            name = parts[-1] if _LAYOUT_FOLDER.fullmatch(parts[-1]) else str(len(folders))
            folders[parts] = free_path(parent, name) + "/"
        return folders[parts]

    for file in files:
        *above, name = parts = _parts(file.path)
        is_hidden = any(part.startswith(".") for part in (*above[1:], name))
        stored_as = "" if is_hidden else free_path(stored_folder(tuple(above)), _harmless(name))
        placed.append(_Placed("/".join(parts), stored_as, file.size))
    return placed


def _harmless(name: str) -> str:
    """Keep the end of a file's name, which tells its format and whether it is a PET or a CT."""
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)[-_LONGEST_NAME:].strip(".")
    return f"_{plain}" if not plain or _DEVICE.match(plain) else plain
