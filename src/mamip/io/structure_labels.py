"""A CT's labels from TotalSegmentator (Wasserthal et al. 2023) or MOOSE: a folder of masks, or one file."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mamip.imaging.image import Image
from mamip.imaging.region import regions_of
from mamip.io.ct_structures import NUMBERINGS, STRUCTURES, lying_as_named, usual_name
from mamip.io.tree import File
from mamip.io.volume import is_nifti, read_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.threads import thread_map

_MOOSE_TABLE = "organ_indices.json"
_LEAST_TO_GUESS, _MOST_MISPLACED = 3, 0.15
"""A numbering is taken only if this many labels lie where it says, and no more than this share of them elsewhere."""
_LEAST_TO_DOUBT = 6
"""From this many labels on, a table beside the file is refused if most of them lie elsewhere than it says."""
_ADVICE = "Put a labels.txt beside it, with a number and a name on each line."


class StructureNames(NamedTuple):
    at_points: np.ndarray
    """Each point has its structure's usual name. That is empty where there is none, and None beyond the labels."""
    drawn: frozenset[str]
    """The labels show these structures. Of any other, they say nothing."""


def names_beside(folder: Path) -> dict[int, str]:
    """Read a labels.txt with a number and a name on each line."""
    try:
        lines = (folder / "labels.txt").read_text(encoding="utf-8-sig").lower().splitlines()
        return {int(number): name for number, name in (re.findall(r"\w+", line) for line in lines if line.strip())}
    except (OSError, ValueError):
        raise Refusal(f"{folder} needs a labels.txt with a number and TotalSegmentator's name on each line.") from None


def structures_at(path: Path, points_mm: np.ndarray) -> StructureNames:
    """Look up (n, 3) points in the labels."""
    try:
        if not path.is_dir():
            return _in_file(path, points_mm)
        names = {file: usual_name(stem(file.name)) for file in sorted(path.iterdir()) if is_nifti(file.name)}
        masks = [file for file, name in names.items() if name in STRUCTURES and STRUCTURES[name].region]
        if not masks:
            raise Refusal("it holds none of TotalSegmentator's masks, such as vertebrae_L3.nii.gz.")
        found = thread_map(lambda file: _looked_up(read_volume(File(file)).image, points_mm), masks)
        at_points = np.full(len(points_mm), "", object)
        at_points[np.isnan(found).all(0)] = None
        for file, values in zip(masks, found):
            at_points[values > 0.5] = names[file]
        return StructureNames(at_points, frozenset(names[file] for file in masks))
    except Refusal as error:
        raise Refusal(f"the anatomy {path}: {error}") from error


def _looked_up(labels: Image, points_mm: np.ndarray) -> np.ndarray:
    """Give the value at each point, and NaN beyond the image."""
    voxels = labels.grid.nearest_voxels(points_mm)
    inside, values = labels.grid.contains(voxels), np.full(len(voxels), np.nan)
    values[inside] = labels.at(voxels[inside])
    return values


def _in_file(path: Path, points_mm: np.ndarray) -> StructureNames:
    if not path.is_file() or not is_nifti(path.name):
        raise Refusal("it is neither a folder nor a NIfTI file. Check the path.")
    labels = read_volume(File(path)).image
    sample, values = labels.thinned(4), _looked_up(labels, points_mm)
    if sample.values.min() < 0 or (sample.values != np.rint(sample.values)).any():
        raise Refusal("its values are not labels. Give TotalSegmentator's output, not the CT.")
    if np.isnan(values).all():
        return StructureNames(np.full(len(values), None), frozenset())
    middles_mm = {number: region.center_mm for number, region in regions_of(sample).items()}
    names = _names_of(path, middles_mm)
    at_points = np.array(
        [None if np.isnan(value) else names.get(round(value), "") for value in values.tolist()], object
    )
    return StructureNames(at_points, frozenset(names[number] for number in middles_mm if number in names))


def _names_of(path: Path, middles_mm: dict[int, np.ndarray]) -> dict[int, str]:
    """Take the names from the table in the file, from a table beside it, or from the numbering that fits the body."""
    if names := _table_within(path):
        return names
    if list(middles_mm) == [1] and usual_name(stem(path.name)) in STRUCTURES:
        return {1: usual_name(stem(path.name))}
    if names := {number: usual_name(name) for number, name in _table_beside(path).items()}:
        fitting = lying_as_named(middles_mm, names)
        if len(fitting) >= _LEAST_TO_DOUBT and fitting.mean() < 0.5:
            raise Refusal("its labels do not lie where the table beside it says. Check that the two belong together.")
        return names
    return _fitting_numbering(middles_mm)


def _table_within(path: Path) -> dict[int, str]:
    import nibabel

    tables = b"".join(extension.content for extension in nibabel.load(path).header.extensions).decode("latin-1")
    entries = re.findall(r'<Label Key="(\d+)"[^>]*>(?:<!\[CDATA\[)?(\w[\w -]*)', tables)
    return {int(number): usual_name(name) for number, name in entries}


def _table_beside(path: Path) -> dict[int, str]:
    """MOOSE writes a table for each of its models, whose name starts as that of the model's labels does."""
    if (path.parent / "labels.txt").exists():
        return names_beside(path.parent)
    tables = [
        x for x in path.parent.glob(f"*{_MOOSE_TABLE}") if path.name.startswith(x.name.removesuffix(_MOOSE_TABLE))
    ]
    if not tables:
        return {}
    table = max(tables, key=lambda file: len(file.name))
    try:
        entries = json.loads(table.read_bytes())["organ_indices"]
        return {int(number): str(x["name"] if isinstance(x, dict) else x) for number, x in entries.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise Refusal(f"{table.name} beside it is not MOOSE's table of labels. {_ADVICE}") from None


def _fitting_numbering(middles_mm: dict[int, np.ndarray]) -> dict[int, str]:
    fits = [(lying_as_named(middles_mm, names), names) for names in NUMBERINGS]
    plausible = [
        (int(fitting.sum()), {number: names[number] for number in middles_mm if number in names})
        for fitting, names in fits
        if fitting.sum() >= max(_LEAST_TO_GUESS, (1 - _MOST_MISPLACED) * len(fitting))
    ]
    most = max((count for count, _ in plausible), default=0)
    best = [names for count, names in plausible if count == most]
    if not best or any(names != best[0] for names in best):
        raise Refusal(
            f"it has no table of its labels, and where they lie does not tell what their numbers mean. {_ADVICE}"
        )
    return best[0]
