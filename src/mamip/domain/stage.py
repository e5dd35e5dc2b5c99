"""This module gives the miTNM stage of PROMISE V2, as a line of codes and in words."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from mamip.domain.place import BODY_REGIONS, WITHOUT_SITE, Place, Site
from mamip.notices import joined, numbered

TCategory = Literal["2u", "2m", "3a", "3b", "4", "r"]
T_WORDS: dict[TCategory, str] = {
    "2u": "One focus of tumour, confined to the prostate",
    "2m": "Several foci of tumour, confined to the prostate",
    "3a": "Tumour beyond the prostate's capsule",
    "3b": "Tumour invading the seminal vesicles",
    "4": "Tumour invading structures beside the prostate",
    "r": "Local recurrence after prostatectomy",
}
SPANS_MM = {"T": (-35, 0), "N": (-35, 90), "M": (-35, 480)}
"""A scan must cover these heights in the reference body for T0, N0 and M0."""
ONE_BONE_MM = 150
"""A longer lesion has run together from several."""
PART_OF_STAGE: dict[Site, str] = {"local": "T", "regional_node": "N", "distant_node": "M", "bone": "M", "visceral": "M"}
EQUIVOCAL_FOCUS = ("equivocal focus", "equivocal foci")
_MOST_OLIGO = 3
_SUBJECTS = {"T": "local tumour", "N": "pelvic lymph node metastasis", "M": "distant metastasis"}
_NOT_IN_VIEW, _NO_COVERAGE, _NO_SITE = "not in view", "coverage unknown", "site unknown"
_REASONS = {
    _NOT_IN_VIEW: "the scan does not cover all of that region",
    _NO_COVERAGE: "it is not known what the scan covers",
    _NO_SITE: "a lesion has no site yet",
}


@dataclass(frozen=True)
class Letter:
    """This holds what the reader tells the referrer, and what no image can say."""

    indication: str = ""
    psa: str = ""
    conclusion: str = ""
    reader: str = ""
    t_category: TCategory | None = None
    diffuse_marrow: bool = False
    therapy_criteria: bool = False
    """This says whether the report gives the figures that the Lu-177 trials VISION and TheraP ask for."""


class Staged(NamedTuple):
    """This is a lesion in one region. A confluent lesion stands once for each of its regions."""

    id: int
    place: Place
    longest_mm: float


class Category(NamedTuple):
    """A category is a part of the stage, or a doubt about it, both as the miTNM line gives it and in words."""

    code: str
    words: str
    name: str = ""
    """A category's name is its code without the list of regions, such as "miN1" or "miM1b (oligo)"."""

    @classmethod
    def named(cls, name: str, words: str, code: str = "") -> "Category":
        return cls(code or name, words, name)

    @property
    def part(self) -> str:
        """This is "T", "N" or "M"."""
        return self.name.removeprefix("mi")[0]


@dataclass(frozen=True)
class Stage:
    """A stage holds the T, N and M categories. `str` gives the line, such as "miT0 miN1 (EI left) miM0; proposed"."""

    categories: tuple[Category, ...]
    """These are T, N, and each M that applies."""
    doubts: tuple[Category, ...]
    """These say why the categories may be wrong."""
    is_checked: bool
    gaps: Mapping[str, str]
    """For T, N or M, this says in words why the lack of a lesion does not mean that there is none."""
    immaterial: tuple[int, ...] = ()
    """These are the ids of the equivocal foci of which none, on its own, would change a category."""

    @classmethod
    def of(
        cls,
        lesions: Sequence[Staged],
        letter: Letter,
        covered_mm: Sequence[float] | None,
        is_checked: bool,
        equivocal: Sequence[Staged] = (),
    ) -> Self:
        """Stage some lesions, and say what each equivocal focus would change if it were a lesion too.

        `covered_mm` is from where to where the scan reaches in the reference body, if that is known.
        """
        stage = cls._of_lesions(lesions, letter, covered_mm, is_checked)
        return stage._with_equivocal(equivocal, lambda foci: cls.of([*lesions, *foci], letter, covered_mm, is_checked))

    @classmethod
    def _of_lesions(
        cls, lesions: Sequence[Staged], letter: Letter, covered_mm: Sequence[float] | None, is_checked: bool
    ) -> Self:
        def at(site: Site | None) -> list[Staged]:
            return [lesion for lesion in lesions if lesion.place.site == site]

        unseen = {part: _why_unseen(part, covered_mm) for part in SPANS_MM}
        unplaced = {part for lesion in at(None) for part in _parts_at_stake(lesion.place)}
        gaps = {part: reason or (_NO_SITE if part in unplaced else "") for part, reason in unseen.items()}
        local = _local(at("local"), letter.t_category) or _nothing_in("T", gaps["T"])
        nodes = _nodes(at("regional_node"), is_complete=not gaps["N"]) or _nothing_in("N", gaps["N"])
        found = (
            _listed("miM1a", "Distant lymph node metastasis", at("distant_node")),
            _bones(at("bone"), letter.diffuse_marrow),
            _listed("miM1c", "Visceral or other soft-tissue metastasis", at("visceral")),
        )
        distant = list(filter(None, found))
        doubts = [*_against_t(at("local"), letter.t_category), *_doubts(lesions)]
        if distant and unseen["M"]:
            code = "partly out of view" if unseen["M"] == _NOT_IN_VIEW else unseen["M"]
            reason = "the scan does not cover the whole trunk" if covered_mm else _REASONS[_NO_COVERAGE]
            doubts.append(Category(code, f"There may be more distant disease: {reason}"))
        each = local, nodes, *(distant or [_nothing_in("M", gaps["M"])])
        return cls(each, tuple(doubts), is_checked, {part: _REASONS[gap] for part, gap in gaps.items() if gap})

    def __str__(self) -> str:
        codes = " ".join(category.code for category in self.categories)
        return "; ".join([codes, *(doubt.code for doubt in self.doubts), *([] if self.is_checked else ["proposed"])])

    def describe(self) -> str:
        """Give the categories in sentences."""
        return " ".join(f"{category.words}." for category in self.categories)

    def _with_equivocal(self, foci: Sequence[Staged], stage_with: Callable[[Sequence[Staged]], "Stage"]) -> Self:
        """Add a doubt for each change that a focus would bring, and for one that only all of them together would."""
        if not foci:
            return self
        placed, by_change = [focus for focus in foci if focus.place.site], defaultdict(list)
        for number in sorted({focus.id for focus in placed}):
            by_change[self._changed_by(stage_with([focus for focus in placed if focus.id == number]))].append(number)
        doubts = [_if_lesion(self, change, ids, placed) for change, ids in by_change.items() if change]
        singly = {name for change in by_change for name in change}
        if together := tuple(name for name in self._changed_by(stage_with(placed)) if name not in singly):
            words = f"If all the equivocal foci are lesions, {self.change_in_words(together)}"
            doubts.append(Category(f"{' '.join(together)} if all equivocal foci are lesions", words))
        doubts += _without_site(foci, *EQUIVOCAL_FOCUS)

        in_doubt = {part for focus in foci for part in _parts_at_stake(focus.place)}
        hedged = tuple(
            x._replace(words=f"No definite {_SUBJECTS[x.part]}") if x.name[-1] == "0" and x.part in in_doubt else x
            for x in self.categories
        )
        return replace(self, categories=hedged, doubts=(*self.doubts, *doubts), immaterial=tuple(by_change[()]))

    def _changed_by(self, other: "Stage") -> tuple[str, ...]:
        """Name the categories of another stage that this one lacks."""
        names = {category.name for category in self.categories}
        return tuple(category.name for category in other.categories if category.name not in names)

    def change_in_words(self, names: Sequence[str]) -> str:
        """Give words such as "miN0 becomes miN1" or "miM1c is added"."""
        changes = []
        for name in names:
            kinds = (name[:5], "miM0", "miMx") if name.startswith("miM") else (name[:3],)
            replaced = next((x.name for x in self.categories if x.name.startswith(kinds)), "")
            changes.append(f"{replaced} becomes {name}" if replaced else f"{name} is added")
        return joined(changes)


def categories(sites: Sequence[Site | None]) -> dict[str, str]:
    """Give what sites alone tell: N1 and N2 are one, and M is the highest. It is empty if a site is unknown."""
    if None in sites:
        return {}
    distant = {"visceral": "M1c", "bone": "M1b", "distant_node": "M1a"}
    return {
        "t": "T+" if "local" in sites else "T0",
        "n": "N+" if "regional_node" in sites else "N0",
        "m": next((category for site, category in distant.items() if site in sites), "M0"),
    }


def _why_unseen(part: str, covered_mm: Sequence[float] | None) -> str:
    if not covered_mm:
        return _NO_COVERAGE
    low, high = SPANS_MM[part]
    return "" if covered_mm[0] <= low and high <= covered_mm[1] else _NOT_IN_VIEW


def _nothing_in(part: str, gap: str) -> Category:
    """Give 0, or x if there is a gap in what is known."""
    if gap:
        words = f"{_SUBJECTS[part].capitalize()} cannot be assessed: {_REASONS[gap]}"
        return Category.named(f"mi{part}x", words, f"mi{part}x ({gap})")
    return Category.named(f"mi{part}0", f"No {_SUBJECTS[part]}")


def _local(lesions: Sequence[Staged], chosen: TCategory | None) -> Category | None:
    if chosen:
        return Category.named(f"miT{chosen}", T_WORDS[chosen])
    words = "Local tumour in the prostate or its bed, with no T category assigned"
    return Category.named("miTx (local lesion)", words) if lesions else None


def _nodes(lesions: Sequence[Staged], is_complete: bool) -> Category | None:
    """Count the regions, and the two sides of a paired region as two. A node without a side may lie on either."""
    places = [lesion.place for lesion in lesions]
    regions = {place.region for place in places if place.region}
    sides = {(place.region, place.shown_side) for place in places if place.region and place.shown_side}
    if len(regions) > 1 or len(sides) > 1:
        return _listed("miN2", "Lymph node metastases in several pelvic regions", lesions)
    is_vague = any(not x.region or (BODY_REGIONS[x.region].sided and not x.shown_side) for x in places)
    if not is_complete or (is_vague and len(places) > 1):
        return _listed("miN1 or miN2", "Lymph node metastasis in at least one pelvic region", lesions)
    return _listed("miN1", "Lymph node metastasis in one pelvic region", lesions)


def _bones(lesions: Sequence[Staged], is_diffuse: bool) -> Category | None:
    if is_diffuse:
        return Category.named("miM1b (dmi)", "Diffuse involvement of the bone marrow")
    if not lesions:
        return None
    if len(lesions) > _MOST_OLIGO or max(lesion.longest_mm for lesion in lesions) > ONE_BONE_MM:
        return Category.named("miM1b (diss)", "Disseminated bone metastases")
    pattern = "uni" if len(lesions) == 1 else "oligo"
    words = (
        "A single bone metastasis" if len(lesions) == 1 else f"Oligometastatic bone disease ({len(lesions)} lesions)"
    )
    named = ", ".join(sorted(_codes(lesions)))
    return Category.named(f"miM1b ({pattern})", words, f"miM1b ({pattern}: {named})" if named else "")


def _against_t(lesions: Sequence[Staged], chosen: TCategory | None) -> list[Category]:
    """Say which local lesions show more than the chosen category allows, or that there are none."""
    in_vesicle = {lesion.id for lesion in lesions if lesion.place.region == "seminal_vesicle"}
    foci = {lesion.id for lesion in lesions} - in_vesicle
    doubts = []
    if chosen and not lesions:
        words = f"The reader chose T{chosen}, but no local lesion is outlined"
        doubts.append(Category(f"T{chosen} without a local lesion", words))
    if in_vesicle and chosen in ("2u", "2m", "3a"):
        named = numbered(in_vesicle)
        words = f"T{chosen} does not fit the tumour in a seminal vesicle ({named}), which would be T3b"
        doubts.append(Category(f"T{chosen} does not fit the seminal vesicle: {named}", words))
    if len(foci) > 1 and chosen == "2u":
        named = numbered(foci)
        words = f"T2u does not fit several foci in the prostate ({named}), which would be T2m"
        doubts.append(Category(f"T2u does not fit several foci: {named}", words))
    return doubts


def _doubts(lesions: Sequence[Staged]) -> list[Category]:
    doubts = _without_site(lesions)
    if uncertain := {lesion.id for lesion in lesions if lesion.place.site and lesion.place.uncertain}:
        named = numbered(uncertain)
        doubts.append(Category(f"uncertain place: {named}", f"The site is uncertain for {named}"))
    return doubts


def _parts_at_stake(place: Place) -> str:
    """Give those of T, N and M that a lesion in this place bears on. Without a site, it may bear on any."""
    if place.site:
        return PART_OF_STAGE[place.site]
    return "M" if place.outside_sites else "TNM"


def _without_site(lesions: Sequence[Staged], *nouns: str) -> list[Category]:
    """Name those that have no site, and say why where that is known. `nouns` are as `numbered` takes them."""
    by_tissue = defaultdict(list)
    for number, place, _ in lesions:
        if not place.site:
            by_tissue[place.structure if place.outside_sites else ""].append(number)
    doubts = []
    for tissue, ids in by_tissue.items():
        named, (has, lies) = numbered(ids, *nouns), ("has", "lies") if len(ids) == 1 else ("have", "lie")
        why = f"{lies} {WITHOUT_SITE[tissue]}" if tissue else f"{has} no site"
        code = f"no site: {named} ({tissue})" if tissue else f"no site: {named}"
        doubts.append(Category(code, f"The stage leaves out {named}, which {why}"))
    return doubts


def _if_lesion(stage: Stage, change: tuple[str, ...], ids: list[int], foci: Sequence[Staged]) -> Category:
    """Say what any one of some equivocal foci would change."""
    if len(ids) == 1:
        named = f"equivocal focus {ids[0]}"
        places = (replace(focus.place, uncertain=False).describe() for focus in foci if focus.id == ids[0])
        described = f"{named} ({joined(list(places))})"
    else:
        named = described = f"any of {numbered(ids, *EQUIVOCAL_FOCUS)}"
    words = f"If {described} is a lesion, {stage.change_in_words(change)}"
    return Category(f"{' '.join(change)} if {named} is a lesion", words)


def _codes(lesions: Sequence[Staged]) -> list[str]:
    """Give each lesion's region as a code. If any lesion has one, those without are listed as unnamed."""
    places = [lesion.place for lesion in lesions]
    named = [f"{x.structure or BODY_REGIONS[x.region].code} {x.shown_side}".strip() for x in places if x.region]
    return [*named, *("unnamed" for place in places if named and not place.region)]


def _listed(code: str, words: str, lesions: Sequence[Staged]) -> Category | None:
    regions = ", ".join(sorted(set(_codes(lesions))))
    return Category.named(code, words, f"{code} ({regions})" if regions else "") if lesions else None
