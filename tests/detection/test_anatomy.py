"""What the anatomy network adds: organs, large disease, independence, and no calm failure."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest

import mamip
from mamip import Image, Region
from mamip.detection.focus import Focus
from mamip.detection.large import large_disease, with_large
from mamip.detection.normal_organs import clear_of_organs
from mamip.domain.anatomy import ORGAN_LABELS
from mamip.evaluate.voxels import dice
from mamip.models.card import BUNDLED
from mamip.models.compact.survey import Surveyor
from mamip.simulate import simulate
from mamip.simulate.settings import with_real_organs
from tests.support import scans


@pytest.fixture(scope="module")
def unseen(public):
    """Bodies of patients that the model was neither trained nor tuned on."""
    maps = str(public("psma-anatomy") / "organs"), "test", str(public("torso-label-maps"))
    return [simulate(seed, with_real_organs(scans.QUICK, *maps), 0) for seed in range(5)]


def region_of(mask, grid):
    return Region(grid, np.flatnonzero(mask))


def test_the_organs_lie_on_the_inputs_grid(unseen, cli, tmp_path):
    scores = []
    for number, body in enumerate(unseen):
        path = scans.save(body.study, tmp_path / f"{number}.nii", order := scans.ORDERS[9 * number])
        cli("detect", path, "-o", tmp_path / "out")
        found, true = (
            nibabel.load(tmp_path / f"out/{number}/organs.nii.gz"),
            scans.nifti(body.anatomy.organs.values, body.pet.grid, order),
        )
        np.testing.assert_allclose(found.affine, nibabel.load(path).affine)
        labels = scans.findings_in(tmp_path / f"out/{number}")["organ_labels"]
        masks = [
            [np.asarray(each.dataobj) == labels[name] for each in (found, true)]
            for name in ("liver", "spleen", "kidneys", "bladder")
        ]
        scores.append([2 * (a & b).sum() / (a.sum() + b.sum() + 1) for a, b in masks])
    assert (np.median(scores, 0) > (0.85, 0.7, 0.7, 0.7)).all()


def test_a_mass_in_the_liver_is_found_whole(unseen):
    scores = []
    for body, mm in zip(unseen, (60, 70, 80, 90, 110)):
        grid, liver = body.pet.grid, body.anatomy.organs.values == ORGAN_LABELS["liver"]
        middle = np.unravel_index(Image(1.0 * liver, grid).smoothed(20).values.argmax(), grid.shape)
        mass = scans.ball(grid, grid.to_world(middle), mm) & liver
        scan = scans.with_suv(body.study, body.pet.values * (1 + 2 * Image(1.0 * mass, grid).smoothed(3).values))
        scores.append(dice(Region.union(grid, mamip.detect(scan).regions().values()), region_of(mass, grid)))
    assert min(scores) > 0.75


def test_what_no_organ_explains_is_a_finding():
    scan = scans.spheres(((70, 60, 60), 50, 9), shape=(50, 44, 44), spacing=3.0, fwhm_mm=6)
    survey = Surveyor(BUNDLED)(scan.pet)
    blind = np.full_like(survey.logits, -9)
    blind[0] = 9
    (mass,) = large_disease(replace(survey, logits=blind), scan.pet, 0.42, mamip.Candidates.empty())
    assert mass.score > 0.5 and dice(mass.region, region_of(scans.ball(scan.grid, (70, 60, 60), 50), scan.grid)) > 0.85


def test_a_large_region_takes_in_its_parts_and_leaves_its_neighbours():
    grid = mamip.Grid.aligned((1, 1, 100), 1)
    part, neighbour, whole = (Region(grid, np.arange(*span)) for span in ((10, 20), (45, 70), (0, 50)))
    together = with_large([Focus(0.9, part), Focus(0.5, neighbour)], [Focus(0.7, whole)])
    assert together == [Focus(0.9, whole - neighbour), Focus(0.5, neighbour)]


def test_an_outline_stays_off_the_bladder_and_its_slope():
    pet = (body := scans.body(1, 0)).pet
    survey = Surveyor(BUNDLED)(pet)
    bladder = region_of(body.anatomy.organs.values == ORGAN_LABELS["bladder"], pet.grid)
    level = np.median(pet.at(bladder.voxels))
    slope = region_of(
        (pet.values < level / 2)
        & (pet.values > level / 5)
        & scans.ball(pet.grid, bladder.center_mm + np.array([30, 0, 0]), 30),
        pet.grid,
    )
    assert len(slope) and not len(clear_of_organs(slope, pet, survey, survey.anatomy(pet.grid)))


def test_padding_changes_nothing():
    scan = scans.body(2, 12).study
    padded = mamip.Study.of(
        scan.pet.resample(scan.grid.part(np.add(scan.grid.shape, (31, 20, 9)), first=(-9, -13, -4)))
    )
    before, after = (
        [(*x.peak_mm, x.score, x.volume_ml) for x in mamip.detect(each).lesions] for each in (scan, padded)
    )
    assert len(before) > 8
    np.testing.assert_allclose(after, before, atol=1e-3)


def with_empty_bed(suv):
    return np.where(np.abs(np.arange(suv.shape[2]) - 110) < 15, 0, suv)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda suv: suv[..., ::-1], "turned over"),
        (lambda suv: suv[::-1, ::-1], "turned over"),
        (lambda suv: suv.transpose(0, 2, 1), "turned over"),
        (lambda suv: suv.transpose(1, 0, 2), "turned over"),
        (lambda suv: suv[::-1], "liver lies on the left"),
        (with_empty_bed, "nearly empty"),
        (lambda suv: suv * 5, "pattern"),
        (lambda suv: suv / 10, "pattern"),
    ],
)
def test_a_body_that_makes_no_sense_is_flagged(unseen, change, reason):
    for body in unseen[:2]:
        suv = change(body.pet.values)
        reading = mamip.detect(mamip.Study.of(Image(suv, mamip.Grid.aligned(suv.shape, 4))))
        assert reading.unlike_training_data and reason in " ".join(reading.warnings)


def test_a_usual_body_is_not_flagged(unseen):
    assert not any(mamip.detect(body.study).warnings for body in unseen)


def test_a_large_candidate_leaves_the_findings_in_it_their_voxels(monkeypatch):
    study = scans.body().study
    finding = mamip.detect(study).lesions[0].region
    around = mamip.Region(study.grid, np.unique(finding.flat[:, None] + np.arange(-3, 4)))
    monkeypatch.setattr("mamip.detection.segmenting.large_disease", lambda *_: [Focus(0.2, around)])
    reading = mamip.detect(study)
    voxels = np.concatenate([lesion.region.flat for lesion in reading.everything])
    assert reading.lesions[0].region == finding and np.isin(around.flat, voxels).all()
    assert len(np.unique(voxels)) == len(voxels)
