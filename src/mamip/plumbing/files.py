"""Writing that never leaves half a file under its final name."""

import ctypes
import hashlib
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mamip.plumbing.errors import InUse

Version = tuple[int, int, int] | None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same ending, which becomes `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """Rename a file over any that is there. Windows refuses that while another program has either one open."""
    try:
        source.replace(target)
    except PermissionError as error:
        if not os.access(target.parent, os.W_OK):
            raise
        held = target if target.exists() else source
        raise InUse(f"{held} is open in another program. Close {held.name}, and try again.") from error


def check_replaceable(*paths: Path) -> None:
    """Refuse before anything is changed if one of these files, or one in these folders, is held open."""
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                move(file, file)


def version_of(path: Path) -> Version:
    """Give something that changes whenever a file is written or replaced, and None if there is no such file."""
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def sync_folder(folder: Path) -> None:
    """Make a new name in a folder survive a power cut. Windows has no such call, and journals it by itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_private_folder(path: Path) -> None:
    """Make a folder for patients' data that only this user can enter. One that exists keeps its permissions."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def digest(*parts: object) -> str:
    """Give a short, stable hash of the parts' text."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:16]


def last_line(log: Path) -> str:
    """Give a log's last line, which is where a process that failed says why."""
    return log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]


def real(path: str | Path) -> Path:
    """Make a path absolute and free of links. Unlike `Path.resolve`, it takes a link that leads to itself."""
    return Path(os.path.realpath(path))


def as_text(name: str | Path) -> str:
    """Give a file's name as valid text. Bytes of another encoding are written as escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def plain_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Make a temporary folder for SimpleITK, which on Windows cannot open a path with the accents of a user's name."""
    parent = tempfile.gettempdir()
    if sys.platform == "win32":
        short = ctypes.create_unicode_buffer(260)
        if 0 < ctypes.windll.kernel32.GetShortPathNameW(parent, short, len(short)) < len(short):
            parent = short.value
    return tempfile.TemporaryDirectory(dir=parent)
