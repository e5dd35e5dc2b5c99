"""Brings what earlier releases stored up to today's form, as it is read. No other module knows of their formats.

Findings of format 1 are from 0.1.0. They have no count of reviews, no places, no organs and no copy of the scan.
Findings of format 2 have notices as sentences alone, and only the outline of the rule that was chosen last.
Beside them, `mamip open` kept unsaved edits as drafts, each a whole decisions file.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from mamip.domain.lesion import Lesion
from mamip.domain.measurements import Point
from mamip.domain.outline import Basis, Outline, Threshold
from mamip.domain.reading import Reading
from mamip.imaging.grid import Grid
from mamip.imaging.region import Region
from mamip.notices import Notice
from mamip.store.names import FOLLOW_UP, HISTORY

FINDINGS_FORMAT: Final = 3
_DRAFTS = "drafts"
_GROUPS = ("lesions", "candidates", "rejected", "first_read_only")
_SENTENCES = {
    r"The series is cropped: it has (?P<slices>\d+) of its (?P<expected>\d+) ": "series_cropped",
    r".* since the body seems turned over|Unlike the training data: the body seems turned over": "turned_over",
    r".* since the liver lies on the left|Unlike the training data: the liver lies on the left": "mirrored",
    r"This result supersedes an earlier one": "supersedes",
    r"Under the threshold of the volume rule (?P<rule>\S+),": "under_threshold",
    r"(?P<text>The CT .*)": "ct_note",
}


def upgraded_findings(stored: dict[str, Any]) -> dict[str, Any]:
    """Give the content of a findings.json the keys of today's. Its `format` stays, for `upgraded_reading`."""
    if stored.get("format") not in (1, 2):
        return stored
    notices = (notice_of(text, "note") for text in stored.get("warnings", []))
    upgraded = stored | {"notices": [{"code": notice.code, "fields": dict(notice.fields)} for notice in notices]}
    if stored.get("revision") is None:
        upgraded["revision"] = int(stored.get("reviewed", False))
    for lesion in (lesion for group in _GROUPS for lesion in stored.get(group) or []):
        if "named_by" not in lesion and lesion.get("site"):
            lesion["named_by"] = {"site": "reader"}
    return upgraded


def notice_of(sentence: str, otherwise: str) -> Notice:
    """Give a stored sentence the code that it has today, where anything depends on that."""
    for pattern, code in _SENTENCES.items():
        if match := re.match(pattern, sentence, re.DOTALL):
            return Notice.of(code, **match.groupdict())
    return Notice.of(otherwise, text=sentence)


def scan_notices(stored: list[Notice], sentences: list[str]) -> tuple[Notice, ...]:
    """Give a kept study's notices. Before format 3 they stood in study.json as sentences, and not in the findings."""
    return tuple(stored or (notice_of(sentence, "scan_note") for sentence in sentences))


def regions_from_mask(peaks: dict[int, Point], in_mask: dict[int, Region], grid: Grid) -> dict[int, Region]:
    """Format 1 kept the voxels of added lesions in the mask alone, and of one that was then rejected, nowhere."""
    return {n: in_mask.get(n) or Region.of_voxels(grid, grid.nearest_voxels([peak])) for n, peak in peaks.items()}


def upgraded_reading(reading: Reading, stored_format: int, added_points: Callable[[], Iterable[Point]]) -> Reading:
    """`added_points` gives those of the decisions that were applied last."""
    if stored_format >= FINDINGS_FORMAT:
        return reading
    of_the_scan = set(reading.study.warnings)
    reading = replace(reading, reading_notices=tuple(x for x in reading.reading_notices if str(x) not in of_the_scan))
    if stored_format == 1:  # it numbered the added lesions in the order of their points, and stored those only there
        added = sorted((lesion for lesion in reading.everything if lesion.origin == "reader"), key=lambda x: x.id)
        reading = reading.with_lesions(lesion.changed(added_at=point) for lesion, point in zip(added, added_points()))
    if reading.recipe.rule:
        reading = reading.with_lesions(_with_basis(lesion, reading) for lesion in reading.lesions)
    return reading


def _with_basis(lesion: Lesion, reading: Reading) -> Lesion:
    """It keeps the outline that was stored. Its default one was not stored, so that is grown again from its peak."""
    from mamip.outlining.outline import ThresholdOutliner
    from mamip.outlining.pointing import outline_point

    rule, grid = reading.recipe.rule, reading.study.grid
    assert rule
    if lesion.redrawn:
        return lesion.changed(
            explicit_basis=Basis(lesion.region, Region.empty(grid), {rule.name: Outline(lesion.region)})
        )
    others = Region.union(grid, (other.region for other in reading.lesions if other.id != lesion.id))
    organs, fraction = (
        reading.anatomy.organs if reading.anatomy else None,
        ThresholdOutliner.of(reading.recipe).fraction,
    )
    extent = outline_point(lesion.pet, organs, grid.nearest_voxels(lesion.peak_mm), fraction, others)
    liver = reading.reference_suv.get("liver")
    level = rule.level(lesion.suv_max, lesion.site, liver) if liver or rule.kind != "liver" else None
    basis = Basis(extent, Region.empty(grid))
    return lesion.changed(explicit_basis=basis, threshold=Threshold(level, level) if level else None)


def old_drafts(scan_folder: Path) -> list[Path]:
    """Give the drafts that are still to become edits, the oldest first."""
    if not (scan_folder / _DRAFTS).exists():
        return []
    return sorted((scan_folder / _DRAFTS).glob("[!.]*.json"), key=lambda path: path.stat().st_mtime)


def retire_draft(path: Path) -> Path:
    """Move a draft whose edits are in the journal to the history, and give its place there."""
    retired = path.parents[1] / HISTORY / _DRAFTS / path.name
    retired.parent.mkdir(parents=True, exist_ok=True)
    path.replace(retired)
    if not any(path.parent.iterdir()):
        path.parent.rmdir()
    return retired


def was_released(stored_format: int, revision: int, revision_before: int | None) -> bool:
    """Say whether a whole review that waits in the node's queue as unsent was put there by a person.

    Before format 3 only the queue knew of a release. It also put there whatever the node had read again by itself,
    which left the revision as it was.
    """
    return stored_format < FINDINGS_FORMAT and revision > (revision_before or 0)


def unregistered_comparisons(scan_folder: Path, stored_format: int) -> list[Path]:
    """Before format 3, a scan did not note the comparisons in which it is the earlier one."""
    if stored_format >= FINDINGS_FORMAT:
        return []
    beside = (other / FOLLOW_UP / scan_folder.name for other in scan_folder.parent.iterdir())
    return [path for path in beside if path.is_dir()]
