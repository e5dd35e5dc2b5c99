"""Tells what a structure's name and DICOM type say of it. No list of names is complete, so most only give a hint."""

import re
from typing import Literal

from mamip.domain.place import Place, Site

Role = Literal["lesion", "node", "unnamed", "planning", "reference", "typed_organ", "avid_organ", "organ", "unknown"]
"""An avid organ takes up tracer when it is healthy. The body's outline counts as a reference region."""

_LESION = re.compile(r"gtv|tumou?r|l[aäe]e?sion|metasta|recurren|relapse|rezidiv|\b(mets?|mtv|btv|ttb|dil|ipl|herd)\b")
_NODE = re.compile(r"\b(ln|lk|nodes?|nodules?|lymph(knoten|nodes?)?|focus|foci|mass)\b")
_UNNAMED = re.compile(r"((new|segment\w*|structure|contour|region|label|layer|value|mask|roi|voi|tissue)\s*)*")
_PLANNING = re.compile(
    r"ptv|ctv|itv|prv|\b(opt\w*|help\w*|avoid\w*|iso\w*|dose|gy|bolus|couch\w*|table|marker|fid\w*)\b"
)
_DERIVED = re.compile(r"\b(minus|sub|without|ohne|ring|shell|exp\w*|margin)\b.*gtv|gtv.*\b(ring|shell|exp\w*|margin)\b")
_REFERENCE = re.compile(r"\b(background|reference|ref|normal|physiolog\w*|blood\w*)\b|^(body|external|outer\b.*|skin)$")
_AVID_ORGAN = re.compile(
    r"\b(bladder|(harn)?blase|vessie|vejiga|vescica|blaas|liver|leber|foie|h[ií]gado|fegato|lever|spleen|milz|kidneys?"
    r"|nieren?|re[ck]tum|bowel|sigmoid|colon|duodenum|stomach|ureters?|urethra|heart|brain\w*|parotids?|parotis|glands?"
    r"|pancreas|gallbladder|aorta|mediastinum)\b"
)
_ORGAN = re.compile(r"\b(anus|anal|lungs?|femurs?|femoral|penile|spinal|cord|cauda|o?esophagus|trachea|organs?)\b")
_DENIED = re.compile(
    r"\b(no|non\w*|not|nicht|kein\w*|pas|sans|ohne|without|false|falsch|fp|negative?|benign\w*|gutartig\w*|exclu\w*"
    r"|ignore\w*|unspe[cz]ifi\w*|ubu|equivocal|uncertain|unclear|unklar\w*|physiolog\w*|normal|ganglion|ganglia"
    r"|fra[ck]tur\w*|inflam\w*|reactive|degenerat\w*|art[ei]fa[ck]t\w*|urine?)\b"
)
_SITE_WORDS: dict[Site, str] = {
    "local": r"prostat\w*|seminal|vesicles?|sv",
    "regional_node": r"obturator\w*|presacral",
    "distant_node": r"retroperitoneal|paraaort\w*|inguinal|mediastinal|axillary|supraclavicular",
    "bone": r"bones?|osseous|knochen|skull|spine|vertebra\w*|ribs?|rippe|sternum|scapula|clavic\w*|sacrum|ilium|ischium"
    r"|pubis|acetabulum|femur|humerus",
    "visceral": r"liver|leber|hepatic|lungs?|lunge|pulmonary|adrenal|brain|visceral",
}
_SIDE_WORDS = {"left": "left|links|lt", "right": "right|rechts|rt"}
_PLAIN_WORD = re.compile(
    "|".join([*_SITE_WORDS.values(), *_SIDE_WORDS.values()])
    + r"|(tumou?r|l[aäe]e?sion)(s|e[ns]?)?|metasta(s[ie]s|sen?|tic)|recurren(ces?|t)|relapse|rezidiv|mets?|mtv|btv|ttb"
    r"|dil|ipl|[a-z]|l[nk]|ii|ob|ps|op|ci|rp|th|li|re|in|of|ct|mri?"
    r"|herd|nodes?|nodal|nodules?|lymph(knoten|nodes?)?|focus|foci|mass|primary|local|distant|total|target|index|new"
    r"|the|pet|psma|fdg|suv|avid|pelvis|pelvic|iliac\w*|int(ernal)?|ext(ernal)?|common|upper|lower|lobe|seg\w*|roi|voi"
)
"""These words may stand in a lesion's name without changing what it is.

They give its kind, its place, or how it was seen.
"""
_PLANNING_TYPES = (
    *("PTV", "CTV", "TREATED_VOLUME", "IRRAD_VOLUME", "BOLUS", "AVOIDANCE", "MARKER", "REGISTRATION"),
    *("ISOCENTER", "CONTRAST_AGENT", "CAVITY", "SUPPORT", "FIXATION", "DOSE_REGION", "CONTROL"),
)
_CATEGORIES = {"49755003": "GTV", "M-01000": "GTV", "123037004": "ORGAN", "91723000": "ORGAN", "T-D000A": "ORGAN"}
"""These are SNOMED's abnormal and anatomical structures, with the types that a structure set has for them."""


def kind_of_category(code: str) -> str:
    """Turn a segment's SNOMED category into the RTROIInterpretedType that says the same, if one does."""
    return _CATEGORIES.get(code, "")


def role_of(name: str, kind: str) -> Role:
    """Let a lesion's name say more than a type: planning systems give their default type to whatever is drawn."""
    text = _words(name)
    if _PLANNING.search(text) or _DERIVED.search(text) or re.search(r"\+\s*\d", name) or _is_organ_less_gtv(name):
        return "planning"
    if _LESION.search(text) or kind == "GTV":
        return "lesion"
    if kind in _PLANNING_TYPES:
        return "planning"
    if kind == "EXTERNAL" or _REFERENCE.search(text):
        return "reference"
    if kind in ("ORGAN", "OAR"):
        return "typed_organ"
    if _NODE.search(text):
        return "node"
    if _AVID_ORGAN.search(text):
        return "avid_organ"
    if _ORGAN.search(text):
        return "organ"
    return "unnamed" if is_default(name) else "unknown"


def is_denied(name: str) -> bool:
    """Tell whether a name has a word that denies or doubts tumour, as "No tumour" and "Rib fracture" have."""
    return "?" in name or bool(_DENIED.search(_words(name)))


def is_plainly_a_lesion(name: str, kind: str) -> bool:
    """Tell whether a structure is a GTV, or is named as a lesion or a node in words that are all known."""
    if role_of(name, kind) not in ("lesion", "node") or is_denied(name):
        return False
    text = _words(name)
    return kind == "GTV" or "gtv" in text or all(map(_PLAIN_WORD.fullmatch, text.split()))


def contradicts(name: str, place: Place) -> bool:
    """Tell whether a name gives another site or side than a place has. What the name leaves open fits any place."""
    text = _words(name)
    sites = {site for site, words in _SITE_WORDS.items() if re.search(rf"\b({words})\b", text)}
    if re.search(r"\b(ln|lk|nodes?|nodal|lymph\w*)\b", text):
        nodal: set[Site] = {"regional_node", "distant_node"}
        sites = sites & nodal or nodal
    sides = {side for side, words in _SIDE_WORDS.items() if re.search(rf"\b({words})\b", text)}
    each = place.each_region
    is_other_site = bool(sites) and not any(part.site in sites for part in each)
    return is_other_site or (bool(sides) and all(part.side in _SIDE_WORDS.keys() - sides for part in each))


def is_default(name: str) -> bool:
    """Tell whether a name is only a number, or what a program gives to any new structure."""
    return bool(_UNNAMED.fullmatch(_words(name)))


def _is_organ_less_gtv(name: str) -> bool:
    organ, minus, rest = name.rpartition("-")
    return bool(minus and "gtv" in rest.lower() and any(names.search(_words(organ)) for names in (_AVID_ORGAN, _ORGAN)))


def _words(name: str) -> str:
    return re.sub(r"[\W_\d]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()
