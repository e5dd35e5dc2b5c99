"""A model folder, and what its model.json says."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mamip.io.nnunet import checkpoints
from mamip.plumbing.errors import Refusal, first_problem

BUNDLED = Path(__file__).parents[1] / "bundled"
Lift = Literal["depth", "backproject", "osem"]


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


class Thresholds(BaseModel):
    box: float = 0.12
    lifts: dict[str, LiftTuning] = {
        "depth": LiftTuning(threshold=0.03),
        "backproject": LiftTuning(threshold=0.15),
        "osem": LiftTuning(threshold=0.35, box=0.2, iterations=1, subsets=2),
    }
    outline: float = 0.42


class Training(BaseModel):
    data: str
    """What the model learned from, in words that are shown with every result."""
    simulated_only: bool = False
    scans: int = 0
    tracers: list[str] = []
    noise_limit: float | None = None
    """The noise, as `stages.familiarity.noise_level` measures it, past which a scan is unlike the training data."""
    psma_pattern: bool = True
    """Whether the training scans show PSMA's normal distribution, so that a scan without it can be flagged."""


class ModelCard(BaseModel):
    format: Literal[1, 2] = 2
    """They differ in what the rechecker takes."""
    name: str
    architecture: str = "compact"
    options: dict[str, Any] = {}
    recheck: bool = False
    preprocessing: Preprocessing = Preprocessing()
    thresholds: Thresholds = Thresholds()
    training: Training
    validation: dict[str, Any] = {}


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelCard

    @classmethod
    def open(cls, folder: "str | Path | Model | None" = None) -> "Model":
        """Open a model folder, or one that nnU-Net trained. None and "bundled" mean the one inside the package."""
        if isinstance(folder, Model):
            return folder
        path = BUNDLED if folder is None or str(folder) == "bundled" else Path(folder)
        if not (path / "model.json").exists() and (path / "plans.json").exists() and checkpoints(path):
            training = Training(data="its owner's data, outside mamip", psma_pattern=False)
            thresholds = Thresholds(lifts={"volume": LiftTuning(threshold=0.5)})
            return cls(
                path,
                ModelCard(name=path.resolve().name, architecture="nnunet", thresholds=thresholds, training=training),
            )
        try:
            return cls(path, ModelCard.model_validate_json((path / "model.json").read_bytes()))
        except OSError:
            raise Refusal(f"{path} has no model.json. Give a folder that `mamip train` finished.") from None
        except ValidationError as error:
            raise Refusal(f"{path / 'model.json'} is damaged or from a later mamip: {first_problem(error)}") from None

    @cached_property
    def digest(self) -> str:
        """Changes whenever the weights or model.json do."""
        total = hashlib.sha256(self.card.model_dump_json().encode())
        for path in (
            sorted(self.folder.glob("*.onnx")) or sorted(self.folder.glob("*.safetensors")) or checkpoints(self.folder)
        ):
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()[:16]
