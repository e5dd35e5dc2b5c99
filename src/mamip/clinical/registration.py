"""Registers two scans of one patient: by their places in the body, and then by their uptake (Lucas and Kanade 1981).

SimpleITK's deformable registrations would take most of the time that a whole comparison has.
"""

from dataclasses import dataclass

import numpy as np

from mamip.domain.anatomy import TAKES_UP
from mamip.domain.reading import Reading
from mamip.imaging.grid import Grid
from mamip.imaging.image import AIR_SUV, Image
from mamip.imaging.nearest import nearest_points
from mamip.imaging.warp import Warp, pulled
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_LEVELS = ((20.0, 55.0, 5), (10.0, 32.0, 4))
"""Each level has its voxel size and its window's width in mm, and its number of rounds."""
_TRUNK_MM, _SAME_PLACE_MM, _FEWEST_PLACES = 175, 20, 40
_CONTRAST = 0.3, 7.0
"""Uptake counts between these multiples of the soft tissue's."""
_MOVING_ORGANS = 0.03
"""Organs have this weight, since they move with breath and filling while most lesions stay with the skeleton."""
_DAMPING = 4e-6
"""Below this squared slope of the uptake, in 1 / mm², a point hardly moves."""
_LEAST_LIKENESS = 0.45
"""Scans that correlate by less are refused. Two scans of one patient reach about 0.7."""


@dataclass(frozen=True, eq=False)
class _Level:
    uptake: Image
    weight: Image


def register(fixed: Reading, moving: Reading) -> Warp:
    """Find the warp from the fixed scan's world coordinates to the moving scan's."""
    for fault in (Notice("turned_over"), Notice("mirrored")):
        if (fault in fixed.notices) != (fault in moving.notices):
            raise Refusal(f"the scans cannot be registered, since one of them is wrongly oriented. {fault}")
    affine, warp = _by_places(fixed, moving), None
    features = _features(fixed), _features(moving)
    for voxel_mm, window_mm, rounds in _LEVELS:
        still, other = (_at_level(images, voxel_mm) for images in features)
        grid = still.uptake.grid
        warp = Warp.through(grid, warp(grid.points_mm()) if warp else grid.points_mm() @ affine[:3] + affine[3])
        for _ in range(rounds):
            warp = Warp(grid, warp.shift_mm + _correction(still, other, warp, window_mm))
    assert warp
    if (likeness := _likeness(still, other, warp)) < _LEAST_LIKENESS:
        raise Refusal(
            f"the scans cannot be registered: where they overlap, they correlate by only {likeness:.2f}. "
            "Check that both are of one patient, and the same way up."
        )
    return warp


def tissue_suv(pet: Image) -> float:
    """Give the median SUV in the body, which follows the scan's calibration and little else."""
    suv = pet.thinned(9).values
    return float(np.median(suv[suv > AIR_SUV])) if (suv > AIR_SUV).any() else 1.0


def covers(pet: Image, points_mm: np.ndarray, across: bool = True) -> np.ndarray:
    """Tell which points were imaged.

    Empty slices were not. Without `across`, all that is level with the scan counts.
    """
    voxels = pet.grid.nearest_voxels(points_mm)
    if not across:
        voxels[:, :2] = 0
    return pet.grid.contains(voxels) & pet.imaged_slices.take(voxels[:, 2], mode="clip")


def _by_places(fixed: Reading, moving: Reading) -> np.ndarray:
    """Fit the linear part and the shift that bring the same places of the trunk together, as (4, 3)."""
    (fixed_mm, still), (other_mm, other) = _trunk(fixed), _trunk(moving)
    apart = Refusal("the scans cannot be registered: they cover no part of the body in common.")
    if not len(still) or not len(other):
        raise apart
    nearest = nearest_points(still, other)
    near = np.linalg.norm(still - other[nearest], axis=1) < _SAME_PLACE_MM
    if near.sum() < _FEWEST_PLACES:
        raise apart
    nearest, source = nearest[near], fixed_mm[near]
    shift = other_mm[nearest] + still[near] - other[nearest] - source
    centred = source - source.mean(0)
    # A patient keeps their size, so the stretch is held back.
    stretch = np.linalg.solve(centred.T @ centred + len(source) * 150**2 * np.eye(3), centred.T @ shift)
    return np.r_[np.eye(3) + stretch, [shift.mean(0) - source.mean(0) @ stretch]]


def _trunk(reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Give points in the trunk, and their places in the reference body."""
    assert reading.anatomy
    suv = reading.study.pet.body_view.thinned(24)
    points_mm = suv.grid.points_mm()[suv.values.ravel() > AIR_SUV]
    places = reading.anatomy.in_reference_body(points_mm)
    inside = np.abs(places[:, 0]) < _TRUNK_MM
    return points_mm[inside], places[inside]


def _features(reading: Reading) -> _Level:
    """Give the logarithm of uptake, and how far to trust it.

    That is little in the organs and the arms, and not at all out of view.
    """
    assert reading.anatomy
    pet, voxel_mm = reading.study.pet, _LEVELS[-1][0]
    corners = pet.body_view.grid.corners_mm()
    grid = Grid.aligned(tuple(np.ptp(corners, axis=0) // voxel_mm + 7), voxel_mm, corners.min(0) - 3 * voxel_mm)
    in_view = covers(pet, grid.points_mm(), across=False).reshape(grid.shape)
    suv = pet.resample(grid, "mean").values / tissue_suv(pet)
    moves = Image(1.0 * TAKES_UP[reading.anatomy.organs.resample(grid, "nearest").values], grid).smoothed(9).values
    in_trunk = np.abs(reading.anatomy.position[0].resample(grid).values) < _TRUNK_MM + 15
    trusted = Image(1.0 * in_view, grid).smoothed(0.7 * voxel_mm).values ** 4 * np.where(in_trunk, 1, 0.1)
    trusted *= np.interp(moves, (0.01, 0.1), (1, _MOVING_ORGANS))
    return _Level(Image(np.log(np.clip(suv, *_CONTRAST)), grid).smoothed(4), Image(trusted.astype(np.float32), grid))


def _at_level(level: _Level, voxel_mm: float) -> _Level:
    fine = level.uptake.grid
    step = voxel_mm / fine.spacing_mm
    grid = fine.part(np.maximum(np.array(fine.shape) // step, 2), step, (step - 1) / 2)
    return _Level(*(image.smoothed(0.4 * voxel_mm).resample(grid) for image in (level.uptake, level.weight)))


def _correction(still: _Level, other: _Level, warp: Warp, window_mm: float) -> np.ndarray:
    grid, moved = warp.grid, pulled(other.uptake, warp)
    weight = still.weight.values * pulled(other.weight, warp)
    step = max(1, int(window_mm / 2 / grid.spacing_mm[0]))
    coarse = grid.part(np.array(grid.shape) // step + 2, step)

    def around(values: np.ndarray) -> Image:
        return Image(values, grid).resample(coarse, "mean").smoothed(window_mm)

    misfit = still.uptake.values - moved
    misfit -= around(weight * misfit).resample(grid).values / (around(weight).resample(grid).values + 1e-3)
    weight = weight / (1 + (misfit / 0.35) ** 2)  # a lesion that has come or gone must not pull
    slopes = np.gradient((still.uptake.values + moved) / 2, np.float32(grid.spacing_mm[0]))
    tensor = np.empty((*coarse.shape, 3, 3), np.float32)
    for a, b in zip(*np.triu_indices(3)):
        tensor[..., a, b] = tensor[..., b, a] = around(weight * slopes[a] * slopes[b]).values
    pull = np.stack([around(weight * slope * misfit).values for slope in slopes], -1)
    shift = _solved(tensor + _DAMPING * np.eye(3), pull)
    return np.stack([Image(shift[..., n], coarse).smoothed(window_mm / 2).resample(grid).values for n in range(3)])


def _solved(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve many 3 x 3 systems by Cramer's rule. `np.linalg.solve` takes several times as long for so small ones."""
    rows = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    cofactors = [np.cross(rows[n - 2], rows[n - 1], axis=0) for n in range(3)]
    solutions = sum(cofactor * vectors[..., n] for n, cofactor in enumerate(cofactors))
    return np.moveaxis(solutions / (rows[0] * cofactors[0]).sum(0), 0, -1)


def _likeness(still: _Level, other: _Level, warp: Warp) -> float:
    """Give the correlation of uptake inside the body, the organs included."""
    both = np.stack([still.uptake.values, pulled(other.uptake, warp)])
    inside = (still.weight.values * pulled(other.weight, warp) > 1e-4) & (both.max(0) > np.log(0.55))
    spread = np.cov(both[:, inside]) if inside.sum() > _FEWEST_PLACES else np.zeros((2, 2))
    return float(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1] + 1e-12))
