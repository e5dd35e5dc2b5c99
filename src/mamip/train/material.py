"""What every kind of training starts from, and how each ends."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mamip.datasets.case import Case
from mamip.datasets.split import Split
from mamip.models.card import Model, ModelCard, Training
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, write_text
from mamip.train.curves import History, write_curves
from mamip.train.loop import Ranks
from mamip.train.views_data import cached_fact

_NOISE_MARGIN = 1.15


@dataclass(frozen=True)
class Plan:
    """How long to train. What is None follows from the network, the cohort's size, and whether this is fine-tuning."""

    epochs: int | None = None
    steps: int | None = None
    learning_rate: float | None = None
    batch: int | None = None
    patience: int = 6
    recheck_steps: int | None = None
    seed: int = 0
    ranks: Ranks = field(default_factory=Ranks)


@dataclass(frozen=True)
class Material:
    """`views` holds the cached views and facts of the training and validation cases, by fingerprint."""

    train: list[Case]
    validation: list[Case]
    views: dict[str, Path]
    cache: Path
    description: str
    simulated: bool
    split: Split | None = None
    recheck: tuple[list[Case], list[Case]] | None = None
    """Other cases for the rechecker's two rounds: the detector is too sure of those it has seen."""

    def paths(self, cases: list[Case]) -> list[Path]:
        return [self.views[case.fingerprint] for case in cases]

    def check(self) -> None:
        if not any(cached_fact(self.paths(self.train), "lesions")):
            raise Refusal("no training scan has a lesion, so there is nothing to learn. Check the masks.")
        if not any(cached_fact(self.paths(self.validation), "lesions")):
            raise Refusal(
                "no validation scan has a lesion, so no threshold can be chosen. Try another --seed or split."
            )

    def work(self, out: Path, plan: Plan, *settings: object) -> Path:
        """The folder for checkpoints. Only the same data and settings resume from it."""
        cases = [[case.fingerprint for case in part] for part in (self.train, self.validation)]
        return out / "work" / digest(cases, replace(plan, ranks=Ranks()), *settings)

    def training(self, base: Model | None, origin: str = "") -> Training:
        """`origin` says where the first weights came from, if not from a model folder."""
        paths = self.paths(self.train)
        earlier = base.card.training if base else Training(data=origin, simulated_only=True)
        tracers = {case.tracer for case in self.train} | set(earlier.tracers)
        return Training(
            data=self.description + (f", after {earlier.data}" if earlier.data else ""),
            simulated_only=self.simulated and earlier.simulated_only,
            scans=len(self.train),
            tracers=sorted(tracers - {""}),
            noise_limit=max(_NOISE_MARGIN * np.quantile(cached_fact(paths, "noise"), 0.98), earlier.noise_limit or 0),
            psma_pattern=bool(np.mean(cached_fact(paths, "psma")) > 0.8),
        )


def save_card(card: ModelCard, folder: Path) -> Model:
    write_text(folder / "model.json", card.model_dump_json(indent=2) + "\n")
    return Model(folder, card)


def publish(model: Model, material: Material, history: dict[str, History], out: Path) -> Model:
    """Copy a model's weights to `out`. model.json comes last: a folder that has it is whole."""
    for path in [
        *model.folder.glob("*.onnx"),
        *model.folder.glob("*.safetensors"),
        *model.folder.glob("plans.json"),
        *model.folder.glob("dataset.json"),
    ]:
        shutil.copyfile(path, out / path.name)
    if material.split:
        write_text(out / "split.json", material.split.model_dump_json(indent=2))
    if history:
        write_curves(history, out)
    published = save_card(model.card.model_copy(update={"name": out.resolve().name}), out)
    shutil.rmtree(out / "work")
    return published
