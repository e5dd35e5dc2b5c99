"""Turns a mask of any format and grid into one label for each lesion on a scan's grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from mamip.imaging.grid import AxisOrder, Grid
from mamip.imaging.region import NEIGHBOURS_18
from mamip.io.tree import File
from mamip.io.volume import Volume, is_volume, read_volume
from mamip.plumbing.errors import Refusal

_MAX_OUTSIDE = 0.5


@dataclass(frozen=True, eq=False)
class Mask:
    labels: np.ndarray
    """Counted from 1, without gaps."""
    values: dict[int, int]
    """The value that each label had in the file."""
    notes: tuple[str, ...] = ()


def read_mask(
    file: str | Path | File,
    grid: Grid,
    classes: Iterable[int] | None = None,
    structures: str | None = None,
    instances: bool = False,
) -> Mask:
    """Read NIfTI, MHA, NRRD, SEG or RTSTRUCT onto `grid`, through world coordinates.

    `classes` names the values that are tumour, in a mask whose values are not single lesions. `structures` is a
    pattern for the names of the DICOM segments or structures to read. With `instances`, a mask with one value is one
    lesion even if it has several parts.
    """
    file = file if isinstance(file, File) else File(Path(file))
    try:
        if is_volume(file.name):
            return on_grid(read_volume(file), grid, classes, instances)
        from mamip.io.dicom.masks import read_dicom_mask

        return on_grid(read_dicom_mask(file, grid, structures), grid, instances=True)
    except Refusal as error:
        raise Refusal(f"the mask {file}: {error}") from error


def read_own_grid(file: File, classes: Iterable[int] | None = None) -> tuple[Mask, Grid]:
    """Read a volume file on its own grid, turned as a scan would be."""
    try:
        volume = read_volume(file)
        grid = AxisOrder.of(volume.grid).apply_grid(volume.grid)
        return on_grid(volume, grid, classes), grid
    except Refusal as error:
        raise Refusal(f"the mask {file}: {error}") from error


def on_grid(volume: Volume, grid: Grid, classes: Iterable[int] | None = None, instances: bool = False) -> Mask:
    order = AxisOrder.of(volume.grid)
    own_grid = order.apply_grid(volume.grid)
    labels, values = _instances(order.apply(volume.values), classes, instances)
    if own_grid.matches(grid):
        return Mask(labels, values, volume.warnings)
    moved, notes = _resample(labels, own_grid, grid)
    return Mask(moved, {new: values[old] for new, old in _renumber(moved).items()}, (*volume.warnings, *notes))


def _instances(values: np.ndarray, classes: Iterable[int] | None, instances: bool) -> tuple[np.ndarray, dict[int, int]]:
    """Labels as they are in an instance mask; in a binary one, its 18-connected components."""
    where = np.nonzero(values)
    marked = np.nan_to_num(values[where].astype(float))
    if (np.abs(marked - np.rint(marked)) > 0.01).any() or (marked < 0).any() or len(marked) > 0.9 * values.size:
        raise Refusal("its values are not whole labels on a background of 0. Is it an image, or a probability map?")
    marked = np.rint(marked).astype(np.int64)
    keep = marked > 0 if classes is None else np.isin(marked, list(classes))
    where = tuple(axis[keep] for axis in where)
    originals, numbers = np.unique(marked[keep], return_inverse=True)
    if len(originals) > 65535:
        raise Refusal("it has over 65,535 different values. Is it an image, not a mask?")
    labels = np.zeros(values.shape, np.uint16)
    labels[where] = numbers + 1
    if instances or len(originals) == 0 or (len(originals) > 1 and classes is None):
        return labels, dict(enumerate(originals.tolist(), 1))
    window = tuple(slice(axis.min(), axis.max() + 1) for axis in where)
    components, count = ndimage.label(labels[window], NEIGHBOURS_18)
    if count > 65535:
        raise Refusal("it has over 65,535 separate lesions. Is it noise, not a mask?")
    labels[window] = components
    return labels, dict.fromkeys(range(1, count + 1), int(originals[0]))


def _renumber(labels: np.ndarray) -> dict[int, int]:
    """Close the gaps between labels in place. Returns each new label's old one."""
    marked = labels > 0
    old, new = np.unique(labels[marked], return_inverse=True)
    labels[marked] = new + 1
    return dict(enumerate(old.tolist(), 1))


def _resample(labels: np.ndarray, source: Grid, target: Grid) -> tuple[np.ndarray, list[str]]:
    """Each target voxel takes the label at its centre. A lesion that would vanish keeps the voxel nearest to it."""
    moved, notes = np.zeros(target.shape, np.uint16), []
    shape = np.array(target.shape)
    reach = np.ceil(source.spacing_mm.max() / target.spacing_mm).astype(int)
    to_source = np.linalg.inv(source.affine) @ target.affine
    lesions = ndimage.find_objects(labels)
    outside = 0
    for label, window in enumerate(lesions, 1):
        voxels = np.argwhere(labels[window] == label) + [part.start for part in window]
        at = np.rint(target.to_index(source.to_world(voxels))).astype(int)
        at = at[((at >= 0) & (at < shape)).all(1)]
        place = ", ".join(f"{mm:.0f}" for mm in source.to_world(voxels.mean(0)))
        if not len(at):
            outside += 1
            notes.append(f"The lesion at ({place}) mm lies outside the image, and is left out.")
            continue
        low, high = np.maximum(at.min(0) - reach, 0), np.minimum(at.max(0) + reach + 1, shape)
        offset = to_source[:3, :3] @ low + to_source[:3, 3]
        inside = label == ndimage.affine_transform(
            labels, to_source[:3, :3], offset, tuple(high - low), order=0, mode="grid-constant"
        )
        moved[tuple(map(slice, low, high))][inside] = label
        if not inside.any():
            moved[tuple(at[len(at) // 2])] = label
            notes.append(f"The lesion at ({place}) mm would vanish on the PET's grid, and is kept as one voxel.")
    corners = target.to_index(source.corners_mm())
    shared = np.clip(np.minimum(corners.max(0) + 0.5, shape) - np.maximum(corners.min(0) - 0.5, 0), 0, None)
    if outside > _MAX_OUTSIDE * len(lesions) or (shared < 0.5 * np.minimum(np.ptp(corners, axis=0), shape)).any():
        raise Refusal("it is misplaced: most of it lies outside its image. Check that the two belong together.")
    return moved, notes
