"""This module chooses the one volume rule under which a patient's scans are compared."""

from collections.abc import Iterator, Sequence

from mamip.domain.comparison import WHEN
from mamip.domain.lesion import Lesion
from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.reading import Reading
from mamip.domain.volume_rule import VolumeRule
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_THRESHOLDS_SUV = (4.0, 3.0, 2.0)
_REACH = 1.5
"""A threshold is used if some lesion reaches this multiple of it. Just above a threshold, a volume is mostly noise."""


def response_rule(readings: Sequence[Reading], asked: str | None) -> tuple[str, list[Notice]]:
    """Give the rule that was asked for, or else an absolute threshold, with what a reader should know of the choice.

    An absolute rule that the scans were read under is kept, since a reader may have drawn outlines under it.
    """
    if asked:
        return _checked(readings, VolumeRule.named(asked))
    theirs = {rule for reading in readings if (rule := reading.recipe.rule)}
    has_livers = all("liver" in reading.reference_suv for reading in readings)
    absolute = [rule for rule in theirs if rule.kind == "suv" or (rule.kind == "liver" and has_livers)]
    if len(absolute) == 1:
        chosen, notices = absolute[0], []
    else:
        chosen = VolumeRule("suv", _threshold_for(max((x.suv_max for r in readings for x in r.lesions), default=None)))
        lowered = Notice.of("threshold_lowered", reach=_REACH * _THRESHOLDS_SUV[0], suv=chosen.value)
        notices = [lowered] if chosen.value < _THRESHOLDS_SUV[0] else []
    if replaced := sorted(rule.name for rule in theirs - {chosen}):
        notices.append(Notice.of("rule_replaced", theirs=" and ".join(replaced), rule=chosen.name))
    return chosen.name, notices


def _threshold_for(highest_suv: float | None) -> float:
    """Give the default threshold for scans whose hottest lesion has this SUVmax."""
    if highest_suv is None:
        return _THRESHOLDS_SUV[0]
    return next((suv for suv in _THRESHOLDS_SUV if highest_suv >= _REACH * suv), _THRESHOLDS_SUV[-1])


def drawn_outlines(earlier: Reading, later: Reading) -> Iterator[Notice]:
    """Name the lesions whose outlines under the rule are a reader's, and those whose threshold the rule replaces.

    Where all outlines were given, the rule says so itself.
    """
    for when, reading in zip(WHEN, (earlier, later)):
        ids = [lesion.id for lesion in reading.lesions if lesion.redrawn]
        if ids and (reading.recipe.rule or reading.model.trained_on):
            yield Notice.of("drawn_outlines", when=when, ids=ids)
        if ids := [x.id for x in reading.lesions if not x.redrawn and _has_readers_threshold(x)]:
            yield Notice.of("thresholds_replaced", when=when, ids=ids)


def _has_readers_threshold(lesion: Lesion) -> bool:
    return any(outline.threshold for outline in lesion.basis.drawn.values())


def _checked(readings: Sequence[Reading], rule: VolumeRule | None) -> tuple[str, list[Notice]]:
    if rule:
        return rule.name, [Notice("relative_rule")] if rule.kind == "percent" else []
    if len(ways := dict.fromkeys(map(_default_outlines, readings))) > 1:
        raise Refusal(
            f"`volume_rule=default` is not one rule for these scans: it is {', and '.join(ways)}. "
            "Leave it out, or choose a published rule."
        )
    return DEFAULT_RULE, [Notice("relative_rule")] if readings[0].model.trained_on else []


def _default_outlines(reading: Reading) -> str:
    """Say how most of a reading's default outlines were made."""
    drawn = sum(DEFAULT_RULE in lesion.basis.drawn for lesion in reading.lesions)
    return "the outlines as given" if 2 * drawn > len(reading.lesions) else reading.default_rule_words
