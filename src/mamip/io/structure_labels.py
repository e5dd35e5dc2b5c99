"""TotalSegmentator's labels of a CT (Wasserthal et al. 2023): its folder of masks, or its one file."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mamip.imaging.image import Image
from mamip.io.tree import File
from mamip.io.volume import is_nifti, read_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.threads import thread_map

_SIDES = ("left", "right")
_VERTEBRAE = ["S1", *(f"{part}{n}" for part, count in (("L", 5), ("T", 12), ("C", 7)) for n in range(count, 0, -1))]
_RUNS = {
    5: ["liver"],
    8: ["adrenal_gland_right", "adrenal_gland_left", *["lung_left"] * 2, *["lung_right"] * 3],
    22: ["prostate"],
    25: ["sacrum", *(f"vertebrae_{name}" for name in _VERTEBRAE)],
    69: [f"{bone}_{side}" for bone in ("humerus", "scapula", "clavicula", "femur", "hip") for side in _SIDES],
    90: ["brain", "skull", *(f"rib_{side}_{n}" for side in _SIDES for n in range(1, 13)), "sternum"],
}
_USUAL_NAMES = {number: name for first, names in _RUNS.items() for number, name in enumerate(names, first)}
"""Those that place a lesion, of the 117 in version 2's task `total`."""
_MOST_USUAL = 117


def names_beside(folder: Path) -> dict[int, str]:
    """From a labels.txt with a number and a name on each line."""
    try:
        lines = (folder / "labels.txt").read_text(encoding="utf-8-sig").lower().splitlines()
        return {int(number): name for number, name in (re.findall(r"\w+", line) for line in lines if line.strip())}
    except (OSError, ValueError):
        raise Refusal(f"{folder} needs a labels.txt with a number and TotalSegmentator's name on each line.") from None


def structures_at(path: Path, points_mm: np.ndarray, wanted: Callable[[str], bool]) -> np.ndarray:
    """The name, in small letters, of the structure at each of (n, 3) points. It is empty for none, and None outside."""
    try:
        if not path.is_dir():
            return _in_file(path, points_mm, None)
        masks = [file for file in sorted(path.iterdir()) if is_nifti(file.name) and wanted(stem(file.name).lower())]
        if not masks:
            raise Refusal("it holds none of TotalSegmentator's masks, such as vertebrae_L3.nii.gz.")
        found = thread_map(lambda file: _in_file(file, points_mm, stem(file.name)), masks)
        return np.array([next(filter(None, names), names[0]) for names in zip(*found)], object)
    except Refusal as error:
        raise Refusal(f"the anatomy {path}: {error}") from error


def _in_file(path: Path, points_mm: np.ndarray, name: str | None) -> np.ndarray:
    if not path.is_file() or not is_nifti(path.name):
        raise Refusal("it is neither a folder nor a NIfTI file. Check the path.")
    labels = read_volume(File(path)).image
    names = {1: name} if name else _names_of(path, labels)
    voxels = labels.grid.nearest_voxels(points_mm)
    inside, found = labels.grid.contains(voxels), np.full(len(voxels), None, object)
    found[inside] = [names.get(round(value), "").lower() for value in labels.at(voxels[inside]).tolist()]
    return found


def _names_of(path: Path, labels: Image) -> dict[int, str]:
    """From the file's own table, from a labels.txt beside it, or else in TotalSegmentator's order."""
    import nibabel

    sample = labels.thinned(4).values
    if sample.min() < 0 or (sample != np.rint(sample)).any():
        raise Refusal("its values are not labels. Give TotalSegmentator's output, not the CT.")
    tables = b"".join(extension.content for extension in nibabel.load(path).header.extensions).decode("latin-1")
    if own := re.findall(r'<Label Key="(\d+)"[^>]*>(?:<!\[CDATA\[)?(\w+)', tables):
        return {int(number): name for number, name in own}
    if (path.parent / "labels.txt").exists():
        return names_beside(path.parent)
    if sample.max() > _MOST_USUAL:
        raise Refusal(f"it has labels over {_MOST_USUAL}, and no table of them. Put a labels.txt beside it.")
    return _USUAL_NAMES
