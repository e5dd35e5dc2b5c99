"""Settles, as the server starts, where scans go and how they are read."""

from pathlib import Path

from mamip.apps.intake.arrival import INCOMING
from mamip.apps.intake.reading import ReadingSettings
from mamip.apps.node.settings import NodeSettings
from mamip.domain.recipe import Recipe
from mamip.models.registry import open_model
from mamip.plumbing.errors import Refusal
from mamip.store.folder import ScanFolder
from mamip.store.output import SUMMARY, OutputFolder

_LEFT_BY_WINDOWS = ("desktop.ini", "thumbs.db")


def reading_settings(out: Path, settings_file: Path | None, model: str | Path | None) -> ReadingSettings:
    """In a department, scans that come in through the page are read as the node reads them."""
    settings = ReadingSettings(out, model)
    if settings_file:
        node = NodeSettings.load(settings_file, output=out)
        recipe = Recipe(min_score=node.min_score, effort=node.effort)
        settings = ReadingSettings(out, model or node.model, recipe, node.patients)
    if settings.model:
        open_model(settings.model)  # a wrong one is refused now, and not with each scan
    return settings


def prepare_output_folder(output: OutputFolder) -> None:
    """Make the folder if it is new. Refuse one that holds other things, since it was most likely given by mistake."""
    out = output.path
    if out.is_file() or not out.parent.is_dir():
        raise Refusal(f"{out} is not a folder. Give a folder of results, or the name of a new one.")
    output.create()
    if (out / SUMMARY).exists() or (out / INCOMING).exists() or output.failures():
        return
    inside = [path for path in out.iterdir() if path.name[0] != "." and path.name.lower() not in _LEFT_BY_WINDOWS]
    if inside and not any(ScanFolder(path).version or ScanFolder(path).is_interrupted() for path in inside):
        raise Refusal(
            f"{out} holds no results, but other files. Give a folder of results, or a new or empty one. "
            "Scans can then be dropped into its page."
        )
