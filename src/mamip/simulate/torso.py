"""This module reads real bones, vessels and bowel from whole-torso label maps. mamip ships no such maps."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.io.structure_labels import names_beside
from mamip.plumbing.errors import Refusal
from mamip.simulate.organ_maps import maps_in, read_map

BONES = {
    "spine": ("vertebrae",),
    "pelvis": ("hip", "sacrum"),
    "ribs": ("rib",),
    "shoulders": ("scapula", "clavicula"),
    "limbs": ("femur",),
    "sternum": ("sternum",),
}
_STRUCTURES = BONES | {
    "vessels": ("aorta", "iliac", "inferior_vena", "superior_vena", "subclavian", "common_carotid", "brachiocephalic"),
    "muscles": ("gluteus", "iliopsoas", "autochthon"),
    "duodenum": ("duodenum",),
    "small_bowel": ("small_bowel",),
    "colon": ("colon",),
}
"""TotalSegmentator's names for each structure begin with these words."""
STRUCTURES = {name: number for number, name in enumerate(_STRUCTURES, 1)}
_HIPS = (0, 32, 38)
"""This is the middle of both hip bones in the reference body."""
_GRID = Grid.aligned((180, 150, 350), 2, (-179, -140, -110))
_UNSEEN = 255


@dataclass(frozen=True, eq=False)
class Torso:
    """A torso holds one real patient's bones, vessels, muscles and bowel, moved into the reference body."""

    labels: Image
    """The labels are those of `STRUCTURES`."""
    bones_mm: dict[str, np.ndarray]
    """This gives (n, 3) points in each part of the skeleton."""


@cache
def torsos_in(folder: str) -> list[Torso]:
    """Read a torso from each label map in a folder. Where one map ends, the others continue it."""
    names = names_beside(Path(folder))
    maps = [_in_reference_body(path, names) for path in maps_in(folder, "all")]
    torsos = []
    for labels in maps:
        for other in maps:
            labels = np.where(labels == _UNSEEN, other, labels)
        labels[labels == _UNSEEN] = 0
        bones = {part: _GRID.to_world(np.argwhere(labels == STRUCTURES[part])[::7]) for part in BONES}
        torsos.append(Torso(Image(labels, _GRID), {part: mm for part, mm in bones.items() if len(mm)}))
    return torsos


def _in_reference_body(path: Path, names: dict[int, str]) -> np.ndarray:
    labels = read_map(path)
    hips = np.argwhere(
        np.isin(labels.values[::2, ::2, ::2], [n for n, name in names.items() if name.startswith("hip")])
    )
    if not len(hips):
        raise Refusal(f"the label map {path} has no hip bones, by which it is placed. Leave it out.")
    structure = np.zeros(max(*names, labels.values.max()) + 1, np.uint8)
    for kind, beginnings in _STRUCTURES.items():
        structure[[n for n, name in names.items() if name.startswith(beginnings)]] = STRUCTURES[kind]
    affine = labels.grid.affine.copy()
    affine[:3, 3] += _HIPS - labels.grid.to_world(2 * hips.mean(0))
    return Image(structure[labels.values], Grid(labels.grid.shape, affine)).resample(_GRID, "nearest", _UNSEEN).values
