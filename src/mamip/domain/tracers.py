"""The tracer decides the reference organ, and whether a scan may be staged or compared with another."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from mamip.domain.nuclides import NUCLIDES, named_nuclide
from mamip.notices import Notice
from mamip.plumbing.errors import Misuse

Family = Literal["psma", "fdg", "other", "unrecognised", "unknown"]
"""A tracer is unrecognised if it has a name that no list here holds, and unknown if it has none."""


class _Ligand(NamedTuple):
    names: str
    """This is a pattern for its generic, code and trade names."""
    nuclide: str = ""
    """The ligand is always labelled with this nuclide, which is empty if there are several."""


_PSMA_LIGANDS = {
    "PSMA-11": _Ligand(r"psma[\W_]*11(?!\d)|gozetotide|hbed|illuccix|locametz|gozellix"),
    "PSMA-1007": _Ligand(r"psma[\W_]*1007|(?<![\w.])1007(?![\w.])|radelumin", "F-18"),
    "DCFPyL": _Ligand(r"dcf[\W_]*pyl|(?<![a-z])pyl(?![a-z])|pylarify|pylclari|piflufolastat", "F-18"),
    "rhPSMA-7.3": _Ligand(r"rh[\W_]*psma|flotufolastat|posluma", "F-18"),
    "PSMA-I&T": _Ligand(r"psma[\W_]*i[\W_]*(and)?[\W_]*t(?![a-z])|zadavotide"),
    "PSMA-617": _Ligand(r"psma[\W_]*617|vipivotide|pluvicto"),
    "JK-PSMA-7": _Ligand(r"jk[\W_]*psma", "F-18"),
}
_PSMA_WORDS = r"psma|псма|prostate[\W_]*specific[\W_]*membrane"
_PSMA_NAMES = re.compile(
    "|".join([_PSMA_WORDS, "flufolastat|mip-?1404|dcfbc|ctt-?1057", *(x.names for x in _PSMA_LIGANDS.values())]), re.I
)
_FDG_NAMES = re.compile(r"fdg|фдг|d[eé]s?oxy[\W_]*(d[\W_]*)?glu[ck]ose", re.I)
_OTHER_NAMES = re.compile(
    r"dota(?!rem)|netspot|detectnet|somakit|cholin|fluciclovine|facbc|axumin|fapi|fluorid|pentixa|bombesin|cerianna"
    r"|florbet|flutemet|methionine|ammonia|rubidium|acetate|misonidazol|dopa(?![a-z])"
    r"|(?<![a-z])(naf|fe[ts]|flt|fch|f?miso|neob|rm26?)(?![a-z])",
    re.I,
)
_WORDS_WITHOUT_MEANING = re.compile(
    "|".join(
        [
            *(word for nuclide in NUCLIDES for word in (nuclide.element, nuclide.symbol)),
            "fluor|m?tc|m|pet|(radio)?(tracer|pharmaceutical|nuclide)|isotope|solution|user|default|custom",
            "unknown|others?|none|null|empty|n|a|na|no|not|(un)?(specified|defined|listed)|available|applicable",
            r"anon(ym\w*)?|de|(de)?identified|removed|redacted",
            "unbekannt|andere[rs]?|sonstige[rs]?|inconnu|autres?|desconocido|otros?|sconosciuto|altro|onbekend",
        ]
    ),
    re.I,
)
"""A header may hold these in place of a name: the nuclide, a scanner's stock entry or an anonymiser's."""
_ANOTHER = "Another tracer"
TRACER_NAMES = (*_PSMA_LIGANDS, "PSMA", "FDG", _ANOTHER)
"""A user is offered these names. Any other name of these tracers is understood too."""
EVERY_TRACER = "all"
"""Given in place of a tracer, it takes all scans of a mixed cohort, and states nothing."""


@dataclass(frozen=True)
class Tracer:
    """A tracer says what was injected. `Tracer.of("[18F]PSMA-1007")` has the family "psma" and the nuclide F-18."""

    name: str = ""
    """This is the name as the header or the user gives it."""
    family: Family = "unknown"
    ligand: str = ""
    """This is a PSMA ligand's usual name, or another tracer's short name. It is empty where it is unknown."""
    nuclide: str = ""
    """The nuclide is written as "Ga-68", and is empty where it is unknown."""
    is_stated: bool = False

    @classmethod
    def of(cls, name: str, nuclide: str = "", described: str = "", is_stated: bool = False) -> Self:
        """Weigh a tracer's name against the header's nuclide, and the tracer that the study is described with.

        Many scanners have no PSMA in their list of tracers, so that such scans carry FDG's name.
        """
        family, ligand = _recognised(name)
        if not is_stated and (family == "unknown" or name.lower() == "other"):
            family, ligand = ("unrecognised", name.casefold()) if _names_something(name) else ("unknown", "")
        elif not is_stated and family == "fdg" and nuclide not in ("", "F-18"):
            family, ligand = "unknown", ""
        described_family, described_ligand = _recognised(described)
        if described_family == "fdg" and nuclide not in ("", "F-18"):
            described_family, described_ligand = "unknown", ""
        if not is_stated and (family == "unknown" or (family, described_family) == ("fdg", "psma")):
            family, ligand = described_family, described_ligand
        elif family == described_family and not ligand:
            ligand = described_ligand
        return cls(name, family, ligand, nuclide or _nuclide_of(name, family, ligand), is_stated)

    def __str__(self) -> str:
        """Give the nuclide and the ligand, as far as they are known."""
        usual = {"psma": self.ligand or "PSMA", "fdg": "FDG"}.get(self.family)
        if usual:
            return f"{self.nuclide} {usual}".strip()
        if self.family == "unknown":
            return f"an unnamed {self.nuclide} tracer".replace("  ", " ")
        is_in_name = self.family == "unrecognised" or _recognised(self.name) == (self.family, self.ligand)
        return self.name if is_in_name else self.ligand.upper()

    @property
    def group(self) -> str:
        """Cohorts are sorted by this, which is the `tracer_family` that all the evidence speaks for."""
        return {"unknown": "", "other": self.ligand}.get(self.family, self.family)

    @property
    def may_be_staged(self) -> bool:
        """This says whether miTNM, expression scores, RECIP, PPP and the therapy criteria apply. All are for PSMA.

        They do where no tracer is named, as in any volume file, since this program is given PSMA scans.
        """
        return self.family in ("psma", "unknown")

    @property
    def reference_organs(self) -> tuple[Literal["liver", "spleen"], ...]:
        """This organ parts the expression scores 1 and 2. Both are given where the ligand may be either kind.

        The liver excretes PSMA-1007, so the spleen stands in for it.
        """
        if self.ligand == "PSMA-1007":
            return ("spleen",)
        return ("liver",) if self.ligand or self.nuclide not in ("", "F-18") else ("liver", "spleen")

    def may_be_compared_with(self, other: "Tracer") -> bool:
        """Tell whether a change between two scans can be the disease's. It cannot across families of tracers."""
        if self.may_be_staged or other.may_be_staged:
            return self.may_be_staged == other.may_be_staged
        return (self.family, self.ligand) == (other.family, other.ligand)

    def cautions_against(self, later: "Tracer") -> list[Notice]:
        """Say how the tracer of a later scan differs from this one, or may."""
        names = {"earlier": str(self), "later": str(later)}
        if not self.may_be_compared_with(later):
            return [Notice.of("tracers_not_comparable", **names)]
        known_twice = [pair for pair in ((self.ligand, later.ligand), (self.nuclide, later.nuclide)) if all(pair)]
        if any(first != second for first, second in known_twice):
            return [Notice.of("tracers_differ", **names)]
        is_unsure = self.family != later.family or (
            bool(self.ligand) != bool(later.ligand) and "F-18" in (self.nuclide, later.nuclide)
        )
        return [Notice.of("tracers_may_differ", **names)] if is_unsure else []


def checked_tracer(name: str) -> str:
    """Give back a name that the user states, or refuse one that says nothing, as a slip of the pen does."""
    name = " ".join(name.split())
    if name.lower() == EVERY_TRACER:
        return EVERY_TRACER
    if _recognised(name)[0] == "unknown":
        raise Misuse(f"`tracer=` {name!r} is not known. Give one of {', '.join(TRACER_NAMES[:-1])}, or other.")
    return name


def described_tracer(description: str) -> str:
    """Find the tracer that free text names, such as a study's description. Text that names two names none."""
    named = ["FDG"] if _FDG_NAMES.search(description) else []
    if re.search(f"{_PSMA_WORDS}|pyl", description, re.I) and _recognised(description)[0] == "psma":
        named.append(_recognised(description)[1] or "PSMA")
    if other := _OTHER_NAMES.search(description):
        named.append(other[0])
    return named[0] if len(named) == 1 else ""


def tracer_family(name: str) -> str:
    """Give "psma", "fdg" or another tracer's short name, by which cohorts are sorted. It is empty for no name."""
    family, ligand = _recognised(name)
    return {"unknown": "", "other": ligand}.get(family, family)


def is_wanted(family: str, wanted: str | None) -> bool:
    """Tell whether a scan of this `tracer_family` was asked for. One whose tracer is unknown always was."""
    return wanted in (None, EVERY_TRACER) or family in (tracer_family(str(wanted)), str(wanted).lower(), "")


def _recognised(name: str) -> tuple[Family, str]:
    if _PSMA_NAMES.search(name):
        return "psma", next((usual for usual, x in _PSMA_LIGANDS.items() if re.search(x.names, name, re.I)), "")
    if match := _OTHER_NAMES.search(name):
        return "other", {"cholin": "choline", "fluorid": "fluoride"}.get(match[0].lower(), match[0].lower())
    if _FDG_NAMES.search(name):
        return "fdg", "FDG"
    return ("other", "other") if name.lower() in ("other", _ANOTHER.lower()) else ("unknown", "")


def _names_something(name: str) -> bool:
    return not all(map(_WORDS_WITHOUT_MEANING.fullmatch, re.findall(r"[^\W\d_]+", name)))


def _nuclide_of(name: str, family: Family, ligand: str) -> str:
    if named := named_nuclide(name):
        return str(named)
    if re.search(r"(?<![a-z])(ga|gallium)(?![a-z])", name, re.I):
        return "Ga-68"
    return "F-18" if family == "fdg" else _PSMA_LIGANDS.get(ligand, _Ligand("")).nuclide
