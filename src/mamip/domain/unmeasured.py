"""A reader may report disease without an outline, which no volume therefore shows."""

from mamip.domain.reading import Reading
from mamip.notices import Notice

_MARROW_ML = 100.0
"""Diffuse marrow disease is taken to be outlined if the lesions in bone have at least this volume."""


def has_new_marrow(earlier: Reading, later: Reading) -> bool:
    return later.letter.diffuse_marrow and not earlier.letter.diffuse_marrow


def reports_disease(reading: Reading) -> bool:
    """Tell whether the reader's stage shows disease, with or without a lesion."""
    return reading.letter.diffuse_marrow or reading.letter.t_category is not None


def unmeasured_disease(earlier: Reading, later: Reading, is_progression: bool) -> list[Notice]:
    """Name the reported disease that could change the response. More of it in the later scan cannot undo a PD."""
    reported = []
    if _lacks_marrow(earlier):
        reported.append(("earlier", "diffuse marrow disease"))
    if not is_progression and (_lacks_marrow(later) or has_new_marrow(earlier, later)):
        reported.append(("later", "diffuse marrow disease"))
    if not is_progression and _lacks_local(later) and not (_lacks_local(earlier) and earlier.lesions):
        reported.append(("later", f"a local tumour (miT{later.letter.t_category})"))
    if _lacks_local(earlier) and not earlier.lesions and not later.lesions:
        reported.append(("earlier", f"a local tumour (miT{earlier.letter.t_category})"))
    return [Notice.of("disease_unmeasured", when=when, what=what) for when, what in reported]


def _lacks_marrow(reading: Reading) -> bool:
    in_bone = (lesion for lesion in reading.lesions if "bone" in lesion.parts)
    return reading.letter.diffuse_marrow and sum(lesion.basis.extent.volume_ml for lesion in in_bone) < _MARROW_ML


def _lacks_local(reading: Reading) -> bool:
    return reading.letter.t_category is not None and not any("local" in x.parts for x in reading.lesions)
