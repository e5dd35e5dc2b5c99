"""This module downloads one file over HTTP. It resumes where it was cut off, and checks the file before use."""

import errno
import hashlib
import http.client
import json
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from mamip.plumbing.errors import Refusal, one_line
from mamip.version import __version__

_TIMEOUT_S = 60
_BLOCK_BYTES = 1 << 20
_MOST_LISTING_BYTES = 10_000_000
_FRUITLESS_TRIES = 3


class CutOff(Refusal):
    """This refusal means that a connection failed, and may work when it is tried again."""


class Asset(BaseModel):
    """An asset is a file as its service lists it."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    url: str = Field(pattern=r"^https?://")
    size: int = Field(gt=0)
    checksum: str | None = Field(default=None, pattern=r"^(md5|sha256):[0-9a-f]+$")

    def is_in(self, path: Path) -> bool:
        """Tell whether a file is this asset, complete. Without a checksum, a zip is tested and JSON must parse."""
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            if self.checksum:
                algorithm, _, expected = self.checksum.partition(":")
                digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
                return digest.hexdigest() == expected
            try:
                return zipfile.ZipFile(file).testzip() is None if self.name.endswith(".zip") else bool(json.load(file))
            except Exception:  # a damaged zip raises errors of several kinds
                return False


def read_listing(url: str) -> Any:
    """Fetch and parse the JSON with which a service lists its files."""
    with _connection(url), _request(url) as response:
        content = response.read(_MOST_LISTING_BYTES)
    try:
        return json.loads(content)
    except ValueError:
        raise Refusal(f"{url} did not answer with a list of files. A proxy may stand in the way.") from None


def download(asset: Asset, path: Path, advance: Callable[[int], None]) -> None:
    """Complete the file at `path`. What has arrived stays there if it fails, unless it proves to be damaged."""
    path.touch()
    furthest, fruitless = path.stat().st_size, 0
    while path.stat().st_size < asset.size:
        problem = f"{asset.url} was cut off."
        try:
            _append(asset, path, advance)
        except CutOff as error:
            problem = str(error)
        fruitless = 0 if path.stat().st_size > furthest else fruitless + 1
        furthest = max(furthest, path.stat().st_size)
        if fruitless == _FRUITLESS_TRIES:
            raise CutOff(f"{problem} Run the command again: it goes on where it stopped.")
    if not asset.is_in(path):
        path.unlink()
        raise Refusal(f"{asset.name} arrived damaged, and was removed. Run the command again.")


def _append(asset: Asset, path: Path, advance: Callable[[int], None]) -> None:
    start = path.stat().st_size
    with _connection(asset.url):
        response = _request(asset.url, start)
    try:
        with response, path.open("ab") as file:
            if start and response.status != http.HTTPStatus.PARTIAL_CONTENT:  # the server sends it from its beginning
                file.truncate(0)
                advance(-start)
                start = 0
            while start <= asset.size:
                with _connection(asset.url):
                    block = response.read1(_BLOCK_BYTES)
                if not block:
                    return
                start += file.write(block)
                advance(len(block))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Refusal(f"the disk of {path.parent} is full. Make room, and run the command again to resume.") from error


def _request(url: str, start: int = 0) -> http.client.HTTPResponse:
    headers = {"User-Agent": f"mamip/{__version__}"} | ({"Range": f"bytes={start}-"} if start else {})
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=_TIMEOUT_S)


@contextmanager
def _connection(url: str) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        if error.code >= http.HTTPStatus.INTERNAL_SERVER_ERROR:
            raise CutOff(f"{url} answers {error.code} ({error.reason}).") from error
        raise Refusal(
            f"{url} answers {error.code} ({error.reason}). Try later, or download the model's files by hand into a "
            "folder, and give that as the model."
        ) from error
    except (OSError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", None) or one_line(error)
        raise CutOff(f"{url} cannot be reached ({reason}). Check the network, and HTTPS_PROXY.") from error
