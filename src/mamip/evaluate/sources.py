"""This module finds the references to score, and the prediction that belongs to each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mamip.datasets.case import Case
from mamip.datasets.public import public_patient
from mamip.domain.reading import ModelInfo
from mamip.evaluate.scoring import Prediction, Reference
from mamip.io.discovery import read_study
from mamip.io.masks import read_mask
from mamip.io.tree import File, walk
from mamip.io.volume import is_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import as_text


@dataclass(frozen=True)
class Expected:
    """This is a reference that is not loaded yet. Its prediction may go by any of `keys`, the surest first."""

    name: str
    patient: str
    keys: tuple[str, ...]
    load: Callable[[], Reference]
    public_patient: str = ""

    @classmethod
    def of(cls, case: Case) -> "Expected":
        keys = (*case.aliases[:1], case.name, *case.aliases)
        return cls(case.name, case.patient, keys, partial(Reference.of, case), case.public_patient)


@dataclass(frozen=True)
class Predicted:
    """This is a prediction that is not loaded yet. `load` takes its reference and a pattern of structure names."""

    keys: tuple[str, ...]
    load: Callable[[Reference, str | None], Prediction]
    model: ModelInfo | None = None
    corrected: bool = False
    unlike_training_data: bool = False


def bare_name(name: str) -> str:
    """Strip nnU-Net's channel number from a name, and the folder's name that `detect` puts in front."""
    return re.sub(r"^images(T[rs])?_", "", name)[:-5] if re.search(r"_000\d$", name) else name


def predicted_masks(path: Path) -> list[Predicted]:
    return [Predicted((name, bare_name(name)), partial(_load_prediction, file)) for name, file in _masks(path).items()]


def reference_masks(path: Path, images: Path | None, structures: str | None) -> list[Expected]:
    """Find the references in a mask or a folder of masks. `images` is the PET, or a folder of PETs named alike."""
    masks = _masks(path)
    pets = dict.fromkeys(masks, images)
    if images and path.is_dir():
        known = {key: file.path for name, file in _masks(images).items() for key in (bare_name(name), name)}
        if lacking := [name for name in masks if name not in known]:
            raise Refusal(f"{images} has no PET named like the mask {lacking[0]}.")
        pets = {name: known[name] for name in masks}
    return [
        Expected(
            name, name, (name,), partial(_load_reference, name, file, pets[name], structures), public_patient(name)
        )
        for name, file in masks.items()
    ]


def _masks(path: Path) -> dict[str, File]:
    if path.is_file() and path.suffix.lower() != ".zip":
        return {stem(File(path).name): File(path)}
    files = [file for file in walk(path).files if is_volume(file.name)]
    return {stem("_".join(Path(str(file)).relative_to(as_text(path)).parts)): file for file in files}


def _load_prediction(file: File, reference: Reference, structures: str | None) -> Prediction:
    mask = read_mask(file, reference.study or reference.grid, structures=structures)
    return Prediction(mask.numbered(), notes=mask.notes)


def _load_reference(name: str, file: File, image: Path | None, structures: str | None) -> Reference:
    study = read_study(image) if image else None
    mask = read_mask(file, study, structures=structures)
    return Reference(
        name, name, mask.grid, mask.numbered(), study, notes=(*(study.warnings if study else ()), *mask.notes)
    )


def pair_up(references: list[Expected], predictions: list[Predicted]) -> list[Predicted | None]:
    """Find for each reference the one prediction that shares a name with it and with no other reference."""
    by_key = defaultdict(list)
    for prediction in predictions:
        for key in set(prediction.keys):
            by_key[key].append(prediction)
    claims = Counter(key for reference in references for key in set(reference.keys))
    return [
        next((by_key[key][0] for key in reference.keys if claims[key] == 1 and len(by_key[key]) == 1), None)
        for reference in references
    ]
