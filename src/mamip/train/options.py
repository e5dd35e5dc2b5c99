"""The training options say what to train and for how long, as the user gave them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mamip.domain.recipe import RecipeName
from mamip.models.architecture import Architecture, Size
from mamip.models.card import PAPER_PREPROCESSING, Inputs, Model, Preprocessing
from mamip.models.compact import COMPACT, surveys_ct
from mamip.models.detectors import PAPERS_BEST
from mamip.models.registry import architecture, open_model
from mamip.plumbing.errors import Misuse
from mamip.plumbing.files import digest


@dataclass(frozen=True)
class TrainingOptions:
    """These are the user's choices. One that is None follows from the network, the cohort and the base model."""

    arch: str | None = None
    base: str | None = None
    """The base is "bundled", a model folder or an mmDetection checkpoint. For an outliner it is whatever that loads."""
    recipe: RecipeName | None = None
    size: Size = "paper"
    backbone: str | None = None
    pretrained: bool = True
    epochs: int | None = None
    steps: int | None = None
    """An epoch has this many batches."""
    batch: int | None = None
    learning_rate: float | None = None
    patience: int = 6
    """Training stops after this many epochs without improvement."""
    recheck_steps: int | None = None
    new_anatomy: tuple[int, int] | None = None
    """These are the epochs and steps for an anatomy network that starts from scratch, which needs known organs."""
    seed: int = 0
    devices: int = 1
    nodes: int = 1
    ct: bool = False
    """If this is true, the network is given the CT too. A model that takes the CT keeps it when it is fine-tuned."""
    validation_chooses: bool = True
    """This is false if the validation set is too small to choose by. The last epoch is then kept."""

    def __post_init__(self) -> None:
        kind, base = self.architecture, self.base_model
        if kind.train is None:
            raise Misuse(f"{kind.name} cannot be trained here.")
        if base and base.card.folds:
            raise Misuse(f"{self.base} is an ensemble. Fine-tune one of its folds, such as {base.members()[0].folder}.")
        if self.ct and not kind.may_take_ct:
            raise Misuse(f"{kind.name} cannot be given a CT, so it takes no `ct=`.")
        if base and (self.backbone or (self.arch and architecture(self.arch).name != kind.name)):
            raise Misuse(f"{self.base} is a {kind.name} model, which `arch=` and `backbone=` cannot change.")
        if base and self.recipe and (self.recipe == "paper") != base.card.preprocessing.cubic:
            raise Misuse(f"{self.base} was not trained by the {self.recipe} recipe, which fine-tuning cannot change.")
        wants_backbone = self.checkpoint or self.backbone or (self.recipe == "paper" and not base)
        if wants_backbone and kind.role == "finder" and not kind.takes_backbone:
            raise Misuse(
                f"a checkpoint, `backbone=` and `recipe=paper` belong to the paper's detectors, not to {kind.name}."
            )

    @cached_property
    def base_model(self) -> Model | None:
        """Open the finder that is fine-tuned, if there is one."""
        is_outliner = self.arch and architecture(self.arch).role == "outliner"
        return open_model(self.base) if self.base and not self.checkpoint and not is_outliner else None

    @property
    def checkpoint(self) -> Path | None:
        return Path(self.base) if self.base and Path(self.base).is_file() else None

    @cached_property
    def architecture(self) -> Architecture:
        if self.base_model:
            return architecture(self.base_model.card.architecture)
        return architecture(self.arch or (PAPERS_BEST if self.recipe == "paper" else COMPACT.name))

    @property
    def identity(self) -> str:
        """Digest every option that affects the model. A training may resume on other devices."""
        return digest(replace(self, devices=1, nodes=1), self.base_model and self.base_model.digest)

    @property
    def takes_ct(self) -> bool:
        return self.ct or bool(self.base_model and self.base_model.card.takes_ct)

    @property
    def takes_ct_in_3d(self) -> bool:
        """Tell whether the compact model's anatomy network and rechecker take the CT, as well as its detector."""
        return self.ct or bool(self.base_model and surveys_ct(self.base_model.card.inputs))

    def with_ct(self, inputs: Inputs) -> Inputs:
        """Add the CT, if it is taken, as the last of the study's inputs and of the views' channels."""
        return {
            kind: (*names, "ct") if self.takes_ct and kind in ("study", "views") else names
            for kind, names in inputs.items()
        }

    @property
    def preprocessing(self) -> Preprocessing:
        if self.base_model:
            return self.base_model.card.preprocessing
        on_papers_grid = self.recipe == "paper" if self.recipe else self.size == "paper"
        return PAPER_PREPROCESSING if on_papers_grid and self.architecture.takes_backbone else Preprocessing()

    def schedule(self, epochs: int, steps: int, batch: int, learning_rate: float, **more: Any) -> "Schedule":
        """Make a schedule from a family's defaults, replacing those that the user has set."""
        chosen = self.epochs or epochs, self.steps or steps, self.batch or batch, self.learning_rate or learning_rate
        return self.fixed_schedule(*chosen, **{"devices": self.devices, "nodes": self.nodes} | more)

    def fixed_schedule(self, epochs: int, steps: int, batch: int, learning_rate: float, **more: Any) -> "Schedule":
        # A long run from nothing is at its best once its learning rate has fallen, whatever validation's noise says.
        keeps_best = self.validation_chooses and not self.new_anatomy
        more = {"patience": self.patience, "seed": self.seed, "keeps_best": keeps_best} | more
        return Schedule(epochs, steps, batch, learning_rate, **more)


@dataclass(frozen=True)
class Schedule:
    """A schedule holds the final settings of one run of the training loop."""

    epochs: int
    steps: int
    batch: int
    """This is the batch size on each device."""
    learning_rate: float
    patience: int = 6
    seed: int = 0
    clip_norm: float = 10.0
    weight_decay: float = 0.03
    devices: int = 1
    nodes: int = 1
    keeps_best: bool = True
    """If this is true, validation chooses the epoch and may stop the training."""
    bfloat16_on_cpu: bool = False
    """If this is true, a CPU with instructions for bfloat16 trains in it, which halves the time."""

    @property
    def processes(self) -> int:
        return self.devices * self.nodes
