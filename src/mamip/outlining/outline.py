"""This module outlines a lesion at a share of its height above the background, without leaking into neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mamip.domain.candidates import Candidates
from mamip.domain.recipe import Recipe
from mamip.imaging.image import Image
from mamip.imaging.layout import sparse_zeros
from mamip.imaging.peaks import background, plateau_mm, settle
from mamip.imaging.region import Region
from mamip.models.card import Thresholds
from mamip.outlining.grower import Grower, Seed, across_faces
from mamip.outlining.rules import HOTTER

_WIDE_MM = 22.0
"""From this size on, a lesion's background is sought beyond its boxes, and the peaks in them share it."""
_MASS_MM = 35.0
"""From this size on, a lesion is a mass: it is grown on a smoothed PET, so that noise neither riddles nor splits it."""
_MASS_SMOOTHING_MM = 3.0
_HIGHEST_BACKGROUND = 0.6
"""A lesion's background is taken to be at most this share of its peak."""
_FAINTEST_PLATEAU_SUV = 3.5
"""Under a fainter peak, a plateau is muscle, blood or the bowel."""
_NO_VALLEY = 0.65
"""Two outlines in a mass are one if they meet above this share of the hotter one's smoothed peak."""


@dataclass(frozen=True)
class ThresholdOutliner:
    """This outliner grows each outline downhill from its peak, to the threshold or to the valley before a neighbour."""

    fraction: float
    digest: str = ""

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        return cls(recipe.outline_fraction or Thresholds().outline)

    def outline(self, pet: Image, candidates: Candidates, taken: Region) -> list[Region]:
        """Outline each candidate, the hottest first. One that turns out to be part of another gets an empty region."""
        seeds = _seeds(pet, candidates)
        grower = Grower(pet, seeds, taken)
        outlines = [np.empty(0, np.int64)] * len(seeds)
        for n in np.argsort([-seed.peak for seed in seeds], kind="stable"):
            if seeds[n].peak > 0 and not grower.lies_below_a_lesion(seeds[n]):
                outlines[n] = np.sort(grower.grow(seeds[n], self.fraction))
        if smoothed := next((seed.image for seed in seeds if seed.is_mass), None):
            in_mass = [n for n, seed in enumerate(seeds) if seed.size_mm > _MASS_MM]
            _join_parts(smoothed, outlines, in_mass, candidates.score)
        return [Region(pet.grid, flat) for flat in outlines]


def _seeds(pet: Image, candidates: Candidates) -> list[Seed]:
    voxels, plateaus_mm = candidates.voxels.astype(np.int64), plateau_mm(pet, candidates.voxels)
    plateaus_mm[pet.at(voxels) < _FAINTEST_PLATEAU_SUV] = 0
    extent_mm = np.maximum(candidates.size_mm, plateaus_mm)  # a detector's boxes often hold only part of a mass
    size_mm, is_mass = _enclosing_size(voxels * pet.grid.spacing_mm, extent_mm), extent_mm > _MASS_MM
    smoothed = pet.smoothed(_MASS_SMOOTHING_MM) if is_mass.any() else pet
    tops = voxels.copy()
    tops[is_mass] = settle(smoothed, voxels[is_mass], 0.6 * size_mm[is_mass])
    is_mass &= smoothed.at(tops) <= HOTTER * pet.at(voxels)  # or the top is a neighbour's
    voxels[is_mass] = tops[is_mass]
    peaks, backgrounds = np.empty((2, len(voxels)))
    beyond_mm = np.where(size_mm > _WIDE_MM, size_mm, 0)
    for image, chosen in ((pet, ~is_mass), (smoothed, is_mass)):
        peaks[chosen], backgrounds[chosen] = (
            image.at(voxels[chosen]),
            background(image, voxels[chosen], beyond_mm[chosen]),
        )
    backgrounds = np.minimum(backgrounds, _HIGHEST_BACKGROUND * peaks)
    figures = zip(peaks.tolist(), backgrounds.tolist(), size_mm.tolist(), plateaus_mm.tolist())
    return [
        Seed(smoothed if mass else pet, mass, tuple(voxel), *measured)
        for mass, voxel, measured in zip(is_mass.tolist(), voxels.tolist(), figures)
    ]


def _enclosing_size(mm: np.ndarray, extent_mm: np.ndarray) -> np.ndarray:
    """Give for each candidate the size of the largest thing that it lies in: itself, or a mass round it."""
    size_mm = extent_mm.copy()
    for n in np.flatnonzero(extent_mm > _WIDE_MM):
        inside = np.linalg.norm(mm - mm[n], axis=1) < 0.7 * extent_mm[n]
        size_mm[inside] = np.maximum(size_mm[inside], extent_mm[n])
    return size_mm


def _join_parts(smoothed: Image, outlines: list[np.ndarray], in_mass: list[int], score: np.ndarray) -> None:
    """Merge the outlines in a mass that meet without a valley, and give the whole to the best-scored candidate."""
    suv, owner = smoothed.values.reshape(-1), sparse_zeros(smoothed.values.size, np.int32)
    for n, voxels in enumerate(outlines):
        owner[voxels] = n + 1

    def joined_to(n: int) -> list[int]:
        outline = outlines[n]
        beside = across_faces(outline, smoothed.grid)
        meets = (owner[beside] > 0) & (owner[beside] != n + 1)
        others, saddles = owner[beside[meets]] - 1, np.minimum(suv[beside], suv[outline])[meets]
        return [
            other
            for other in np.unique(others).tolist()
            if saddles[others == other].max() >= _NO_VALLEY * max(suv[outline].max(), suv[outlines[other]].max())
        ]

    for n in in_mass:
        while len(outlines[n]) and (others := joined_to(n)):
            parts = [*others, n]
            whole = np.sort(np.concatenate([outlines[part] for part in parts]))
            for part in parts:
                outlines[part] = whole[:0]
            n = parts[score[parts].argmax()]
            outlines[n], owner[whole] = whole, n + 1
