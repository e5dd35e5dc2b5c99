"""Gives the SNOMED CT codes for where a lesion lies, from DICOM PS3.16."""

from typing import Any

from mamip.domain.place import Place
from mamip.io.dicom_results.items import Item, code

_LYMPH_NODE, _PELVIC_NODE = ("59441001", "Lymph node"), ("54268001", "Pelvic lymph node")
_BONE, _PROSTATE = ("272673000", "Bone"), ("41216001", "Prostate")
ANATOMY = {
    "local": _PROSTATE,
    "regional_node": _PELVIC_NODE,
    "distant_node": _LYMPH_NODE,
    "bone": _BONE,
    "visceral": ("87784001", "Soft tissue"),
    "seminal_vesicle": ("64739004", "Seminal vesicle"),
    "internal_iliac": ("69255009", "Hypogastric lymph node"),
    "external_iliac": ("65349008", "External iliac lymph node"),
    "obturator": ("36086000", "Obturator lymph node"),
    "presacral": ("79926007", "Sacral lymph node"),
    "common_iliac": ("84219008", "Iliac lymph node"),
    "retroperitoneal": ("91394001", "Retroperitoneal lymph node"),
    "skull": ("89546000", "Skull"),
    "spine": ("421060004", "Vertebral column"),
    "ribs": ("113197003", "Rib"),
    "sternum": ("56873002", "Sternum"),
    "pelvis": ("118645006", "Pelvis"),
    "liver": ("10200004", "Liver"),
    "lung": ("39607008", "Lung"),
    "adrenal": ("23451007", "Adrenal gland"),
    "brain": ("12738006", "Brain"),
    "spleen": ("78961009", "Splenic structure"),
    "blood_pool": ("80891009", "Heart"),
    "parotid": ("45289007", "Parotid gland"),
    "whole": ("38266002", "Entire body"),
}
"""The keys are sites, regions and reference organs. A region that is not here takes its site's code."""
_SIDES = {"left": ("7771000", "Left"), "right": ("24028007", "Right")}


def anatomy_code(name: str, **more: Any) -> list[Item]:
    value, meaning = ANATOMY[name]
    return code(value, "SCT", meaning, **more)


def place_code(place: Place, **more: Any) -> list[Item] | None:
    return anatomy_code(place.region if place.region in ANATOMY else place.site, **more) if place.site else None


def side_code(place: Place) -> list[Item] | None:
    return code(_SIDES[place.shown_side][0], "SCT", _SIDES[place.shown_side][1]) if place.shown_side else None
