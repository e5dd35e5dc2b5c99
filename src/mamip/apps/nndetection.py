"""This module imports nnDetection's boxes as ordinary results."""

from pathlib import Path

from mamip.datasets.cohort import Cohort
from mamip.detection.pipeline import Pipeline
from mamip.domain.recipe import Recipe
from mamip.models.nndetection.boxes import boxes_as_model, boxes_file
from mamip.plumbing.errors import Refusal
from mamip.plumbing.progress import track
from mamip.store.job import save_reading
from mamip.store.output import OutputFolder


def import_boxes(folder: Path, cohort: Cohort, out: Path, recipe: Recipe) -> int:
    """Write a scan folder for each case that has a prediction, and return how many there are."""
    cases = [case for case in cohort.cases if boxes_file(folder, case).exists()]
    if strays := set(folder.glob("*_boxes.pkl")) - {boxes_file(folder, case) for case in cases}:
        raise Refusal(
            f"{min(strays)} belongs to no scan of the cohort. Give the cohort that the task was exported from."
        )
    if not cases:
        raise Refusal(f"{folder} holds no CASE_boxes.pkl.")
    pipeline, output = Pipeline(boxes_as_model(folder, cases), recipe), OutputFolder(out)
    for case in track(cases, "Outlining"):
        save_reading(output, pipeline(case.load().study), case.name, dicom=False)
    output.write_summary()
    return len(cases)
