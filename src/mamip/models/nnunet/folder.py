"""This module finds a trained nnU-Net in a folder or a zip, as its authors laid it out. Zips are not unpacked."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from mamip.io.tree import File, walk
from mamip.models.published import LESIONTRACER, LION, PSMASEGMENTATOR, PUBLISHED, RECEIPT, Published
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import real

_DEPTHS = ("", "*/", "*/*/", "*/*/*/")
_FOLD = re.compile(r"fold_(\d+|all)")
_LION_DATASET, _LESIONTRACER_DATASET = "Dataset711_PSMA", "Dataset222_AutoPETIII_2024"


@dataclass(frozen=True)
class TrainedFolder:
    """A trained folder knows where one nnU-Net's plans and checkpoints lie."""

    root: Path
    plans_file: File
    checkpoints: dict[str, dict[str, File]]
    """The files are listed by the checkpoint's name, and then by its fold."""

    @classmethod
    def find(cls, root: Path) -> "TrainedFolder | None":
        """Find the one model in a folder, a few levels below it, or in a zip. Each fold may be a separate zip."""
        files = _files(root)
        found = [cls(root, file, _checkpoints(file, files)) for file in files if file.name == "plans.json"]
        trained = [folder for folder in found if folder.checkpoints]
        if len(trained) > 1 and not all(folder.published is LION for folder in trained):  # which runs its first
            folders = " and ".join(folder.plans_file.folder for folder in trained[:2])
            raise Refusal(f"{root} holds several nnU-Net models, such as {folders}. Give the folder of one.")
        if not trained and _FOLD.fullmatch(root.stem) and root.is_file():
            raise Refusal(f"{root} is one fold. Give the folder that holds it, with plans.json and dataset.json.")
        if not trained and found and not (root / "model.json").exists():
            raise Refusal(f"{found[0].plans_file.folder} has nnU-Net's plans, and no fold_N/checkpoint_final.pth.")
        return trained[0] if trained else None

    @property
    def dataset_file(self) -> File:
        return self.plans_file.with_ending("plans.json", "dataset.json")

    @cached_property
    def plans(self) -> dict[str, Any]:
        return read_json(self.plans_file)

    @cached_property
    def dataset(self) -> dict[str, Any]:
        return read_json(self.dataset_file)

    @cached_property
    def folds(self) -> list[File]:
        """List the checkpoints to run. As in nnU-Net, the folds go before a model of all cases, except for LION."""
        by_fold = self.checkpoints.get("checkpoint_final.pth") or self.checkpoints["checkpoint_best.pth"]
        numbered = [by_fold[fold] for fold in sorted(by_fold.keys() - {"all"}, key=int)]
        return [by_fold["all"]] if "all" in by_fold and (self.published is LION or not numbered) else numbered

    @cached_property
    def published(self) -> Published | None:
        """Tell which published model this is, from what `mamip fetch` noted or from its authors' names for it."""
        if (self.root / RECEIPT).exists():
            return PUBLISHED.get(str(read_json(File(self.root / RECEIPT)).get("model")))
        folder = PurePath(real(self.plans_file.path), self.plans_file.member).parent
        names = {self.plans.get("dataset_name"), folder.parent.name}
        if _LION_DATASET in names:
            return LION
        if any(PSMASEGMENTATOR.name in re.sub(r"[\W_]", "", name.lower()) for name in folder.parts[-2:]):
            return PSMASEGMENTATOR
        has_its_scans = self.dataset.get("numTraining") == LESIONTRACER.training.scans
        return LESIONTRACER if _LESIONTRACER_DATASET in names and has_its_scans else None


def read_json(file: File) -> dict[str, Any]:
    if not file.exists():
        raise Refusal(f"{file} is missing. Copy or fetch the model again.")
    try:
        with file.open() as stream:
            return dict(json.load(stream))
    except Exception as error:  # a damaged zip raises errors of several kinds
        raise Refusal(f"{file} is damaged ({one_line(error)}). Copy or fetch the model again.") from error


def _files(root: Path) -> list[File]:
    """List the files where a model's may lie. The rest is not searched, since the folder may be any."""
    if root.is_file():
        paths = [root] if root.suffix.lower() == ".zip" else []
    else:
        plans = [path for depth in _DEPTHS for path in sorted(root.glob(f"{depth}plans.json"))]
        plans = [root / "plans.json"] if root / "plans.json" in plans else plans
        folds = [path for plan in plans for path in sorted(plan.parent.glob("fold_*")) if _FOLD.fullmatch(path.stem)]
        paths = [*plans, *folds] or sorted(root.glob("*.zip"))
    files = []
    for path in paths:
        listing = walk(path)
        for where, problem in listing.problems:
            raise Refusal(f"the model {where}: {problem}")
        files += listing.files
    return files


def _checkpoints(plans: File, files: list[File]) -> dict[str, dict[str, File]]:
    home = PurePath(plans.path, plans.member).parent
    found: dict[str, dict[str, File]] = {}
    for file in sorted(files, key=lambda file: bool(file.member)):  # an unpacked fold is quicker to read
        path = PurePath(file.path, file.member)
        if file.name not in ("checkpoint_final.pth", "checkpoint_best.pth") or not path.is_relative_to(home):
            continue
        if fold := _FOLD.fullmatch(path.relative_to(home).parts[0].removesuffix(".zip")):
            found.setdefault(file.name, {}).setdefault(fold[1], file)
    return found
