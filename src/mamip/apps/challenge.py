"""An entry for grand-challenge.org: PET volumes in, and for each a binary mask as MHA."""

from pathlib import Path

import numpy as np

from mamip.apps.api.images import read_scan
from mamip.detection.pipeline import Pipeline
from mamip.imaging.image import Image
from mamip.io.ct import with_ct
from mamip.io.mha import write_mha
from mamip.io.volume import is_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.progress import say, track


def run_entry(pipeline: Pipeline, pet_folder: Path, ct_folder: Path, out: Path) -> list[Path]:
    """The platform gives one case at a time, and names its PET and its CT differently. Several pair up by name."""
    pets, cts = _volumes(pet_folder), _volumes(ct_folder)
    if not pets:
        raise Refusal(f"{pet_folder} holds no volume. Give the folder's name in the challenge as `pet_socket=`.")
    written = []
    for name, path in track(list(pets.items()), "Scans"):
        study = read_scan(path)
        ct = next(iter(cts.values())) if len(pets) == len(cts) == 1 else cts.get(name)
        reading = pipeline(with_ct(study, ct) if ct and pipeline.model.card.takes_ct else study)
        for warning in reading.warnings:
            say(f"{name}: {warning}", "yellow")
        written.append(out / f"{name}.mha")
        write_mha(Image((reading.mask() > 0).astype(np.uint8), study.stored_grid), written[-1])
    return written


def _volumes(folder: Path) -> dict[str, Path]:
    return {stem(path.name): path for path in sorted(folder.glob("*")) if is_volume(path.name)}
