"""nnDetection, by files: a cohort as its task, and its boxes as ordinary results."""

import json
import re
from pathlib import Path

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort
from mamip.datasets.split import PARTS, Split
from mamip.detection.pipeline import Pipeline
from mamip.detection.view_finder import Found, logit
from mamip.domain.reading import Result
from mamip.domain.study import Scan
from mamip.imaging.views import Candidates
from mamip.io.nifti import write_nifti, write_suv
from mamip.models.card import LiftTuning, Model, ModelCard, Thresholds, Training
from mamip.models.nndetection.boxes import read_boxes
from mamip.models.volumes.candidates import from_cuboids
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, write_text
from mamip.plumbing.progress import track
from mamip.store.findings import Recipe
from mamip.store.folder import write_scan
from mamip.store.summary import write_summary

_MIN_BOX_SCORE = 0.02


def case_id(case: Case) -> str:
    """nnDetection takes neither spaces nor dots in a name."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "-", case.name)
    return plain if plain == case.name else f"{plain}-{digest(case.name)[:6]}"


def export_task(cohort: Cohort, split: Split, task: Path) -> None:
    """Training and validation scans become the task's Tr part, and test scans its Ts part."""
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
            write_suv(labelled.scan, task / "raw_splitted" / f"images{ending}" / f"{name}_0000.nii.gz")
            write_nifti(labelled.scan.stored_order.undo(labelled.labels), labelled.scan, labels / f"{name}.nii.gz")
            instances = {str(label): 0 for label in range(1, int(labelled.labels.max()) + 1)}
            write_text(labels / f"{name}.json", json.dumps({"instances": instances}))
    write_text(task / "split.json", split.model_dump_json(indent=2))
    folds = [{"train": list(map(case_id, parts["train"])), "val": list(map(case_id, parts["validation"]))}]
    write_text(task / "splits_final.json", json.dumps(folds, indent=2))
    description = {"task": task.name, "name": task.name[8:], "dim": 3, "target_class": None, "test_labels": True}
    text = json.dumps({**description, "labels": {"0": "lesion"}, "modalities": {"0": "PET"}}, indent=2)
    for name in ("dataset.yaml", "dataset.json"):  # JSON is YAML too, and nnDetection's versions differ in the name
        write_text(task / name, text)


def boxes_file(folder: Path, case: Case) -> Path:
    return folder / f"{case_id(case)}_boxes.pkl"


def candidates_of(path: Path, scan: Scan) -> Candidates:
    edges, scores = read_boxes(path)
    kept = scores >= _MIN_BOX_SCORE
    return from_cuboids(scan, edges[kept], scores[kept], scan.stored_grid)


class Imported:
    """Outlines and measures the boxes in a folder of predictions."""

    def __init__(self, folder: Path, recipe: Recipe, thresholds: Thresholds | None = None) -> None:
        thresholds = thresholds or Thresholds(lifts={"volume": LiftTuning(threshold=_MIN_BOX_SCORE)})
        training = Training(data="its owner's data, outside mamip", psma_pattern=False)
        card = ModelCard(
            name=folder.resolve().name, architecture="nndetection", thresholds=thresholds, training=training
        )
        self.folder, self._candidates = folder, Candidates.empty()
        self._pipeline = Pipeline(
            Model(folder, card), recipe, lambda _: Found(self._candidates, logit(self._candidates.score))
        )

    def __call__(self, case: Case, scan: Scan) -> Result:
        self._candidates = candidates_of(boxes_file(self.folder, case), scan)
        return self._pipeline(scan)


def import_boxes(folder: Path, cohort: Cohort, out: Path, recipe: Recipe) -> int:
    """Write a scan folder for each case that has a prediction, and return how many there are."""
    cases = [case for case in cohort.cases if boxes_file(folder, case).exists()]
    if strays := set(folder.glob("*_boxes.pkl")) - {boxes_file(folder, case) for case in cases}:
        raise Refusal(
            f"{min(strays)} belongs to no scan of the cohort. Give the cohort that the task was exported from."
        )
    if not cases:
        raise Refusal(f"{folder} holds no CASE_boxes.pkl.")
    if taken := [case.name for case in cases if (out / case.name).exists()]:
        raise Refusal(f"{out / taken[0]} exists already. Choose another output folder.")
    imported = Imported(folder, recipe)
    for case in track(cases, "Outlining"):
        result = imported(case, case.load().scan)
        result.findings.source.path = next(iter(case.aliases), "")
        write_scan(result, out / case.name, dicom=False)
    write_summary(out)
    return len(cases)
