"""Comparing the scans of one patient."""

from pathlib import Path

from mamip.apps.api.images import ImageLike, read_scan
from mamip.apps.api.readings import detect_all
from mamip.clinical.follow_up import compare_in_turn
from mamip.detection.pipeline import Pipeline
from mamip.domain.comparison import Comparison
from mamip.domain.reading import Reading
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.io.discovery import find_one
from mamip.models.card import Model
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import as_text, real
from mamip.plumbing.threads import thread_map
from mamip.store.comparison import Links, check_folder, with_links, write_comparison
from mamip.store.folder import ScanFolder
from mamip.store.output import OutputFolder


def compare(
    earlier: "Reading | Study | ImageLike",
    later: "Reading | Study | ImageLike",
    *more: "Reading | Study | ImageLike",
    out: str | Path | None = None,
    model: str | Path | Model | None = None,
    volume_rule: str | None = None,
    links: str | Path | None = None,
) -> Comparison:
    """Match the lesions of one patient's scans, each with the next, and return the comparison of the last two.

    Args:
        earlier: A reading, a scan's folder in the output of `detect`, or what `detect` takes.
        later: The same.
        more: Still later ones.
        out: The folder for comparison.json, the page and the referrer's report. Without it, nothing is written.
        model: As for `detect`, for the scans that have not been read yet.
        volume_rule: As for `detect`. By default, the scans' own if they share one.
        links: The JSON file that a comparison's page saved.
    """
    rule, given = (
        Recipe(volume_rule=volume_rule).volume_rule,
        Links.parse(Path(links).read_bytes(), links) if links else None,
    )
    if out:
        check_folder(Path(out))
    scans = [_located(scan, Path(out) if out else None, model) for scan in (earlier, later, *more)]
    comparisons = compare_in_turn(thread_map(_reading, scans), rule)
    if not out:
        return with_links(comparisons, given or Links())[-1]
    folders = [as_text(scan.path) if isinstance(scan, ScanFolder) else "" for scan in scans]
    return write_comparison(comparisons, Path(out), folders, given, rule)[-1]


def _located(
    scan: "Reading | Study | ImageLike", out: Path | None, model: str | Path | Model | None
) -> Reading | ScanFolder:
    """An input is read into the comparison's own folder, where its findings can be checked."""
    if isinstance(scan, Reading):
        return scan
    if not isinstance(scan, str | Path):
        return Pipeline(model)(read_scan(scan))
    if ScanFolder(real(scan)).last_findings():
        return ScanFolder(real(scan))
    if results := OutputFolder(Path(scan)).results():
        if len(results) > 1:
            raise Refusal(f"{scan} holds the results of {len(results)} scans. Give one scan's folder.")
        return ScanFolder(real(results[0].scan_folder))
    if not out:
        return Pipeline(model)(read_scan(scan))
    find_one(scan)
    (outcome,) = detect_all(scan, out / "scans", model=model)
    if not outcome.ok:
        raise Refusal(f"{outcome.label}: {outcome.message}")
    return ScanFolder(real(out / "scans" / outcome.name))


def _reading(scan: Reading | ScanFolder) -> Reading:
    return scan if isinstance(scan, Reading) else scan.reading()
