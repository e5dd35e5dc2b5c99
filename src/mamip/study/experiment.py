"""An experiment says what a benchmark is to do. Each method's processes read it from the output folder."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from mamip.datasets.split import Split
from mamip.domain.recipe import Recipe
from mamip.evaluate.matching import Matching
from mamip.models.architecture import Architecture, Size
from mamip.models.published import PUBLISHED
from mamip.models.registry import architecture, architectures, open_model
from mamip.plumbing.errors import Misuse
from mamip.plumbing.files import real
from mamip.train.options import TrainingOptions

BUNDLED_METHOD = "bundled"


def is_folder(method: str) -> bool:
    """Tell whether a method is a model folder, which stands among the methods as its absolute path."""
    return Path(method).is_absolute()


def method_architecture(method: str) -> Architecture:
    is_ready = method == BUNDLED_METHOD or is_folder(method)
    return architecture(open_model(method).card.architecture if is_ready else method)


def expand_methods(text: str) -> list[str]:
    """Expand a comma-separated list of names, groups, published models and model folders into single methods."""
    names = []
    for word in filter(None, (part.strip() for part in text.split(","))):
        if group := [entry.name for entry in architectures() if word.lower() in entry.groups]:
            names += group
        elif word.lower() == BUNDLED_METHOD:
            names.append(BUNDLED_METHOD)
        elif word.lower() in PUBLISHED:
            names.append(str(real(open_model(word).folder)))
        elif Path(word).is_dir() and word.lower() not in (entry.name for entry in architectures()):
            names.append(str(real(word)))
        elif (kind := architecture(word)).role == "finder":
            names.append(kind.name)
        else:
            raise Misuse(f"{kind.name} is an outliner, not a method. Give it with `outline={kind.name}`.")
    return list(dict.fromkeys(names))


class Experiment(BaseModel):
    """An experiment holds every setting that affects a result. Methods can be added later, but these cannot change."""

    format: Literal[1] = 1
    cohort: str
    tracer: str | None = None
    structures: str | None = None
    size: Size = "paper"
    recipe: Literal["fast", "paper"] | None = None
    reading: Recipe = Recipe()
    matching: Matching = Matching()
    epochs: int | None = None
    steps: int | None = None
    pretrained: bool = True
    ct: bool = False
    seed: int = 0
    split: Split | None = None
    cases: dict[str, str] = {}
    """This maps the name of each usable case to its fingerprint."""

    @classmethod
    def load(cls, out: Path) -> Self:
        return cls.model_validate_json((out / "study.json").read_bytes())

    def training_options(self, method: str) -> TrainingOptions:
        recipe = self.recipe if architecture(method).takes_backbone else None
        settings = self.model_dump(include={"size", "pretrained", "epochs", "steps", "seed", "ct"})
        return TrainingOptions(method, recipe=recipe, **settings)

    def recipe_for(self, kind: Architecture) -> Recipe:
        """Keep the settings that apply: a 3D network needs no lift, and a segmentation network no outliner."""
        if kind.uses_views:
            return self.reading
        outlining = {} if kind.draws_outlines else self.reading.model_dump(include={"outline", "medsam"})
        return Recipe(effort=self.reading.effort, **outlining)


class Entry(BaseModel):
    """An entry is one row of the results: a method to train, a trained model, outside predictions or an ablation."""

    name: str
    kind: Literal["trained", "bundled", "model", "external", "ablation"]
    source: str = ""
    """The source is the folder of a model or of outside predictions, or the method that an ablation varies."""
    digest: str = ""
    """The digest of a model's folder makes sure that its row is scored again when the model has changed."""
    changes: dict[str, str | int] = {}

    def folder(self, out: Path) -> Path:
        return method_folder(out, self.name)


def method_folder(out: Path, name: str) -> Path:
    return out / "methods" / name.replace(":", "-")
