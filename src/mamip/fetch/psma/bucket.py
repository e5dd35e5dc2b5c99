"""This module downloads one series from the archive's S3 bucket with s5cmd, and checks each file."""

import hashlib
import json
import os
import re
import subprocess
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from mamip.fetch.psma.catalogue import ListedSeries
from mamip.plumbing.errors import Refusal

MIRROR = "S3_ENDPOINT_URL"
"""This variable of s5cmd's names a server to use in place of the archive's."""
_RETRIES, _CONNECTIONS = 4, 32
_LONGEST_S = 3600
_ATTEMPTS = 2
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


class TransferFailed(Refusal):
    """This refusal means that the network, the server or the disk failed, which says nothing about the series."""


@dataclass(frozen=True)
class _Object:
    url: str
    size_bytes: int
    etag: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def is_at(self, path: Path) -> bool:
        """Tell whether a file is whole. An ETag is the MD5 of the content, unless that was uploaded in parts."""
        if not path.is_file() or path.stat().st_size != self.size_bytes:
            return False
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        return "-" in self.etag or checksum == self.etag


def endpoint() -> str:
    from idc_index.index import aws_endpoint_url

    return os.environ.get(MIRROR) or aws_endpoint_url


def download(series: ListedSeries, folder: Path) -> None:
    """Make the folder hold the series' files and nothing else. Whole files that it has already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    objects = _listing(series, folder)
    for stray in set(folder.iterdir()) - {folder / one.name for one in objects}:
        stray.unlink()
    for attempt in range(_ATTEMPTS + 1):
        objects = [one for one in objects if not one.is_at(folder / one.name)]
        if objects and attempt < _ATTEMPTS:
            _s5cmd("run", folder=folder, commands="".join(f"cp {one.url} {one.name}\n" for one in objects))
    if objects:
        raise Refusal(f"{len(objects)} files of its {folder.name.upper()} arrived damaged, twice.")


def _listing(series: ListedSeries, folder: Path) -> list[_Object]:
    rows = map(json.loads, _s5cmd("ls", series.url, folder=folder).splitlines())
    objects = [_Object(row["key"], row.get("size", 0), row.get("etag", "")) for row in rows]
    objects = [one for one in objects if _PLAIN_NAME.fullmatch(one.url.removeprefix(series.url.removesuffix("*")))]
    if len(objects) != series.file_count:
        raise Refusal(
            f"the server has {len(objects)} files of its {folder.name.upper()}, and the catalogue lists "
            f"{series.file_count}."
        )
    return objects


def _s5cmd(*arguments: str, folder: Path, commands: str = "") -> str:
    """Run s5cmd in a folder, without anybody's credentials, and return its lines of JSON."""
    program = next(file for file in distribution("s5cmd").files or () if file.match("s5cmd/bin/s5cmd*")).locate()
    options = ["--no-sign-request", "--json", "--endpoint-url", endpoint()]
    options += ["--retry-count", str(_RETRIES), "--numworkers", str(_CONNECTIONS)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    environment |= {name: os.environ[name] for name in ("AWS_CA_BUNDLE",) if name in os.environ}
    try:
        done = subprocess.run(
            [str(program), *options, *arguments],
            input=commands,
            cwd=folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_LONGEST_S,
        )
    except subprocess.TimeoutExpired:
        raise TransferFailed("its download stalled for an hour.") from None
    if done.returncode and "no object found" not in done.stderr:
        raise TransferFailed(f"its download failed: {_first_error(done.stderr)}.")
    return done.stdout


def _first_error(output: str) -> str:
    line = output.strip().partition("\n")[0]
    try:
        return " ".join(json.loads(line)["error"].split())
    except (ValueError, KeyError, TypeError):
        return line or "s5cmd was stopped"
