"""Tells which of a file's named structures, segments or labels are lesions."""

import re
from dataclasses import dataclass
from typing import Literal

from mamip.plumbing.errors import Misuse, Refusal

Role = Literal["lesion", "normal", "planning", "unknown"]
_LESION = re.compile(r"gtv|tumou?r|l[aäe]e?sion|metasta|recurren|relapse|rezidiv|\b(mets?|mtv|btv|ttb|dil|ipl|herd)\b")
_NODE = re.compile(r"\b(ln|lk|nodes?|lymph\w*|focus|foci|mass)\b")
_PLANNING = re.compile(
    r"ptv|ctv|itv|prv|\b(opt\w*|help\w*|avoid\w*|iso\w*|dose|gy|bolus|couch\w*|table|marker|fid\w*)\b"
)
_DERIVED = re.compile(r"\b(minus|sub|without|ohne|ring|shell|exp\w*|margin)\b.*gtv|gtv.*\b(ring|shell|exp\w*|margin)\b")
_NORMAL = re.compile(
    r"\b(body|external|outer|skin|bladder|rectum|anus|anal|bowel|sigmoid|colon|duodenum|stomach|liver|spleen|kidneys?"
    r"|ureters?|urethra|lungs?|heart|brain\w*|parotids?|glands?|femur|femurs|femoral|penile|spinal|cord|cauda|o?esophagus"
    r"|trachea|pancreas|gallbladder|aorta|blood\w*|mediastinum|background|reference|ref|normal|physiolog\w*|organs?)\b"
)
_PLANNING_TYPES = (
    *("PTV", "CTV", "TREATED_VOLUME", "IRRAD_VOLUME", "BOLUS", "AVOIDANCE", "MARKER", "REGISTRATION"),
    *("ISOCENTER", "CONTRAST_AGENT", "CAVITY", "SUPPORT", "FIXATION", "DOSE_REGION", "CONTROL"),
)
_NORMAL_TYPES = ("ORGAN", "OAR", "EXTERNAL")
_ORGAN_MAP = 3
"""With this many organs in a file, a name that is not known is more likely another organ than a lesion."""


@dataclass(frozen=True)
class Structure:
    name: str
    kind: str = ""
    """As DICOM's RTROIInterpretedType has it, such as GTV, PTV or ORGAN."""

    @property
    def role(self) -> Role:
        """A name says more than a type: planning systems give their default type to whatever is drawn."""
        name, text = self.name.lower(), _words(self.name)
        if (
            _PLANNING.search(text)
            or _DERIVED.search(text)
            or re.search(r"\+\s*\d", name)
            or self._is_organ_less_lesion()
        ):
            return "planning"
        if _LESION.search(text) or self.kind == "GTV":
            return "lesion"
        if self.kind in _PLANNING_TYPES:
            return "planning"
        if self.kind in _NORMAL_TYPES or _NORMAL.search(text):
            return "normal"
        return "lesion" if _NODE.search(text) else "unknown"

    def _is_organ_less_lesion(self) -> bool:
        organ, minus, rest = self.name.rpartition("-")
        return bool(minus and "gtv" in rest.lower() and _NORMAL.search(_words(organ)))


def _words(name: str) -> str:
    return re.sub(r"[\W_\d]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()


def choose_lesions(structures: list[Structure], pattern: str | None) -> tuple[list[bool], list[str]]:
    """Which structures are read as lesions, and a note on those that are not. Refuses where that is unclear."""
    names = ", ".join(repr(structure.name) for structure in structures[:30]) + ", ..." * (len(structures) > 30)
    if pattern is not None:
        try:
            chosen = [bool(re.search(pattern, structure.name, re.I)) for structure in structures]
        except re.error as error:
            raise Misuse(f"`structures=` is not a regular expression: {error}.") from None
        if structures and not any(chosen):
            raise Refusal(f"`structures=` matches none of its structures, which are {names}.")
        reason = "do not match the given pattern"
    else:
        roles = [structure.role for structure in structures]
        typed = any(structure.kind in (*_NORMAL_TYPES, *_PLANNING_TYPES) for structure in structures)
        among_others = typed or "planning" in roles or roles.count("normal") >= _ORGAN_MAP
        if among_others and "lesion" not in roles:
            raise Refusal(f"none of its structures is named or typed as a lesion: {names}. Choose with `structures=`.")
        chosen = [role == "lesion" or (role == "unknown" and not among_others) for role in roles]
        reason = "are not named or typed as lesions"
    skipped = ", ".join(repr(structure.name) for structure, read in zip(structures, chosen) if not read)
    return chosen, [f"Skipped, since they {reason}: {skipped}."] if skipped else []
