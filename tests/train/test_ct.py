"""The CT as an input."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import mamip
from mamip import Image, Refusal
from mamip.datasets.case import Case
from mamip.detection.view_finder import load_compact
from mamip.domain.recipe import Recipe
from mamip.imaging.projection import project
from mamip.io.ct import with_ct
from mamip.models import volumes
from mamip.models.card import BUNDLED, Model, Preprocessing
from mamip.models.compact import recheck_inputs
from mamip.models.compact.networks.anatomy import AnatomyNetwork
from mamip.models.compact.networks.detector import CompactNetwork
from mamip.models.compact.networks.rechecker import Rechecker, feature_count
from mamip.models.inputs import ct_over_air, view_planes
from mamip.models.registry import open_model
from mamip.models.volumes.networks.retinanet import RetinaNet3d
from mamip.models.volumes.networks.running import build_segmenter
from mamip.models.weights import load_weights
from mamip.train.bodies_data import Bodies
from mamip.train.candidates import cache_candidates
from mamip.train.export import export_detector
from mamip.train.options import TrainingOptions
from mamip.train.rechecker import Pairs
from mamip.train.views_data import cache_views
from tests.support import scans


def test_a_view_shows_the_ct_where_its_maximum_lies():
    spots = {(30, 30, 20): 700, (90, 70, 60): -300}
    scan = scans.spheres(*((center, 12, 8) for center in spots), fwhm_mm=6)
    hu = np.full(scan.grid.shape, -1000.0)
    for center, value in spots.items():
        hu[scans.ball(scan.grid, center, 16)] = value
    views = project(scan.pet)
    planes = view_planes(views, ct_over_air(with_ct(scan, Image(hu, scan.grid)), scan.grid))
    columns, rows, _ = (
        np.rint(pixels[:18]).astype(int)
        for pixels in views.camera.project(scan.grid.nearest_voxels(np.array(list(spots))))
    )
    assert (planes[np.arange(18)[:, None], 1, rows, columns] - 1000 == list(spots.values())).all()


def test_a_new_channel_starts_without_effect():
    plain, wider, images = CompactNetwork().eval(), CompactNetwork(3).eval(), torch.rand(1, 3, 32, 32)
    load_weights(plain, BUNDLED, "detector")
    load_weights(wider, BUNDLED, "detector", new_channel=True)
    torch.testing.assert_close(wider(images), plain(images[:, :2]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("entry", volumes.ARCHITECTURES, ids=lambda entry: entry.name)
def test_each_3d_network_learns_from_it(entry):
    network = build_segmenter(entry.name, "tiny", 2) if entry.draws_outlines else RetinaNet3d("tiny", 2)
    channels, labels = torch.rand(2, 2, 32, 32, 32, requires_grad=True), torch.zeros(2, 1, 32, 32, 32)
    labels[0, 0, 5:9, 20:24, 11:15] = 1
    network.loss(channels, labels).backward()
    assert channels.grad[:, 1].abs().sum() > 0


@pytest.mark.parametrize("arch", ["compact", "fcos", "unet"])
def test_a_model_that_takes_it_depends_on_it_and_asks_for_it(cohort, tmp_path, arch):
    model = mamip.train(cohort, tmp_path / "m", arch=arch, size="tiny", epochs=1, steps=12, batch=2, ct=True)
    study, finder = mamip.read_scan(cohort / "imagesTr/sim_0000_0000.nii.gz"), mamip.Pipeline(model).finder
    hu = study.ct.on(study.grid)
    other = with_ct(study, Image(np.where(hu.values > -500, 900, hu.values), hu.grid))
    network = getattr(finder, "probabilities", None) or (lambda study: raw_scores(finder, study))
    assert not np.array_equal(network(study), network(other))
    with pytest.raises(Refusal, match="needs a CT"):
        mamip.detect(mamip.Study.of(study.pet), model)


def raw_scores(finder, study):
    """What the network is given, since one so briefly trained may find nothing."""
    given = []
    read = finder.detect.read
    vars(finder.detect)["read"] = lambda view: (given.append(float(view[0, -1].sum())), read(view))[1]
    finder.find(study)
    return sorted(given)


def test_the_3d_networks_start_as_they_were_without_it():
    declared = [recheck_inputs(ct, open_model().card.inputs) for ct in (False, True)]
    suv, cubes = 5 * torch.rand(1, 16, 16, 24), torch.rand(3, len(declared[1]["cubes"]), 17, 17, 17)
    features = torch.rand(3, feature_count(declared[0]))
    for name, networks, plain_inputs, wider_inputs in (
        ("anatomy", map(AnatomyNetwork, (False, True)), (suv,), (suv, torch.rand_like(suv))),
        ("rechecker", map(Rechecker, declared), (cubes[:, :-2], features), (cubes, features)),
    ):
        plain, wider = (network.eval() for network in networks)
        load_weights(plain, BUNDLED, name)
        load_weights(wider, BUNDLED, name, new_channel=True)
        torch.testing.assert_close(wider(*wider_inputs), plain(*plain_inputs), atol=1e-3, rtol=1e-4)


def test_training_shows_the_ct_where_the_pet_is(tmp_path):
    """The CT rises with the SUV, so the two stay alike unless an augmentation moves only one of them."""
    scan = scans.body()
    study = with_ct(scan.study, Image(np.where(scan.pet.values > 3, 900.0, -1000.0), scan.pet.grid))
    labelled = replace(scan, study=study)
    case, declared = Case("a", "a", lambda: labelled, "a"), recheck_inputs(ct=True)
    bodies = Bodies([cache_views(case, Preprocessing(), tmp_path, ct=True).with_suffix(".npz")], augment=True)
    for body in map(bodies.__getitem__, range(30)):
        bone = body["ct"] > 230
        assert body["ct"].shape == body["suv"].shape and (body["suv"][bone] > 1.5).all()
        assert bone.any() or body["suv"].max() < 8
    finder = load_compact(open_model(), Recipe())
    look_at = finder.look_at
    finder.look_at = lambda study: replace(look_at(study), ct_over_air=ct_over_air(study, study.grid))
    pairs = Pairs([cache_candidates(case, finder, "", tmp_path, declared)], declared, augment=True)
    cubes = np.stack([pairs[index][0] for index in range(100)])
    for scale in (0, 1):
        suv, ct = cubes[:, :, scale], cubes[:, :, scale - 2]
        assert (suv[ct > 0.99] > 2).mean() > 0.98 and (suv[ct < 0.01] < 4).mean() > 0.99


def test_fine_tuning_gives_it_to_all_three_networks(cohort, tmp_path):
    model = mamip.train(cohort, tmp_path / "m", base="bundled", epochs=1, steps=2, batch=2, ct=True, fold=0, folds=3)
    study, finder = mamip.read_scan(cohort / "imagesTr/sim_0000_0000.nii.gz"), mamip.Pipeline(model).finder
    hu = study.ct.on(study.grid)
    seen, other = finder.look_at(study), finder.look_at(with_ct(study, Image(np.minimum(hu.values, -400), hu.grid)))
    voxels = finder.lift(seen).voxels
    assert not np.array_equal(seen.survey.logits, other.survey.logits)
    only_cubes = replace(seen, ct_over_air=other.ct_over_air)
    assert not np.array_equal(finder.recheck(seen, voxels), finder.recheck(only_cubes, voxels))
    assert TrainingOptions(base=str(model.folder)).takes_ct_in_3d and not model.card.training.validated_on_patients


def test_a_model_whose_detector_alone_takes_it_runs_and_fine_tunes_as_it_is(cohort, tmp_path):
    shutil.copytree(BUNDLED, folder := tmp_path / "earlier")
    detector = CompactNetwork(3)
    load_weights(detector, BUNDLED, "detector", new_channel=True)
    export_detector(detector, folder)
    earlier = Model.read(folder)
    inputs = TrainingOptions(ct=True).with_ct(earlier.card.inputs)
    earlier.with_card(inputs=inputs).save_card()
    scan = cohort / "imagesTr/sim_0000_0000.nii.gz"
    assert mamip.detect(scan, folder).regions() == mamip.detect(scan).regions()
    tuned = mamip.train(cohort, tmp_path / "m", base=folder, epochs=1, steps=1, batch=2)
    assert tuned.card.inputs == inputs
