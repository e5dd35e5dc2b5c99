"""Pseudonyms stand for patients, scans and readers. Only the holder of the key can tell for whom."""

import csv
import hmac
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock

from mamip.io.csv_files import write_csv
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import replacing
from mamip.plumbing.progress import say

KEY = "export-key.txt"
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
"""Without digits and vowels, a pseudonym is read neither as a number, a date nor a word."""
_LENGTH = 10
_COLUMNS = ("patient", "scan", "patient_id", "patient_name", "date", "folder", "reader", "reader_name", "left_out")
_PREFIXES = {"patient": "P", "scan": "S", "reader": "R", "scanner": "D"}


@dataclass(frozen=True)
class Key:
    """A key is the secret from which all pseudonyms are derived."""

    secret: bytes = field(repr=False)

    @classmethod
    def at(cls, path: Path, needed_by: Path | None = None) -> Self:
        """Read the key, or make the first. `needed_by` is a study that was exported before, and so had a key."""
        if not path.exists():
            if earlier := needed_by or (names_beside(path) if names_beside(path).exists() else None):
                raise Refusal(
                    f"there is no key at {path}, but {earlier} was made with one, and a new key would change every "
                    f"pseudonym. Put the key back, or name it with `key=`. To begin anew, move {earlier.name} away."
                )
            with FileLock(path.with_name(f".{path.name}.lock")):
                if not path.exists():
                    with replacing(path) as partial:
                        partial.touch(mode=0o600)
                        partial.write_text(secrets.token_hex(32) + "\n", encoding="ascii")
                    say(f"Made a new key, {path}. Back it up: the pseudonyms stay the same only with it.")
        text = path.read_bytes().decode("utf-8-sig", "replace").strip()
        if not re.fullmatch("[0-9a-f]{64}", text):
            raise Refusal(f"{path} is not a key that an export made. Put the key back, or name it with `key=`.")
        return cls(bytes.fromhex(text))

    @property
    def fingerprint(self) -> str:
        """Give a fingerprint, which tells keys apart and says nothing else of them."""
        return hmac.digest(self.secret, b"fingerprint", "sha256").hex()[:16]

    def pseudonym(self, kind: Literal["patient", "scan", "reader", "scanner"], identity: str) -> str:
        code = hmac.digest(self.secret, f"{kind}\0{identity}".encode(errors="backslashreplace"), "sha256")
        number = int.from_bytes(code)
        letters = (_LETTERS[number // len(_LETTERS) ** digit % len(_LETTERS)] for digit in range(_LENGTH))
        return f"{_PREFIXES[kind]}-{''.join(letters)}"


def names_beside(key_file: Path) -> Path:
    """Give the table that says whom a key's pseudonyms stand for."""
    return key_file.with_name(f"{key_file.stem}-names.csv")


def add_names(key_file: Path, scans: Sequence[Mapping[str, Any]]) -> None:
    """Add some scans to that table. Its other rows stay, since tables with their pseudonyms may have been shared."""
    path, earlier = names_beside(key_file), []
    with FileLock(key_file.with_name(f".{key_file.name}.lock")):
        if path.exists():
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                earlier = list(table := csv.DictReader(file))
            if tuple(table.fieldnames or ()) != _COLUMNS:
                raise Refusal(f"{path} has been changed by another program. Move it away, and a new one is written.")
        rows = {(row["patient"], row["scan"]): row for row in earlier if not row["left_out"]}
        for scan in scans:
            if "left_out" not in scan or (scan["patient"], scan["scan"]) not in rows:
                rows[scan["patient"], scan["scan"]] = dict(scan)
        write_csv(path, _COLUMNS, rows.values(), marked=True)
