"""`mamip detect`: every scan in the inputs, each into a folder of its own."""

import gc
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mamip.apps.job import Job, Outcome, failure, run_job
from mamip.io.inputs import Input, find_inputs
from mamip.io.overrides import Overrides, option
from mamip.models.card import Model
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.progress import progress_bar, say
from mamip.plumbing.workers import Workers
from mamip.store import summary
from mamip.store.findings import Recipe

if TYPE_CHECKING:
    from mamip.detection.pipeline import Pipeline


def detect_all(
    inputs: Iterable[str | Path],
    out: str | Path,
    *,
    model: str | Path | None = None,
    recipe: Recipe | None = None,
    overrides: Overrides | None = None,
    patients: str | Path | None = None,
    series: str | None = None,
    tracer: str | None = None,
    first_read: str | Path | None = None,
    structures: str | None = None,
    dicom: bool = True,
    force: bool = False,
    workers: Workers | None = None,
    on_outcome: Callable[[Outcome, int], None] | None = None,
) -> list[Outcome]:
    """Returns each scan's outcome, without its findings; `on_outcome` gets them whole, with the batch's size."""
    roots = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    out, workers, recipe = Path(out), workers or Workers(), recipe or Recipe()
    opened = Model.open(model)
    found = find_inputs(roots, series, tracer, skip=out)
    for note in found.notes:
        say(note)
    refused = {item.name for item in found.inputs if item.refusal}
    for dropped in found.series:
        if not dropped.used and dropped.kind in ("pet", "unreadable") and dropped.name not in refused:
            say(f"Series {dropped.name} is not used: {dropped.verdict}.", "dim")
    template = Job(
        Input("", out),
        out,
        overrides or Overrides(),
        dicom,
        Path(first_read) if first_read else None,
        structures,
        force,
    )
    jobs = _jobs(found.inputs, template, Path(patients) if patients else None)
    out.mkdir(parents=True, exist_ok=True)
    summary.clear_failures_below(out, roots)

    outcomes = []
    work = partial(_work, model=opened, recipe=recipe)
    if not workers.is_parallel and (model or recipe.outline == "medsam"):
        _pipeline(opened, recipe)  # a model that cannot run is refused once, and not for each scan
    try:
        with progress_bar() as bar:
            task = bar.add_task("Scans", total=len(jobs))
            for outcome in workers.map(work, jobs, lambda job, reason: failure(job, "failed", reason)):
                if on_outcome:
                    on_outcome(outcome, len(jobs))
                outcomes.append(replace(outcome, findings=None))
                bar.advance(task)
    finally:
        summary.write_summary(out)
    return outcomes


_loaded: dict[tuple[str, Recipe], "Pipeline"] = {}


def _pipeline(model: Model, recipe: Recipe) -> "Pipeline":
    """Loaded once in each process."""
    from mamip.detection.pipeline import Pipeline

    if (model.digest, recipe) not in _loaded:
        _loaded.clear()
        _loaded[model.digest, recipe] = Pipeline(model, recipe)
    return _loaded[model.digest, recipe]


def _work(job: Job, model: Model, recipe: Recipe) -> Outcome:
    gc.collect(1)  # what the last scan left in cycles: the command line collects rarely
    return run_job(job, partial(_pipeline, model, recipe))


def _jobs(inputs: list[Input], template: Job, patients: Path | None) -> list[Job]:
    scans = [item for item in inputs if not item.refusal]
    personal = [option(name) for name in template.overrides.given() if name != "half_life"]
    if len(scans) > 1 and template.first_read:
        raise Misuse(f"--first-read belongs to one scan, and the input holds {len(scans)}. Run them one at a time.")
    if template.first_read and not template.first_read.is_file():
        raise Refusal(f"the first read {template.first_read} is not a file. Check the path.")
    if len(scans) > 1 and personal:
        raise Misuse(
            f"{personal[0]} belongs to one scan, and the input holds {len(scans)}. "
            "Give each its own figures in a spreadsheet, with --patients."
        )
    if not patients:
        return [replace(template, item=item) for item in inputs]
    if template.overrides.given():
        raise Misuse("give the SUV's figures either as options or with --patients, not both.")
    return [replace(template, item=item, overrides=overrides) for item, overrides in with_sheet(inputs, patients)]


def with_sheet(inputs: list[Input], path: Path) -> list[tuple[Input, Overrides]]:
    """Each input with its row of the spreadsheet. A volume file goes by its scan name."""
    from mamip.io.patients import PatientSheet

    sheet = PatientSheet(path)
    keys = [(item.patient_id if item.series else item.name, item.date) for item in inputs]
    batch = sheet.index(keys)
    matched = []
    for item, key in zip(inputs, keys):
        try:
            matched.append((item, sheet.lookup(*key, batch)))
        except Refusal as error:
            matched.append((replace(item, refusal=item.refusal or str(error)), Overrides()))
    if sheet.ignored:
        say(f"{path}: these columns are not used: {', '.join(sheet.ignored)}.", "yellow")
    if lines := sheet.unused_lines():
        say(f"{path}: no scan has the patient and date of line {', '.join(map(str, lines))}.", "yellow")
    return matched
