"""A comparison holds two readings of one patient, with their lesions matched."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np

from mamip.domain.lesion import Lesion, is_rated_equivocal
from mamip.domain.place import SITES, Site
from mamip.domain.reading import Reading
from mamip.domain.response import DISTANT, LIMITS, PPP_WORDS, RECIP_WORDS, Ppp, Recip, ppp, recip
from mamip.domain.unmeasured import has_new_marrow, reports_disease, unmeasured_disease
from mamip.imaging.warp import Warp
from mamip.notices import Notice, worded
from mamip.plumbing.files import digest

Seen = Literal["nothing", "uptake", "outside"]
Reference = Literal["baseline", "nadir"]
Link = tuple[int, int]
"""A link holds the id of an earlier lesion, and that of a later one."""
WHEN = ("earlier", "later")
"""Notices name the two scans of a comparison by these words."""
CHANGES = {
    "new": "new",
    "larger": "larger",
    "similar": "similar",
    "smaller": "smaller",
    "gone": "gone",
    "was_there": "not new: as much uptake was there",
    "still_there": "not gone: uptake is left",
    "outside": "outside the other scan",
}
_ALONE = ({"nothing": "gone", "uptake": "still_there"}, {"nothing": "new", "uptake": "was_there"})
"""This is the change of an earlier and of a later lesion without a partner, by what the other scan shows there."""
_MISSED = 0.1
"""A threshold misses a lesion if it takes in less than this share of the lesion's outline."""
_WITHHELD_WORDS = {
    "response_needs_psma": "a scan is not a PSMA scan",
    "one_injection": "both scans follow one injection",
    "regional_scan": "the scans have too little of the body in common",
    "progression_unknown": "lesions outside the earlier scan may be new",
    "disease_unmeasured": "the reader reports disease that has no volume",
    "faint_growth": "disease below the SUV threshold has grown",
    "disease_outside": "most of the disease lies outside one of the scans",
}


class Counterpart(NamedTuple):
    """This is what the other scan has in a lesion's place, and how much of the lesion that scan covers."""

    seen: Seen
    volume_ml: float
    tla: float
    unoutlined_ml: float = 0.0
    unoutlined_tla: float = 0.0
    """These measure the other scan's uptake there, under the same rule, until a reader says that it is no lesion."""
    is_benign: bool = False
    """This is true if the reader of the other scan calls the same uptake benign. It then has a volume in neither."""


class _Amount(NamedTuple):
    volume_ml: float
    tla: float


_NOTHING = _Amount(0.0, 0.0)


@dataclass(frozen=True)
class Figures:
    """These are the figures of some lesions, over the part of the body that both scans cover."""

    lesion_count: int
    volume_ml: float
    tla: float
    suv_max: float | None


@dataclass(frozen=True)
class Match:
    """A match is a lesion, or a group that has merged or split, with its change from one scan to the next."""

    earlier: list[int]
    later: list[int]
    change: str
    """This is a key of `CHANGES`."""
    before: Figures
    after: Figures
    """`before` and `after` are what counts in the response."""
    whole_lesions: tuple[Figures, Figures]
    """These are the figures of the earlier and the later lesions, whether the other scan covers them or not."""
    outlined_ml: tuple[float, float]
    """These are their volumes as they were found or drawn, whatever the threshold."""
    is_benign: bool = False
    """This is true if the other scan's reader calls the same uptake benign, so that it counts in neither scan."""

    @property
    def is_faint(self) -> bool:
        """This is true if the threshold misses these lesions in every scan that has them."""
        sides = zip(self.whole_lesions, self.outlined_ml)
        return all(figures.volume_ml < _MISSED * outlined_ml for figures, outlined_ml in sides if outlined_ml)

    @property
    def sizes(self) -> tuple[float, float]:
        """The change is judged by the volumes, or under the threshold by the outlines' volumes times their SUVmax."""
        if not self.is_faint:
            return self.before.volume_ml, self.after.volume_ml
        old, new = (ml * (figures.suv_max or 0) for figures, ml in zip(self.whole_lesions, self.outlined_ml))
        return old, new


@dataclass(frozen=True)
class Relinking:
    """These are a reader's corrections to the links between two scans' lesions."""

    linked: tuple[Link, ...] = ()
    unlinked: tuple[Link, ...] = ()
    seen_earlier: dict[int, Seen] = field(default_factory=dict)
    """For a later lesion, this says what the earlier scan shows in its place."""
    seen_later: dict[int, Seen] = field(default_factory=dict)

    def swapped(self) -> "Relinking":
        """Give the same corrections for the two scans in the other order."""
        linked, unlinked = (tuple((b, a) for a, b in links) for links in (self.linked, self.unlinked))
        return Relinking(linked, unlinked, self.seen_later, self.seen_earlier)

    def over(self, other: "Relinking") -> "Relinking":
        """Give these corrections together with the other ones. Where they contradict each other, these hold."""
        linked = {*self.linked, *(link for link in other.linked if link not in self.unlinked)}
        unlinked = {*self.unlinked, *(link for link in other.unlinked if link not in self.linked)}
        seen = other.seen_earlier | self.seen_earlier, other.seen_later | self.seen_later
        return Relinking(tuple(sorted(linked)), tuple(sorted(unlinked)), *seen)


def measurable(lesion: Lesion) -> bool:
    """Tell whether a lesion has a volume. One that does not reach its threshold is kept as a voxel, but has none."""
    return not lesion.threshold or lesion.suv_max >= lesion.threshold.asked_suv


def _all_of(_: Lesion) -> _Amount:
    return _Amount(1.0, 1.0)


def _share_in(site: Site | None, lesion: Lesion) -> _Amount:
    """Give the shares of a lesion's volume and TLA that lie in one site."""
    if site not in lesion.parts:
        return _NOTHING
    part = lesion.parts[site].measurements
    return _Amount(part.volume_ml / lesion.volume_ml, part.tla / lesion.tla if lesion.tla else 0.0)


@dataclass(frozen=True, eq=False)
class Comparison:
    """A comparison says how a patient's disease has changed between two readings.

    Example:
        >>> comparison = mamip.compare("out/january", "out/july")
        >>> comparison.recip
        'PR'
        >>> [(match.earlier, match.later, match.change) for match in comparison.matches]
        [([1], [1], 'smaller'), ([2], [], 'gone')]
    """

    earlier: Reading
    later: Reading
    """Both readings are measured under one volume rule."""
    as_read: tuple[Reading, Reading] = field(repr=False)
    """These are the same two under the rules that they were read with, unless a rule was asked for."""
    warps: tuple[Warp, Warp] = field(repr=False)
    """The first maps points of the earlier scan to the later, and the second maps them back."""
    found_links: frozenset[Link]
    counterparts: tuple[dict[int, Counterpart], dict[int, Counterpart]]
    standing_notices: tuple[Notice, ...]
    """No correction of the links changes these cautions."""
    relinking: Relinking = field(default_factory=Relinking)
    farther: "Mapping[Reference, Comparison | None]" = field(default_factory=dict, repr=False)
    """These compare the later scan with the baseline and the nadir, where those are not the earlier scan."""
    span: int = 1
    """The earlier scan lies this many scans back."""

    def __repr__(self) -> str:
        return f"<Comparison: RECIP {self.recip}, {self.whole[0].volume_ml:.1f} to {self.whole[1].volume_ml:.1f} mL>"

    @property
    def baseline(self) -> "Comparison | None":
        """This compares the later scan with the first comparable one. It is None if the two cannot be registered."""
        return self.farther.get("baseline", self)

    @property
    def nadir(self) -> "Comparison | None":
        """This compares the later scan with the one of least tumour volume. It is None if they cannot be registered."""
        return self.farther.get("nadir", self)

    @property
    def key(self) -> str:
        """The key ties a reader's links to the two runs that they were made on."""
        return digest(self.earlier.run, self.later.run)

    @property
    def swapped_key(self) -> str:
        """This is the key of links that were made while the two scans stood in the other order."""
        return digest(self.later.run, self.earlier.run)

    def relinked(self, pairs: Mapping[str, Relinking]) -> Self:
        """Apply the corrections that were made on these two runs, in either order."""
        if self.key in pairs:
            return replace(self, relinking=pairs[self.key])
        return replace(self, relinking=pairs[self.swapped_key].swapped()) if self.swapped_key in pairs else self

    def noting(self, *notices: Notice) -> Self:
        return replace(self, standing_notices=(*self.standing_notices, *notices))

    @property
    def links(self) -> frozenset[Link]:
        """These are the links that were found, as the reader has corrected them."""
        return (self.found_links | set(self.relinking.linked)) - set(self.relinking.unlinked)

    @cached_property
    def matches(self) -> list[Match]:
        """Every lesion stands once. Those that have merged or split stand together."""
        return [self._match(*ids) for ids in self._groups]

    @property
    def new(self) -> list[Lesion]:
        return [self.later[match.later[0]] for match in self.matches if match.change == "new"]

    @cached_property
    def whole(self) -> tuple[Figures, Figures]:
        return self._figures((self.earlier.lesions, self.later.lesions))

    @property
    def by_site(self) -> dict[str, tuple[Figures, Figures]]:
        """The figures go by the voxels, so a confluent lesion is counted in each site that it lies in."""
        lesions = self.earlier.lesions, self.later.lesions
        sites = {site or "not named": self._figures(lesions, partial(_share_in, site)) for site in (*SITES, None)}
        return {site: pair for site, pair in sites.items() if pair[0].lesion_count or pair[1].lesion_count}

    @property
    def withheld(self) -> Notice | None:
        """This says why the scans give no response. It is None if they give one."""
        notices = (*self.standing_notices, *self._open_questions)
        return next((notice for notice in notices if notice.code in _WITHHELD_WORDS), None)

    @property
    def is_partial(self) -> bool:
        """This is true if the response leaves out lesions, or a part of the trunk, that only one of the scans shows."""
        is_cropped = any(notice.code in ("coverage_differs", "regional_scan") for notice in self.standing_notices)
        return is_cropped or any(match.change == "outside" for match in self.matches)

    @property
    def recip(self) -> Recip | None:
        """This is the response by RECIP 1.0. It is None if it is `withheld`, or if neither scan shows disease."""
        before, after = self.whole
        if self.withheld or not (before.lesion_count or after.lesion_count):
            return None
        is_gone = all(match.change == "gone" for match in self.matches)
        is_clear = is_gone and not _left_undecided(self.later) and not reports_disease(self.later)
        return recip(before.volume_ml, after.volume_ml, len(self.new), is_clear)

    @property
    def recip_words(self) -> str:
        if withheld := self.withheld:
            return f"none: {_WITHHELD_WORDS[withheld.code]}"
        if self.recip:
            return self._qualified(f"{self.recip}, {RECIP_WORDS[self.recip]}")
        is_open = any(map(_left_undecided, self._readings))
        return self._qualified(f"none: neither scan has {'definite disease' if is_open else 'disease'}")

    @property
    def ppp(self) -> Ppp:
        """This is the category by PPP.

        New lesions are progression however little of the body was compared, but their absence then says nothing.
        """
        if any(notice.code in ("response_needs_psma", "one_injection") for notice in self.standing_notices):
            return "unknown"
        new_marrow = has_new_marrow(self.earlier, self.later)
        if new_marrow and self.earlier.reviewed:
            return "progression"
        risen = new_marrow or any(_has_risen(match) for match in self.matches if match.earlier and match.later)
        category = ppp(len(self.new), sum(lesion.site in DISTANT for lesion in self.new), risen)
        return "unknown" if category == "none" and self.withheld else category

    @property
    def ppp_words(self) -> str:
        return self._qualified(PPP_WORDS["none"]) if self.ppp == "none" else PPP_WORDS[self.ppp]

    @property
    def notices(self) -> tuple[Notice, ...]:
        """These say all that undermines the comparison."""
        cautions = [*self._open_questions, *self.standing_notices]
        if equivocal := [lesion.id for lesion in self.new if is_rated_equivocal(lesion.remarks.certainty)]:
            cautions.append(Notice.of("new_but_equivocal", ids=equivocal))
        for side, when in enumerate(WHEN):
            cautions += [Notice.of(code, when=when, ids=ids) for code, ids in self._named(side).items() if ids]
        return tuple(cautions)

    @property
    def cautions(self) -> tuple[str, ...]:
        """These are the notices, in words."""
        return tuple(worded(self.notices))

    @property
    def _readings(self) -> tuple[Reading, Reading]:
        return self.earlier, self.later

    @cached_property
    def _groups(self) -> list[tuple[list[int], list[int]]]:
        """These are the ids of the earlier and the later lesions that are joined by links."""
        groups = {(side, x.id): {(side, x.id)} for side, reading in enumerate(self._readings) for x in reading.lesions}
        for first, second in self.links:
            if (0, first) in groups and (1, second) in groups:
                joined = groups[0, first] | groups[1, second]
                groups |= dict.fromkeys(joined, joined)
        ordered = sorted({tuple(sorted(group)) for group in groups.values()})
        return [([n for side, n in group if not side], [n for side, n in group if side]) for group in ordered]

    @cached_property
    def _alone(self) -> dict[tuple[int, int], Seen]:
        """This says what the other scan has at each unlinked lesion, by side and id. The reader's word comes first."""
        called = self.relinking.seen_later, self.relinking.seen_earlier
        alone = [(side, ids[side][0]) for ids in self._groups for side in (0, 1) if not ids[1 - side]]
        return {(side, n): called[side].get(n) or self.counterparts[side][n].seen for side, n in alone}

    def _match(self, earlier: list[int], later: list[int]) -> Match:
        lesions = [self.earlier[n] for n in earlier], [self.later[n] for n in later]
        old_ml, new_ml = (float(sum(lesion.basis.extent.volume_ml for lesion in some)) for some in lesions)
        whole = _whole_figures(lesions[0]), _whole_figures(lesions[1])
        match = Match(earlier, later, "", *self._figures(lesions), whole, (old_ml, new_ml))
        if earlier and later:
            return replace(match, change=_change(*match.sizes))
        side, (number,) = int(bool(later)), earlier or later
        change = _ALONE[side].get(self._alone[side, number], "outside")
        return replace(match, change=change, is_benign=self._is_called_benign(side, number))

    def _figures(
        self, lesions: tuple[list[Lesion], list[Lesion]], share: Callable[[Lesion], _Amount] = _all_of
    ) -> tuple[Figures, Figures]:
        """Add up some earlier and some later lesions, or a share of each."""

        def of(side: int) -> Figures:
            shared = [x for x in lesions[side] if self._alone.get((side, x.id)) != "outside" and any(share(x))]
            amounts = [np.multiply(self._shared_part(side, x), share(x)) for x in shared]
            amounts += [np.multiply(self._unoutlined(1 - side, x), share(x)) for x in lesions[1 - side]]
            volume_ml, tla = sum(amounts, np.zeros(2)).tolist()
            suv_max = max((x.suv_max for x in shared if not self._is_called_benign(side, x.id)), default=None)
            return Figures(len(shared), volume_ml, tla, suv_max)

        return of(0), of(1)

    def _shared_part(self, side: int, lesion: Lesion) -> _Amount:
        """Give what the other scan covers of a lesion. All counts if the reader says that it is not outside."""
        counterpart = self.counterparts[side][lesion.id]
        if not measurable(lesion) or self._is_called_benign(side, lesion.id):
            return _NOTHING
        is_linked_by_reader = any(link[side] == lesion.id for link in self.relinking.linked)
        if counterpart.seen == "outside" and (is_linked_by_reader or (side, lesion.id) in self._alone):
            return _Amount(lesion.volume_ml, lesion.tla)
        return _Amount(counterpart.volume_ml, counterpart.tla)

    def _is_called_benign(self, side: int, number: int) -> bool:
        return self.counterparts[side][number].is_benign and self._alone.get((side, number)) == "uptake"

    def _unoutlined(self, side: int, lesion: Lesion) -> _Amount:
        """Give what counts in the other scan, where a model may have missed this lesion there."""
        counterpart = self.counterparts[side][lesion.id]
        is_there = self._alone.get((side, lesion.id)) == "uptake"
        return _Amount(counterpart.unoutlined_ml, counterpart.unoutlined_tla) if is_there else _NOTHING

    def _named(self, side: int) -> dict[str, list[int]]:
        """Give the ids of one scan's lesions that a caution is about, by its code."""
        reading, named = self._readings[side], defaultdict(list)
        for lesion in reading.lesions:
            seen = self._alone.get((side, lesion.id))
            if seen == "outside":
                named["lesions_outside"].append(lesion.id)
            elif self._is_called_benign(side, lesion.id):
                named["benign_in_other_scan"].append(lesion.id)
            elif seen == "uptake":
                is_counted = any(self._unoutlined(side, lesion))
                named["unoutlined_uptake" if is_counted else "uptake_without_lesion"].append(lesion.id)
            if seen != "outside" and not measurable(lesion):
                named["lesions_under_threshold"].append(lesion.id)
        return named | {"findings_undecided": [lesion.id for lesion in _left_undecided(reading)]}

    @cached_property
    def _open_questions(self) -> list[Notice]:
        """These name what the volumes leave out, where it could change the response."""
        before, after = (figures.volume_ml for figures in self.whole)
        category = recip(before, after, len(self.new), is_clear=False)
        questions = [*self._disease_outside(), *unmeasured_disease(self.earlier, self.later, category == "PD")]
        grown = [match for match in self.matches if match.is_faint and match.change in ("new", "larger")]
        before += sum(match.outlined_ml[0] - match.before.volume_ml for match in grown)
        after += sum(match.outlined_ml[1] - match.after.volume_ml for match in grown)
        if category not in ("PD", recip(before, after, len(self.new), is_clear=False)):
            questions.append(Notice.of("faint_growth", ids=[number for match in grown for number in match.later]))
        return questions

    def _disease_outside(self) -> Iterable[Notice]:
        """Say where the lesions out of view weigh too much to be left out. The reader's word on one is not weighed."""
        outside = [
            [
                x
                for x in reading.lesions
                if self._alone.get((side, x.id)) == self.counterparts[side][x.id].seen == "outside"
            ]
            for side, reading in enumerate(self._readings)
        ]
        outside_ml = [sum(lesion.volume_ml for lesion in lesions if measurable(lesion)) for lesions in outside]
        before, after = (figures.volume_ml for figures in self.whole)
        if_new = recip(before, after + outside_ml[1], len(self.new) + len(outside[1]), is_clear=False)
        if if_new == "PD" != recip(before, after, len(self.new), is_clear=False):
            yield Notice.of("progression_unknown", ids=[lesion.id for lesion in outside[1]])
        for when, out_ml, in_ml in zip(WHEN, outside_ml, (before, after)):
            if out_ml > in_ml:
                yield Notice.of("disease_outside", when=when)

    def _qualified(self, words: str) -> str:
        return f"{words}, in the part that both scans cover" if self.is_partial else words


def _left_undecided(reading: Reading) -> list[Lesion]:
    """Give the findings that do not count, and that a reader has yet to look at."""
    return [lesion for lesion in reading.undecided if not lesion.counts]


def _whole_figures(lesions: list[Lesion]) -> Figures:
    measured = list(filter(measurable, lesions))
    volume_ml, tla = float(sum(x.volume_ml for x in measured)), float(sum(x.tla for x in measured))
    return Figures(len(lesions), volume_ml, tla, max((x.suv_max for x in lesions), default=None))


def _change(old: float, new: float) -> str:
    rise = LIMITS["lesion_rise"]
    return "larger" if new > rise * old else "smaller" if old > rise * new else "similar"


def _has_risen(match: Match) -> bool:
    rise = LIMITS["lesion_rise"] - LIMITS["rounding"]
    old_ml, new_ml = match.outlined_ml if match.is_faint else (match.before.volume_ml, match.after.volume_ml)
    has_grown = old_ml > 0 and new_ml >= rise**3 * old_ml
    return has_grown or (match.after.suv_max or 0) >= rise * (match.before.suv_max or 0)
