"""Turns a mask of any format and grid into a region for each lesion on a scan's grid."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mamip.domain.measurements import Point
from mamip.domain.study import Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.region import FACES, Region, nonzero, regions_of
from mamip.io.structure_names import kind_of_category
from mamip.io.structures import Structure, choose_lesions
from mamip.io.tree import File
from mamip.io.volume import Volume, header_file, is_volume, itk_grid, read_itk, read_volume
from mamip.notices import Notice, worded
from mamip.plumbing.errors import Refusal

_MOST_LESIONS = 65535
_MOST_ML = 10_000
"""A mask may have no background, if it was cropped to its lesion. One that marks more than this is an image."""
_SHRUNK = 0.9
_LEAST_SHADES = 3
_VALUES = re.compile(r"\d+( *[,|] *\d+)*")
ISLANDS_MM = 15.0
"""Voxels of one value with a wider gap between them are separate lesions."""
_SLICER_CATEGORY = re.compile(r"TerminologyEntry:[^~|]*~[^^~|]*\^([^^~|]*)")
"""A terminology entry is its context's name, then a category as scheme^code^meaning, and more, parted by ~."""


@dataclass(frozen=True, eq=False)
class Mask:
    grid: Grid
    lesions: list[tuple[int, Region]]
    """Each lesion comes with its value in the file, or with its segment's or structure's number. None overlap."""
    notices: tuple[Notice, ...] = ()
    """These say what was skipped or changed."""
    names: tuple[str, ...] = ()
    """Each lesion has the name of its structure here. There are none if the file names none."""
    may_hold_organs: bool = False
    """This tells whether it is a file in which the user has not chosen what to read."""

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(worded(self.notices))

    def numbered(self) -> dict[int, Region]:
        """Number the lesions from 1, without gaps."""
        return {number: region for number, (_, region) in enumerate(self.lesions, 1)}

    def by_value(self) -> dict[int, Region]:
        """Number each lesion by its value. Further lesions of one value take the numbers after the highest."""
        regions: dict[int, Region] = {}
        spare = itertools.count(max((value for value, _ in self.lesions), default=0) + 1)
        for value, region in self.lesions:
            regions[next(spare) if value in regions or value < 1 else value] = region
        return regions


@dataclass(frozen=True)
class _MaskOptions:
    """This says how a mask is to be read, as `read_mask` describes it, and holds the PET that it was drawn on."""

    classes: dict[int, str] | None = None
    structures: str | None = None
    instances: bool = False
    pet: Image | None = None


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
    of what to read. `instances` is for a mask that mamip wrote, where each value is one lesion wherever its parts lie.
    Without `onto`, a volume file stays on its own grid, turned upright.
    """
    file = header_file(file if isinstance(file, File) else File(Path(file)))
    study, grid = (onto, onto.grid) if isinstance(onto, Study) else (None, onto)
    options = _MaskOptions(classes, structures, instances, study.pet if study else None)
    try:
        if file.name.lower().endswith(".nrrd"):
            mask = _slicer_segments(read_itk(file), options)
        elif is_volume(file.name):
            mask = _of_volume(read_volume(file), options)
        elif grid is None:
            raise Refusal("it is not a volume file. For a SEG or an RTSTRUCT, give its PET with `images=`.")
        else:
            from mamip.io.dicom.masks import read_dicom_mask

            mask = _merged(*read_dicom_mask(file, grid, study, structures))
        return replace(on_grid(mask, grid), may_hold_organs=structures is None)
    except Refusal as error:
        raise type(error)(f"the mask {file}: {error}") from error


def mask_of_volume(volume: Volume, grid: Grid | None, structures: str | None = None) -> Mask:
    return on_grid(_of_volume(volume, _MaskOptions(structures=structures)), grid)


def lesions_of_values(regions: dict[int, Region]) -> list[tuple[int, Region]]:
    """Divide a binary mask into its connected parts, and each value of another mask into its distant islands."""
    return [
        (value, lesion)
        for value, region in regions.items()
        for lesion in (region.parts() if len(regions) == 1 else region.islands(ISLANDS_MM))
    ]


def _of_volume(volume: Volume, options: _MaskOptions) -> Mask:
    mask = _lesions(volume.image.upright(), options)
    return replace(mask, notices=(*volume.notices, *mask.notices))


def _labelled(labels: Image) -> dict[int, Region]:
    """Give each value's voxels. Both 0 and NaN are background."""
    values = labels.values
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
        marked = values[nonzero(values)]
        if not np.isfinite(marked).all() or (np.abs(marked - np.rint(marked)) > 0.01).any():
            raise Refusal("its values are not whole labels. Is it an image, or a probability map?")
        values = np.rint(values)
    marked = values[nonzero(values)]
    filled = len(marked) > 0.9 * values.size
    count = len(np.unique(marked))
    if (marked < 0).any() or (filled and (len(marked) * labels.grid.voxel_ml > _MOST_ML or count > 50)):
        raise Refusal("its values are not whole labels on a background of 0. Is it an image?")
    if count > _MOST_LESIONS:
        raise Refusal(f"it has over {_MOST_LESIONS:,} different values. Is it an image, not a mask?")
    return regions_of(Image(values, labels.grid))


def _lesions(labels: Image, options: _MaskOptions) -> Mask:
    """Find the lesions of a label map. Those of named classes are the connected parts of all the classes together."""
    regions, notices = _labelled(labels), []
    of_classes: dict[str, Region] = {}
    if (classes := options.classes) is not None:
        kind = "GTV" if len(classes) == 1 else ""
        named = [Structure(name, kind, partial(regions.get, value)) for value, name in classes.items()]
        chosen = choose_lesions(named, options.structures, options.pet)[0]
        wanted = {value for value, is_read in zip(classes, chosen) if is_read} & regions.keys()
        if skipped := [f"{value} ({classes.get(value, 'unnamed')})" for value in regions if value not in wanted]:
            notices.append(Notice.of("labels_skipped", labels=", ".join(skipped)))
        of_classes = {classes[value]: regions[value] for value in sorted(wanted)}
        regions = {min(wanted): Region.union(labels.grid, (regions[value] for value in wanted))} if wanted else {}
    elif not options.instances:
        if options.structures != "." and _are_shades(labels, regions):
            raise Refusal(
                f"its {len(regions)} values run into each other, as those of an image or a smoothed mask do. "
                "Threshold it first. If each value is a lesion, give . as `structures=`."
            )
        if options.structures and _VALUES.fullmatch(options.structures):
            regions, notices = _with_values(regions, options.structures)
    lesions = list(regions.items()) if options.instances else lesions_of_values(regions)
    if len(lesions) > _MOST_LESIONS:
        raise Refusal(f"it has over {_MOST_LESIONS:,} separate lesions. Is it noise, not a mask?")
    if len(lesions) > len(regions) > 1:
        divided = [str(value) for value, count in Counter(value for value, _ in lesions).items() if count > 1]
        notices.append(Notice.of("mask_islands", mm=ISLANDS_MM, values=", ".join(divided)))
    names = (_joined_names(name for name, drawn in of_classes.items() if len(lesion & drawn)) for _, lesion in lesions)
    return Mask(labels.grid, lesions, tuple(notices), tuple(names) if of_classes else ())


def _are_shades(labels: Image, regions: dict[int, Region]) -> bool:
    """Tell whether most values are shades: their voxels have more neighbours of other values than of the same."""
    if len(regions) < _LEAST_SHADES:
        return False
    voxels = np.concatenate([region.voxels for region in regions.values()])
    owner = np.repeat(np.arange(len(regions)), [len(region) for region in regions.values()])
    here, balance = np.rint(labels.at(voxels)), np.zeros(len(voxels))
    for step in FACES:
        is_inside = labels.grid.contains(voxels + step)
        beside = np.rint(np.nan_to_num(labels.at(voxels[is_inside] + step)))
        balance[is_inside] += np.select([beside == 0, beside == here[is_inside]], [0, -1], 1)
    return bool((np.bincount(owner, balance) > 0).sum() >= max(_LEAST_SHADES, len(regions) / 2))


def _with_values(regions: dict[int, Region], listed: str) -> tuple[dict[int, Region], list[Notice]]:
    """Keep the listed values of a mask without names."""
    wanted = set(map(int, re.findall(r"\d+", listed)))
    if regions and not wanted & regions.keys():
        raise Refusal(f"`structures=` matches none of its values, which are {', '.join(map(str, regions))}.")
    others = ", ".join(str(value) for value in regions if value not in wanted)
    notices = [Notice.of("structures_unmatched", names=others)] if others else []
    return {value: region for value, region in regions.items() if value in wanted}, notices


def _joined_names(names: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(filter(None, names)))


def _slicer_segments(image: Any, options: _MaskOptions) -> Mask:
    """Read an NRRD. 3D Slicer names its segments, and keeps those that overlap in layers.

    Any other NRRD is one unnamed layer.
    """
    import SimpleITK

    if image.GetDimension() != 3:
        raise Refusal(f"it has {image.GetDimension()} dimensions, and a 3D mask is needed.")
    arrays = SimpleITK.GetArrayFromImage(image).T.reshape(-1, *image.GetSize())
    layers = [Image(values, itk_grid(image)).upright() for values in arrays]
    described = _slicer_descriptions({key: image.GetMetaData(key) for key in image.GetMetaDataKeys()})
    if len(layers) == 1 and (options.classes or not described):
        return _lesions(layers[0], options)
    regions = {(n, value): region for n, layer in enumerate(layers) for value, region in _labelled(layer).items()}
    named = [
        Structure(*described.get((n, value), (f"layer {n}, value {value}", "")), partial(regions.get, (n, value)))
        for n, value in regions
    ]
    chosen, notices = choose_lesions(named, options.structures, options.pet)
    kept = [
        (value, structure.name, part)
        for ((_, value), region), structure, is_read in zip(regions.items(), named, chosen)
        if is_read
        for part in ([region] if options.instances else region.parts())
    ]
    return _merged(layers[0].grid, kept, notices)


def _slicer_descriptions(facts: dict[str, str]) -> dict[tuple[int, int], tuple[str, str]]:
    """Give each segment's name and type, by its layer and its value."""
    described = {}
    for segment in (int(match[1]) for key in facts if (match := re.fullmatch(r"Segment(\d+)_Name", key))):
        place = int(facts.get(f"Segment{segment}_Layer", segment)), int(facts.get(f"Segment{segment}_LabelValue", 1))
        category = _SLICER_CATEGORY.search(facts.get(f"Segment{segment}_Tags", ""))
        described[place] = facts[f"Segment{segment}_Name"], kind_of_category(category[1]) if category else ""
    return described


def _merged(grid: Grid, segments: list[tuple[int, str, Region]], notices: list[Notice]) -> Mask:
    """Make a mask in which segments that share a voxel are one lesion."""
    if not segments:
        return Mask(grid, [], tuple(notices))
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
    lesions, named = [], []
    for values, names, regions in (zip(*members) for members in groups.values()):
        lesions.append((values[0], Region.union(grid, regions)))
        named.append(_joined_names(names))
        if len(set(names)) > 1:
            notices = [*notices, Notice.of("structures_overlap", names=" and ".join(map(repr, dict.fromkeys(names))))]
    return Mask(grid, lesions, tuple(dict.fromkeys(notices)), tuple(named))


def on_grid(mask: Mask, target: Grid | None) -> Mask:
    """Move a mask to another grid.

    Each voxel there goes to the lesion at its centre, and a lesion that would vanish keeps the voxel nearest to it.
    """
    source, target = mask.grid, target or mask.grid
    if source.matches(target):
        return replace(mask, grid=target, lesions=[(value, Region(target, part.flat)) for value, part in mask.lesions])
    lesions, notices = [], list(mask.notices)
    reach = np.ceil(source.spacing_mm.max() / target.spacing_mm).astype(int)
    for (value, region), name in zip(mask.lesions, mask.names or itertools.repeat("")):
        at, place = target.nearest_voxels(source.to_world(region.voxels)), Point.at(region.center_mm)
        at = at[target.contains(at)]
        if not len(at):
            notices.append(Notice.of("mask_lesion_outside", place=str(place)))
            continue
        if len(at) < _SHRUNK * len(region):
            notices.append(Notice.of("mask_lesion_partly_outside", place=str(place), share=1 - len(at) / len(region)))
        low, high = np.maximum(at.min(0) - reach, 0), np.minimum(at.max(0) + reach + 1, target.shape)
        voxels = np.argwhere(region.boxed().resample(target.part(high - low, first=low), "nearest").values) + low
        if not len(voxels):
            notices.append(Notice.of("mask_lesion_one_voxel", place=str(place)))
        lesions.append((value, name, Region.of_voxels(target, voxels if len(voxels) else at[[len(at) // 2]])))
    corners = target.to_index(source.corners_mm())
    shared = np.minimum(corners.max(0) + 0.5, target.shape) - np.maximum(corners.min(0) - 0.5, 0)
    if (mask.lesions and not lesions) or (shared < 0.5 * np.minimum(np.ptp(corners, axis=0), target.shape)).any():
        raise Refusal("it is misplaced: most of it lies outside its image. Check that the two belong together.")
    moved = _merged(target, lesions, notices)
    if len(moved.lesions) < len(lesions):
        notices.append(Notice.of("mask_lesions_joined", count=len(lesions) - len(moved.lesions)))
    return replace(mask, grid=target, lesions=moved.lesions, notices=tuple(notices), names=moved.names)
