"""This module tells when a model has seen the patients on whom it is scored."""

from collections.abc import Iterable

from mamip.datasets.cohort import patient_name
from mamip.datasets.public import LEARNT, MAY_HAVE_LEARNT, fixed_part
from mamip.datasets.split import patient_hash
from mamip.domain.reading import ModelInfo
from mamip.evaluate.sources import Expected

_DRAWS_ON_PUBLIC_ORGANS = "compact"
"""Every model of this architecture is the bundled one, or began with its anatomy network."""


def seen_patients(model: ModelInfo, scans: Iterable[Expected]) -> set[str]:
    """Give the patients who were in a model's training or validation split, under any of their names."""
    known = set(model.patients)
    return {scan.patient for scan in scans if known.intersection(map(patient_hash, _names(scan)))}


def _names(scan: Expected) -> list[str]:
    if not scan.public_patient:
        return [scan.patient]
    return [scan.patient, scan.public_patient, patient_name(scan.public_patient.replace("psma", "PSMA"), "")]


def public_leak(name: str, model: ModelInfo, scans: Iterable[Expected]) -> str:
    """Say how the model, shown as `name`, has met scored patients of the public cohort. It is empty if it has not."""
    public = {scan.public_patient for scan in scans} - {""}
    whose = "the public PSMA cohort (autoPET III)"
    if public and LEARNT in model.patients:
        return f"{name} has seen {whose}, and so {len(public)} scored patients. Its figures are too good, and no test."
    if public and MAY_HAVE_LEARNT in model.patients:
        return f"{name} may have seen {whose}, and so {len(public)} scored patients. Its figures may be too good."
    lenders = [patient for patient in public if fixed_part(patient) != "test"]
    if lenders and model.architecture == _DRAWS_ON_PUBLIC_ORGANS:
        return (
            f"{name} may have learnt organ shapes from {len(lenders)} scored patients of {whose}. "
            "Only the test part that `mamip fetch psma` sets apart is free of that."
        )
    return ""
