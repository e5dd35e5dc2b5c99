"""The CT as an input."""

import numpy as np
import pytest
import torch

import mamip
from mamip import Image, Refusal
from mamip.imaging.projection import project
from mamip.io.ct import with_ct
from mamip.models import volumes
from mamip.models.card import BUNDLED
from mamip.models.compact.networks.detector import CompactNetwork
from mamip.models.inputs import ct_over_air, view_planes
from mamip.models.volumes.networks.retinanet import RetinaNet3d
from mamip.models.volumes.networks.running import build_segmenter
from mamip.models.weights import load_weights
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
        np.rint(own[:18]).astype(int) for own in views.camera.project(scan.grid.nearest_voxels(np.array(list(spots))))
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
    network = getattr(finder, "probabilities", None) or (lambda own: raw_scores(finder, own))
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
