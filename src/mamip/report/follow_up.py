"""A comparison as the referrer is told it."""

from collections import Counter
from dataclasses import replace
from typing import Any

from mamip.domain.comparison import CHANGES, Comparison, Figures, Match, measurable
from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.report.referral import SITE_WORDS, Referral

MATCH_COLUMNS = ("Earlier", "Now", "Place", "Change", "mL", "SUVmax", "TLA")
_COURSES = {
    "CR": "the disease is no longer seen",
    "PR": "the disease has responded in part",
    "SD": "the disease is stable",
    "PD": "the disease has progressed",
}


def with_follow_up(comparison: Comparison, title: str) -> Referral:
    """Give the later scan's report, with the response."""
    referral = Referral.of(comparison.as_read[1], title)
    return replace(referral, change=change_in_words(comparison), follow_up=pair_lines(comparison))


def change_in_words(comparison: Comparison) -> str:
    """Tell the change since the earlier scan in a few plain sentences."""
    earlier, category = _scan_of(comparison.earlier), comparison.recip
    if withheld := comparison.withheld:
        sentences = [f"No response can be given against {earlier}.", str(withheld)]
    elif category:
        where = ", in the part of the body that both scans cover" if comparison.is_partial else ""
        course = _COURSES[category]
        if category == "SD" and (comparison.new or comparison.ppp != "none"):
            course = "the change meets the criteria of neither response nor progression"
        sentences = [f"Since {earlier}, {course}{where} (RECIP 1.0: {category}).", _volume_and_new(comparison)]
    else:
        where = " in the part of the body that both cover" if comparison.is_partial else ""
        disease = "definite disease" if comparison.earlier.equivocal or comparison.later.equivocal else "disease"
        sentences = [f"Neither this scan nor {earlier} shows {disease}{where}."]
    if comparison.ppp == "progression" and category != "PD":
        sentences.append("The new distant disease is progression by the PPP criteria.")
    if not (comparison.earlier.reviewed and comparison.later.reviewed):
        sentences.append("This is provisional, since some findings are still to check.")
    return " ".join(sentences)


def pair_heading(comparison: Comparison) -> str:
    dates = (reading.study.date or "an undated scan" for reading in (comparison.earlier, comparison.later))
    return "From {} to {}".format(*dates)


def pair_lines(comparison: Comparison) -> tuple[tuple[str, str], ...]:
    """Give all that a comparison found, as headings with their texts."""
    counts = Counter(match.change for match in comparison.matches)
    lesions = ", ".join(f"{counts[change]} {words}" for change, words in CHANGES.items() if counts[change])
    return (
        ("Compared with", f"{_scan_of(comparison.earlier)}, in the part of the body that both scans cover"),
        ("RECIP 1.0", comparison.recip_words),
        ("PPP", comparison.ppp_words),
        *farther_lines(comparison),
        ("Lesions", lesions or "none"),
        ("Change", _described(*comparison.whole)),
        *((SITE_WORDS.get(site, "No site"), _described(*figures)) for site, figures in comparison.by_site.items()),
        ("Both measured by", comparison.later.volume_rule.partition(";")[0]),
        *(("Caution", caution) for caution in comparison.cautions),
    )


def farther_lines(comparison: Comparison) -> list[tuple[str, str]]:
    """Give the response against the baseline and the nadir, where either is not the earlier scan."""
    names = ("baseline", "nadir") if comparison.farther else ()
    return [(f"Since the {name}", _response_since(getattr(comparison, name))) for name in names]


def match_row(match: Match, comparison: Comparison) -> tuple[str, ...]:
    """Give a match's cells under `MATCH_COLUMNS`."""
    ids = (", ".join(map(str, numbers)) for numbers in (match.earlier, match.later))
    return (*ids, lesion_of(match, comparison).place.describe(), CHANGES[match.change], *match_figures(match))


def match_table(comparison: Comparison) -> list[dict[str, Any]]:
    """Give a row for each match, with its figures as numbers."""
    rows = []
    for match in comparison.matches:
        place = lesion_of(match, comparison).place
        row: dict[str, Any] = {"earlier": match.earlier, "later": match.later, "change": match.change}
        row |= {"site": place.site, "region": place.region, "side": place.side}
        for name in ("volume_ml", "suv_max", "tla"):
            row |= {f"{name}_before": getattr(match.before, name), f"{name}_after": getattr(match.after, name)}
        rows.append(row)
    return rows


def lesion_of(match: Match, comparison: Comparison) -> Lesion:
    """Give the lesion whose place a match is named by."""
    return comparison.later[match.later[0]] if match.later else comparison.earlier[match.earlier[0]]


def _response_since(comparison: Comparison | None) -> str:
    if not comparison:
        return "none: the scans cannot be registered"
    back = "the scan before" if comparison.span == 1 else f"{comparison.span} scans back"
    words = f"{comparison.recip_words} (against {comparison.earlier.study.date or back})."
    return f"{words} {_volume_and_new(comparison)}" if comparison.recip else words


def _scan_of(reading: Reading) -> str:
    return f"the scan of {reading.study.date}" if reading.study.date else "the earlier scan"


def _volume_and_new(comparison: Comparison) -> str:
    before, after = comparison.whole
    count = len(comparison.new)
    none_new = "no definite lesion is new" if comparison.later.equivocal else "no lesion is new"
    new = {0: none_new, 1: "one lesion is new"}.get(count, f"{count} lesions are new")
    if not before.volume_ml and not after.volume_ml:
        return f"The disease is too faint to have a volume, and {new}."
    rule = comparison.later.recipe.rule
    volume = (
        f"The tumour volume, at a threshold of SUV {rule.value:g},"
        if rule and rule.kind == "suv"
        else "The tumour volume"
    )
    words = f"{volume} went from {_from_to(before, after, 'volume_ml')} mL{_share(before, after)}, and {new}."
    faint_ml = sum(lesion.basis.extent.volume_ml for lesion in comparison.later.lesions if not measurable(lesion))
    return f"{words} Lesions of another {faint_ml:.1f} mL are too faint to reach the threshold." if faint_ml else words


def match_figures(match: Match) -> tuple[str, str, str]:
    """Give a match's volume, SUVmax and TLA. A lesion that does not count has those of the scan that shows it."""
    names = "volume_ml", "suv_max", "tla"
    if match.change == "outside" or match.is_benign:
        other = "benign" if match.is_benign else "unseen"
        side, form = (1, f"{other} to {{:.1f}}") if match.later else (0, f"{{:.1f}} to {other}")
        volume, suv, tla = (form.format(getattr(match.whole_lesions[side], name)) for name in names)
    else:
        volume, suv, tla = (_from_to(match.before, match.after, name) for name in names)
    if match.is_faint:
        sides = " to ".join(f"{ml:.1f}" for ml in match.outlined_ml if ml)
        return f"under the threshold ({sides} as outlined)", suv, "–"
    return volume, suv, tla


def _from_to(before: Figures, after: Figures, name: str) -> str:
    values = getattr(before, name), getattr(after, name)
    return " to ".join("none" if value is None else f"{value:.1f}" for value in values)


def _share(before: Figures, after: Figures) -> str:
    return f" ({after.volume_ml / before.volume_ml - 1:+z.0%})" if before.volume_ml else ""


def _described(before: Figures, after: Figures) -> str:
    volume, suv, tla = (_from_to(before, after, name) for name in ("volume_ml", "suv_max", "tla"))
    return f"{volume} mL{_share(before, after)}, SUVmax {suv}, TLA {tla}"
