"""This module says what a reading notes of its tracer, and changes that when the reader states the tracer."""

from collections.abc import Collection
from dataclasses import replace

from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.domain.tracers import tracer_family
from mamip.notices import Notice
from mamip.notices.scans import FLAGGING

_OTHERWISE_UNLIKE = {"unlike_training_data", "turned_over", "mirrored", "empty_bed", "note", *FLAGGING}
"""These other notices flag a reading too. One that an earlier release stored as text may be any of them."""


def tracer_notices(study: Study, trained_on: Collection[str] = ()) -> list[Notice]:
    """Say if the tracer is not one that a model learned from, which by default is PSMA."""
    family = _named_family(study)
    if not family or family in (trained_on or ["psma"]):
        return []
    if study.radiotracer.family == "unrecognised":
        return [Notice.of("tracer_not_recognised", tracer=study.tracer)]
    if study.radiotracer.is_stated:
        return [Notice.of("other_tracer_stated", tracer=study.radiotracer)]
    return [Notice("header_names_fdg") if family == "fdg" else Notice.of("header_names_tracer", tracer=family.upper())]


def _named_family(study: Study) -> str:
    """Give the tracer's family. A scan that is staged though its header names FDG keeps that name, and so its flag."""
    tracer = study.radiotracer
    named = tracer_family(study.tracer) or tracer_family(study.described_tracer)
    return "fdg" if named == "fdg" and tracer.may_be_staged else tracer.group


def with_tracer(reading: Reading, name: str) -> Reading:
    """State a reading's tracer, or with an empty name go back to the header's. Its notices follow."""
    study = reading.study.with_tracer(name)
    outdated, fresh = set(map(str, tracer_notices(reading.study))), tracer_notices(study)
    kept = [notice for notice in reading.reading_notices if str(notice) not in outdated]
    if len(kept) == len(reading.reading_notices) and _named_family(study) == _named_family(reading.study):
        return replace(reading, study=study)
    is_unlike = reading.unlike_training_data and any(notice.code in _OTHERWISE_UNLIKE for notice in kept)
    return replace(reading, study=study, reading_notices=(*fresh, *kept), unlike_training_data=is_unlike or bool(fresh))
