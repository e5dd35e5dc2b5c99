"""What every one of the 16 must do, at the tiny size."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file, save_file

from mamip.models.detectors.specs import DETECTORS
from mamip.networks.detectors import build, export_onnx
from tests.models.blobs import average_precision, train, views

IMAGES, BOXES = views(4, 32, 64, seed=1)
STEPS = {"sparse-rcnn": 200, "deformable-detr": 150, "tridentnet": 150, "centripetalnet": 150}
NONE = torch.zeros(0, 4)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module", params=DETECTORS)
def trained(request):
    """On one thread, where the result does not depend on the machine's core count, and a busy machine is no slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    detector = build(request.param, size="tiny")
    train(detector, lambda step: (IMAGES, BOXES), STEPS.get(request.param, 100))
    yield detector.eval()
    torch.set_num_threads(threads)


def test_learns_to_find_the_lesions(trained):
    assert average_precision(trained, IMAGES, BOXES) > 0.8
    assert average_precision(build(trained.name, size="tiny"), IMAGES, BOXES) < 0.3


def test_predicts_sorted_boxes_inside_the_image_in_either_mode(trained):
    found = trained.eval().predict(IMAGES, 0.1)
    for (boxes, scores), (again, _) in zip(found, trained.train().predict(IMAGES, 0.1), strict=True):
        assert boxes.shape == (len(scores), 4)
        assert (boxes >= 0).all() and (boxes[:, 2:] <= torch.tensor([64, 32])).all()
        assert (scores > 0.1).all() and (scores <= 1).all() and (scores.diff() <= 0).all()
        assert torch.equal(boxes, again)
    assert trained.training
    boxes, scores = trained.eval().predict(IMAGES, 1.0)[0]
    assert boxes.shape == (0, 4) and scores.shape == (0,)


def test_reloads_from_its_options_and_weights(trained, tmp_path):
    save_file(trained.state_dict(), tmp_path / "weights.safetensors")
    twin = build(trained.name, **json.loads(json.dumps(trained.options)))
    twin.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    assert twin.options == trained.options
    for ours, theirs in zip(trained.predict(IMAGES, 0.05), twin.predict(IMAGES, 0.05)):
        assert len(ours[0]) and torch.equal(ours[0], theirs[0]) and torch.equal(ours[1], theirs[1])


def test_onnx_gives_the_same_boxes_at_other_sizes(trained, tmp_path):
    path = tmp_path / "detector.onnx"
    assert export_onnx(trained, path) == path.exists() == (trained.name != "centripetalnet")
    if path.exists():
        session = onnxruntime.InferenceSession(path)
        for image in (IMAGES[:1], views(1, 160, 96, seed=2)[0]):
            (theirs,) = session.run(None, {"view": image.numpy()})
            boxes, scores = trained.predict(image, 0.02)[0]
            assert abs(len(theirs) - len(boxes)) <= 0.02 * len(boxes) + 1
            np.testing.assert_allclose(theirs[0], [*boxes[0], scores[0]], atol=0.01)
        assert session.run(None, {"view": np.zeros((1, 1, 32, 32), np.float32)})[0].shape[1] == 5


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize(
    "boxes",
    [
        [NONE, NONE],
        [BOXES[0], NONE],
        [torch.tensor([[5, 5, 5, 9], [0, 0, 1, 1], [0, 0, 64, 32], [0, 0, 64, 32]]), NONE],
    ],
    ids=["no boxes", "one view without", "flat, minute and doubled boxes"],
)
def test_every_parameter_gets_a_finite_gradient(name, boxes):
    """DistributedDataParallel fails on a parameter that has none."""
    detector = build(name, size="tiny")
    for epoch in (0, 11):
        detector.set_epoch(epoch)
        detector.zero_grad()
        terms = detector(IMAGES[:2], boxes)
        assert all(term.shape == () and term.isfinite() for term in terms.values())
        sum(terms.values()).backward()
        assert [
            key
            for key, weight in detector.named_parameters()
            if weight.grad is None or not weight.grad.isfinite().all()
        ] == []


@pytest.mark.parametrize("name", DETECTORS)
def test_runs_in_mixed_precision(name):
    detector = build(name, size="tiny")
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(detector(IMAGES[:1], BOXES[:1]).values())
        boxes, scores = detector.predict(IMAGES[:1], 0.0)[0]
    assert loss.isfinite() and loss.dtype == boxes.dtype == scores.dtype == torch.float32
