"""A comparison as the referrer is told it, and as a page in which a reader can link lesions."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mamip.domain import response
from mamip.domain.comparison import ALONE, CHANGES, Comparison, Figures, Match
from mamip.domain.reading import Reading
from mamip.imaging.warp import Warp
from mamip.report.page_pixels import Facts, Packed, mip_pixels, packed, suv_bytes
from mamip.report.pages import render_page
from mamip.report.referral import SITE_WORDS, Referral

MATCH_COLUMNS = ("Earlier", "Now", "Place", "Change", "mL", "SUVmax", "TLA")
_SLICE_MM = 3.0


def with_follow_up(comparison: Comparison, title: str) -> Referral:
    """The later scan's report, with the response."""
    category, counted = comparison.recip, [match.change for match in comparison.matches]
    lines = [
        ("Compared with", f"the scan of {comparison.earlier.study.date or 'an unstated date'}, where both cover"),
        (
            "RECIP 1.0",
            f"{category}, {response.RECIP_WORDS[category]}" if category else "none: neither scan has disease",
        ),
        ("PPP", response.PPP_WORDS[comparison.ppp]),
        (
            "Lesions",
            ", ".join(f"{counted.count(own)} {words}" for own, words in CHANGES.items() if own in counted) or "none",
        ),
        ("Change", _described(*comparison.whole)),
        *((SITE_WORDS.get(site, "No site"), _described(*own)) for site, own in comparison.by_site.items()),
        *(("Caution", caution) for caution in comparison.cautions),
    ]
    return replace(Referral.of(comparison.later, title), follow_up=tuple(lines))


def match_row(match: Match, comparison: Comparison) -> tuple[str, ...]:
    """With `MATCH_COLUMNS`."""
    lesion = comparison.later[match.later[0]] if match.later else comparison.earlier[match.earlier[0]]
    ids = (", ".join(map(str, own)) for own in (match.earlier, match.later))
    figures = (_from_to(match.before, match.after, name) for name in ("volume_ml", "suv_max", "tla"))
    return (*ids, lesion.place.describe(), CHANGES[match.change], *figures)


def _from_to(before: Figures, after: Figures, name: str) -> str:
    old, new = getattr(before, name), getattr(after, name)
    return " to ".join("none" if own is None else f"{own:.1f}" for own in (old, new))


def _described(before: Figures, after: Figures) -> str:
    share = f" ({after.volume_ml / before.volume_ml - 1:+.0%})" if before.volume_ml else ""
    volume, suv, tla = (_from_to(before, after, name) for name in ("volume_ml", "suv_max", "tla"))
    return f"{volume} mL{share}, SUVmax {suv}, TLA {tla}"


def comparison_page(comparisons: Sequence[Comparison], keys: Sequence[str], patient: str) -> str:
    """`keys` tie the reader's links to each pair of readings."""
    readings = [comparisons[0].earlier, *(own.later for own in comparisons)]
    scans, pixels = [], Packed()
    for number, reading in enumerate(readings):
        facts, own = _scan(reading)
        scans.append(facts)
        pixels |= {f"{name}{number}": text for name, text in own.items()}
    data = {
        "scans": scans,
        "pairs": [_pair(comparison, key) for comparison, key in zip(comparisons, keys)],
        "changes": CHANGES,
        "alone": ALONE,
        "sites": SITE_WORDS,
        "limits": response.LIMITS,
        "distant": response.DISTANT,
        "recipWords": response.RECIP_WORDS,
        "pppWords": response.PPP_WORDS,
    }
    return render_page("comparison.html", data=data, pixels=pixels, patient=patient, reading=readings[-1])


def _scan(reading: Reading) -> tuple[Facts, Packed]:
    grid, pet = reading.study.grid, reading.study.pet.without_air.thinned(_SLICE_MM)
    scale, levels = suv_bytes(pet.values, float(pet.values.max()))
    views, mips = mip_pixels(reading.views, pet.grid)
    facts = {
        "date": reading.study.date,
        "shape": pet.grid.shape,
        "spacing": pet.grid.spacing_mm.tolist(),
        "affine": pet.grid.affine.tolist(),
        "inverse": np.linalg.inv(pet.grid.affine).tolist(),
        "whole": grid.shape,
        "fromWhole": (np.linalg.inv(pet.grid.affine) @ grid.affine).tolist(),
        "scale": scale,
        "views": views,
        "volume_ml": reading.totals.volume_ml,
        "lesions": {
            x.id: {
                "peak": x.peak_mm,
                "suv_max": x.suv_max,
                "site": x.site,
                "place": x.place.describe(),
                "runs": x.region.runs(),
            }
            for x in reading.lesions
        },
    }
    return facts, mips | {"suv": packed(levels)}


def _pair(comparison: Comparison, key: str) -> dict[str, Any]:
    return {
        "key": key,
        "links": sorted(comparison.found_links),
        "sightings": [{number: own._asdict() for number, own in side.items()} for side in comparison.sightings],
        "warps": list(map(_warp, comparison.warps)),
        "cautions": comparison.cautions,
        "relinking": asdict(comparison.relinking),
    }


def _warp(warp: Warp) -> Facts:
    axes = [np.rint(axis).astype(int).ravel().tolist() for axis in warp.shift_mm]
    grid = warp.grid
    return {"origin": grid.affine[:3, 3].tolist(), "step": grid.spacing_mm.tolist(), "shape": grid.shape, "axes": axes}
