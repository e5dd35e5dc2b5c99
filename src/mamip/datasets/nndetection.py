"""This module exports a cohort as an nnDetection task."""

import json
import re
from pathlib import Path

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort
from mamip.datasets.split import PARTS, Split
from mamip.io.nifti import write_like, write_suv
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, write_text
from mamip.plumbing.progress import say, track


def case_id(case: Case) -> str:
    """Give the case a name that nnDetection accepts, which has neither spaces nor dots."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "-", case.name)
    return plain if plain == case.name else f"{plain}-{digest(case.name)[:6]}"


def export_task(cohort: Cohort, split: Split, task: Path) -> None:
    """Write the task. Training and validation scans become its Tr part, and test scans its Ts part."""
    if not re.fullmatch(r"Task\d{3}_\w+", task.name):
        raise Refusal(f"nnDetection needs a folder named like Task001_PSMA, not {task.name}.")
    if task.exists() and any(task.iterdir()):
        raise Refusal(f"{task} is not empty. Choose another folder.")
    parts = {part: split.cases(cohort.cases, part) for part in PARTS}
    for part, cases in parts.items():
        ending = "Ts" if part == "test" else "Tr"
        for case in track(cases, f"Exporting {part}"):
            labelled, name = case.load(), case_id(case)
            labels = task / "raw_splitted" / f"labels{ending}"
            write_suv(labelled.study, task / "raw_splitted" / f"images{ending}" / f"{name}_0000.nii.gz")
            write_like(labelled.labels.values, labelled.study, labels / f"{name}.nii.gz")
            instances = {str(label): 0 for label in labelled.regions}
            for note in labelled.warnings:
                say(f"{case.name}: {note}", "yellow")
            write_text(labels / f"{name}.json", json.dumps({"instances": instances}))
    write_text(task / "split.json", split.model_dump_json(indent=2))
    folds = [{"train": list(map(case_id, parts["train"])), "val": list(map(case_id, parts["validation"]))}]
    write_text(task / "splits_final.json", json.dumps(folds, indent=2))
    description = {"task": task.name, "name": task.name[8:], "dim": 3, "target_class": None, "test_labels": True}
    text = json.dumps({**description, "labels": {"0": "lesion"}, "modalities": {"0": "PET"}}, indent=2)
    for name in ("dataset.yaml", "dataset.json"):  # JSON is YAML too, and nnDetection's versions differ in the name
        write_text(task / name, text)
