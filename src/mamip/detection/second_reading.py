"""This module takes another program's masks as findings to check, with mamip's model as the second reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mamip.clinical.given_outlines import refuse_organs
from mamip.clinical.staging import with_anatomy, with_places
from mamip.clinical.volume_rules import under_rule
from mamip.detection.pipeline import Pipeline
from mamip.domain.lesion import Lesion
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.study import Study
from mamip.imaging.region import Region
from mamip.io.masks import Mask
from mamip.io.proposals import MaskFile
from mamip.models.published import PUBLISHED
from mamip.notices import Notice
from mamip.plumbing.files import digest, real

_COLD_SUV = 1.0


class SecondReading:
    """A second reading reads one scan of a batch together with the file that holds another program's mask of it."""

    def __init__(self, pipeline: Pipeline, mask: MaskFile, program: str) -> None:
        self.pipeline, self.mask, self.program = pipeline, mask, program
        self.digest = digest(pipeline.digest, mask.digest(), program)

    def __call__(self, study: Study, anatomy: Path | None = None) -> Reading:
        reading = second_reading(self.pipeline, study, self.mask.read(study), self.program, anatomy)
        return replace(reading, proposals_file=str(replace(self.mask.file, path=real(self.mask.file.path))))


def second_reading(pipeline: Pipeline, study: Study, mask: Mask, program: str, labels: Path | None = None) -> Reading:
    """Make the mask's lesions the findings, each under its value. What only the pipeline finds becomes a candidate."""
    second, regions = pipeline.unplaced(study), mask.by_value()
    proposed = Region.union(study.grid, regions.values())
    seen = Region.union(study.grid, second.regions().values())
    findings = [
        Lesion(number, region, study.pet, found_only_by=None if len(region & seen) else "proposals")
        for number, region in sorted(regions.items())
    ]
    apart = [lesion for lesion in second.everything if not len(lesion.region & proposed)]
    others = [_as_candidate(lesion, number) for number, lesion in enumerate(apart, max(regions, default=0) + 1)]
    outlines = digest([(number, region.checksum) for number, region in regions.items()])
    reading = replace(
        second,
        everything=(*findings, *others),
        model=_program_info(program),
        run=digest(second.run, outlines),
        references={},  # they are placed again, clear of these findings
    )
    is_cold = len(proposed) and np.median(study.pet.at(proposed.voxels)) < _COLD_SUV
    notices = [Notice.of("proposals_cold", suv=_COLD_SUV)] if is_cold else []
    reading = with_anatomy(reading.noting(*notices, *mask.notices))
    if len({value for value, _ in mask.lesions}) > 1:  # a binary mask that takes in an organ is for the reader to mend
        refuse_organs(reading, mask)
    return under_rule(with_places(reading, labels=labels))


def _as_candidate(lesion: Lesion, number: int) -> Lesion:
    if lesion.counts:
        return replace(lesion, id=number, status="candidate", equivocal=True, found_only_by="second_reader")
    return replace(lesion, id=number)


def _program_info(program: str) -> ModelInfo:
    published = PUBLISHED.get(program.lower())
    data = published.training.data if published else "data that mamip does not know"
    cohorts = tuple(published.training.cohorts) if published else ()
    return ModelInfo(program, "proposals", digest(program), data, simulated_only=False, patients=cohorts)
