"""Keeps an export's rows in its output folder, so that the next one works only on the patients who have changed."""

import json
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.warp import Warp
from mamip.plumbing.files import digest, replacing, write_text
from mamip.version import __version__

_FOLDER = ".export"


@dataclass(frozen=True)
class ExportCache:
    """It may be deleted at any time. Where it cannot be written, everything is worked out again."""

    out: Path

    def rows(self, name: str, stamp: str) -> Any:
        """Give what was kept under that name, or None if it was made from anything but what `stamp` stands for."""
        with suppress(OSError, ValueError):
            kept = json.loads((self.out / _FOLDER / f"{name}.json").read_bytes())
            return kept["rows"] if kept["stamp"] == digest(stamp, __version__) else None
        return None

    def keep_rows(self, name: str, stamp: str, rows: Any) -> None:
        with suppress(OSError):
            content = {"stamp": digest(stamp, __version__), "rows": rows}
            write_text(self.out / _FOLDER / f"{name}.json", json.dumps(content))

    def forget_all_but(self, patients: Collection[str]) -> None:
        """The rows name their patient, so they go once the patient has. A name is a patient's, a dot and any more."""
        for path in (self.out / _FOLDER).glob("*.json"):
            if path.name.partition(".")[0] not in patients:
                with suppress(OSError):
                    path.unlink()

    def warp(self, name: str, register: Callable[[], Warp]) -> Warp:
        """Give the registration of that name, and make it only if it has not been kept. No review changes it."""
        path = self.out / _FOLDER / f"{digest(name, __version__)}.npz"
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as kept:
            return Warp(Grid(kept["shift_mm"].shape[1:], kept["affine"]), kept["shift_mm"])
        warp = register()
        with suppress(OSError), replacing(path) as partial:
            np.savez(partial, affine=warp.grid.affine, shift_mm=warp.shift_mm)
        return warp
