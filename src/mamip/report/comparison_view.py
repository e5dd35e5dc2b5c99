"""Comparisons as their page is told them. report/page/protocol.d.ts describes the same for the page's scripts."""

from collections.abc import Sequence
from dataclasses import asdict

from mamip.domain.comparison import CHANGES, Comparison, Figures, Match
from mamip.domain.course import along_course
from mamip.domain.reading import Reading
from mamip.plumbing.files import digest
from mamip.report.follow_up import farther_lines, lesion_of, match_figures
from mamip.report.referral import SITE_WORDS
from mamip.report.scan_view import View, picture_stamp

_SEEN = {"new": "nothing", "gone": "nothing", "was_there": "uptake", "still_there": "uptake", "outside": "outside"}


def comparison_view(comparisons: Sequence[Comparison]) -> View:
    scans = list(map(_scan, readings_of(comparisons)))
    stamp = digest([scan["stamp"] for scan in scans])
    return {"stamp": stamp, "scans": scans, "pairs": list(map(_pair, along_course(comparisons)))}


def readings_of(comparisons: Sequence[Comparison]) -> list[Reading]:
    """Give each scan once, in their order, as the response measures it."""
    return [comparisons[0].earlier, *(comparison.later for comparison in comparisons)]


def _scan(reading: Reading) -> View:
    outlines = {str(lesion.id): lesion.region.runs() for lesion in reading.lesions}
    return {"stamp": picture_stamp(reading), "outlines": outlines}


def _pair(comparison: Comparison) -> View:
    sites = {SITE_WORDS.get(site, "Site not named"): figures for site, figures in comparison.by_site.items()}
    matches = sorted(comparison.matches, key=lambda match: list(CHANGES).index(match.change))
    return {
        "key": comparison.key,
        "recip": comparison.recip_words,
        "ppp": comparison.ppp_words,
        "volume_rule": comparison.later.volume_rule,
        "farther": farther_lines(comparison),
        "volumes_ml": [figures.volume_ml for figures in comparison.whole],
        "cautions": comparison.cautions,
        "sites": [
            {"name": name, "cells": _cells(*x)} for name, x in ({"Whole body": comparison.whole} | sites).items()
        ],
        "matches": [_match(match, comparison) for match in matches],
        "relinking": asdict(comparison.relinking),
        "links": sorted(comparison.links),
    }


def _match(match: Match, comparison: Comparison) -> View:
    cells = _cells(match.before, match.after)
    if match.change == "outside" or match.is_benign or match.is_faint:
        volume, suv, tla = match_figures(match)
        cells = [volume, "", suv, tla]
    return {
        "ids": [match.earlier, match.later],
        "change": match.change,
        "change_words": CHANGES[match.change],
        "place": lesion_of(match, comparison).place.describe(),
        "seen": _SEEN.get(match.change),
        "cells": cells,
    }


def _cells(before: Figures, after: Figures) -> list[str]:
    def from_to(name: str) -> str:
        values = getattr(before, name), getattr(after, name)
        return " → ".join("–" if value is None else f"{value:.1f}" for value in values)

    share = f"{after.volume_ml / before.volume_ml - 1:+z.0%}" if before.volume_ml else ""
    return [from_to("volume_ml"), share, from_to("suv_max"), from_to("tla")]
