"""`mamip train`: checks a cohort, splits it, and trains on it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort, read_cohort
from mamip.datasets.split import PARTS, Split
from mamip.models.card import PAPER_PREPROCESSING, Model, Preprocessing
from mamip.models.registry import Size, architecture
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.progress import say, track
from mamip.train.detector import Design
from mamip.train.fit import fit_model
from mamip.train.material import Material, Plan
from mamip.train.views_data import cache_views, cached_fact


@dataclass(frozen=True)
class Method:
    """What to train, as the user says it."""

    arch: str | None = None
    size: Size = "paper"
    backbone: str | None = None
    base: str | None = None
    """The word bundled, a model folder or an mmDetection checkpoint; for MedSAM, also a hub name."""
    recipe: Literal["fast", "paper"] | None = None
    pretrained: bool = True

    def resolve(self) -> tuple[Design, Preprocessing]:
        name = self.arch.lower() if self.arch else "freeanchor" if self.recipe == "paper" and not self.base else None
        if name == "medsam":
            return Design(name), Preprocessing()
        if self.base and not Path(self.base).is_file():
            model = Model.open(self.base)
            if name not in (None, model.card.architecture) or self.backbone:
                raise Misuse(
                    f"{self.base} is a {model.card.architecture} model, which --arch and --backbone cannot change."
                )
            if self.recipe and (self.recipe == "paper") != model.card.preprocessing.cubic:
                raise Misuse(
                    f"{self.base} was not trained by the {self.recipe} recipe, which fine-tuning cannot change."
                )
            return Design(model.card.architecture, base=model), model.card.preprocessing
        entry = architecture(name or ("freeanchor" if self.recipe == "paper" else "compact"))
        if entry.kind != "detector" and (self.base or self.backbone or self.recipe == "paper"):
            raise Misuse(
                f"a checkpoint, --backbone and --recipe paper belong to the paper's detectors, not to {entry.name}."
            )
        paper = self.recipe == "paper" or (not self.recipe and entry.kind == "detector" and self.size == "paper")
        design = Design(
            entry.name, self.size, self.backbone, None, Path(self.base) if self.base else None, self.pretrained
        )
        return design, PAPER_PREPROCESSING if paper else Preprocessing()


def train(
    cohort: str | Path,
    out: str | Path,
    method: Method | None = None,
    plan: Plan | None = None,
    *,
    fold: int | None = None,
    folds: int = 5,
    tracer: str | None = None,
    structures: str | None = None,
    skip_broken: bool = False,
    cache: str | Path | None = None,
) -> Model:
    """Train a model on a cohort. By default it is the compact one, from scratch."""
    out, method, plan = Path(out), method or Method(), plan or Plan()
    _, preprocessing = method.resolve()
    found = read_cohort(cohort, tracer, structures, own_fold=fold or 0)
    claim(out)
    folder = Path(cache) if cache else out / "work" / "cache"
    found = checked(found, preprocessing, folder, skip_broken)
    split = split_of(found, plan.seed, fold, folds)
    for part in PARTS:
        own = split.cases(found.cases, part)
        lesions = sum(cached_fact([cache_views(case, preprocessing, folder) for case in own], "lesions"))
        say(f"{part}: {len(getattr(split, part))} patients, {len(own)} scans, {lesions} lesions")
    return train_on(found, split, out, method, plan, folder)


def claim(out: Path) -> None:
    """Take a folder for training, unless it holds anything but an unfinished one."""
    marker = out / "work" / "mamip-training"
    if (out / "model.json").exists():
        raise Refusal(f"{out} already holds a finished model. Choose another folder, or remove this one.")
    if out.exists() and any(path.is_file() for path in out.rglob("*")) and not marker.exists():
        raise Refusal(f"{out} is not empty, and is not an unfinished training. Choose another folder.")
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def checked(cohort: Cohort, preprocessing: Preprocessing, cache: Path, skip_broken: bool) -> Cohort:
    """Read and project every scan, so that a bad one is named before training starts."""
    for line in cohort.describe():
        say(line)
    cases: list[Case] = []
    broken = list(cohort.broken)
    for case in track(cohort.cases, "Checking and projecting"):
        try:
            for note in cached_fact([cache_views(case, preprocessing, cache)], "notes")[0]:
                say(f"{case.name}: {note}", "yellow")
            cases.append(case)
        except Refusal as error:
            broken.append(f"{case.name}: {error}")
    for reason in broken:
        say(f"{'Skipped' if skip_broken else 'Cannot use'} {reason}", "yellow")
    if broken and not skip_broken:
        raise Refusal(
            f"{len(broken)} scans, named above, cannot be used. Mend them, or leave them out with --skip-broken."
        )
    return replace(cohort, cases=cases)


def split_of(cohort: Cohort, seed: int, fold: int | None = None, folds: int = 5) -> Split:
    has_own_folds = cohort.layout.startswith("nnU-Net") and any(case.part == "validation" for case in cohort.cases)
    return Split.of(cohort.cases, seed, None if has_own_folds else fold, folds)


def train_on(cohort: Cohort, split: Split, out: Path, method: Method, plan: Plan, cache: Path) -> Model:
    """The test patients' files are not opened."""
    design, preprocessing = method.resolve()
    if design.base and (earlier := Split.load(design.base.folder)):
        split = split.model_copy(update={"earlier": earlier.seen()})
        if leaked := set(split.earlier) & {*split.validation, *split.test}:
            say(f"{len(leaked)} held-out patients were seen by the model that this one starts from.", "yellow")
    training, validation = split.cases(cohort.cases, "train"), split.cases(cohort.cases, "validation")
    views = {
        case.fingerprint: cache_views(case, preprocessing, cache) for case in track(training + validation, "Projecting")
    }
    description = f"{len(training)} {'simulated' if cohort.simulated else 'labelled'} scans of the cohort {cohort.name}"
    material = Material(training, validation, views, cache, description, cohort.simulated, split)
    material.check()
    if design.architecture == "medsam":
        from mamip.train.medsam import fit_medsam

        return fit_medsam(material, out, plan, method.base)
    kind = architecture(design.architecture).kind
    if kind == "nnunet":
        from mamip.train.nnunet import fit_nnunet

        return fit_nnunet(material, out, plan, design)
    if kind in ("segmenter", "detector-3d"):
        from mamip.train.volumes import fit_volumes

        return fit_volumes(material, out, plan, design)
    return fit_model(material, out, plan, preprocessing, design)
