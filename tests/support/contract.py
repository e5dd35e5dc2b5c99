"""What the pipeline may rely on in any finder."""

import numpy as np

import mamip
from mamip.models.registry import architecture
from tests.support import scans


def check_finder(model, study):
    pipeline, before = mamip.Pipeline(model), study.suv.copy()
    proposals = pipeline.finder.find(study)
    found = proposals.candidates
    assert isinstance(pipeline.finder, mamip.Finder) and (study.suv == before).all()
    assert found.voxels.shape == (len(found), 3) and found.cuboids.shape == (len(found), 2, 3)
    assert study.grid.contains(found.voxels).all() and study.grid.contains(found.cuboids).all()
    assert ((found.score >= 0) & (found.score <= 1)).all() and np.isfinite(found.size_mm).all()
    assert (proposals.regions is not None) == architecture(pipeline.model.card.architecture).draws_outlines
    assert proposals.regions is None or len(proposals.regions) == len(found)

    pipeline(scans.with_suv(study, np.ones(study.grid.shape)))
    again = pipeline.finder.find(study).candidates
    assert np.array_equal(again.voxels, found.voxels) and np.array_equal(again.score, found.score)
    regions = [lesion.region for lesion in pipeline(study).everything]
    assert len(mamip.Region.union(study.grid, regions)) == sum(map(len, regions))
    return proposals
