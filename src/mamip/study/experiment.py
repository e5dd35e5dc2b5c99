"""What a benchmark is asked to do. It is stored in the output folder, where each method's processes read it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from mamip.datasets.split import Split
from mamip.evaluate.matching import Matching
from mamip.models.registry import ARCHITECTURES, Size, architecture
from mamip.plumbing.errors import Misuse
from mamip.store.findings import Recipe

_GROUPS = {
    "detectors": ("detector",),
    "3d": ("segmenter", "detector-3d", "nnunet"),
    "paper": ("detector", "segmenter", "detector-3d", "nnunet"),
}


def expand_methods(text: str) -> list[str]:
    """Names and groups, separated by commas."""
    names = []
    for word in filter(None, (part.strip().lower() for part in text.split(","))):
        if word in _GROUPS:
            names += [entry.name for entry in ARCHITECTURES.values() if entry.kind in _GROUPS[word]]
        elif word == "bundled" or architecture(word).kind != "outliner":
            names.append(word)
        else:
            raise Misuse("medsam is an outline, not a method. Give it with --outline medsam.")
    return list(dict.fromkeys(names))


class Study(BaseModel):
    """Everything that bears on a result. Methods can be added to a study later; these cannot change."""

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
    seed: int = 0
    split: Split | None = None
    cases: dict[str, str] = {}
    """Each usable case's fingerprint, by name."""

    @classmethod
    def load(cls, out: Path) -> Self:
        return cls.model_validate_json((out / "study.json").read_bytes())


class Entry(BaseModel):
    """One row: a method to train, the bundled model, predictions made elsewhere, or an ablation of a method."""

    name: str
    kind: Literal["trained", "bundled", "external", "ablation"]
    source: str = ""
    """An external row's folder, or the name of the method that an ablation varies."""
    changes: dict[str, str | int] = {}

    def folder(self, out: Path) -> Path:
        return out / "methods" / self.name
