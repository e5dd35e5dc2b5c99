"""This module makes readings from a physician's segmentation, either beside the model's or in its place."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from mamip.clinical.body_checks import body_faults
from mamip.clinical.given_outlines import refuse_organs, with_names
from mamip.clinical.staging import with_anatomy, with_places
from mamip.clinical.volume_rules import under_rule
from mamip.domain.lesion import Lesion
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.imaging.region import Region
from mamip.io.masks import Mask
from mamip.models.card import BUNDLED
from mamip.models.compact.survey import Surveyor
from mamip.notices import Notice
from mamip.plumbing.files import digest


def with_first_read(reading: Reading, first_read: Mask, labels: Path | None = None) -> Reading:
    """Mark each finding as in the first read or not, and add the lesions that only the first read has."""
    grid, theirs = reading.study.grid, [region for _, region in first_read.lesions]
    read, found = Region.union(grid, theirs), Region.union(grid, reading.regions().values())
    missed = [region for region in theirs if not len(region & found)]
    marked = [replace(lesion, in_first_read=bool(len(lesion.region & read))) for lesion in reading.everything]
    # The physician's outline stands in for a candidate at the same place, so that it cannot be counted twice.
    stood_in = Region.union(grid, missed)
    marked = [lesion for lesion in marked if lesion.counts or not len(lesion.region & stood_in)]
    marked.sort(key=lambda lesion: lesion.counts and bool(lesion.in_first_read))
    added = [
        Lesion(number, region, reading.study.pet, status="first_read", origin="first_read", in_first_read=True)
        for number, region in enumerate(missed, reading.next_id())
    ]
    run = digest(reading.run, [region.checksum for region in theirs])
    compared = replace(reading, everything=(*marked, *added), run=run, has_first_read=True)
    compared, notices = with_names(with_places(compared, [lesion.id for lesion in added], labels), first_read)
    return compared.noting(*(Notice.of("first_read_note", text=note) for note in first_read.notes), *notices)


def reading_of(study: Study, mask: Mask, recipe: Recipe, labels: Path | None = None) -> Reading:
    """Make a reading of the mask's lesions, accepted and numbered by their values in the mask.

    `labels` are the anatomical labels that TotalSegmentator wrote, if there are any.
    """
    regions = mask.by_value()
    lesions = tuple(
        Lesion(number, region, study.pet, status="accepted", origin="reader", redrawn=True)
        for number, region in sorted(regions.items())
    )
    run = digest(
        study.pet.digest,
        [(number, region.checksum) for number, region in regions.items()],
        *filter(None, [recipe.volume_rule]),
    )
    notices = list(mask.notices)
    notices += [Notice.of("not_pet", reason=study.not_pet)] if study.not_pet else []
    reading = Reading(study, lesions, ModelInfo("none", "none", "", "", False), recipe, run, tuple(notices), revision=1)
    with ThreadPoolExecutor(1) as beside:
        surveying = beside.submit(Surveyor(BUNDLED), study.pet.without_air)
        reading, survey = replace(reading, ready_views=reading.views), surveying.result()
    reading = with_anatomy(reading.noting(*body_faults(study.pet, survey)), survey.anatomy(study.grid))
    refuse_organs(reading, mask)
    reading, contradictions = with_names(with_places(reading, labels=labels), mask)
    return under_rule(reading.noting(*contradictions))
