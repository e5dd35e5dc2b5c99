"""Reads every scan in the inputs, each into a folder of its own."""

import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from mamip.detection.pipeline import Pipeline, Reader, completed
from mamip.domain.recipe import Recipe
from mamip.io.discovery import find_inputs
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.models.card import Model
from mamip.models.compact import COMPACT
from mamip.models.registry import THRESHOLD
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.progress import progress_bar, say
from mamip.plumbing.threads import thread_count, two_at_a_time
from mamip.plumbing.workers import Workers
from mamip.store.job import Job, Outcome, record, run_job
from mamip.store.output import OutputFolder
from mamip.store.stored_inputs import with_stored_scans

if TYPE_CHECKING:
    from mamip.io.proposals import MaskFile

    Proposed = tuple[MaskFile, str]
    """This is a scan's mask, and the name of the program that drew it."""


@dataclass(frozen=True)
class _Task:
    number: int
    job: Job
    proposed: "Proposed | Refusal | None"


@dataclass(frozen=True)
class Batch:
    roots: list[Path]
    out: Path
    model: Model
    recipe: Recipe
    overrides: Overrides = field(default_factory=Overrides)
    patients: Path | None = None
    series: str | None = None
    first_read: Path | None = None
    structures: str | None = None
    dicom: bool = True
    force: bool = False
    ct: Path | None = None
    anatomy: Path | None = None
    proposals: Path | None = None
    proposals_by: str | None = None

    def run(self, workers: Workers, on_outcome: Callable[[Outcome, int], None] | None = None) -> list[Outcome]:
        """Give each scan's outcome, without its findings; `on_outcome` gets them whole, with the batch's size."""
        completed(self.recipe, self.model)
        output = OutputFolder(self.out)
        jobs = self._jobs(output)
        tasks = [_Task(number, *pair) for number, pair in enumerate(zip(jobs, self._proposals(jobs)))]
        if not workers.is_parallel and not all(job.item.refusal for job in jobs):
            _pipeline(self.model, self.recipe)  # a model that cannot run is refused once, and not for each scan
        output.create()
        output.clear_failures_below(self.roots)
        outcomes, work = [], partial(_work, model=self.model, recipe=self.recipe)
        try:
            with progress_bar() as bar:
                overlaps = not workers.is_parallel and self._may_overlap(jobs)
                done = two_at_a_time(work, tasks) if overlaps else workers.map(work, tasks, _lost)
                for number, outcome in bar.track(done, len(jobs), description="Scans"):
                    outcome = record(output, jobs[number], outcome)
                    if on_outcome:
                        on_outcome(outcome, len(jobs))
                    outcomes.append(replace(outcome, findings=None))
        finally:
            output.write_summary()
        return outcomes

    def _may_overlap(self, jobs: list[Job]) -> bool:
        """Tell whether two scans may be read at once. That keeps two cores busy, and takes up to twice the memory."""
        is_light = self.model.card.architecture == COMPACT.name and self.recipe.outline == THRESHOLD.name
        return is_light and min(len(jobs), thread_count()) > 1 and not any(job.item.may_be_large() for job in jobs)

    def _jobs(self, output: OutputFolder) -> list[Job]:
        found = find_inputs(self.roots, self.series, self.overrides.tracer, skip=self.out)
        found.inputs = with_stored_scans(found.inputs, self.roots, self.out)
        for note in found.passed_over():
            say(note, "dim")
        self._check([item for item in found.inputs if not item.refusal])
        matched = with_figures(found.inputs, self.overrides, self.patients)
        places = output.places([(item.name, item.origin(), item.patient_id) for item, _ in matched])
        return [
            Job(
                item,
                place,
                overrides,
                self.dicom,
                self.first_read,
                self.structures,
                self.force,
                ct=self.ct,
                anatomy=self.anatomy,
            )
            for (item, overrides), place in zip(matched, places)
        ]

    def _proposals(self, jobs: list[Job]) -> "list[Proposed | Refusal | None]":
        """Give for each scan another program's mask of it, or the reason why it has none."""
        if not self.proposals:
            return [None] * len(jobs)
        from mamip.io.proposals import MaskFile, pair_masks

        pairing = pair_masks(self.proposals, [job.item for job in jobs], skip=self.out)
        if unused := pairing.unused:
            say(f"Masks that were given to none of these scans: {len(unused)}, such as {unused[0]}", "yellow")
        program = self.proposals_by or pairing.program
        return [x if isinstance(x, Refusal) else (MaskFile(x, self.structures), program) for x in pairing.masks]

    def _check(self, readable: list[Input]) -> None:
        scans, studies = len(readable), len({item.series.study if item.series else item for item in readable})
        for name in (name for name in ("first_read", "ct", "anatomy") if getattr(self, name)):
            if scans > 1:
                raise Misuse(f"`{name}=` belongs to one scan, and the input holds {scans}. Run them one at a time.")
            if not getattr(self, name).exists():
                raise Refusal(f"the {name.replace('_', ' ')} {getattr(self, name)} does not exist. Check the path.")
        if self.first_read and not self.first_read.is_file():
            raise Refusal(f"the first read {self.first_read} is not a file. Check the path.")
        if studies > 1 and (personal := [name for name in self.overrides.figures() if name != "half_life"]):
            raise Misuse(
                f"`{personal[0]}=` belongs to one scan, and the input holds {scans}. "
                "Give each its own figures in a spreadsheet, with `patients=`."
            )


def with_figures(inputs: list[Input], overrides: Overrides, patients: Path | None) -> list[tuple[Input, Overrides]]:
    """Pair each input with the figures that the user gives for it, as settings or in a table."""
    if not patients:
        return [(item, overrides) for item in inputs]
    if overrides.figures():
        raise Misuse("give the SUV's figures either one by one or with `patients=`, not both.")
    from mamip.io.patients import with_sheet

    matched, notes = with_sheet(inputs, patients)
    for note in notes:
        say(note, "yellow")
    return [(item, Overrides(**overrides.given() | row.given())) for item, row in matched]


_loaded: dict[tuple[str, Recipe], Pipeline] = {}
_loading = threading.Lock()


def _pipeline(model: Model, recipe: Recipe) -> Pipeline:
    """Give the pipeline, which is loaded once in each process, also where two scans are read at a time."""
    with _loading:
        if (model.digest, recipe) not in _loaded:
            _loaded.clear()
            _loaded[model.digest, recipe] = Pipeline(model, recipe)
        return _loaded[model.digest, recipe]


def _reader(task: _Task, model: Model, recipe: Recipe) -> Reader:
    if isinstance(task.proposed, Refusal):
        raise task.proposed
    if not task.proposed:
        return _pipeline(model, recipe)
    from mamip.detection.second_reading import SecondReading

    return SecondReading(_pipeline(model, recipe), *task.proposed)


def _work(task: _Task, model: Model, recipe: Recipe) -> tuple[int, Outcome]:
    if task.number:
        gc.collect(1)  # what the last scan left in cycles: the command line collects rarely
    return task.number, run_job(task.job, cache(partial(_reader, task, model, recipe)))


def _lost(task: _Task, reason: str) -> tuple[int, Outcome]:
    return task.number, Outcome(task.job.place.name, task.job.item.label, "failed", reason)
