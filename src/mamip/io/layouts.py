"""The folder layouts of public cohorts of volume files: which files are PET, and which mask belongs to each."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mamip.datasets.case import Part
from mamip.domain.study import SITES, Site
from mamip.domain.tracers import tracer_family
from mamip.io.nnunet import is_pet_name, tumour_labels
from mamip.io.tree import File
from mamip.io.volume import stem
from mamip.plumbing.errors import Refusal, one_line


@dataclass(frozen=True)
class Pair:
    """A PET and its mask, as a layout or a table lists them."""

    name: str
    patient: str
    image: Path
    mask: Path | None
    tracer: str = ""
    part: Part | None = None
    sites: dict[int, Site] = field(default_factory=dict)
    """By the mask's value; 0 stands for every lesion."""
    classes: tuple[int, ...] | None = None
    """Where the mask's values are classes and not single lesions, the ones that are tumour."""


@dataclass(frozen=True)
class Layout:
    name: str
    pairs: list[Pair]

    def images(self, volumes: list[File], tracer: str | None) -> list[File]:
        """Those of `volumes` that are PET of the tracer asked for. Of a mixed cohort, PSMA is the default."""
        wanted = {pair.image for pair in choose_tracer(self.pairs, tracer)}
        return [file for file in volumes if file.path in wanted]


def choose_tracer(pairs: list[Any], tracer: str | None) -> list[Any]:
    if tracer is None and any(pair.tracer == "psma" for pair in pairs):
        tracer = "psma"
    return pairs if tracer in (None, "all") else [pair for pair in pairs if pair.tracer in (str(tracer).lower(), "")]


def find_layout(root: Path, volumes: list[File], fold: int = 0) -> Layout | None:
    """The layout of a folder, given the volume files below it. The folder may be a cohort, or lie above or in one."""
    paths = [file.path for file in volumes if not file.member and file.path != root]
    datasets = sorted({path.parent.parent for path in paths if path.parent.name in ("imagesTr", "imagesTs")})
    if root.is_dir() and root.resolve().name in ("imagesTr", "imagesTs") and not datasets:
        datasets = [root / ".."]
    if datasets := [folder for folder in datasets if (folder / "dataset.json").exists()]:
        return Layout("nnU-Net raw data", [pair for folder in datasets for pair in _nnunet(folder, paths, fold)])
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        folders[path.parent][stem(path.name).upper()] = path
    pairs = [_named(folder, files, root) for folder, files in folders.items() if files.keys() & {"PET", "SUV"}]
    if pairs and any(files.keys() & {"TTB", "SEG"} for files in folders.values()):
        return Layout("a folder for each scan, as in DEEP-PSMA", pairs)
    return None


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise Refusal(f"{path} is not valid JSON ({one_line(error)}). Download it again.") from error


def _nnunet(folder: Path, paths: list[Path], fold: int) -> list[Pair]:
    description = _json(folder / "dataset.json")
    channels = description.get("channel_names") or description.get("modality") or {}
    pet = [int(key) for key, name in channels.items() if is_pet_name(name)]
    by_name = [path for path in paths if re.search(r"_\d{4}$", stem(path.name))]
    places = {(folder / name).resolve() for name in ("imagesTr", "imagesTs")}
    by_name = [path for path in by_name if path.parent.resolve() in places]
    channel = pet[0] if len(pet) == 1 else _channel_by_values(folder, by_name)
    tumour = tumour_labels(description)
    parts: dict[str, Part] = {}
    if (folder / "splits_final.json").exists():
        split = _json(folder / "splits_final.json")[fold]
        parts = {**dict.fromkeys(split["train"], "train"), **dict.fromkeys(split["val"], "validation")}
    sites = _json(folder / "sites.json") if (folder / "sites.json").exists() else {}
    pairs = []
    for image in by_name:
        if stem(image.name).endswith(f"_{channel:04d}"):
            part = image.parent.resolve().name
            case = stem(image.name)[:-5]
            patient = re.match(r"(psma|fdg)_[0-9a-f]+(?=_)", case, re.I)
            own = {int(label): site for label, site in sites.get(case, {}).items() if site in SITES}
            pairs.append(
                Pair(
                    case,
                    patient[0] if patient else case,
                    image,
                    folder / f"labels{part[-2:]}" / (case + image.name[len(stem(image.name)) :]),
                    tracer_family(case.split("_")[0]),
                    "test" if part == "imagesTs" else parts.get(case),
                    own,
                    tumour if tumour and case not in sites else None,
                )
            )
    return pairs


def _channel_by_values(folder: Path, images: list[Path]) -> int:
    """Where dataset.json does not name one channel as PET (autoPET calls both "CT"), the one that looks like SUV."""
    from mamip.io.plausible import refuse_other_images
    from mamip.io.volume import read_volume

    firsts = {int(stem(path.name)[-4:]): path for path in reversed(images)}
    channels = []
    for channel, path in firsts.items():
        try:
            refuse_other_images(read_volume(File(path)).values)
            channels.append(channel)
        except Refusal:
            continue
    if len(channels) != 1:
        raise Refusal(f'{folder / "dataset.json"} does not tell which channel is the PET. Name one of them "PET".')
    return channels[0]


def _named(folder: Path, files: dict[str, Path], root: Path) -> Pair:
    """PET.nii.gz or SUV.nii.gz, with TTB.nii.gz or SEG.nii.gz beside it."""
    parts = folder.relative_to(root).parts or (root.resolve().name,)
    patient = parts[-2] if len(parts) > 1 else parts[0]
    image, mask = files.get("SUV") or files["PET"], files.get("TTB") or files.get("SEG") or folder / "TTB.nii.gz"
    return Pair("_".join(parts), patient, image, mask, tracer_family(parts[-1]), classes=(1,))
