"""Writing that never leaves half a file under its final name."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same ending, which becomes `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def digest(*parts: object) -> str:
    """A short, stable hash of the parts' text."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:16]


def last_line(log: Path) -> str:
    """Where a process that failed says why."""
    return log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]


def real(path: str | Path) -> Path:
    """Absolute, and without links. Unlike `Path.resolve`, it takes a link that leads to itself."""
    return Path(os.path.realpath(path))


def as_text(name: str | Path) -> str:
    """A file's name as valid text. Bytes of another encoding are written as escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")
