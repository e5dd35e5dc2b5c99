"""The files of a folder tree or a zip. Zips are read in place: nothing is unpacked to disk."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import digest

MAX_ZIP_BYTES = 4 * 2**30


@lru_cache(maxsize=2)
def _archive(path: Path, changed_ns: int, process: int) -> zipfile.ZipFile:
    """An open zip, kept because reading its directory for each entry would take quadratic time."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise Refusal(f"the zip is damaged or cut off ({one_line(error)}). Copy it again.") from error
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_ZIP_BYTES:
        raise Refusal(f"the zip unpacks to {size / 2**30:.1f} GiB, over the limit of 4 GiB. Unpack it yourself.")
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise Refusal("the zip is protected by a password. Unpack it yourself.")
    return archive


def _open_zip(path: Path) -> zipfile.ZipFile:
    return _archive(path, path.stat().st_mtime_ns, os.getpid())


@dataclass(frozen=True, slots=True)
class File:
    """A file on disk, or the member of a zip."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.path.name

    @property
    def folder(self) -> str:
        return str(self)[: -len(self.name)]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _open_zip(self.path).open(self.member) if self.member else self.path.open("rb") as stream:
            yield stream

    def checksum(self) -> int:
        if self.member:
            return _open_zip(self.path).getinfo(self.member).CRC
        total = 0
        with self.open() as stream:
            while block := stream.read(1 << 20):
                total = zlib.crc32(block, total)
        return total


def fingerprint(files: Iterable[File]) -> str:
    """Changes with the files' content, whatever their names and dates."""
    return digest(sorted(file.checksum() for file in files))


def walk(root: Path, problems: list[tuple[Path, str]], skip: Path | None = None) -> Iterator[File]:
    """Every file below `root`, in a fixed order. What cannot be opened is added to `problems`.

    Hidden files, the folder `skip` and mamip's own results are left out. Linked folders are followed once.
    """
    paths = _paths(root, problems, skip) if root.is_dir() else [root]
    for path in paths:
        if path.suffix.lower() != ".zip":
            yield File(path)
            continue
        try:
            names = sorted({member.filename for member in _open_zip(path).infolist() if not member.is_dir()})
        except (Refusal, OSError) as error:
            problems.append((path, one_line(error)))
            continue
        for name in names:
            if name.lower().endswith(".zip"):
                problems.append((path, f"it holds another zip, {name}, which was not read. Unpack the outer one."))
            elif not PurePosixPath(name).name.startswith("._"):
                yield File(path, name)


def _paths(root: Path, problems: list[tuple[Path, str]], skip: Path | None) -> Iterator[Path]:
    seen = {skip.resolve()} - {root.resolve()} if skip else set()

    def unreadable(error: OSError) -> None:
        problems.append((Path(error.filename), f"the folder cannot be read: {error.strerror}."))

    for name, folders, files in os.walk(root, onerror=unreadable, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen or (folder != root and "outlines.npz" in files):
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(child for child in folders if not child.startswith("."))
        for path in (folder / file for file in sorted(files) if not file.startswith(".")):
            if path.is_file() or not path.exists():  # a broken link is reported by whoever opens it
                yield path
