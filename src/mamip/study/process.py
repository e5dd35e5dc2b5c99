"""`python -m mamip.study.process OUT NAME train|score` runs one step of one method.

Each step has a separate process, so that a crash stops no other method and its peak memory can be measured.
"""

import json
import math
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import psutil
from safetensors import safe_open

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort
from mamip.detection.pipeline import Pipeline
from mamip.domain.reading import ModelInfo
from mamip.evaluate.leaks import public_leak, seen_patients
from mamip.evaluate.scoring import Prediction, Reference, Row, score_scan
from mamip.evaluate.sources import Expected, pair_up
from mamip.models.card import Model
from mamip.models.nndetection import IMPORTED
from mamip.models.nndetection.boxes import boxes_as_model, boxes_file
from mamip.models.registry import architecture, open_model
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import write_text
from mamip.store.cohort import find_predictions, open_cohort
from mamip.study.experiment import BUNDLED_METHOD, Entry, Experiment, is_folder, method_folder

_NOT_PARAMETERS = re.compile(r"running_(mean|var)$|num_batches_tracked$|_index$|all_modules|^decoder\.encoder\.")
"""These tensors are buffers, or the second names under which nnU-Net stores its layers."""
Predictor = Callable[[Case, Reference], Prediction]


class _ResourceMonitor(threading.Thread):
    """This thread records the time spent and the peak memory on disk, so that they add up over restarts.

    It also ends the process when the parent process has gone.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(daemon=True)
        self.path, self.began, self.parent = path, time.monotonic(), psutil.Process(os.getppid())
        self.before = json.loads(path.read_bytes()) if path.exists() else {"seconds": 0, "peak_mb": 0}
        self.peak_mb = self.before["peak_mb"]
        self.start()

    def run(self) -> None:
        process = psutil.Process()
        for tick in range(sys.maxsize):
            time.sleep(0.05)
            self.peak_mb = max(self.peak_mb, process.memory_info().rss / 2**20)
            if tick % 10 == 0 and (not self.parent.is_running() or process.ppid() != self.parent.pid):
                for child in process.children(recursive=True):
                    child.kill()
                os._exit(1)
            if tick % 100 == 0:
                self.note()

    def note(self) -> None:
        seconds = self.before["seconds"] + time.monotonic() - self.began
        write_text(self.path, json.dumps({"seconds": seconds, "peak_mb": self.peak_mb}))


def _cohort(experiment: Experiment) -> Cohort:
    cohort = open_cohort(experiment.cohort, experiment.tracer, experiment.structures)
    return replace(cohort, cases=[case for case in cohort.cases if case.name in experiment.cases])


def train_step(experiment: Experiment, entry: Entry, out: Path) -> None:
    from mamip.train.cohort import train_cohort

    assert experiment.split
    folder, options = entry.folder(out) / "model", experiment.training_options(entry.name)
    train_cohort(_cohort(experiment), folder, options, experiment.split, out / "cache")


def _predicted(pipeline: Pipeline, case: Case, truth: Reference) -> Prediction:
    assert truth.study
    return Prediction.of(pipeline(truth.study))


def _model(entry: Entry, out: Path) -> Model:
    method = entry.source or entry.name
    is_trained_here = method != BUNDLED_METHOD and not is_folder(method)
    return open_model(method_folder(out, method) / "model" if is_trained_here else method)


def _external(
    experiment: Experiment, folder: Path, cohort: Cohort, cases: list[Case]
) -> tuple[Predictor, set[ModelInfo]]:
    """Give what reads the predictions in a folder, and the models that made them, where those are known."""
    if list(folder.glob("*_boxes.pkl")):
        from mamip.train.tuning import tune_finder

        assert experiment.split
        validation, model = experiment.split.cases(cohort.cases, "validation"), boxes_as_model(folder, cohort.cases)
        if all(boxes_file(folder, case).exists() for case in validation):
            model = model.with_card(thresholds=tune_finder(model, validation))
        return partial(_predicted, Pipeline(model, experiment.recipe_for(IMPORTED))), set()
    paired = dict(zip((case.name for case in cases), pair_up(list(map(Expected.of, cases)), find_predictions(folder))))
    if lacking := [name for name, prediction in paired.items() if prediction is None]:
        raise Refusal(f"{folder} has no prediction for {len(lacking)} test scans, such as {lacking[0]}.")
    found = {name: predicted for name, predicted in paired.items() if predicted}
    makers = {predicted.model for predicted in found.values() if predicted.model}
    return lambda case, truth: found[case.name].load(truth, experiment.structures), makers


def _parameters(model: Model) -> int:
    count = sum(map(_parameters, model.members()))
    for path in model.folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as stored:
            everything = stored.keys()
            names = [name for name in everything if not _NOT_PARAMETERS.search(name)]
            count += sum(math.prod(stored.get_slice(name).get_shape()) for name in names)
    return count


def score_step(experiment: Experiment, entry: Entry, out: Path) -> None:
    assert experiment.split
    cohort = _cohort(experiment)
    cases = experiment.split.cases(cohort.cases, "test")
    model = None if entry.kind == "external" else _model(entry, out)
    predict: Predictor
    if model:
        changes: dict[str, object] = dict(entry.changes)
        changes |= (
            {"medsam": None} if changes.get("outline", experiment.reading.outline) != experiment.reading.outline else {}
        )
        pipeline = Pipeline(
            model, experiment.recipe_for(architecture(model.card.architecture)).model_copy(update=changes)
        )
        predict, makers = partial(_predicted, pipeline), {pipeline.model_info}
    else:
        predict, makers = _external(experiment, Path(entry.source), cohort, cases)
    scored, seconds = [], []
    for case in cases:
        truth, start = Reference.of(case), time.perf_counter()
        prediction = predict(case, truth)
        seconds.append(time.perf_counter() - start)
        scored.append(asdict(score_scan(prediction, truth, experiment.matching)))
    leaks = [] if entry.kind == "ablation" else [leak for maker in makers for leak in _leaks(entry, maker, cases)]
    result: Row = {"warning": " ".join(sorted(set(leaks))), "scored": scored}
    if model:
        result |= {"seconds_per_scan": sorted(seconds)[len(seconds) // 2], "parameters": _parameters(model) or None}
        result["effort"] = pipeline.recipe.effort
    write_text(entry.folder(out) / "result.json", json.dumps(result))


def _leaks(entry: Entry, model: ModelInfo, cases: list[Case]) -> list[str]:
    scans = list(map(Expected.of, cases))
    leaks = [public_leak(entry.name, model, scans)]
    if seen := seen_patients(model, scans):
        leaks.append(
            f"{len(seen)} test patients, such as {min(seen)}, were in the training or validation split of "
            f"{entry.name}, so its figures are too good."
        )
    return list(filter(None, leaks))


def main(out: Path, name: str, step: str) -> None:
    folder = method_folder(out, name)
    monitor = _ResourceMonitor(folder / f"{step}.json")
    try:
        {"train": train_step, "score": score_step}[step](
            Experiment.load(out), Entry.model_validate_json((folder / "entry.json").read_bytes()), out
        )
    except Refusal as error:
        sys.exit(one_line(error))
    monitor.note()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
