"""The registry finds an architecture by name: a built-in one, an installed plug-in, or any by its import path."""

import importlib.util
from dataclasses import replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mamip.models import compact, detectors, medsam, nndetection, nnunet, volumes
from mamip.models.architecture import Architecture
from mamip.models.card import BUNDLED, CARD, Model
from mamip.models.published import PUBLISHED, RECEIPT
from mamip.plumbing.errors import Misuse, Refusal, one_line
from mamip.plumbing.files import real

ENTRY_POINTS = "mamip.architectures"
THRESHOLD = Architecture(
    "threshold", "mamip.outlining.outline:ThresholdOutliner.of", role="outliner", family="outline by a threshold"
)
_FAMILIES = (compact, detectors, medsam, volumes, nnunet, nndetection)
_BUILT_IN = {
    entry.name: entry for entry in (*(kind for family in _FAMILIES for kind in family.ARCHITECTURES), THRESHOLD)
}


def architectures() -> list[Architecture]:
    return [*_BUILT_IN.values(), *(architecture(name) for name in _plug_ins() if name not in _BUILT_IN)]


def architecture(name: str) -> Architecture:
    """Find an architecture by its name, or by an import path such as "package.module:NAME"."""
    if name.lower() in _BUILT_IN:
        return _BUILT_IN[name.lower()]
    name = name if _is_import_path(name) else name.lower()
    if not _is_import_path(name) and name not in _plug_ins():
        raise Misuse(
            f"there is no architecture called {name}. `mamip architectures` lists them. "
            "A model of another needs its plug-in, or a later mamip."
        )
    try:
        found = resolve_name(name) if _is_import_path(name) else _plug_ins()[name].load()
    except Exception as error:
        raise Refusal(f"the architecture {name} cannot be imported: {one_line(error)}. Install its package.") from error
    if not isinstance(found, Architecture):
        raise Refusal(f"{name} is not a mamip.Architecture.")
    return replace(found, name=name)


def open_model(model: str | Path | Model | None = None) -> Model:
    """Open a model folder, another program's folder or zip, or a fetched model or a plug-in by its name.

    The default is the bundled model.
    """
    if isinstance(model, Model):
        return model
    folder = _folder_of(model)
    if not (folder / CARD).exists():
        if not folder.exists() and (_is_import_path(str(model)) or str(model) in _plug_ins()):
            return _with_inputs(Model.made_elsewhere(folder, str(model), str(model), ()))
        for entry in _BUILT_IN.values():
            if entry.adopt and (adopted := entry.call("adopt", folder)):
                return _with_inputs(adopted)
    opened = Model.read(folder)
    _refuse_code_in_folder(opened)
    return _with_inputs(opened)


def _folder_of(model: str | Path | None) -> Path:
    """Give a model's folder. A published model's name leads to the fetched model, or else to a folder of that name."""
    if model is None or str(model) == "bundled":
        return BUNDLED
    if not (published := PUBLISHED.get(str(model).lower())):
        return Path(model)
    if (published.folder / RECEIPT).exists():
        return published.folder
    if Path(model).exists():
        return Path(model)
    raise Refusal(f"{published.name} has not been fetched into {published.folder}. Run: mamip fetch {published.name}")


def _with_inputs(model: Model) -> Model:
    card = model.card
    try:
        usual = architecture(card.architecture).inputs
    except Refusal as error:
        raise Refusal(f"the model {model.folder}: {error}") from error
    earlier = compact.UNDECLARED_RECHECK_INPUTS.get(card.format, {}) if card.recheck else {}
    return model.with_card(inputs={**usual, **earlier, **card.inputs})


def _refuse_code_in_folder(model: Model) -> None:
    """Refuse a card that names code in its folder. A model is data, and may name only an installed package."""
    name = model.card.architecture
    if not _is_import_path(name):
        return
    parts, folder = name.partition(":")[0].split("."), real(model.folder)
    found = None if "__main__" in parts else importlib.util.find_spec(parts[0])
    locations = [*(found.submodule_search_locations or []), *filter(None, [found.origin])] if found else []
    inside = any(real(Path(location, *parts[1:])).is_relative_to(folder) for location in locations)
    if inside or "__main__" in parts:
        raise Refusal(
            f"{model.folder} names {name}, which is a program or lies in that folder. Install it as a package."
        )


def _is_import_path(name: str) -> bool:
    module, colon, attribute = name.partition(":")
    return bool(colon) and all(part.isidentifier() for part in (*module.split("."), *attribute.split(".")))


@cache
def _plug_ins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINTS)}
