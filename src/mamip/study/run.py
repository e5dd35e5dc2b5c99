"""`mamip benchmark` trains every method on one split of the patients, and scores each once on the test set."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from filelock import FileLock

from mamip.datasets.cohort import Cohort
from mamip.datasets.split import PARTS, Split
from mamip.evaluate.scoring import Row
from mamip.models.detectors import PAPERS_BEST
from mamip.models.published import PUBLISHED
from mamip.models.registry import THRESHOLD, architectures, open_model
from mamip.plumbing.errors import Misuse, Refusal, one_line
from mamip.plumbing.files import last_line, real, write_text
from mamip.plumbing.progress import say
from mamip.plumbing.workers import Workers
from mamip.store.cohort import open_cohort
from mamip.study.experiment import BUNDLED_METHOD, Entry, Experiment, expand_methods, is_folder, method_architecture
from mamip.study.report import write_results
from mamip.train.cohort import checked
from mamip.train.options import TrainingOptions

_ABLATIONS = {"views": (4, 8, 18, 36, 72), "lift": ("depth", "backproject", "osem")}


def benchmark(
    experiment: Experiment,
    out: str | Path,
    methods: list[str],
    *,
    predictions: dict[str, Path] | None = None,
    ablate: str | None = None,
    skip_broken: bool = False,
    estimate_only: bool = False,
    workers: Workers | None = None,
) -> list[Row]:
    """Return a row for each method and ablation. A second run does only what is unfinished or has failed."""
    out, workers = Path(out).resolve(), workers or Workers()
    entries = list(map(_entry, methods))
    if len({entry.name for entry in entries}) < len(entries):
        raise Misuse("two of the model folders have one name. Rename one.")
    taken = {BUNDLED_METHOD, *(entry.name for entry in entries), *(kind.name for kind in architectures() if kind.train)}
    for name, folder in (predictions or {}).items():
        if not re.fullmatch(r"\w[\w.-]*", name) or name.lower() in taken or not folder.is_dir():
            raise Misuse(f"`predictions=` {name}={folder} needs a unique name, in letters and digits, and a folder.")
        entries.append(Entry(name=name, kind="external", source=str(folder.resolve())))
    ablations = _ablations(experiment, methods, ablate)
    experiment, cohort = _prepare(experiment, out, skip_broken)
    _say_estimate(experiment, cohort, [entry for entry in entries if not _finished(entry, out)], workers, out)
    if estimate_only:
        return []
    for batch in (entries, ablations):
        unfinished = [entry for entry in batch if not _finished(entry, out)]
        for name, problem in workers.map(partial(run_entry, out=out), unfinished, partial(_failed, out=out)):
            say(f"{name}: {f'failed: {problem}' if problem else 'done'}", "red" if problem else None)
    return write_results(experiment, cohort, out, [entry.name for entry in entries + ablations])


def _entry(method: str) -> Entry:
    if not is_folder(method):
        return Entry(name=method, kind="bundled" if method == BUNDLED_METHOD else "trained")
    folder = Path(method)
    is_fetched = folder.name in PUBLISHED and real(PUBLISHED[folder.name].folder) == folder
    return Entry(
        name=folder.name if is_fetched else f"model-{folder.name}",
        kind="model",
        source=method,
        digest=open_model(folder).digest,
    )


def _ablations(experiment: Experiment, methods: list[str], ablate: str | None) -> list[Entry]:
    detectors = [name for name in methods if method_architecture(name).uses_views]
    if ablate == "none" or (ablate is None and not detectors):
        return []
    ablate = ablate and expand_methods(ablate)[0]
    if ablate is not None and ablate not in detectors:
        raise Misuse(f"`ablate=` takes none, or one of the 2D methods of this run: {', '.join(detectors)}.")
    source = ablate or (PAPERS_BEST if PAPERS_BEST in detectors else detectors[0])
    outlines = tuple(dict.fromkeys((THRESHOLD.name, experiment.reading.outline)))
    return [
        Entry(
            name=f"{_entry(source).name}--{setting}-{value}", kind="ablation", source=source, changes={setting: value}
        )
        for setting, values in {**_ABLATIONS, "outline": outlines}.items()
        for value in values
    ]


def _prepare(experiment: Experiment, out: Path, skip_broken: bool) -> tuple[Experiment, Cohort]:
    if out.exists() and any(out.iterdir()) and not (out / "methods").exists():
        raise Refusal(f"{out} is not empty, and is not a benchmark's folder. Choose another.")
    cohort = open_cohort(experiment.cohort, experiment.tracer, experiment.structures)
    (out / "methods").mkdir(parents=True, exist_ok=True)
    cohort = checked(cohort, TrainingOptions(ct=experiment.ct), out / "cache", skip_broken)
    split = Split.with_test(cohort.cases, experiment.seed)
    cases = {case.name: case.fingerprint for case in cohort.cases}
    experiment = experiment.model_copy(
        update={"cohort": str(Path(experiment.cohort).resolve()), "split": split, "cases": cases}
    )
    if (out / "study.json").exists():
        earlier = Experiment.load(out)
        if changed := [name for name in Experiment.model_fields if getattr(earlier, name) != getattr(experiment, name)]:
            raise Refusal(f"{out} holds a benchmark that differs in: {', '.join(changed)}. Choose another folder.")
    write_text(out / "study.json", experiment.model_dump_json(indent=2))
    return experiment, cohort


def _say_estimate(experiment: Experiment, cohort: Cohort, entries: list[Entry], workers: Workers, out: Path) -> None:
    from mamip.study.estimate import estimate_seconds

    assert experiment.split
    sizes = [len(experiment.split.cases(cohort.cases, part)) for part in PARTS]
    say("Scans: {} to train, {} to validate, {} to test.".format(*sizes))
    total = 0.0
    for entry in entries:
        if entry.kind == "model" and method_architecture(entry.source).name == "nnunet":
            say(f"{entry.name}: may take many minutes a scan. {entry.folder(out) / 'log.txt'} will say how many.")
            continue
        try:
            seconds = 5.0 + sizes[2]
            if entry.kind == "trained":
                seconds = estimate_seconds(experiment.training_options(entry.name), *sizes)
        except Exception as error:  # it will fail by itself, and be shown as failed
            say(f"{entry.name}: no estimate ({one_line(error)})")
            continue
        say(f"{entry.name}: about {seconds / 60:.1f} minutes")
        total += seconds
    several = " of work, shared among the workers" if workers.is_parallel else ""
    say(
        f"Estimated time: {total / 60:.0f} minutes ({total / 3600:.1f} hours){several}, "
        "without MedSAM, ablations and trained nnU-Nets."
    )


def _finished(entry: Entry, out: Path) -> bool:
    folder = entry.folder(out)
    return (folder / "result.json").exists() and Entry.model_validate_json(
        (folder / "entry.json").read_bytes()
    ) == entry


def _failed(entry: Entry, reason: str, out: Path) -> tuple[str, str]:
    write_text(entry.folder(out) / "entry.json", entry.model_dump_json())
    write_text(entry.folder(out) / "failed.txt", reason)
    return entry.name, reason


def run_entry(entry: Entry, out: Path) -> tuple[str, str]:
    """Train and score one entry. Return its name and the reason for a failure, which is empty if it succeeded."""
    folder = entry.folder(out)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"), (folder / "log.txt").open("a", encoding="utf-8") as log:
        if _finished(entry, out):
            return entry.name, ""
        for stale in ("failed.txt", "result.json", "score.json"):
            (folder / stale).unlink(missing_ok=True)
        write_text(folder / "entry.json", entry.model_dump_json())
        untrained = entry.kind == "trained" and not (folder / "model" / "model.json").exists()
        for step in ["train", "score"] if untrained else ["score"]:
            command = [sys.executable, "-m", "mamip.study.process", str(out), entry.name, step]
            status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT).returncode
            if status:
                killed = f"it was killed by signal {-status}, perhaps for lack of memory"
                return _failed(entry, last_line(folder / "log.txt") if status > 0 else killed, out)
    return entry.name, ""
