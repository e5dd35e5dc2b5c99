"""This module identifies the patients of PSMA-PET-CT-Lesions, which is also the PSMA part of autoPET III."""

import re
import zlib
from datetime import date, timedelta

from mamip.io.layouts import Part

LEARNT, MAY_HAVE_LEARNT = "public-psma", "public-psma-perhaps"
"""These marks stand in a model's card for all the cohort's patients at once."""
_PATIENT = re.compile(r"psma_[0-9a-f]{16}", re.I)
_PARTS: tuple[Part, ...] = ("train",) * 14 + ("validation",) * 3 + ("test",) * 3
_CHALLENGE_SHIFT = timedelta(days=6247)


def public_patient(*names: str) -> str:
    """Give autoPET's name for the patient whom a case name, a path or a patient ID names, or an empty text."""
    return next((found[0].lower() for name in names if (found := _PATIENT.search(name))), "")


def case_name(patient_id: str, study_date: date) -> str:
    """Give autoPET's name for a study of the archive."""
    return f"{patient_id.lower()}_{study_date + _CHALLENGE_SHIFT}"


def fixed_part(patient: str) -> Part:
    """Give a patient's part, which follows from the name alone.

    The bundled model's organ shapes were split by this rule too, so it must never change.
    """
    return _PARTS[zlib.crc32(patient.encode()) % len(_PARTS)]
