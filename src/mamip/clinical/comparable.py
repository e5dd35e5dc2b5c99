"""This module checks that scans may be compared, puts them in order, and says what undermines their comparison."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from mamip.domain.comparison import WHEN
from mamip.domain.earlier import shared_trunk
from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_UPTAKE_MINUTES, _LIVER_RATIO = 20, 1.25
"""From these differences on, uptake cannot be compared well."""
_REGIONAL, _CROPPED = 0.5, 0.85
"""Under these shares of the trunk in common, there is no response, or one that holds for that part alone."""


def in_order(readings: Sequence[Reading]) -> list[int]:
    """Give the positions of some readings, the earliest first. One without a date stays where it was given."""
    dated = [position for position, reading in enumerate(readings) if reading.study.date]
    by_date = iter(sorted(dated, key=lambda position: (readings[position].study.date, readings[position].study.time)))
    return [next(by_date) if position in dated else position for position in range(len(readings))]


def check_scans(studies: Sequence[Study], one_patient: bool) -> None:
    """Refuse two patients, and two scans of one examination, wherever they stand among the scans."""
    for first, second in combinations(studies, 2):
        if (what := _differing_identity(first, second)) and not one_patient:
            raise Refusal(
                f"the scans are of two patients: their {what} differ. Choose scans of one patient. "
                "If they are one patient's, as when an anonymiser has shifted the dates, say so with `one_patient=`."
            )
        if first.date and second.date and first.date != second.date:
            continue
        if _have_same_voxels(first, second):
            raise Refusal("one scan is given twice. Choose scans of different days.")
        if first.origin.study_uid and first.origin.study_uid == second.origin.study_uid:
            raise Refusal("two scans are of one study, so they show the same disease. Give one scan of each study.")


def cautions(earlier: Reading, later: Reading) -> Iterator[Notice]:
    """Say what undermines a comparison, beginning with what rules out a response."""
    first, second = earlier.study, later.study
    for when, study in zip(WHEN, (first, second)):
        if not study.radiotracer.may_be_staged:
            yield Notice.of("response_needs_psma", when=when, tracer=study.radiotracer)
    injected = first.derivation.get("injection_time")
    if injected and injected == second.derivation.get("injection_time") and first.date == second.date:
        yield Notice("one_injection")
    if earlier.covered_mm and later.covered_mm:
        share = shared_trunk(earlier.covered_mm, later.covered_mm)
        if share < _CROPPED:
            yield Notice.of("regional_scan" if share < _REGIONAL else "coverage_differs", share=share)
    yield from _who_and_when(first, second)
    yield from first.radiotracer.cautions_against(second.radiotracer)
    minutes = first.uptake_minutes, second.uptake_minutes
    if minutes[0] and minutes[1] and abs(minutes[0] - minutes[1]) > _UPTAKE_MINUTES:
        yield Notice.of("uptake_times_differ", earlier=minutes[0], later=minutes[1])
    livers = [reading.reference_suv["liver"][0] for reading in (earlier, later) if "liver" in reading.reference_suv]
    if len(livers) == 2 and max(livers) > _LIVER_RATIO * min(livers):
        yield Notice.of("livers_differ", earlier=livers[0], later=livers[1])
    if not (earlier.reviewed and later.reviewed):
        yield Notice.of("findings_unchecked", earlier=earlier.state, later=later.state)
    for when, reading in zip(WHEN, (earlier, later)):
        warnings = (notice for notice in reading.notices if notice.code != "under_threshold")
        yield from (Notice.of("scan_warning", when=when, text=warning) for warning in warnings)


def _who_and_when(first: Study, second: Study) -> Iterator[Notice]:
    if what := _differing_identity(first, second):
        yield Notice.of("said_to_be_one_patient", what=what)
    elif not first.patient_id or not second.patient_id:
        yield Notice("patient_unchecked")
    if not first.date or not second.date:
        yield Notice("order_as_given")
    elif first.date == second.date:
        yield Notice.of("same_day", date=first.date)
    elif _have_same_voxels(first, second):
        yield Notice("same_voxels")


def _differing_identity(first: Study, second: Study) -> str:
    """Name what tells two patients apart, if anything does. Names are spelt in many ways, so IDs go before them."""
    ids = [study.patient_id.strip().casefold() for study in (first, second)]
    names = [study.patient_name.strip("^ ").casefold() for study in (first, second)]
    facts = {"IDs": ids, "dates of birth": [first.birth_date, second.birth_date], "names": [] if all(ids) else names}
    return next((what for what, values in facts.items() if len(set(filter(None, values))) > 1), "")


def _have_same_voxels(first: Study, second: Study) -> bool:
    """Tell whether two scans are one. A conversion to another format may have rounded the numbers."""
    if first.grid.shape != second.grid.shape or not np.allclose(first.grid.affine, second.grid.affine, atol=0.01):
        return False
    return all(np.allclose(a, b, rtol=1e-3, atol=0.01) for a, b in zip(first.suv, second.suv))
