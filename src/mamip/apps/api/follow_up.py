"""Compares the scans of one patient."""

import io
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mamip.apps.api.images import ImageLike, read_scan
from mamip.apps.api.readings import detect_all
from mamip.clinical.follow_up import compare_in_turn, in_order
from mamip.detection.pipeline import Pipeline
from mamip.domain import comparison as domain
from mamip.domain.course import along_course
from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.reading import Reading
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.io.discovery import find_one
from mamip.models.card import Model
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real
from mamip.plumbing.threads import thread_map
from mamip.report.comparison_picture import side_by_side
from mamip.report.follow_up import match_table
from mamip.store.comparison import check_folder, says_one_patient, write_comparison
from mamip.store.folder import ScanFolder
from mamip.store.links import Links, with_links
from mamip.store.output import OutputFolder

if TYPE_CHECKING:
    import PIL.Image


class Comparison(domain.Comparison):
    """A comparison holds two scans of one patient, with their lesions matched. In a notebook, it shows as a picture."""

    @classmethod
    def _of(cls, comparison: domain.Comparison) -> Self:
        farther = {name: far and cls._of(far) for name, far in comparison.farther.items()}
        values = {field.name: getattr(comparison, field.name) for field in fields(comparison)}
        return replace(cls(**values), farther=farther)

    def table(self) -> list[dict[str, Any]]:
        """Give a flat dict for each match, with its lesions, place and change, and its figures before and after."""
        return match_table(self)

    def picture(self) -> "PIL.Image.Image":
        """Draw the two MIPs from the front with the lesions marked, above the response."""
        return side_by_side(self)

    def _repr_png_(self) -> bytes:
        self.picture().save(png := io.BytesIO(), "PNG")
        return png.getvalue()


def compare(
    earlier: "Reading | Study | ImageLike",
    later: "Reading | Study | ImageLike",
    *more: "Reading | Study | ImageLike",
    out: str | Path | None = None,
    model: str | Path | Model | None = None,
    volume_rule: str | None = None,
    links: str | Path | None = None,
    one_patient: bool = False,
) -> Comparison:
    """Match the lesions of one patient's scans, each with the next, and return the comparison of the last two.

    The scans are sorted by date. One without a date, such as a volume file, stays where it is given.
    The result's `baseline` and `nadir` compare the last scan with those.

    Args:
        earlier: A reading, a scan's folder in the output of `detect`, or what `detect` takes.
        later: The same.
        more: Further scans.
        out: The folder for comparison.json, the page and the referrer's report. Without it, nothing is written.
        model: As for `detect`, for the scans that have not been read yet.
        volume_rule: As for `detect`. By default it is an absolute threshold, usually SUV 4.
        links: The JSON file that a comparison's page saved.
        one_patient: Whether the scans are one patient's though their IDs or dates of birth differ. `out` remembers it.
    """
    rule = (Recipe(volume_rule=volume_rule).volume_rule or DEFAULT_RULE) if volume_rule else None
    given = Links.parse(Path(links).read_bytes(), links) if links else None
    if out:
        check_folder(Path(out))
    scans = [_located(scan, Path(out) if out else None, model) for scan in (earlier, later, *more)]
    readings = thread_map(_reading, scans)
    if not out:
        comparisons = with_links(compare_in_turn(readings, rule, one_patient), given or Links())
        return Comparison._of(along_course(comparisons)[-1])
    folders = [str(scan.path) if isinstance(scan, ScanFolder) else "" for scan in scans]
    folders = [folders[position] for position in in_order(readings)]
    one_patient = one_patient or says_one_patient(Path(out), folders)
    comparisons = compare_in_turn(readings, rule, one_patient)
    return Comparison._of(write_comparison(comparisons, Path(out), folders, given, rule, one_patient)[-1])


def _located(
    scan: "Reading | Study | ImageLike", out: Path | None, model: str | Path | Model | None
) -> Reading | ScanFolder:
    """Give a scan's reading or its folder.

    An input is read into the comparison's folder, where its findings can be checked.
    """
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
    chosen, _ = find_one(scan)
    outcome = next(outcome for outcome in detect_all(scan, out / "scans", model=model) if outcome.label == chosen.label)
    if not outcome.ok:
        raise Refusal(f"{outcome.label}: {outcome.message}")
    return ScanFolder(real(out / "scans" / outcome.name))


def _reading(scan: Reading | ScanFolder) -> Reading:
    return scan if isinstance(scan, Reading) else scan.reading()
