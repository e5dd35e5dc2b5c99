"""This module looks at what one scan has in the place of each lesion of another: nothing, uptake, or no image."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mamip.clinical.registration import covers, tissue_suv
from mamip.clinical.volume_rules import under_rule
from mamip.domain.anatomy import ORGAN_LABELS, TAKES_UP
from mamip.domain.comparison import Counterpart, measurable
from mamip.domain.lesion import Lesion
from mamip.domain.measurements import Point
from mamip.domain.reading import Reading
from mamip.domain.reference import Sphere
from mamip.imaging.peaks import background, highest_neighbour
from mamip.imaging.region import Region
from mamip.imaging.warp import Warp

_SEARCH_MM, _REMNANT_MM = 12.0, 17.0
"""A lesion is looked for this far from its place, and what is left of it a little farther."""
_DISTINCT, _ALIKE_PEAK, _ALIKE_MEAN = 1.7, 0.65, 0.55
"""A peak is the lesion itself from this contrast to its background, and these shares of its SUVmax and its mean."""
_REMNANT_CONTRAST, _REMNANT_SUV = 3.3, 2.0
"""What is left of a lesion has this contrast, and exceeds this SUV and the blood pool's."""
_FAR_HOTTER = 2.0
"""A normal organ's peak that is this many times as hot as a finding is not that finding."""
_UNDECIDED, _REJECTED, _BENIGN, _LESION = 1, 2, 3, 4
"""A voxel may lie in these kinds of finding. Where they overlap, the higher one holds."""


class ScanToCompare(NamedTuple):
    """This holds one reading as its lesions were found, and as they are measured under the comparison's rule.

    Lesions are matched as they were found, so that no link depends on the volume rule.
    """

    found: Reading
    measured: Reading


def counterparts(
    scan: ScanToCompare, other: ScanToCompare, warp: Warp, linked: Collection[int], looks_ahead: bool
) -> dict[int, Counterpart]:
    """Say for each lesion what the other scan has in its place, apart from that scan's lesions.

    A lesion is new unless the earlier scan had about as much uptake there. Looking ahead to the later scan, any
    distinct uptake means that it is not gone.
    """
    search, pet, grid = _Search(scan.found, other.found, warp), other.found.study.pet, scan.found.study.grid
    seen, peaks = {}, {}
    for lesion in scan.found.lesions:
        measured = scan.measured[lesion.id]
        voxels = measured.region.voxels[covers(pet, warp(grid.to_world(measured.region.voxels)))]
        shared = len(voxels) * grid.voxel_ml, float(lesion.pet.at(voxels).sum(dtype=float)) * grid.voxel_ml
        if covers(pet, warp(grid.to_world(lesion.region.voxels))).mean() < 0.5:
            seen[lesion.id] = Counterpart("outside", *shared)
        elif (peak := search.peak_for(lesion, looks_ahead)) is None:
            seen[lesion.id] = Counterpart("nothing", *shared)
        else:
            seen[lesion.id] = Counterpart("uptake", *shared, is_benign=bool(search.findings[peak] == _BENIGN))
            if lesion.id not in linked and not other.found.reviewed and search.findings[peak] < _REJECTED:
                peaks[peak] = lesion
    for number, uptake in _outlined(other.measured, peaks).items():
        seen[number] = seen[number]._replace(unoutlined_ml=uptake.volume_ml, unoutlined_tla=uptake.tla)
    return seen


def _outlined(reading: Reading, peaks: dict[int, Lesion]) -> dict[int, Lesion]:
    """Outline the peaks that a model may have missed, each by the id of the lesion in whose place it lies."""
    if not peaks or not reading.recipe.rule:
        return {}
    pet = reading.study.pet
    missed = {
        lesion.id: Lesion(number, Region(pet.grid, np.array([peak])), pet, proposed_place=lesion.place)
        for number, (peak, lesion) in enumerate(peaks.items(), reading.next_id())
    }
    grown = under_rule(
        replace(reading, everything=(*reading.everything, *missed.values())), [x.id for x in missed.values()]
    )
    return {number: grown[x.id] for number, x in missed.items() if measurable(grown[x.id])}


def _kind_of(finding: Lesion) -> int:
    if finding.counts or finding.is_benign:
        return _LESION if finding.counts else _BENIGN
    return _REJECTED if finding.status == "rejected" else _UNDECIDED


class _Search:
    """A search finds the peaks of one scan at the positions of another scan's lesions."""

    def __init__(self, reading: Reading, other: Reading, warp: Warp) -> None:
        assert reading.anatomy and other.anatomy
        self.pet, self.warp = other.study.pet, warp
        self.organs, self.other_organs = reading.anatomy.organs, other.anatomy.organs
        self.scale = tissue_suv(self.pet) / tissue_suv(reading.study.pet)
        self.remnant_suv = max(_REMNANT_SUV, other.reference_suv.get("blood_pool", (0, 0))[0])
        self.findings = np.zeros(self.pet.values.size, np.uint8)
        for finding in sorted((x for x in other.everything if not x.remarks.merged_into), key=_kind_of):
            self.findings[finding.region.flat] = _kind_of(finding)

    def peak_for(self, lesion: Lesion, takes_remnants: bool) -> int | None:
        """Give the flat index of the hottest peak that may be the lesion, or what is left of it."""
        expected_suv = self.scale * lesion.suv_max
        least_suv = min(_ALIKE_PEAK * expected_suv, self.remnant_suv if takes_remnants else np.inf)
        position_mm = self.warp(np.array([lesion.peak_mm]))[0]
        peaks = self._peaks_near(position_mm, _REMNANT_MM if takes_remnants else _SEARCH_MM, least_suv)
        if not len(peaks):
            return None
        flat, suv = np.ravel_multi_index(peaks.T, self.pet.grid.shape), self.pet.at(peaks)
        kinds, organs = self.findings[flat], self.other_organs.at(peaks)
        contrast = np.where(kinds > 0, np.inf, suv / (background(self.pet, peaks) + 1e-3))
        in_organ = TAKES_UP[organs] & ~np.isin(kinds, (_UNDECIDED, _BENIGN))
        is_near = np.linalg.norm(self.pet.grid.to_world(peaks) - position_mm, axis=1) <= _SEARCH_MM
        is_normal = in_organ & ((suv > _FAR_HOTTER * expected_suv) | self._is_other_tissue(lesion, organs))
        shows = is_near & ~is_normal & (contrast >= _DISTINCT) & (suv >= _ALIKE_PEAK * expected_suv)
        shows[shows] = [self._mean_share(lesion, peak) >= _ALIKE_MEAN for peak in peaks[shows]]
        if takes_remnants:
            is_faint = (suv >= self.remnant_suv) & (suv < expected_suv)
            shows |= is_faint & (contrast >= _REMNANT_CONTRAST) & ~in_organ & (kinds < _REJECTED)
        return int(flat[shows][suv[shows].argmax()]) if shows.any() else None

    def _peaks_near(self, point_mm: np.ndarray, reach_mm: float, least_suv: float) -> np.ndarray:
        voxels = Sphere(Point.at(point_mm), 2 * reach_mm).region(self.pet).voxels
        is_lesion = self.findings.reshape(self.pet.grid.shape)[*voxels.T] == _LESION
        voxels = voxels[(self.pet.at(voxels) >= least_suv) & ~is_lesion]
        tops = [voxel for voxel in map(tuple, voxels) if highest_neighbour(self.pet.values, *voxel) == voxel]
        return np.reshape(tops, (-1, 3)).astype(int)

    def _mean_share(self, lesion: Lesion, peak: np.ndarray) -> float:
        """Give the mean uptake in the lesion's shape, laid on its place or on the peak, as a share of the lesion's."""
        points_mm = self.warp(lesion.pet.grid.to_world(lesion.region.voxels))
        onto_peak = self.pet.grid.to_world(peak) - self.warp(np.array([lesion.peak_mm]))[0]
        means = []
        for shift_mm in (0, onto_peak):
            voxels = self.pet.grid.nearest_voxels(points_mm + shift_mm)
            means.append(self.pet.at(np.clip(voxels, 0, np.array(self.pet.grid.shape) - 1)).mean())
        return float(max(means)) / (self.scale * lesion.suv_mean)

    def _is_other_tissue(self, lesion: Lesion, organs: np.ndarray) -> np.ndarray:
        """Say which organs a lesion is not a part of. A finding that nobody has checked may itself be normal uptake."""
        if lesion.decision != "accepted":
            return np.zeros(len(organs), bool)
        around = self.organs.at(lesion.pet.grid.nearest_voxels(np.array([lesion.peak_mm])))
        return (organs != around) | (organs == ORGAN_LABELS["bladder"])
