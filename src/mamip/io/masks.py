"""Turns a mask of any format and grid into a region for each lesion on a scan's grid."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mamip.domain.measurements import Point
from mamip.domain.study import Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.region import Region, nonzero, regions_of
from mamip.io.structures import Structure, choose_lesions
from mamip.io.tree import File
from mamip.io.volume import Volume, header_file, is_volume, itk_grid, read_itk, read_volume
from mamip.plumbing.errors import Refusal

_MOST_LESIONS = 65535
_MOST_ML = 10_000
"""A mask may have no background, if it was cropped to its lesion. One that marks more than this is an image."""
_SHRUNK = 0.9


@dataclass(frozen=True, eq=False)
class Mask:
    grid: Grid
    lesions: list[tuple[int, Region]]
    """Each with the value, or the segment's or structure's number, that it had in the file. None overlap."""
    notes: tuple[str, ...] = ()
    """What was skipped or changed."""

    def numbered(self) -> dict[int, Region]:
        """Counted from 1, without gaps."""
        return {number: region for number, (_, region) in enumerate(self.lesions, 1)}

    def by_value(self) -> dict[int, Region]:
        """Each under its own value. Further lesions of one value take the numbers after the highest."""
        regions: dict[int, Region] = {}
        spare = itertools.count(max((value for value, _ in self.lesions), default=0) + 1)
        for value, region in self.lesions:
            regions[next(spare) if value in regions or value < 1 else value] = region
        return regions


def read_mask(
    file: str | Path | File,
    onto: Study | Grid | None,
    *,
    classes: dict[int, str] | None = None,
    structures: str | None = None,
    instances: bool = False,
) -> Mask:
    """Read NIfTI, MHA, NRRD, SEG or RTSTRUCT onto a study or a grid, through world coordinates.

    `classes` names the values of a mask whose values are not single lesions. `structures` is a pattern for the names
    of what to read. With `instances`, a mask with one value is one lesion even if it has several parts. Without
    `onto`, a volume file stays on its own grid, turned upright.
    """
    file = header_file(file if isinstance(file, File) else File(Path(file)))
    grid = onto.grid if isinstance(onto, Study) else onto
    try:
        if file.name.lower().endswith(".nrrd"):
            return on_grid(_slicer_segments(read_itk(file), structures, classes, instances), grid)
        if is_volume(file.name):
            return mask_of_volume(read_volume(file), grid, classes, structures, instances)
        if grid is None:
            raise Refusal("it is not a volume file. For a SEG or an RTSTRUCT, give its PET with `images=`.")
        from mamip.io.dicom.masks import read_dicom_mask

        own, segments, notes = read_dicom_mask(file, grid, onto if isinstance(onto, Study) else None, structures)
        return on_grid(_merged(own, segments, notes), grid)
    except Refusal as error:
        raise type(error)(f"the mask {file}: {error}") from error


def mask_of_volume(
    volume: Volume,
    grid: Grid | None,
    classes: dict[int, str] | None = None,
    structures: str | None = None,
    instances: bool = False,
) -> Mask:
    return on_grid(_lesions(volume.image.upright(), volume.warnings, classes, structures, instances), grid)


def _labelled(labels: Image) -> dict[int, Region]:
    marked = labels.values[nonzero(labels.values)]
    if marked.dtype.kind == "f":
        marked = np.nan_to_num(marked)
        if (np.abs(marked - np.rint(marked)) > 0.01).any():
            raise Refusal("its values are not whole labels. Is it an image, or a probability map?")
        labels = Image(np.rint(np.nan_to_num(labels.values)), labels.grid)
    filled = len(marked) > 0.9 * labels.values.size
    count = len(np.unique(marked))
    if (marked < 0).any() or (filled and (len(marked) * labels.grid.voxel_ml > _MOST_ML or count > 50)):
        raise Refusal("its values are not whole labels on a background of 0. Is it an image?")
    if count > _MOST_LESIONS:
        raise Refusal(f"it has over {_MOST_LESIONS:,} different values. Is it an image, not a mask?")
    return regions_of(labels)


def _lesions(
    labels: Image,
    notes: tuple[str, ...],
    classes: dict[int, str] | None,
    structures: str | None,
    instances: bool,
) -> Mask:
    """One for each value of an instance mask. Of a binary mask or one of classes, the connected parts."""
    regions = _labelled(labels)
    if classes is not None:
        named = [Structure(name, "GTV" if len(classes) == 1 else "") for name in classes.values()]
        wanted = {value for value, read in zip(classes, choose_lesions(named, structures)[0]) if read}
        if skipped := [f"{value} ({classes.get(value, 'unnamed')})" for value in regions if value not in wanted]:
            notes += (f"Skipped, since they are not lesions: the labels {', '.join(skipped)}.",)
        regions = {value: region for value, region in regions.items() if value in wanted}
    if not regions or instances or (len(regions) > 1 and classes is None):
        return Mask(labels.grid, list(regions.items()), notes)
    parts = Region.union(labels.grid, regions.values()).parts()
    if len(parts) > _MOST_LESIONS:
        raise Refusal(f"it has over {_MOST_LESIONS:,} separate lesions. Is it noise, not a mask?")
    return Mask(labels.grid, [(min(regions), part) for part in parts], notes)


def _slicer_segments(image: Any, structures: str | None, classes: dict[int, str] | None, instances: bool) -> Mask:
    """3D Slicer names its segments, and keeps those that overlap in layers. Any other NRRD is one unnamed layer."""
    import SimpleITK

    if image.GetDimension() != 3:
        raise Refusal(f"it has {image.GetDimension()} dimensions, and a 3D mask is needed.")
    arrays = SimpleITK.GetArrayFromImage(image).T.reshape(-1, *image.GetSize())
    layers = [Image(values, itk_grid(image)).upright() for values in arrays]
    facts = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    names = {}
    for segment in (int(match[1]) for key in facts if (match := re.fullmatch(r"Segment(\d+)_Name", key))):
        place = int(facts.get(f"Segment{segment}_Layer", segment)), int(facts.get(f"Segment{segment}_LabelValue", 1))
        names[place] = facts[f"Segment{segment}_Name"]
    if len(layers) == 1 and (classes or not names):
        return _lesions(layers[0], (), classes, structures, instances)
    segments = [
        (value, names.get((number, value), f"layer {number}, value {value}"), region)
        for number, layer in enumerate(layers)
        for value, region in _labelled(layer).items()
    ]
    chosen, notes = choose_lesions([Structure(name) for _, name, _ in segments], structures)
    kept = [
        (value, name, part)
        for (value, name, region), read in zip(segments, chosen)
        for part in ([region] if instances else region.parts())
        if read
    ]
    return _merged(layers[0].grid, kept, notes)


def _merged(grid: Grid, segments: list[tuple[int, str, Region]], notes: list[str]) -> Mask:
    """Segments that share a voxel become one lesion."""
    if not segments:
        return Mask(grid, [], tuple(notes))
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    flat = np.concatenate([region.flat for *_, region in segments])
    owner = np.repeat(np.arange(len(segments)), [len(region) for *_, region in segments])[
        np.argsort(flat, kind="stable")
    ]
    shared = np.flatnonzero(np.diff(np.sort(flat)) == 0)
    links = coo_array((np.ones(len(shared)), (owner[shared], owner[shared + 1])), (len(segments),) * 2)
    groups = defaultdict(list)
    for group, segment in zip(connected_components(links, directed=False)[1], segments):
        groups[group].append(segment)
    lesions = []
    for values, names, regions in (zip(*members) for members in groups.values()):
        lesions.append((values[0], Region.union(grid, regions)))
        if len(set(names)) > 1:
            notes = [*notes, f"{' and '.join(map(repr, dict.fromkeys(names)))} overlap, and count as one lesion."]
    return Mask(grid, lesions, tuple(dict.fromkeys(notes)))


def on_grid(mask: Mask, target: Grid | None) -> Mask:
    """Each target voxel goes to the lesion at its centre. A lesion that would vanish keeps the voxel nearest to it."""
    source, target = mask.grid, target or mask.grid
    if source.matches(target):
        return Mask(target, [(value, Region(target, own.flat)) for value, own in mask.lesions], mask.notes)
    lesions, notes = [], list(mask.notes)
    reach = np.ceil(source.spacing_mm.max() / target.spacing_mm).astype(int)
    for value, region in mask.lesions:
        at, place = target.nearest_voxels(source.to_world(region.voxels)), Point.at(region.center_mm)
        at = at[target.contains(at)]
        if not len(at):
            notes.append(f"The lesion at {place} lies outside the image, and is left out.")
            continue
        if len(at) < _SHRUNK * len(region):
            notes.append(f"Of the lesion at {place}, {1 - len(at) / len(region):.0%} lies outside the image.")
        low, high = np.maximum(at.min(0) - reach, 0), np.minimum(at.max(0) + reach + 1, target.shape)
        voxels = np.argwhere(region.boxed().resample(target.part(high - low, first=low), "nearest").values) + low
        if not len(voxels):
            notes.append(f"The lesion at {place} would vanish on the PET's grid, and is kept as one voxel.")
        lesions.append((value, Region.of_voxels(target, voxels if len(voxels) else at[[len(at) // 2]])))
    corners = target.to_index(source.corners_mm())
    shared = np.minimum(corners.max(0) + 0.5, target.shape) - np.maximum(corners.min(0) - 0.5, 0)
    if (mask.lesions and not lesions) or (shared < 0.5 * np.minimum(np.ptp(corners, axis=0), target.shape)).any():
        raise Refusal("it is misplaced: most of it lies outside its image. Check that the two belong together.")
    moved = _merged(target, [(value, "", region) for value, region in lesions], notes)
    if len(moved.lesions) < len(lesions):
        notes.append(f"{len(lesions) - len(moved.lesions)} lesions fall into others on the PET's grid.")
    return Mask(target, moved.lesions, tuple(notes))
