"""Lays the organs and the lesion points of real PSMA studies into the reference body, by the organs' centres.

The folder holds `organs/` with a label map for each study, `organs.csv` and `lesion-points.csv`, in RAS mm.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mamip import Grid, Image, Lesion
from mamip.domain.anatomy import ORGAN_LABELS, Anatomy
from mamip.imaging.region import Region
from mamip.io.volume import stem
from mamip.simulate.organ_maps import maps_in, read_map
from mamip.simulate.settings import Patients

MAP_LABELS = {"liver": 3, "lung": 5, "brain": 6, "prostate": 9}
"""Each of these regions has this label in the maps."""
_ORGANS = {1: "spleen", 2: "kidneys", 3: "liver", 4: "bladder", 5: "lungs", 6: "brain", 7: "heart"}
_POINT_MM = 8.0
"""A point stands for a lesion of one voxel of this size."""
_LANDMARKS = {"bladder": 15, "kidneys": 180, "liver": 600, "lungs": 1200, "heart": 300, "salivary": 25}
"""A study is placed by these organs. Each stands with the volume in mL under which it is only a fragment."""
_REACH_MM = 110.0
"""A landmark moves the points that lie about this far above or below it."""
_FROM_RAS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True)
class RealStudy:
    path: Path
    landmarks_mm: np.ndarray
    """These are the (n, 3) centres of its organs."""
    usual_mm: np.ndarray
    """This is where those lie in the reference body."""
    lesions_mm: np.ndarray
    """These are (n, 3) points in lesions that its readers outlined."""

    @cached_property
    def labels(self) -> Image:
        return read_map(self.path)

    def organ_regions(self) -> list[str]:
        """Name for each lesion point the region of `MAP_LABELS` that it lies in, if it lies in any."""
        voxels = self.labels.grid.nearest_voxels(self.lesions_mm).clip(0, np.array(self.labels.grid.shape) - 1)
        regions = {label: region for region, label in MAP_LABELS.items()}
        return [regions.get(label, "") for label in self.labels.at(voxels).tolist()]

    def lesions(self) -> list[Lesion]:
        """Give a small lesion at each point. The studies have no PET images, so none is known to lie at the skin."""
        grids = [Grid.aligned((1, 1, 1), _POINT_MM, point_mm) for point_mm in self.lesions_mm]
        pets = [Image(np.ones((1, 1, 1), np.float32), grid) for grid in grids]
        return [Lesion(n, Region(pet.grid, np.array([0])), pet) for n, pet in enumerate(pets, 1)]

    def anatomy(self) -> Anatomy:
        """Give the organs of the map and the landmarks' estimate of position, in place of the network's."""
        table = np.array([ORGAN_LABELS.get(_ORGANS.get(label), 0) for label in range(256)], np.uint8)
        coarse = self.labels.thinned(24).grid
        axes = self.in_reference_body(coarse.points_mm()).T.astype(np.float32)
        place = tuple(Image(axis.reshape(coarse.shape), coarse) for axis in axes)
        return Anatomy(Image(table[self.labels.values], self.labels.grid), place)

    def in_reference_body(self, points_mm: np.ndarray) -> np.ndarray:
        """Move (n, 3) points as the landmarks at about their height must be moved."""
        heights_mm = points_mm[:, 2:].clip(self.landmarks_mm[:, 2].min(), self.landmarks_mm[:, 2].max())
        weights = np.exp(-0.5 * ((heights_mm - self.landmarks_mm[:, 2]) / _REACH_MM) ** 2)
        return points_mm + weights @ (self.usual_mm - self.landmarks_mm) / weights.sum(1, keepdims=True)


def real_studies(folder: Path, patients: Patients) -> Iterator[RealStudy]:
    """Give the studies of some patients that show the bladder and the lungs."""
    centers: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for row, point_mm in _rows(folder / "organs.csv"):
        if float(row["ml"]) >= _LANDMARKS.get(row["organ"], np.inf):
            centers[row["study"]][row["organ"]] = point_mm
    lesions = defaultdict(list)
    for row, point_mm in _rows(folder / "lesion-points.csv"):
        lesions[row["study"]].append(point_mm)

    def usable(part: Patients) -> dict[Path, dict[str, np.ndarray]]:
        organs = {path: centers[stem(path.name)] for path in maps_in(str(folder / "organs"), part)}
        return {path: found for path, found in organs.items() if found.keys() >= {"bladder", "lungs"}}

    learnt = usable("train").values()
    usual_mm = {name: np.median([x[name] - x["bladder"] for x in learnt if name in x], 0) for name in _LANDMARKS}
    for path, organs in usable(patients).items():
        landmarks_mm, points_mm = np.array(list(organs.values())), np.reshape(lesions[stem(path.name)], (-1, 3))
        yield RealStudy(path, landmarks_mm, np.array([usual_mm[name] for name in organs]), points_mm)


def _rows(path: Path) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        yield row, _FROM_RAS * [float(row[axis]) for axis in "xyz"]
