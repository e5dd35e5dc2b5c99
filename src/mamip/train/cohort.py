"""`mamip train` checks a cohort, splits it, and trains on it."""

from dataclasses import replace
from pathlib import Path

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort
from mamip.datasets.public import LEARNT, MAY_HAVE_LEARNT
from mamip.datasets.split import PARTS, Split
from mamip.models.card import Model
from mamip.plumbing.errors import Refusal
from mamip.plumbing.progress import say, track
from mamip.train.job import TrainingData, cached_views, train_model
from mamip.train.options import TrainingOptions
from mamip.train.views_data import cached_fact


def train_cohort(cohort: Cohort, out: Path, options: TrainingOptions, split: Split, cache: Path) -> Model:
    """Train a model on a cohort that has been checked. The test patients' files are not opened."""
    claim(out)
    if options.base_model and (earlier := Split.load(options.base_model.folder)):
        split = split.model_copy(update={"earlier": earlier.seen()})
        if leaked := set(split.earlier) & {*split.validation, *split.test, *split.held_out}:
            say(f"{len(leaked)} held-out patients were seen by the model that this one starts from.", "yellow")
    training, validation = split.cases(cohort.cases, "train"), split.cases(cohort.cases, "validation")
    if unchecked := len(cohort.teachers(validation)):
        say(f"{unchecked} validation scans are unreviewed: their figures show agreement, and not accuracy.", "yellow")
    data = TrainingData(training, validation, cache, described(cohort, training), cohort.simulated, split)
    if any({LEARNT, MAY_HAVE_LEARNT} & set(teacher.patients) for teacher in cohort.teachers(training + validation)):
        data = replace(data, cohorts=(MAY_HAVE_LEARNT,))
    return train_model(data, options, out)


def described(cohort: Cohort, cases: list[Case]) -> str:
    """Say, for a model's card, what these training cases are and who labelled them."""
    if not (teachers := cohort.teachers(cases)):
        return f"{len(cases)} {'simulated' if cohort.simulated else 'labelled'} scans of the cohort {cohort.name}"
    names = " and ".join(sorted({teacher.name for teacher in teachers}))
    return (
        f"{len(cases)} {'simulated scans' if cohort.simulated else 'scans'} of the cohort {cohort.name} "
        f"({len(teachers)} of them labelled by the model {names}, and unreviewed)"
    )


def say_split(cohort: Cohort, split: Split, options: TrainingOptions, cache: Path) -> None:
    for part in PARTS:
        cases = split.cases(cohort.cases, part)
        lesions = sum(cached_fact([cached_views(case, options, cache) for case in cases], "lesions"))
        say(f"{part}: {len(getattr(split, part))} patients, {len(cases)} scans, {lesions} lesions")


def claim(out: Path) -> None:
    """Take a folder for training, unless it holds anything but an unfinished one."""
    marker = out / "work" / "mamip-training"
    if (out / "model.json").exists():
        raise Refusal(f"{out} already holds a finished model. Choose another folder, or remove this one.")
    if out.exists() and any(path.is_file() for path in out.rglob("*")) and not marker.exists():
        raise Refusal(f"{out} is not empty, and is not an unfinished training. Choose another folder.")
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def checked(cohort: Cohort, options: TrainingOptions, cache: Path, skip_broken: bool) -> Cohort:
    """Read and project every scan, so that a bad one is named before training starts."""
    for line in cohort.describe():
        say(line)
    cases: list[Case] = []
    broken = list(cohort.broken)
    for case in track(cohort.cases, "Checking and projecting"):
        try:
            for note in cached_fact([cached_views(case, options, cache)], "notes")[0]:
                say(f"{case.name}: {note}", "yellow")
            cases.append(case)
        except Refusal as error:
            broken.append(f"{case.name}: {error}")
    for reason in broken:
        say(f"{'Skipped' if skip_broken else 'Cannot use'} {reason}", "yellow")
    if broken and not skip_broken:
        raise Refusal(
            f"{len(broken)} scans, named above, cannot be used. Correct them, or skip them with `skip_broken=True`."
        )
    return replace(cohort, cases=cases)
