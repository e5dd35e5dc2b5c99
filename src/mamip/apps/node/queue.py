"""The node's queue: received images on disk, and the state of each series in SQLite. It survives any kill."""

import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, make_private_folder, replacing, sync_folder

Stage = Literal["waiting", "incomplete", "refused", "failed", "held", "unsent", "done", "ignored"]
_FORMAT = 1
_SCHEMA = f"""
CREATE TABLE series (
    key TEXT PRIMARY KEY, study TEXT NOT NULL, name TEXT NOT NULL, modality TEXT NOT NULL,
    state TEXT NOT NULL, reason TEXT NOT NULL DEFAULT '', changed REAL NOT NULL,
    version INTEGER NOT NULL DEFAULT 0, images INTEGER NOT NULL DEFAULT 0, last_image REAL NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0, next_try REAL NOT NULL DEFAULT 0, first_sent_images INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX by_state ON series (state);
CREATE INDEX by_study ON series (study);
CREATE TABLE images (series TEXT, name TEXT, checksum INTEGER NOT NULL, PRIMARY KEY (series, name));
CREATE TABLE delivered (uid TEXT PRIMARY KEY);
PRAGMA user_version = {_FORMAT};
"""
_FETCHING_TABLES = """
CREATE TABLE IF NOT EXISTS lookups (
    study TEXT PRIMARY KEY, name TEXT NOT NULL, is_open INTEGER NOT NULL DEFAULT 1, reason TEXT NOT NULL DEFAULT '',
    tries INTEGER NOT NULL DEFAULT 0, next_try REAL NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS fetched (
    study TEXT PRIMARY KEY, is_whole INTEGER NOT NULL DEFAULT 0, was_received INTEGER NOT NULL DEFAULT 0
);
"""
"""They are added to a queue that lacks them, and an earlier release passes them over, so the format is the same."""
FETCHED = "it was fetched as an earlier scan, so its result goes to the PACS only if a person sends it"


@dataclass(frozen=True)
class Entry:
    key: str
    study: str
    name: str
    """This is the name of its scan folder."""
    modality: str
    state: Stage
    reason: str
    changed: float
    version: int
    """Rises with each new image and each review, so that work on an earlier state of the series cannot close it."""
    images: int
    last_image: float
    tries: int
    next_try: float
    first_sent_images: int
    """The first result that went out was made from so many images."""


@dataclass(frozen=True)
class Lookup:
    """A lookup is the search of the PACS for a study's earlier scan."""

    study: str
    name: str
    """This is the scan folder of the study's first result."""
    is_open: bool
    reason: str
    tries: int
    next_try: float


class Queue:
    def __init__(self, out: Path, create: bool = False) -> None:
        self.folder = out / ".node"
        if not create and not is_node_folder(out):
            raise Refusal(f"no node has run in {out} yet. Check the folder, or start `mamip serve`.")
        make_private_folder(out)
        make_private_folder(self.folder)
        self._lock = threading.RLock()
        self._db = sqlite3.connect(self.folder / "queue.sqlite", timeout=30, check_same_thread=False)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        (stored,) = self._db.execute("PRAGMA user_version").fetchone()
        if stored == 0:
            self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        elif stored != _FORMAT:
            raise Refusal(f"the queue in {out} is from a later mamip. Upgrade this one.")
        self._db.executescript(_FETCHING_TABLES)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def images_of(self, key: str) -> Path:
        return self.folder / "incoming" / key

    def receive(self, content: bytes, patient: str, study: str, series: str, instance: str, modality: str) -> None:
        """Take an image that was sent to the node. If the node had fetched its study, that now counts as sent too."""
        with self._lock:
            if self.is_fetched(key := digest(patient, study)):
                with self._db:
                    self._db.execute("UPDATE fetched SET was_received = 1 WHERE study = ?", (key,))
                    self._db.execute(
                        "UPDATE series SET state = 'waiting', reason = '', version = version + 1 "
                        "WHERE study = ? AND (reason = ? OR state = 'waiting') AND images > 0",
                        (key, FETCHED),
                    )
            self.add_image(content, patient, study, series, instance, modality)

    def add_image(self, content: bytes, patient: str, study: str, series: str, instance: str, modality: str) -> None:
        """Return once the image is safely on disk. Only hashes of header text make up its path."""
        key, name, checksum = digest(patient, study, series), digest(instance), zlib.crc32(content)
        path = self.images_of(key) / f"{name}.dcm"
        with self._lock:
            known = self._db.execute(
                "SELECT checksum FROM images WHERE series = ? AND name = ?", (key, name)
            ).fetchone()
            if known == (checksum,) and path.exists():
                return
            is_new = not path.parent.exists()
            with replacing(path) as partial:
                partial.write_bytes(content)
            for folder in path.parents[: 3 if is_new else 1]:
                sync_folder(folder)
            now, state = time.time(), "waiting" if modality == "PT" else "ignored"
            reason = (
                "" if modality == "PT" else "it is kept for its study's PET" if modality == "CT" else "it is not PET"
            )
            with self._db:
                self._db.execute("INSERT OR REPLACE INTO images VALUES (?, ?, ?)", (key, name, checksum))
                self._db.execute(
                    "INSERT OR IGNORE INTO series (key, study, name, modality, state, changed) "
                    "VALUES (?, ?, ?, ?, ?, ?)",
                    (key, digest(patient, study), digest(series)[:12], modality, state, now),
                )
                self._db.execute(
                    "UPDATE series SET state = ?, reason = ?, changed = ?, last_image = ?, version = version + 1, "
                    "images = images + ?, tries = 0, next_try = 0 WHERE key = ?",
                    (state, reason, now, now, known is None, key),
                )
                if modality in ("CT", "PT"):  # after a late CT or a further part of the body, the PET is read again
                    late = "its CT has come" if modality == "CT" else "another PET series of its study has come"
                    self._db.execute(
                        "UPDATE series SET state = 'waiting', reason = ?, changed = ?, tries = 0, next_try = 0, "
                        "version = version + 1 WHERE study = ? AND key != ? AND modality = 'PT' AND images > 0 "
                        "AND state IN ('waiting', 'held', 'unsent', 'done')",
                        (late, now, digest(patient, study), key),
                    )

    def entries(self, where: str = "1", *values: object) -> list[Entry]:
        with self._lock:
            return [
                Entry(*row)
                for row in self._db.execute(f"SELECT * FROM series WHERE {where} ORDER BY last_image", values)
            ]

    def due(self, state: Stage, quiet_s: float = 0) -> list[Entry]:
        """Give the entries whose next try has come, and whose study is all here and has been quiet for a while."""
        arriving = "SELECT study FROM fetched WHERE NOT is_whole"
        latest = "SELECT MAX(last_image) FROM series AS other WHERE other.study = series.study"
        return self.entries(
            f"state = ? AND next_try <= ? AND ({latest}) <= ? AND study NOT IN ({arriving})",
            state,
            time.time(),
            time.time() - quiet_s,
        )

    def of_scan(self, name: str) -> Entry | None:
        """Give the entry that a scan folder is the result of: the latest, if the series came under several patients."""
        return next(reversed(self.entries("name = ? AND modality = 'PT'", name)), None)

    def supersede_others(self, entry: Entry, name: str) -> None:
        """Close the entries of the same series under another patient's ID, whose folder this one has taken over."""
        for other in self.entries("name = ? AND key != ? AND state IN ('held', 'unsent', 'done')", name, entry.key):
            stale = " Remove its result from the PACS." if other.first_sent_images else ""
            reason = f"superseded: the series came again under another patient ID.{stale}"
            self.update(other, state="done" if other.state == "done" else "ignored", reason=reason)

    def update(self, entry: Entry, **changes: Any) -> bool:
        """Change an entry, unless an image has arrived since it was read."""
        columns = ", ".join(f"{name} = ?" for name in (*changes, "changed"))
        with self._lock, self._db:
            values = (*changes.values(), time.time(), entry.key, entry.version)
            return self._db.execute(f"UPDATE series SET {columns} WHERE key = ? AND version = ?", values).rowcount > 0

    def overrule(self, entry: Entry, **changes: Any) -> None:
        """Change an entry for a person, so that whatever the node is doing with it cannot close it."""
        while not self.update(entry, version=entry.version + 1, **changes):
            (entry,) = self.entries("key = ?", entry.key)
            if entry.state == "waiting" and changes.get("state") != "ignored":  # it is to be read again first
                changes = {**changes, "state": "waiting"}

    def is_delivered(self, uid: str) -> bool:
        with self._lock:
            return self._db.execute("SELECT 1 FROM delivered WHERE uid = ?", (uid,)).fetchone() is not None

    def mark_delivered(self, entry: Entry, uid: str) -> None:
        with self._lock, self._db:
            self._db.execute("INSERT OR IGNORE INTO delivered VALUES (?)", (uid,))
            self._db.execute(
                "UPDATE series SET first_sent_images = ? WHERE key = ? AND NOT first_sent_images",
                (entry.images, entry.key),
            )

    def add_lookup(self, entry: Entry, name: str) -> None:
        """Have the PACS searched for this study's earlier scan, unless it has been."""
        with self._lock, self._db:
            self._db.execute("INSERT OR IGNORE INTO lookups (study, name) VALUES (?, ?)", (entry.study, name))

    def lookups(self, where: str = "1", *values: object) -> list[Lookup]:
        with self._lock:
            return [Lookup(*row) for row in self._db.execute(f"SELECT * FROM lookups WHERE {where}", values)]

    def update_lookup(self, lookup: Lookup, reason: str, next_try: float | None = None) -> None:
        """Note what came of a try. Without a next one, the lookup is closed."""
        with self._lock, self._db:
            self._db.execute(
                "UPDATE lookups SET is_open = ?, reason = ?, tries = tries + 1, next_try = ? WHERE study = ?",
                (next_try is not None, reason, next_try or 0, lookup.study),
            )

    def has_study(self, study: str) -> bool:
        """Say whether the study has come, or is coming, other than by a fetch that was cut off."""
        with self._lock:
            is_cut_off = self._db.execute("SELECT 1 FROM fetched WHERE study = ? AND NOT is_whole", (study,)).fetchone()
            return not is_cut_off and bool(self.entries("study = ? AND modality = 'PT'", study))

    @contextmanager
    def adding_fetched(self, study: str) -> Iterator[None]:
        """The study is not read until this block has finished, however long a kill puts that off.

        If somebody has sent its PET to the node while it was being retrieved, it counts as sent.
        """
        with self._lock, self._db:
            was_received = self.has_study(study)
            self._db.execute("INSERT OR IGNORE INTO fetched (study, was_received) VALUES (?, ?)", (study, was_received))
        yield
        with self._lock, self._db:
            self._db.execute("UPDATE fetched SET is_whole = 1 WHERE study = ?", (study,))

    def is_fetched(self, study: str) -> bool:
        """Say whether the node has fetched the study, and nobody has sent it."""
        with self._lock:
            return bool(
                self._db.execute("SELECT 1 FROM fetched WHERE study = ? AND NOT was_received", (study,)).fetchone()
            )

    def remove_old_images(self, keep_s: float) -> None:
        """Remove the images of the studies in which nothing is still to be read or delivered."""
        busy = "SELECT study FROM series WHERE state NOT IN ('done', 'refused', 'ignored') OR changed > ?"
        with self._lock:
            for entry in self.entries(f"images > 0 AND study NOT IN ({busy})", time.time() - keep_s):
                if self.images_of(entry.key).exists():
                    shutil.rmtree(self.images_of(entry.key))
                with self._db:
                    self._db.execute("DELETE FROM images WHERE series = ?", (entry.key,))
                    self._db.execute("UPDATE series SET images = 0 WHERE key = ?", (entry.key,))

    def remove_unfinished_files(self) -> None:
        """Remove what a kill left half written. It was never acknowledged."""
        for path in self.folder.glob("incoming/*/.partial-*"):
            path.unlink()


def is_node_folder(out: Path) -> bool:
    return (out / ".node" / "queue.sqlite").exists()
