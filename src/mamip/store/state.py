"""Reads one state of a scan folder, which is the current one or one in its history."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mamip.domain.anatomy import EXCRETED, Anatomy
from mamip.domain.measurements import Point
from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.editing.parts import basis_as_json, basis_of_json
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.io.ct import with_ct
from mamip.io.discovery import find_again
from mamip.io.masks import Mask, read_mask
from mamip.io.overrides import Overrides
from mamip.io.tree import File
from mamip.io.volume import read_volume
from mamip.plumbing.errors import Refusal, one_line
from mamip.store.decisions import Decisions
from mamip.store.findings import Findings, Source
from mamip.store.kept_study import kept_study
from mamip.store.migrations import regions_from_mask, upgraded_reading
from mamip.store.names import DECISIONS, KEPT_STUDY, MASK, ORGANS, OUTLINES


class ScanGone(Refusal):
    """The images that a result was made from cannot be found."""


class _Outlines(NamedTuple):
    voxels: dict[int, np.ndarray]
    bases: dict[str, Any]
    grid: Grid | None


@dataclass(frozen=True, eq=False)
class State:
    scan_folder: Path
    folder: Path
    findings: Findings
    prefix: str = ""

    def file(self, name: str) -> Path:
        return self.folder / f"{self.prefix}{name}"

    @cached_property
    def decisions(self) -> Decisions | None:
        """These are the last decisions that were applied to this run."""
        if self.findings.revision and self.file(DECISIONS).exists():
            decisions = Decisions.read(self.file(DECISIONS))
            return decisions if decisions.run == self.findings.run else None
        return None

    def study(self, moved_to: Path | None = None) -> Study:
        """Give the folder's copy of the study, or else the input, read as it was then."""
        source = self.findings.source
        if not moved_to and (kept := kept_study(self.scan_folder / KEPT_STUDY, self.findings)):
            return kept
        path = moved_to or Path(source.path)
        for place in [moved_to] if moved_to else map(Path, filter(None, dict.fromkeys((source.within, source.path)))):
            if study := _found_again(source, place, path):
                study = study if source.header_tracer is None else study.with_tracer(source.tracer)
                return with_ct(study, Path(source.ct)) if source.ct and Path(source.ct).exists() else study
        raise ScanGone(
            f"the scan that these findings came from is not at {path}, or has changed. "
            "Put it back, or give its new place with `scan=`."
        )

    def reading(self, study: Study) -> Reading:
        bases = {int(number): basis_of_json(basis, study.grid) for number, basis in self._outlines.bases.items()}
        reading = self.findings.reading(study, self.regions(study.grid), bases)
        reading = replace(reading, anatomy=self._anatomy(study))
        return upgraded_reading(reading, self.findings.format, self._added_points)

    def regions(self, grid: Grid) -> dict[int, Region]:
        """Give the voxels of the lesions of every status."""
        regions = {number: Region(grid, flat) for number, flat in self._outlines.voxels.items()}
        lacking = {x.id: x.peak_mm.point() for x, _ in self.findings.with_statuses() if x.id not in regions}
        if lacking:
            regions |= regions_from_mask(lacking, read_mask(self.file(MASK), grid, instances=True).by_value(), grid)
        return regions

    @property
    def grid(self) -> Grid:
        return self._outlines.grid or read_mask(self.file(MASK), None, instances=True).grid

    def edited_mask(self, grid: Grid | None = None) -> Mask | None:
        """Give the mask, if another program has changed its voxels since it was written."""
        if not self.file(MASK).exists():
            return None
        mask = read_mask(self.file(MASK), grid or self._outlines.grid, instances=True)
        regions = self.regions(mask.grid)
        return None if mask.by_value() == {x.id: regions[x.id] for x in self.findings.lesions} else mask

    def has_readers_work(self) -> bool:
        """Say whether it has applied decisions, or a mask that was corrected by hand. An unreadable mask is none."""
        with suppress(Refusal):
            return self.findings.has_readers_work or self.edited_mask() is not None
        return False

    def _anatomy(self, study: Study) -> Anatomy | None:
        """The result is None where no organs are stored, as in the history."""
        with suppress(Refusal, OSError, KeyError), np.load(self.file(OUTLINES)) as stored:
            grid = Grid(stored["place"].shape[1:], stored["place_affine"])
            organs = read_volume(File(self.file(ORGANS)), upright_as=np.uint8).image.upright()
            if organs.grid.matches(study.grid) and organs.values.max() <= EXCRETED:
                labels = Image(np.ascontiguousarray(organs.values, np.uint8), study.grid)
                return Anatomy(labels, tuple(Image(axis, grid) for axis in stored["place"]))
        return None

    def _added_points(self) -> list[Point]:
        return [addition.point_mm.point() for addition in self.decisions.added] if self.decisions else []

    @cached_property
    def _outlines(self) -> _Outlines:
        try:
            with np.load(self.file(OUTLINES)) as stored:
                flat = np.split(stored["voxels"].astype(np.int64), stored["ends"][:-1])
                grid = Grid(tuple(stored["shape"].tolist()), stored["affine"]) if "shape" in stored else None
                bases = json.loads(stored["bases"].tobytes()) if "bases" in stored else {}
                return _Outlines(dict(zip(stored["ids"].tolist(), flat)), bases, grid)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise Refusal(f"{self.file(OUTLINES)} is missing or damaged ({one_line(error)}).") from error


def _found_again(source: Source, place: Path, root: Path) -> Study | None:
    for item in find_again(place, source.series_uid):
        if not item.refusal and (not source.member or (item.file and item.file.member == source.member)):
            with suppress(Refusal):
                study = (replace(item, root=root) if item.series else item).load(Overrides(**source.read_options))
                if study.pet.digest == source.voxels:
                    return study
    return None


def write_outlines(reading: Reading, path: Path) -> None:
    lesions, grid = reading.everything, reading.study.grid
    axes = reading.anatomy.position if reading.anatomy else ()
    place: dict[str, Any] = (
        {"place": [axis.values for axis in axes], "place_affine": axes[0].grid.affine} if axes else {}
    )
    bases = {lesion.id: basis_as_json(lesion.explicit_basis) for lesion in lesions if lesion.explicit_basis}
    np.savez(
        path,
        ids=np.array([lesion.id for lesion in lesions], int),
        ends=np.cumsum([len(lesion.region) for lesion in lesions], dtype=int),
        voxels=np.concatenate([np.empty(0, int), *(lesion.region.flat for lesion in lesions)]).astype(np.uint32),
        bases=np.frombuffer(json.dumps(bases).encode(), np.uint8),
        shape=grid.shape,
        affine=grid.affine,
        **place,
    )
