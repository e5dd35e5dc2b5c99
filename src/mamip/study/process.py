"""One step of one method, in a process of its own: python -m mamip.study.process OUT NAME train|score

A process for each keeps a crash from stopping the others, and makes its peak memory its own.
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
from pathlib import Path

import psutil
from safetensors import safe_open

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort, read_cohort
from mamip.detection.pipeline import Pipeline
from mamip.domain.reading import Result
from mamip.evaluate.scoring import Prediction, Reference, score_scan
from mamip.evaluate.sources import Expected, find_predictions, pair_up, reference_of
from mamip.models.card import Model
from mamip.models.registry import ARCHITECTURES
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import write_text
from mamip.store.findings import Recipe
from mamip.study.experiment import Entry, Study

_NOT_PARAMETERS = re.compile(r"running_(mean|var)$|num_batches_tracked$|_index$|all_modules|^decoder\.encoder\.")
"""Buffers, and the second names under which nnU-Net stores its layers."""
Predictor = Callable[[Case, Reference], Prediction]


class _Watch(threading.Thread):
    """Keeps the time spent and the peak memory on disk, so that they add up over kills. Ends with its parent."""

    def __init__(self, path: Path) -> None:
        super().__init__(daemon=True)
        self.path, self.began, self.parent = path, time.monotonic(), psutil.Process(os.getppid())
        self.before = json.loads(path.read_bytes()) if path.exists() else {"seconds": 0, "peak_mb": 0}
        self.peak_mb = self.before["peak_mb"]
        self.start()

    def run(self) -> None:
        own = psutil.Process()
        for tick in range(sys.maxsize):
            time.sleep(0.05)
            self.peak_mb = max(self.peak_mb, own.memory_info().rss / 2**20)
            if tick % 10 == 0 and (not self.parent.is_running() or own.ppid() != self.parent.pid):
                for child in own.children(recursive=True):
                    child.kill()
                os._exit(1)
            if tick % 100 == 0:
                self.note()

    def note(self) -> None:
        seconds = self.before["seconds"] + time.monotonic() - self.began
        write_text(self.path, json.dumps({"seconds": seconds, "peak_mb": self.peak_mb}))


def _cohort(study: Study) -> Cohort:
    cohort = read_cohort(study.cohort, study.tracer, study.structures)
    return replace(cohort, cases=[case for case in cohort.cases if case.name in study.cases])


def train_step(study: Study, entry: Entry, out: Path) -> None:
    from mamip.study.estimate import method_of, plan_of
    from mamip.train.cohort import claim, train_on

    assert study.split
    folder = entry.folder(out) / "model"
    claim(folder)
    train_on(_cohort(study), study.split, folder, method_of(study, entry.name), plan_of(study), out / "cache")


def _prediction(result: Result) -> Prediction:
    findings = result.findings
    lesions, candidates = (
        {x.id: result.outlines[x.id] for x in group} for group in (findings.lesions, findings.candidates)
    )
    return Prediction(lesions, {x.id: x.score or 0 for x in (*findings.lesions, *findings.candidates)}, candidates)


def _running(pipeline: Pipeline) -> Predictor:
    return lambda _, truth: _prediction(pipeline(truth.scan))  # type: ignore[arg-type]


def _model(entry: Entry, out: Path) -> Model:
    name = entry.source if entry.kind == "ablation" else entry.name
    return Model.open(None if name == "bundled" else out / "methods" / name / "model")


def _recipe_for(study: Study, architecture: str) -> Recipe:
    """A 3D network has no use for the lift, and a segmenter none for the outline."""
    kind = ARCHITECTURES[architecture].kind if architecture in ARCHITECTURES else "detector-3d"
    if kind in ("compact", "detector"):
        return study.reading
    return Recipe(outline=study.reading.outline, medsam=study.reading.medsam) if kind == "detector-3d" else Recipe()


def _external(study: Study, folder: Path, cohort: Cohort, cases: list[Case]) -> Predictor:
    if list(folder.glob("*_boxes.pkl")):
        from mamip.apps.nndetection import Imported, boxes_file, candidates_of
        from mamip.train.tuning import tune_candidates

        assert study.split
        validation = study.split.cases(cohort.cases, "validation")
        thresholds = None
        if all(boxes_file(folder, case).exists() for case in validation):
            thresholds = tune_candidates(
                validation, (0.0,), lambda case, scan: [(candidates_of(boxes_file(folder, case), scan), None)]
            )
        imported = Imported(folder, _recipe_for(study, "nndetection"), thresholds)
        return lambda case, truth: _prediction(imported(case, truth.scan))  # type: ignore[arg-type]
    paired = dict(zip((case.name for case in cases), pair_up(list(map(Expected.of, cases)), find_predictions(folder))))
    if lacking := [name for name, own in paired.items() if own is None]:
        raise Refusal(f"{folder} has no prediction for {len(lacking)} test scans, such as {lacking[0]}.")
    return lambda case, truth: paired[case.name].load(truth)  # type: ignore[union-attr]


def _parameters(model: Model) -> int:
    count = 0
    for path in model.folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as stored:
            everything = stored.keys()
            names = [name for name in everything if not _NOT_PARAMETERS.search(name)]
            count += sum(math.prod(stored.get_slice(name).get_shape()) for name in names)
    return count


def score_step(study: Study, entry: Entry, out: Path) -> None:
    assert study.split
    cohort = _cohort(study)
    cases = study.split.cases(cohort.cases, "test")
    model = None if entry.kind == "external" else _model(entry, out)
    if model:
        changes: dict[str, object] = dict(entry.changes)
        if changes.get("outline") == "threshold":
            changes["medsam"] = None
        pipeline = Pipeline(model, _recipe_for(study, model.card.architecture).model_copy(update=changes))
        predict = _running(pipeline)
    else:
        predict = _external(study, Path(entry.source), cohort, cases)
    scored, seconds = [], []
    for case in cases:
        truth, start = reference_of(case), time.perf_counter()
        prediction = predict(case, truth)
        seconds.append(time.perf_counter() - start)
        scored.append(asdict(score_scan(prediction, truth, study.matching)))
    cost = {"seconds_per_scan": sorted(seconds)[len(seconds) // 2], "parameters": _parameters(model)} if model else {}
    write_text(entry.folder(out) / "result.json", json.dumps({**cost, "scored": scored}))


def main(out: Path, name: str, step: str) -> None:
    folder = out / "methods" / name
    watch = _Watch(folder / f"{step}.json")
    try:
        {"train": train_step, "score": score_step}[step](
            Study.load(out), Entry.model_validate_json((folder / "entry.json").read_bytes()), out
        )
    except Refusal as error:
        sys.exit(one_line(error))
    watch.note()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
