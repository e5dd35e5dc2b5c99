"""A model folder, and what its model.json says."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mamip.plumbing.errors import Refusal, first_problem
from mamip.plumbing.files import digest, write_text

BUNDLED = Path(__file__).parents[1] / "bundled"
CARD = "model.json"
_BOOKKEEPING = (CARD, "split.json", "history.csv", "curves.png")
Inputs = dict[str, tuple[str, ...]]
"""What the networks take, in order: of the `study`, as `views`, as `cubes` round a peak, as `features`, and as the
`survey` of the anatomy network. `peaks` names the candidates that the rechecker is given without a box."""


class Preprocessing(BaseModel):
    views: int = Field(default=36, ge=1)
    pixel_mm: float = Field(default=3.0, gt=0)
    cubic: bool = False
    """Whether the axial slices are first upsampled to the pixel size by cubic splines, as in the paper."""
    tile: int = 16
    """The network takes images whose sides are multiples of this."""


PAPER_PREPROCESSING = Preprocessing(pixel_mm=1.365, cubic=True)


class LiftTuning(BaseModel):
    """What was chosen on validation for one lift."""

    model_config = ConfigDict(frozen=True)

    threshold: float
    """The lift's own score below which nothing becomes a candidate."""
    box: float = 0.0
    """The score below which a box is left out of a reconstruction."""
    iterations: int = 1
    subsets: int = 1
    slope: float = 1.0
    offset: float = 0.0
    """Platt scaling: the score is the logistic function of slope * logit + offset."""
    min_score: float = 0.5


IN_3D = "volume"


class Thresholds(BaseModel):
    box: float = 0.12
    lifts: dict[str, LiftTuning] = {
        "depth": LiftTuning(threshold=0.03),
        "backproject": LiftTuning(threshold=0.15),
        "osem": LiftTuning(threshold=0.35, box=0.2, iterations=1, subsets=2),
    }
    outline: float = 0.42

    def of(self, lift: str | None) -> LiftTuning:
        """A finder that works in 3D has no lift."""
        return self.lifts.get(lift or IN_3D, LiftTuning(threshold=0))


class SurveyTuning(BaseModel):
    """What an anatomy network is shown, and how its logits of disease are read."""

    model_config = ConfigDict(frozen=True)

    voxel_mm: float = Field(default=7.0, gt=0)
    disease_logit: float = 0.0
    """Above this, the network takes a voxel for disease."""
    peak_weight: float = 0.2
    even_odds: float = 1.75
    """Such a region has a score of 0.5 where its logit, plus its best peak's times that weight, is this."""
    sure_logit: float = 1.0
    """Above this, the network is believed about a focus that is almost large disease, whatever its peak's score."""
    organ_logit: float = -2.5
    """Below this, a voxel in an organ belongs to no outline."""
    healthy_logit: float = -4.0
    """Below this, the network sees no sign of disease."""
    plainly_normal_logit: float = -8.0
    """Below this, a peak that has no box is not worth rechecking."""


class Training(BaseModel):
    data: str
    """What the model learned from, in words that are shown with every result."""
    simulated_only: bool = False
    scans: int = 0
    tracers: list[str] = []
    noise_limit: float | None = None
    """The noise, as `Image.noise` measures it, past which a scan is unlike the training data."""
    psma_pattern: bool = True
    """Whether the training scans show PSMA's normal distribution, so that a scan without it can be flagged."""
    validation_chose: bool = True
    """False where the validation set was too small to choose the epoch and the thresholds by."""
    validated_on_patients: str = ""
    """The independent patients that these very weights were validated on, in words. Training never fills it in."""
    cohorts: list[str] = []
    """Marks of the public cohorts that it has learnt from, or may have, by which `evaluate` warns of a leak."""


class ModelCard(BaseModel):
    format: Literal[1, 2, 3] = 3
    name: str
    architecture: str = "compact"
    inputs: Inputs = {}
    """Cards before format 3 may lack them, and are given them when they are opened."""
    options: dict[str, Any] = {}
    recheck: bool = False
    preprocessing: Preprocessing = Preprocessing()
    thresholds: Thresholds = Thresholds()
    survey: SurveyTuning = SurveyTuning()
    """It matters only to a model that has an anatomy network."""
    training: Training
    validation: dict[str, Any] = {}
    folds: int = Field(default=0, ge=0, le=1000)
    """For an ensemble, how many members it has. They are the model folders fold_0, fold_1 and so on inside its own."""

    @property
    def takes_ct(self) -> bool:
        return "ct" in self.inputs.get("study", ())

    @property
    def surveys(self) -> bool:
        """Tell whether it has an anatomy network."""
        return "anatomy" in self.inputs.get("study", ())


def fold_folder(ensemble: Path, fold: int) -> Path:
    return ensemble / f"fold_{fold}"


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelCard
    weights: tuple[Path, ...] | None = None
    """Where they are not the folder's own files."""

    @classmethod
    def read(cls, folder: Path) -> "Model":
        try:
            return cls(folder, ModelCard.model_validate_json((folder / CARD).read_bytes()))
        except OSError:
            raise Refusal(f"{folder} has no {CARD}. Give a folder that `mamip train` finished.") from None
        except ValidationError as error:
            raise Refusal(f"{folder / CARD} is damaged or from a later mamip: {first_problem(error)}") from None

    @classmethod
    def made_elsewhere(
        cls, folder: Path, name: str, architecture: str, weights: Iterable[Path], **card: Any
    ) -> "Model":
        training = Training(data="its owner's data, outside mamip", psma_pattern=False)
        return cls(folder, ModelCard(name=name, architecture=architecture, training=training, **card), tuple(weights))

    def __repr__(self) -> str:
        return f"<Model {self.card.name}: {self.card.architecture}, trained on {self.card.training.data}>"

    def with_card(self, **changes: Any) -> "Model":
        return replace(self, card=self.card.model_copy(update=changes))

    def save_card(self) -> None:
        write_text(self.folder / CARD, self.card.model_dump_json(indent=2) + "\n")

    def members(self) -> "list[Model]":
        return [Model.read(fold_folder(self.folder, fold)) for fold in range(self.card.folds)]

    def files(self) -> list[Path]:
        """Give the files that it needs to run, beside its card."""
        paths = (path for path in self.folder.iterdir() if path.is_file() and path.name not in _BOOKKEEPING)
        return sorted(path for path in paths if not path.name.startswith("."))

    @cached_property
    def digest(self) -> str:
        """This changes whenever the weights or the card do. The inputs follow from the weights."""
        left_out: dict[str, Any] = {"inputs": True, "folds": True, "survey": self.card.survey == SurveyTuning()}
        left_out["training"] = {"validation_chose", "validated_on_patients", "cohorts"}
        card = self.card.model_dump_json(exclude=left_out)
        total = hashlib.sha256(card.encode())
        if self.card.folds:
            return digest(total.hexdigest(), [member.digest for member in self.members()])
        weights = self.weights
        if weights is None:
            weights = tuple(
                sorted(self.folder.glob("*.onnx")) or sorted(self.folder.glob("*.safetensors")) or self.files()
            )
        for path in weights:
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()[:16]
