"""Knows the folder layouts of public cohorts: which volume files are PET, and which mask belongs to each."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mamip.domain.place import SITES, Site
from mamip.domain.tracers import is_wanted, tracer_family
from mamip.io.nnunet import is_pet_name, label_names
from mamip.io.plausible import refuse_other_images
from mamip.io.tree import File
from mamip.io.volume import read_volume, stem
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import real

Part = Literal["train", "validation", "test"]
_PARTS = ("Tr", "Ts")
_NAMES = ("PET", "SUV", "CT", "CTRES", "TTB", "SEG")


@dataclass(frozen=True)
class Pair:
    """A pair is a PET and its mask, as a layout or a table lists them."""

    name: str
    patient: str
    image: Path
    mask: Path | None
    tracer: str = ""
    part: Part | None = None
    sites: dict[int, Site] = field(default_factory=dict)
    """The keys are the mask's values, and 0 stands for every lesion."""
    classes: dict[int, str] | None = None
    """Where the mask's values are classes and not single lesions, this gives their names."""
    fold: int | None = None


@dataclass(frozen=True)
class Layout:
    name: str
    pairs: list[Pair]
    companions: set[Path]
    """These are the CTs and masks that belong to it."""

    def without_companions(self, volumes: list[File], tracer: str | None) -> list[File]:
        """Leave out its CTs, its masks and the PETs of other tracers. Files that are no part of it stay."""
        wanted = {pair.image for pair in choose_tracer(self.pairs, tracer)}
        unwanted = (self.companions | {pair.image for pair in self.pairs}) - wanted
        return [file for file in volumes if file.path not in unwanted]

    def notes(self, root: Path, tracer: str | None) -> list[str]:
        count = len(self.companions)
        note = f"{File(root)} is laid out as {self.name}, so its {count} CTs, masks and copies are not read."
        return [note, *(f"Skipped {scans}" for scans in other_tracers(self.pairs, tracer))]


def choose_tracer(scans: list[Any], tracer: str | None) -> list[Any]:
    """Keep the scans of the tracer that is asked for. In a mixed cohort, PSMA is the default."""
    if tracer is None and any(scan.tracer == "psma" for scan in scans):
        tracer = "psma"
    return [scan for scan in scans if is_wanted(scan.tracer, tracer)]


def other_tracers(scans: list[Any], tracer: str | None) -> list[str]:
    left = Counter(scan.tracer for scan in scans) - Counter(scan.tracer for scan in choose_tracer(scans, tracer))
    return [
        f"{count} scans of the tracer {name}; `tracer={name}` or `tracer=all` takes them."
        for name, count in left.items()
    ]


def find_layout(root: Path, volumes: list[File]) -> Layout | None:
    """Give the layout of a folder, given the volume files below it.

    The folder may be a cohort, or lie above or in one.
    """
    paths = [file.path for file in volumes if not file.member and file.path != root]
    datasets = sorted({path.parent.parent for path in paths if path.parent.name in ("imagesTr", "imagesTs")})
    if root.is_dir() and root.resolve().name in ("imagesTr", "imagesTs") and not datasets:
        datasets = [root / ".."]
    if datasets := [folder for folder in datasets if (folder / "dataset.json").exists()]:
        pairs = [pair for folder in datasets for pair in _nnunet(folder, paths)]
        parts = {
            real(folder / f"{kind}{part}")
            for folder in datasets
            for kind in ("images", "labels", "organs")
            for part in _PARTS
        }
        return Layout(
            "nnU-Net raw data", pairs, {path for path in paths if real(path.parent) in parts} - _images(pairs)
        )
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        folders[path.parent][stem(path.name).upper()] = path
    folders = {folder: files for folder, files in folders.items() if files.keys() & {"PET", "SUV"}}
    if not any(files.keys() & {"TTB", "SEG"} for files in folders.values()):
        return None
    pairs = [_named(folder, files, root) for folder, files in folders.items()]
    known = {path for files in folders.values() for name, path in files.items() if name in _NAMES}
    return Layout("a folder for each scan, as in DEEP-PSMA", pairs, known - _images(pairs))


def _images(pairs: list[Pair]) -> set[Path]:
    return {pair.image for pair in pairs}


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise Refusal(f"{path} is not valid JSON ({one_line(error)}). Download it again.") from error


def _nnunet(folder: Path, paths: list[Path]) -> list[Pair]:
    description = _json(folder / "dataset.json")
    channels = description.get("channel_names") or description.get("modality") or {}
    pet = [int(key) for key, name in channels.items() if is_pet_name(name)]
    by_name = [path for path in paths if re.search(r"_\d{4}$", stem(path.name))]
    places = {(folder / name).resolve() for name in ("imagesTr", "imagesTs")}
    by_name = [path for path in by_name if path.parent.resolve() in places]
    channel = pet[0] if len(pet) == 1 else _channel_by_values(folder, by_name)
    classes = label_names(description)
    parts: dict[str, Part] = {}
    splits = _json(folder / "splits_final.json") if (folder / "splits_final.json").exists() else []
    for split in splits[:1]:
        parts = {**dict.fromkeys(split["train"], "train"), **dict.fromkeys(split["val"], "validation")}
    folds = {case: fold for fold, split in enumerate(splits) for case in split["val"] if len(splits) > 1}
    sites = _json(folder / "sites.json") if (folder / "sites.json").exists() else {}
    pairs = []
    for image in by_name:
        if stem(image.name).endswith(f"_{channel:04d}"):
            part = image.parent.resolve().name
            case = stem(image.name)[:-5]
            patient = re.match(r"(psma|fdg)_[0-9a-f]+(?=_)", case, re.I)
            case_sites = {int(label): site for label, site in sites.get(case, {}).items() if site in SITES}
            pairs.append(
                Pair(
                    case,
                    patient[0] if patient else case,
                    image,
                    folder / f"labels{part[-2:]}" / (case + image.name[len(stem(image.name)) :]),
                    tracer_family(case.split("_")[0]),
                    "test" if part == "imagesTs" else parts.get(case),
                    case_sites,
                    classes if classes and case not in sites else None,
                    folds.get(case),
                )
            )
    return pairs


def _channel_by_values(folder: Path, images: list[Path]) -> int:
    """Find the channel that looks like SUV, where dataset.json names none as PET. autoPET calls both "CT"."""
    firsts = {int(stem(path.name)[-4:]): path for path in reversed(images)}
    channels = []
    for channel, path in firsts.items():
        try:
            refuse_other_images(read_volume(File(path)).image.values)
            channels.append(channel)
        except Refusal:
            continue
    if len(channels) != 1:
        raise Refusal(f'{folder / "dataset.json"} does not tell which channel is the PET. Name one of them "PET".')
    return channels[0]


def _named(folder: Path, files: dict[str, Path], root: Path) -> Pair:
    """Pair PET.nii.gz or SUV.nii.gz with the TTB.nii.gz or SEG.nii.gz beside it."""
    parts = folder.relative_to(root).parts or (root.resolve().name,)
    patient = parts[-2] if len(parts) > 1 else parts[0]
    image, mask = files.get("SUV") or files["PET"], files.get("TTB") or files.get("SEG") or folder / "TTB.nii.gz"
    return Pair("_".join(parts), patient, image, mask, tracer_family(parts[-1]), classes={1: "tumour"})
