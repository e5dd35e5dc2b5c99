"""This module adds to a reading what its stage rests on."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from mamip.clinical.places import places_with_notices
from mamip.clinical.reference_organs import place_references
from mamip.domain.anatomy import Anatomy
from mamip.domain.reading import Reading
from mamip.imaging.region import Region
from mamip.models.card import BUNDLED
from mamip.models.compact.survey import Surveyor


def with_anatomy(reading: Reading, anatomy: Anatomy | None = None) -> Reading:
    """Add the organs, reference spheres and coverage that a reading lacks. By default the bundled model finds them."""
    pet = reading.study.pet
    anatomy = reading.anatomy or anatomy or Surveyor(BUNDLED)(pet).anatomy(pet.grid)
    if reading.references and reading.covered_mm:
        return replace(reading, anatomy=anatomy)
    body = pet.body_view.grid
    ends_mm = body.to_world(np.array([[0.5, 0.5, 0], [0.5, 0.5, 1]]) * (np.array(body.shape) - 1))
    low, high = anatomy.in_reference_body(ends_mm)[:, 2].round().tolist()
    lesions = Region.union(pet.grid, reading.regions().values())
    references = {**place_references(pet, anatomy, lesions), **reading.references}
    return replace(reading, anatomy=anatomy, references=references, covered_mm=(low, high))


def with_places(reading: Reading, ids: Collection[int] | None = None, labels: Path | None = None) -> Reading:
    """Propose a place for those lesions, or for all. `labels` is a segmentation of the study's CT."""
    lesions = [lesion for lesion in reading.everything if ids is None or lesion.id in ids]
    if not reading.anatomy or not (lesions or labels):
        return reading
    ct = reading.study.ct
    places, notices = places_with_notices(lesions, reading.anatomy, ct.preview if ct else None, labels)
    placed = reading.with_lesions(lesion.changed(proposed_place=place) for lesion, place in zip(lesions, places))
    return placed.noting(*notices)
