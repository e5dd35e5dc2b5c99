"""A coarse look at the whole body, for its organs, its large disease and each point's position in it."""

from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from mamip.domain.anatomy import ORGAN_LABELS, Anatomy
from mamip.imaging.grid import Grid
from mamip.imaging.image import AIR_SUV, Image, sampled, window_of
from mamip.models.card import SurveyTuning
from mamip.models.compact.coarse import POSITION_UNIT_MM, POSITION_ZERO_MM, coarse, coarse_ct, position_grid
from mamip.models.runtime import load_outputs


@dataclass(frozen=True, eq=False)
class Survey:
    suv: Image
    """This is the PET in the network's voxels."""
    logits: np.ndarray
    """Their axes are the classes and then disease, x, y and z."""
    cells: np.ndarray
    """Each cell has a position in the reference body, and a logit that the scan is turned over."""
    tuning: SurveyTuning = field(default_factory=SurveyTuning)

    @cached_property
    def disease(self) -> Image:
        """Give the logit of each voxel's share of disease."""
        return Image(self.logits[-1], self.suv.grid)

    @cached_property
    def classes(self) -> np.ndarray:
        best, classes = self.logits[:-1].max(0), np.zeros(self.suv.grid.shape, np.uint8)
        for label, logits in enumerate(self.logits[1:-1], 1):
            classes[logits == best] = label
        return classes

    @cached_property
    def position(self) -> tuple[Image, ...]:
        axes = zip(self.cells, POSITION_UNIT_MM.tolist(), POSITION_ZERO_MM.tolist())
        return tuple(Image(axis * unit + zero, position_grid(self.suv.grid)) for axis, unit, zero in axes)

    @property
    def misorientation_logit(self) -> float:
        """Give the logit that the scan is turned over, or has its axes swapped."""
        tissue = Image(np.minimum(self.suv.values / AIR_SUV, 1), self.suv.grid)
        weights = tissue.resample(position_grid(self.suv.grid), "mean").values ** 2
        return float((self.cells[3] * weights).sum() / (weights.sum() + 1))

    def features(self, points_mm: np.ndarray) -> np.ndarray:
        """Give the rechecker 14 figures a point: how likely each class and disease is there, and its position."""
        logits = sampled(self.logits, self.suv.grid, points_mm)
        classes = logits[:, :-1] - np.logaddexp.reduce(logits[:, :-1], 1, keepdims=True)
        position = unsided(self.coarse_anatomy().in_reference_body(points_mm))
        return np.c_[np.exp(classes / 3) * 2, np.clip(logits[:, -1], -9, 6) / 3 + 1, position]

    def classes_at(self, points_mm: np.ndarray) -> np.ndarray:
        return sampled(self.logits[:-1], self.suv.grid, points_mm).argmax(1)

    def coarse_anatomy(self) -> Anatomy:
        return Anatomy(Image(self.classes, self.suv.grid), self.position)

    def anatomy(self, grid: Grid) -> Anatomy:
        organs = np.zeros(grid.shape, np.uint8)
        for label in ORGAN_LABELS.values():
            if near := window_of(self.classes == label, margin=1):
                others = reduce(np.maximum, (logits[near] for n, logits in enumerate(self.logits[:-1]) if n != label))
                lead = Image(self.logits[label][near] - others, self.suv.grid.cropped(near))
                if window := grid.window_over(lead.grid):
                    np.copyto(organs[window], label, where=lead.resample(grid.cropped(window)).values > 0)
        return Anatomy(Image(organs, grid), self.position)


def unsided(positions_mm: np.ndarray) -> np.ndarray:
    """Scale (n, 3) positions in the reference body as the rechecker takes them."""
    return np.c_[np.abs(positions_mm[:, 0]), positions_mm[:, 1], positions_mm[:, 2] - 200] / 100


class Surveyor:
    """A surveyor runs the anatomy network of a model folder."""

    def __init__(self, folder: Path, takes_ct: bool = False, tuning: SurveyTuning | None = None) -> None:
        self.tuning = tuning or SurveyTuning()
        self.network, self.takes_ct = load_outputs(folder / "anatomy.onnx"), takes_ct

    def __call__(self, pet: Image, ct_over_air: Image | None = None) -> Survey:
        suv = coarse(pet.without_air, self.tuning.voxel_mm)
        return self.of_coarse(suv, coarse_ct(ct_over_air, suv.grid) if ct_over_air and self.takes_ct else None)

    def of_coarse(self, suv: Image, ct: np.ndarray | None = None) -> Survey:
        volumes = [suv.values, ct] if self.takes_ct and ct is not None else [suv.values]
        logits, cells = self.network(*(volume[None] for volume in volumes))
        return Survey(suv, logits, cells, self.tuning)
