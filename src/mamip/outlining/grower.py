"""Grows lesions one after another: finds each one's threshold, and keeps which lesion owns each voxel."""

from dataclasses import dataclass

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.peaks import uphill
from mamip.imaging.region import FACES, Region
from mamip.outlining.flood import OTHER_LESION, Terrain
from mamip.outlining.rules import SAME_STRUCTURE, organ_ml, share_of_height, sphere_ml

_SMALLEST_MM = 14.0
_SPIKES_FROM_ML, _SPIKE_SHARE, _SMOOTHED_SPIKE_SHARE = 2.0, 0.1, 0.03
"""From this volume on, a lesion's hottest voxels are spikes of noise, and up to this share is not its height."""
_LEAK_SPHERES, _LEAK_ML = 4, 250.0
"""An outline has leaked if it fills that many spheres of its size, or mL, and is mostly just above its threshold."""
_LEAK_MARGINS = {1: 0.12, 3: 0.26}
"""This is what "just above" means, as a share of its height, by how many times it exceeds that volume."""
_RAISE, _HIGHEST_FRACTION = 0.06, 0.9
"""The threshold of a leaking outline rises in these steps, up to this share of its height."""


@dataclass(frozen=True, eq=False)
class Seed:
    """A seed says where an outline starts, and what is known of the lesion there."""

    image: Image
    """This is the PET, or for a mass its smoothed copy."""
    is_mass: bool
    voxel: tuple[int, ...]
    peak: float
    background: float
    size_mm: float
    plateau_mm: float

    @property
    def flat(self) -> int:
        return int(np.ravel_multi_index(self.voxel, self.image.grid.shape))

    @property
    def sphere_ml(self) -> float:
        return sphere_ml(max(self.size_mm, _SMALLEST_MM))

    def level(self, fraction: float, height: float) -> float:
        return share_of_height(fraction, self.background, height)

    def has_leaked(self, outline: np.ndarray, fraction: float) -> bool:
        """A plateau has an edge all round, so it may fill two spheres of its own width however large they are."""
        most_ml = min(_LEAK_SPHERES * self.sphere_ml, max(_LEAK_ML, 2 * sphere_ml(self.plateau_mm)))
        excess = len(outline) * self.image.grid.voxel_ml / most_ml
        margin = float(np.interp(excess, list(_LEAK_MARGINS), list(_LEAK_MARGINS.values())))
        median = np.median(self.image.values.reshape(-1)[outline])
        return bool(excess > 1 and median < self.level(fraction + margin, self.peak))

    def height_without_spikes(self, outline: np.ndarray) -> float:
        size = np.clip(len(outline) * self.image.grid.voxel_ml / _SPIKES_FROM_ML - 1, 0, 1)
        spikes = size * (_SMOOTHED_SPIKE_SHARE if self.is_mass else _SPIKE_SHARE)
        return float(np.quantile(self.image.values.reshape(-1)[outline], 1 - spikes))


class Grower:
    """Outlines are flat voxel indices."""

    def __init__(self, pet: Image, seeds: list[Seed], taken: Region) -> None:
        self.pet = pet
        self.terrain = Terrain(pet.values.size, taken.flat)
        self.terrain.marks[[seed.flat for seed in seeds]] = OTHER_LESION
        self.owner = self.terrain.owner

    def lies_below_a_lesion(self, seed: Seed) -> bool:
        owner = self.owner.reshape(self.pet.grid.shape)
        return any(owner[voxel] for voxel in uphill(seed.image.values, seed.voxel))

    def grow(self, seed: Seed, fraction: float) -> np.ndarray:
        """Lower the lesion's height while its top is only noise, then raise the threshold while the outline leaks."""
        height, outline = seed.peak, np.empty(0, np.int64)
        for _ in range(3):
            outline, level = self._flood(seed, height, fraction, outline)
            steady = seed.height_without_spikes(outline)
            if seed.has_leaked(outline, fraction) or not seed.background < steady < 0.97 * height:
                break
            height = steady
        for raised in np.arange(fraction, _HIGHEST_FRACTION, _RAISE).tolist():
            if not seed.has_leaked(outline, raised):
                break
            outline, level = self._flood(seed, seed.peak, raised if height < seed.peak else raised + _RAISE, outline)
        return self._with_sharp_surface(outline, seed.image, level) if seed.is_mass else outline

    def _flood(self, seed: Seed, height: float, fraction: float, earlier: np.ndarray) -> tuple[np.ndarray, float]:
        """The outline in place of an earlier try, and its threshold."""
        self.owner[earlier] = 0
        level = seed.level(fraction, height)
        flooded = self.terrain.flood(
            seed.image.values,
            np.array([seed.flat], np.int64),
            seed.peak,
            level,
            largest_hill=organ_ml(seed.sphere_ml) / self.pet.grid.voxel_ml,
            deep_valley=SAME_STRUCTURE * height,
        )
        return flooded.flat, level

    def _with_sharp_surface(self, outline: np.ndarray, smoothed: Image, level: float) -> np.ndarray:
        """Smoothing moves a mass's surface, so the PET itself decides on the voxels at either side of that."""
        suv, beside = self.pet.values.reshape(-1), across_faces(outline, self.pet.grid)
        outside = (self.owner[beside] == 0) & (smoothed.values.reshape(-1)[beside] < level)
        added = np.unique(beside[outside & (suv[beside] >= level) & (self.terrain.marks[beside] != OTHER_LESION)])
        self.owner[added] = self.terrain.floods
        return np.r_[outline[(suv[outline] >= level) | ~outside.any(0)], added]


def across_faces(flat: np.ndarray, grid: Grid) -> np.ndarray:
    """Give the flat indices across each face of n voxels, as (6, n). At the image's edge, that is the voxel itself."""
    steps = np.stack(np.unravel_index(flat, grid.shape), 1)[:, None] + FACES
    return np.ravel_multi_index(tuple(steps.T), grid.shape, mode="clip")
