"""Chooses which of a study's PET series are read, by their overlap, time and tracer, and says why.

A study's series are narrowed in steps: to the usable ones of the wanted tracer, to one reconstruction of each
acquisition, to scans whose adjoining parts are joined, and to the scans that no other one covers.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from mamip.domain.tracers import is_wanted
from mamip.io.dicom import fitness
from mamip.io.dicom.ct_choice import explain_cts
from mamip.io.dicom.extent import Extent
from mamip.io.dicom.frames import tolerant
from mamip.io.dicom.nuclides import injection_of, likely_tracer, why_not_pet
from mamip.io.dicom.series import Kind, Series
from mamip.io.dicom.stack import read_frames, stack
from mamip.io.dicom.suv import UNITS
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_KINDS: dict[str, Kind] = {"PT": "pet", "CT": "ct", "SEG": "mask", "RTSTRUCT": "mask"}
_WORSE_TIMED = 1.2
"""This is the ratio of two scans' `mistiming` from which their time counts for more than their length."""
_TRUNK_MM, _MOST_OF_A_SCAN = 600, 0.7
"""A scan that shows this much of another, in mm or as a share, is no look at a single region."""
_MOST_SINGLE_SLICES = 4
_LONGEST_PAUSE_MINUTES = 45
"""The last bed position of one part of an acquisition and the first of the next are at most this far apart."""
_ON_GRID = 0.1
"""The slices of a part may lie so many voxels from where those of another part would continue."""
_TRUNK_OVER_OTHERS = 2.0
"""The trunk holds several times the activity of the legs, the head or the pelvis alone."""
_OTHER_TRACER = (
    "its header names another tracer than `tracer=` does. If the header is wrong, give this study alone, "
    "and name a PSMA ligand in full"
)
_SLICES_APART = (
    "each of its slices has a SeriesInstanceUID of its own, as a faulty anonymiser leaves them, so nothing says which "
    "belong together. Export or anonymise it again, with one UID for each series"
)
_SUV_FIGURES = {"PatientWeight": "weight", "RadionuclideTotalDose": "dose"}


def choose(
    study: list[Series],
    wanted: str | None = None,
    tracer: str | None = None,
    *,
    rivals: Collection[Series] | None = None,
) -> list[Series]:
    """Give the series that each lead a scan to read, and give every series of the study its verdict.

    `wanted` and `tracer` are the user's choice. `rivals` is for the node, where nobody can be asked: there every
    acquisition is read, and only among these series does one reconstruction take another's place.
    """
    candidates = [series for series in study if _is_candidate(series, wanted, tracer)]
    candidates = _without_loose_slices(candidates)
    candidates = _narrowed(candidates, _is_usable, "its header does not show a corrected PET in usable units")
    if not wanted and not tracer and rivals is None and any(_family(series) == "psma" for series in candidates):
        reason = "its tracer is not PSMA; `tracer=all` reads it too"
        candidates = _narrowed(candidates, lambda series: is_wanted(_family(series), "psma"), reason)
    scans = _joined(_one_of_each_acquisition(candidates, rivals))
    if rivals is None:
        scans = _without_repeats(scans)
    for scan in scans:
        scan.used = True
        for other in scans:
            if other is not scan and _may_share_a_tracer(scan, other):
                scan.notices.append(Notice.of("series_read_apart", others=other.title, why=_why_apart(scan, other)))
        if not wanted and any(map(fitness.is_described_as_uncorrected, (scan, *scan.parts))):
            scan.question = scan.question or (
                "it is described as having no attenuation correction, though its header lists one. Export the "
                f"corrected PET. If this series is that one, choose it with `series={scan.selector}`"
            )
        scan.verdict = "the study's attenuation-corrected PET" if len(scans) == 1 else "one of the study's PET scans"
        for part in scan.parts:
            part.used, part.verdict = True, f"it continues {scan.title}, and is joined to it"
    explain_cts(scans, study)
    return scans


def trunk_of(scans: list[Series]) -> Series | None:
    """Of a study's scans that are read apart, give the one that holds most of the activity, if one clearly does."""
    if len({(scan.first.text("Units"), _family(scan)) for scan in scans}) > 1:
        return None
    activity = {scan: sum(map(_activity, (scan, *scan.parts))) for scan in scans}
    most, second, *_ = sorted(scans, key=activity.__getitem__, reverse=True)
    return most if activity[most] > _TRUNK_OVER_OTHERS * activity[second] else None


def _activity(series: Series) -> float:
    with tolerant(series.title):
        slices = stack(read_frames(series.files, pixels=True))
        planes = zip(slices.pixels(), slices.frames)
        total = sum(float(stored.sum(dtype=float)) * (frame.number("RescaleSlope") or 1) for stored, frame in planes)
        return total * slices.grid.voxel_ml


def _is_candidate(series: Series, wanted: str | None, tracer: str | None) -> bool:
    series.used = series.unwanted = False
    series.question, series.parts, series.notices = "", (), []
    try:
        with tolerant(series.files[0]):
            series.kind, series.verdict = _KINDS.get(series.modality, "other"), series.objection()
            if series.kind == "pet" and wanted and not series.matches(wanted):
                series.unwanted, series.verdict = True, series.verdict or "`series=` names another series"
            if series.kind == "pet" and not is_wanted(_family(series), tracer):
                series.unwanted = True
                series.verdict = series.verdict or _OTHER_TRACER
            if not series.verdict:
                _ = series.extent, _is_usable(series), _preference(series)  # a damaged header shows now
    except Refusal as error:
        series.kind, series.verdict = "unreadable", str(error).rstrip(".")
    return not series.verdict


def _without_loose_slices(candidates: list[Series]) -> list[Series]:
    """Refuse the slices of a volume that has lost its UID, which would each pass for a series."""
    loose = [series for series in candidates if len(series.slice_positions) == 1]
    if len({series.extent.low_mm for series in loose}) <= _MOST_SINGLE_SLICES:
        return candidates
    for series in loose:
        series.kind, series.verdict = "unreadable", _SLICES_APART
    return [series for series in candidates if not series.verdict]


def _family(series: Series) -> str:
    with tolerant(series.files[0]):
        return likely_tracer(series.first)


def _may_share_a_tracer(first: Series, second: Series) -> bool:
    return len({_family(first), _family(second)} - {""}) < 2


def _is_usable(series: Series) -> bool:
    has_units = series.first.enhanced or series.first.text("Units") in UNITS
    return has_units and series.states_correction() and not why_not_pet(series.first)


def _narrowed(candidates: list[Series], is_better: Callable[[Series], bool], verdict: str) -> list[Series]:
    """Keep the better series, or all of them if none is."""
    better = [series for series in candidates if is_better(series)]
    for series in candidates:
        if better and series not in better:
            series.verdict = verdict
    return better or candidates


class _Preference(NamedTuple):
    """Reconstructions are sorted by these fields, and the lower comes first."""

    lacks_slices: bool
    is_uncorrected: bool
    is_timed: bool
    lacks_scatter_correction: bool
    has_few_counts: bool
    is_not_harmonised: bool
    is_derived: bool
    number: float
    uid: str


_MERITS = {
    "lacks_slices": "is whole",
    "is_uncorrected": "is not described as uncorrected",
    "is_timed": "is static",
    "lacks_scatter_correction": "is corrected for scatter",
    "has_few_counts": "has more counts",
    "is_not_harmonised": "is harmonised by EARL",
    "is_derived": "is the scanner's original",
    "number": "was made first",
}
"""These words describe the series that comes first by each field."""
_SPOILING = ("is_uncorrected", "lacks_scatter_correction", "has_few_counts")
"""These fields spoil SUVs, and a longer field of view does not make up for that."""


def _preference(series: Series, study: Collection[Series] = ()) -> _Preference:
    """Rank a series. Its counts are weighed against those of the study's other reconstructions of that region."""
    peers = [other for other in study if _is_same_acquisition(series, other) and _shows_most(other, series)]
    return _Preference(
        series.lacks_slices,
        fitness.is_described_as_uncorrected(series),
        bool(series.timing),
        fitness.lacks_scatter_correction(series),
        fitness.has_few_counts(series, [peer for peer in peers if peer is not series]),
        not fitness.is_harmonised(series),
        "ORIGINAL" not in series.first.text("ImageType"),
        series.first.number("SeriesNumber") or 0,
        series.uid,
    )


def _is_same_acquisition(first: Series, second: Series) -> bool:
    return first.extent.is_simultaneous(second.extent) and _may_share_a_tracer(first, second)


def _shows_most(scan: Series, other: Series) -> bool:
    """Tell whether a scan shows most of what another does, or a trunk's length of it."""
    shown, whole = scan.whole_extent, other.whole_extent
    is_aligned = bool(shown.frame_uid) and shown.frame_uid == whole.frame_uid
    enough_mm = min(_TRUNK_MM, _MOST_OF_A_SCAN * whole.length_mm)
    return shown.covers(whole) or (is_aligned and shown.shared_mm(whole) >= enough_mm)


def _stand_ins(ordered: list[Series], covers: Callable[[Series, Series], bool]) -> dict[Series, list[Series]]:
    """Give the series that no kept one covers, each with those that it stands in for. The order settles ties."""
    kept: dict[Series, list[Series]] = {}
    for series in sorted(ordered, key=lambda one: -sum(covers(one, other) for other in ordered if other is not one)):
        if stand_in := next((other for other in kept if covers(other, series)), None):
            kept[stand_in].append(series)
        else:
            kept[series] = []
    return kept


def _one_of_each_acquisition(candidates: list[Series], rivals: Collection[Series] | None) -> list[Series]:
    ranks = {series: _preference(series, candidates) for series in candidates}

    def is_sounder(one: Series, other: Series) -> bool:
        spoilt, others = ([getattr(ranks[series], name) for name in _SPOILING] for series in (one, other))
        return spoilt < others and ranks[one] < ranks[other] and _shows_most(one, other)

    def replaces(one: Series, other: Series) -> bool:
        if rivals is not None and (one not in rivals or other not in rivals or _disputed(one, other)):
            return False
        if not _is_same_acquisition(one, other) or is_sounder(other, one):
            return False
        return one.extent.covers(other.extent) or (is_sounder(one, other) and other.extent.covers(one.extent))

    def why_preferred(one: Series, other: Series) -> str:
        if not other.extent.covers(one.extent):
            return "which shows more of the body"
        merits = (said for name, said in _MERITS.items() if getattr(ranks[one], name) < getattr(ranks[other], name))
        return f"which {next(merits, 'is as good by its header')}"

    chosen = []
    for series, others in _stand_ins(sorted(candidates, key=ranks.__getitem__), replaces).items():
        for other in others:
            other.verdict = f"it is another reconstruction of {series.title}, {why_preferred(series, other)}"
        disputes = [(other, what) for other in others if (what := _disputed(series, other))]
        if disputes:
            other, what = disputes[0]
            series.question = (
                f"{series.title} and {other.title} are one acquisition with two {what}s, so their SUVs differ. "
                "Choose one with `series=`"
            )
        elif others:
            why = why_preferred(series, others[0])
            series.notices.append(
                Notice.of("reconstruction_chosen", series=series.title, why=why, others=_listed(others))
            )
            series.notices += _left_unseen(series, others)
        chosen.append(series)
    return chosen


def _left_unseen(scan: Series, unread: list[Series]) -> list[Notice]:
    """Say what a scan lacks of the series that it is read in place of."""
    shown = scan.whole_extent
    longer = {other.title: other.whole_extent for other in unread if not shown.covers(other.whole_extent)}
    return [
        Notice.of("longer_series_not_read", other=title, length_mm=round(extent.length_mm - shown.shared_mm(extent)))
        for title, extent in longer.items()
    ]


def _disputed(first: Series, second: Series) -> str:
    """Name a figure of the SUV on which two headers disagree, as when one series was made again to correct it."""
    for keyword, name in _SUV_FIGURES.items():
        with suppress(Refusal):
            one, other = (injection_of(series.first).number(keyword) for series in (first, second))
            if one and other and min(abs(one / other / unit - 1) for unit in (1e-6, 1e-3, 1, 1e3, 1e6)) > 0.01:
                return name
    one_time, other_time = fitness.injected(first), fitness.injected(second)
    return "injection time" if one_time and other_time and abs(one_time - other_time).total_seconds() > 60 else ""


def _joined(acquisitions: list[Series]) -> list[Series]:
    """Join the series that continue each other. The one that was acquired first leads."""
    chains: list[list[Series]] = []
    for series in sorted(acquisitions, key=lambda series: (series.extent.low_mm, _preference(series))):
        if chain := next((chain for chain in chains if not _obstacle(chain[-1], series)), None):
            chain.append(series)
        else:
            chains.append([series])
    scans = []
    for chain in chains:
        lead, *parts = sorted(chain, key=lambda one: (one.extent.minutes_after(chain[0].extent), _preference(one)))
        lead.parts = tuple(parts)
        for part in parts:
            lead.notices += part.notices
            lead.question = lead.question or part.question
        if parts:
            lead.notices.append(Notice.of("series_joined", series=_listed([lead, *parts])))
        scans.append(lead)
    return sorted(scans, key=_preference)


def _obstacle(lower: Series, upper: Series) -> str:
    """Say why a series does not go on where another ends. It is empty where they can be joined."""
    below, above = lower.extent, upper.extent
    if not _may_share_a_tracer(lower, upper):
        return "their tracers differ"
    if not below.frame_uid or below.frame_uid != above.frame_uid:
        return "they share no frame of reference"
    if below.shared_mm(above) > min(below.length_mm, above.length_mm) / 2:
        return "they show much the same region"
    if (pause := _pause_minutes(below, above)) > _LONGEST_PAUSE_MINUTES:
        return f"{pause:.0f} minutes passed between them"
    with suppress(Refusal), tolerant("its header"):
        first, second = (stack(read_frames(series.files, pixels=False)).grid for series in (lower, upper))
        corners = first.to_index(second.corners_mm())
        shift = round(corners[0, 2])
        if not -second.shape[2] <= shift <= first.shape[2]:
            return f"{above.low_mm - below.high_mm:.0f} mm are missing between them"
        is_on_grid = np.abs(corners - second.to_index(second.corners_mm()) - (0, 0, shift)).max() < _ON_GRID
        return "" if first.shape[:2] == second.shape[:2] and is_on_grid else "their voxels lie on different grids"
    return "the slices of one of them do not form a volume"


def _why_apart(first: Series, second: Series) -> str:
    def height(series: Series) -> float:
        return series.extent.low_mm

    lower, upper = sorted((first, second), key=lambda scan: scan.whole_extent.low_mm)
    facing = max((lower, *lower.parts), key=height), min((upper, *upper.parts), key=height)
    return _obstacle(*sorted(facing, key=height)) or "they show much the same region"


def _pause_minutes(first: Extent, second: Extent) -> float:
    if not (first.began and first.ended and second.began and second.ended):
        return 0.0
    return (max(first.began, second.began) - min(first.ended, second.ended)).total_seconds() / 60


def _without_repeats(scans: list[Series]) -> list[Series]:
    """Leave out an early or a late look at what another scan shows, even if it shows a little more."""
    mistiming = {scan: fitness.mistiming(scan) for scan in scans}

    def order(scan: Series) -> tuple[Any, ...]:
        return scan.lacks_slices, mistiming[scan], scan.extent.began or datetime.max

    def is_timelier(scan: Series, other: Series) -> bool:
        is_better = mistiming[other] > _WORSE_TIMED * mistiming[scan] and order(scan) < order(other)
        return is_better and _shows_most(scan, other)

    def repeats(scan: Series, other: Series) -> bool:
        if not _may_share_a_tracer(scan, other) or is_timelier(other, scan):
            return False
        return scan.whole_extent.covers(other.whole_extent) or is_timelier(scan, other)

    kept = _stand_ins(sorted(scans, key=order), repeats)
    for scan, others in kept.items():
        for other in others:
            minutes = other.extent.minutes_after(scan.extent)
            when = f"{abs(minutes):.0f} minutes {'earlier' if minutes < 0 else 'later'}"
            scan.notices.append(Notice.of("repeat_not_read", other=other.title, when=when))
            for part in (other, *other.parts):
                part.verdict = f"it shows again, {when}, what {scan.title} shows; `series={other.selector}` reads it"
        scan.notices += _left_unseen(scan, others)
    return sorted(kept, key=_preference)


def _listed(series: list[Series]) -> str:
    return " and ".join(one.title for one in series)
