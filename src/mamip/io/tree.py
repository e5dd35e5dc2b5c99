"""Lists and opens the files of a folder tree or a zip. Zips are read in place, and nothing is unpacked to disk."""

import errno
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO

from isal import isal_zlib

from mamip.plumbing.errors import Refusal, Unreadable, one_line
from mamip.plumbing.files import as_text, digest, real

MAX_ZIP_GIB = 64
_UNPACKABLE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DEFLATE64 = 9
_PROGRAM = re.compile(r"\.(exe|dll|jar|app|so|dylib|msi|dmg|bat|html?)$", re.I)
_SCAN = re.compile(r"(\.(dcm|ima|nii|nii\.gz|mha|nrrd|hdr)|(^|/)(dicomdir|[^./]*\d[^./]*|[\w.]*\.\d+))$", re.I)
_RESULT_MARK = "outlines.npz"
"""This file tells a folder of mamip's results from one of scans."""


@lru_cache(maxsize=2)
def _archive(path: Path, changed_ns: int, process: int) -> zipfile.ZipFile:
    """Open a zip and keep it open, since reading its directory for each member would take quadratic time."""
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise Refusal(f"the zip is damaged or cut off ({one_line(error)}). Copy it again.") from error


def _open_zip(path: Path) -> zipfile.ZipFile:
    return _archive(path, path.stat().st_mtime_ns, os.getpid())


def close_zips() -> None:
    """Let go of the zips that are kept open, so that they can be removed."""
    _archive.cache_clear()


def unreadable(path: Path, error: OSError) -> Unreadable:
    """Say why the system will not open a file."""
    if path.is_symlink() and error.errno in (errno.ENOENT, errno.ELOOP):
        return Unreadable(f"{as_text(path.name)} is a link that leads to no file. Mend or remove it.")
    if error.errno == errno.ENOENT:
        return Unreadable(f"{as_text(path.name)} does not exist. Check the path.")
    return Unreadable(f"{as_text(path.name)} cannot be opened: {error.strerror}. Check its permissions and its disk.")


@dataclass(frozen=True, slots=True)
class File:
    """This is a file on disk, or the member of a zip."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return as_text(f"{self.path}/{self.member}" if self.member else self.path)

    @property
    def name(self) -> str:
        return as_text(self.member.rpartition("/")[2] or self.path.name)

    @property
    def folder(self) -> str:
        return str(self)[: -len(self.name)]

    def with_ending(self, old: str, new: str) -> "File":
        """Give the file beside it whose name ends otherwise."""
        if self.member:
            return File(self.path, self.member[: -len(old)] + new)
        return File(self.path.with_name(self.path.name[: -len(old)] + new))

    def exists(self) -> bool:
        return self.member in _open_zip(self.path).NameToInfo if self.member else self.path.exists()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            stream = _open_zip(self.path).open(self.member) if self.member else self.path.open("rb")
        except OSError as error:
            raise unreadable(self.path, error) from error
        with stream:
            yield stream

    def checksum(self) -> int:
        if self.member:
            return _open_zip(self.path).getinfo(self.member).CRC
        total = 0
        with self.open() as stream:
            while block := stream.read(1 << 20):
                total = isal_zlib.crc32(block, total)
        return total


def fingerprint(files: Iterable[File]) -> str:
    """Give a hash that changes with the files' content, whatever their names and dates."""
    return digest(sorted(file.checksum() for file in files))


@dataclass
class Listing:
    files: list[File] = field(default_factory=list)
    problems: list[tuple[Path, str]] = field(default_factory=list)
    """These paths may hold scans and cannot be opened. Each comes with the reason."""
    notes: list[str] = field(default_factory=list)


def walk(root: Path, skip: Path | None = None) -> Listing:
    """Every file below `root`, in a fixed order.

    Hidden files, the folder `skip` and mamip's own results are left out. Linked folders are followed once.
    """
    listing = Listing()
    for path in _paths(root, listing, skip) if root.is_dir() else [root]:
        try:
            if path.suffix.lower() == ".zip":
                _add_zip(path, listing)
            else:
                listing.files.append(File(path))
        except OSError as error:
            listing.problems.append((path, str(unreadable(path, error))))
        except Refusal as error:
            listing.problems.append((path, str(error)))
    return listing


def _add_zip(path: Path, listing: Listing) -> None:
    archive = _open_zip(path)
    members = [member for member in archive.infolist() if not member.is_dir()]
    if _is_program(archive):
        listing.notes.append(f"{File(path)} holds a program and no scan, and is passed over.")
        return
    if (size := sum(member.file_size for member in members) / 2**30) > MAX_ZIP_GIB:
        raise Refusal(f"the zip unpacks to {size:.1f} GiB, over the limit of {MAX_ZIP_GIB} GiB. Unpack it yourself.")
    if any(member.flag_bits & 1 for member in members):
        raise Refusal("the zip is protected by a password. Unpack it yourself.")
    for method in {member.compress_type for member in members}.difference(_UNPACKABLE):
        name = "Deflate64, as Windows packs large folders" if method == _DEFLATE64 else f"method {method}"
        raise Refusal(f"the zip is compressed by {name}, which mamip cannot unpack. Unpack it yourself.")
    for file in (File(path, name) for name in sorted({member.filename for member in members})):
        if not file.name.lower().endswith(".zip"):
            listing.files += [] if file.name.startswith("._") else [file]
        elif _holds_program(file):
            listing.notes.append(f"{file} holds a program and no scan, and is passed over.")
        else:
            reason = f"it holds another zip, {file.member}, which was not read. Unpack the outer one."
            listing.problems.append((path, reason))


def _is_program(archive: zipfile.ZipFile) -> bool:
    """Tell whether a zip holds only a program, such as the viewer that a PACS puts on its discs."""
    names = archive.namelist()
    return any(map(_PROGRAM.search, names)) and not any(
        _SCAN.search(name) for name in names if not _PROGRAM.search(name)
    )


def _holds_program(file: File) -> bool:
    try:
        with file.open() as stream, zipfile.ZipFile(stream) as inner:
            return _is_program(inner)
    except zipfile.BadZipFile:
        return False


def _paths(root: Path, listing: Listing, skip: Path | None) -> Iterator[Path]:
    seen = {real(skip)} - {real(root)} if skip else set()

    def closed(error: OSError) -> None:
        listing.problems.append((Path(error.filename), f"the folder cannot be read: {error.strerror}."))

    for name, folders, files in os.walk(root, onerror=closed, followlinks=True):
        folder = Path(name)
        if real(folder) in seen or (folder != root and _RESULT_MARK in files):
            folders.clear()
            continue
        seen.add(real(folder))
        folders[:] = sorted(child for child in folders if not child.startswith("."))
        for path in (folder / file for file in sorted(files) if not file.startswith(".")):
            if path.is_file() or not path.exists():  # a broken link is reported by whoever opens it
                yield path
