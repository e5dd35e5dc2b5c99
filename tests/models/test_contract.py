"""What every finder and every outliner must do, whatever its weights."""

import numpy as np
import pytest
import torch

import mamip
from mamip import Candidates, Region
from mamip.datasets.case import Case, LabelledStudy
from mamip.models.registry import architecture, architectures
from mamip.train.job import TrainingData, TrainingJob
from mamip.train.options import TrainingOptions
from tests.support import scans
from tests.support.contract import check_finder

TRAINED_ELSEWHERE = {"nnunet", "nndetection"}
"""tests/train/test_volumes.py makes their files, and holds them to `check_finder`."""
BUILT_IN = [entry.name for entry in architectures() if entry.role == "finder" and entry.name not in TRAINED_ELSEWHERE]
STUDY = scans.spheres(((40, 40, 40), 16, 9), ((90, 70, 60), 20, 6), shape=(32, 28, 24), spacing=4.0, fwhm_mm=6)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    labelled = LabelledStudy(STUDY, mamip.Image((STUDY.suv > 3).astype(np.uint8), STUDY.grid))
    cases = [Case("a", "a", lambda: labelled, "a")]
    return TrainingData(cases, cases, tmp_path_factory.mktemp("cache"), "two spheres", simulated=True)


@pytest.mark.parametrize("name", [*BUILT_IN, "tests.support.peaks:LEARNT"])
def test_finders(name, data, tmp_path):
    torch.manual_seed(0)
    job = TrainingJob(data, TrainingOptions(name, size="tiny", pretrained=False, epochs=1, steps=1, batch=2), tmp_path)
    job.folder.mkdir()
    architecture(name).call("train", job).as_model(job).save_card()
    check_finder(job.folder, STUDY)


def test_the_bundled_finder():
    assert len(check_finder("bundled", STUDY).candidates) >= 2


@pytest.mark.parametrize("name", ["threshold", "medsam", "tests.support.peaks:CUBOIDS"])
def test_outliners(name, tiny_sam):
    outliner = architecture(name).call("load", mamip.Recipe(outline="medsam", medsam=str(tiny_sam)))
    candidates = Candidates.around(STUDY.grid, [(10, 10, 10), (11, 10, 10), (22, 17, 15), (0, 0, 23)], 0.9, 16)
    taken, before = Region(STUDY.grid, np.flatnonzero(scans.ball(STUDY.grid, (98, 70, 60), 10))), STUDY.suv.copy()
    regions = outliner.outline(STUDY.pet, candidates, taken)
    assert isinstance(outliner, mamip.Outliner) and len(regions) == 4 and (before == STUDY.suv).all()
    assert len(Region.union(STUDY.grid, [taken, *regions])) == len(taken) + sum(map(len, regions))
    assert all((np.diff(region.flat) > 0).all() for region in regions)
    assert regions == outliner.outline(STUDY.pet, candidates, taken)
    assert outliner.outline(STUDY.pet, Candidates.empty(), taken) == []


def test_no_outliner_is_left_out():
    assert {entry.name for entry in architectures() if entry.role == "outliner"} == {"threshold", "medsam"}
