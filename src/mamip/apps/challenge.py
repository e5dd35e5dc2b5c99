"""This module runs mamip as an entry on grand-challenge.org, which turns each PET into a binary MHA mask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from mamip.apps.api.images import read_scan
from mamip.detection.pipeline import Pipeline
from mamip.domain.reading import Reading
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.io.ct import with_ct
from mamip.io.mha import write_mha
from mamip.io.volume import is_volume, stem
from mamip.outlining.pointing import outline_point
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import write_text
from mamip.plumbing.progress import say, track

MASK_SOCKETS = ("automated-petct-lesion-segmentation", "tumor-lesion-segmentation")
"""autoPET I to III look for the mask in the first socket, and IV and V in the second. Others are ignored."""
_CLICKS, _DATA_CENTRIC = "lesion-clicks.json", "data-centric-model.json"


class _Click(BaseModel):
    name: Literal["tumor", "background"]
    point: tuple[float, float, float]
    """The point is a voxel index of the PET, in the order in which it is stored."""


class _Clicks(BaseModel):
    points: list[_Click] = []


def run_entry(pipeline: Pipeline, inputs: Path, out: Path, pet: str, ct: str, masks: Sequence[str]) -> list[Path]:
    """Read the images of the sockets `pet` and `ct`, and write each mask to the sockets `masks`.

    The platform gives one case at a time, and names its PET and its CT differently. Several pair up by name.
    """
    pets, cts = _volumes(inputs / "images" / pet), _volumes(inputs / "images" / ct)
    if not pets:
        raise Refusal(
            f"{inputs / 'images' / pet} holds no volume. Give the folder's name in the challenge as `pet_socket=`."
        )
    clicks, written = _read_clicks(inputs / _CLICKS), []
    if clicks and len(pets) > 1:
        raise Refusal(f"{inputs / _CLICKS} belongs to one scan, and there are {len(pets)}. Run them one at a time.")
    for name, path in track(list(pets.items()), "Scans"):
        study = read_scan(path)
        ct_path = next(iter(cts.values())) if len(pets) == len(cts) == 1 else cts.get(name)
        reading = pipeline(with_ct(study, ct_path) if ct_path and pipeline.model.card.takes_ct else study)
        for warning in reading.warnings:
            say(f"{name}: {warning}", "yellow")
        mask = Image(_mask(reading, clicks, pipeline.threshold.fraction), study.stored_grid)
        for socket in masks:
            written.append(out / "images" / socket / f"{name}.mha")
            write_mha(mask, written[-1])
    write_text(out / _DATA_CENTRIC, "false")  # autoPET III asks whether an entry keeps its baseline's fixed network
    return [*written, out / _DATA_CENTRIC]


def _read_clicks(path: Path) -> list[_Click]:
    try:
        return _Clicks.model_validate_json(path.read_bytes()).points if path.exists() else []
    except ValidationError as error:
        raise Refusal(f"{path} is not a list of tumor and background points ({one_line(error)}).") from error


def _mask(reading: Reading, clicks: list[_Click], fraction: float) -> np.ndarray:
    """Make the binary mask from the reading and the clicks.

    A background click drops a lesion that has no tumour click. A click on a missed tumour adds its segmentation.
    """
    study, grid = reading.study, reading.study.grid
    clicked = {}
    for kind in ("tumor", "background"):
        points = np.reshape([click.point for click in clicks if click.name == kind], (-1, 3))
        voxels = grid.nearest_voxels(study.stored_grid.to_world(points))
        clicked[kind] = voxels[grid.contains(voxels)]
    tumour, background = (Region.of_voxels(grid, voxels).flat for voxels in clicked.values())
    regions = [lesion.region for lesion in reading.lesions]
    regions = [x for x in regions if np.isin(tumour, x.flat).any() or not np.isin(background, x.flat).any()]
    found, organs = Region.union(grid, regions), reading.anatomy.organs if reading.anatomy else None
    for voxel in clicked["tumor"]:
        if np.ravel_multi_index(tuple(voxel), grid.shape) not in found.flat:
            added = outline_point(study.pet, organs, voxel, fraction, found)
            found = Region.union(grid, [found, added])
    mask = np.zeros(grid.shape, np.uint8)
    mask.flat[np.setdiff1d(found.flat, background)] = 1
    return study.stored_order.undo(mask)


def _volumes(folder: Path) -> dict[str, Path]:
    return {stem(path.name): path for path in sorted(folder.glob("*")) if is_volume(path.name)}
