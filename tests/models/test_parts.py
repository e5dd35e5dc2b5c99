"""The shared parts, against torchvision and against cases worked by hand."""

import numpy as np
import pytest
import torch
from torchvision import ops

from mamip.networks.detectors.paa import low_mode
from mamip.networks.detectors.parts.assignment import BACKGROUND, IGNORED, adaptively, by_iou, sample
from mamip.networks.detectors.parts.boxes import around, from_deltas, giou, iou, to_deltas
from mamip.networks.detectors.parts.deformable import deform
from mamip.networks.detectors.parts.locations import lay_out
from mamip.networks.detectors.parts.queries import set_terms
from mamip.networks.detectors.parts.regions import pool


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_boxes(count):
    return around(40 * torch.rand(count, 2), 1 + 30 * torch.rand(count, 2))


@pytest.mark.parametrize(("stride", "dilation", "groups", "sets"), [(1, 1, 1, 1), (2, 1, 4, 1), (1, 3, 1, 4)])
def test_deformable_convolution_is_torchvisions(stride, dilation, groups, sets):
    shape = (10 // stride, 6 // stride)
    maps, weight = torch.randn(2, 8, 10, 6), torch.randn(12, 8 // groups, 3, 3)
    offsets, mask = 2 * torch.randn(2, 18 * sets, *shape), torch.rand(2, 9 * sets, *shape)
    inputs = [tensor.requires_grad_() for tensor in (maps, offsets, weight, mask)]
    ours = deform(maps, offsets, weight, stride, dilation, mask)
    theirs = ops.deform_conv2d(maps, offsets, weight, None, stride, dilation, dilation, mask)
    a, b = ((output, *torch.autograd.grad(output.sin().sum(), inputs)) for output in (ours, theirs))
    torch.testing.assert_close(a, b, atol=1e-3, rtol=1e-3)


def test_overlaps_are_torchvisions():
    a, b = random_boxes(20), random_boxes(30)
    torch.testing.assert_close(iou(a[:, None], b), ops.box_iou(a, b))
    torch.testing.assert_close(giou(a[:, None], b), ops.generalized_box_iou(a, b))


def test_deltas_lead_back_to_the_boxes():
    boxes, anchors, units = random_boxes(20), random_boxes(20), (0.1, 0.1, 0.2, 0.2)
    torch.testing.assert_close(from_deltas(to_deltas(boxes, anchors, units), anchors, units), boxes, atol=1e-4, rtol=0)


def test_assignment_by_iou():
    boxes = torch.tensor([[0.0, 0, 10, 10], [50, 50, 52, 52], [90, 90, 92, 92]])
    anchors = torch.tensor([[0.0, 0, 10, 9], [0, 0, 10, 5], [0, 0, 10, 2], [48, 48, 58, 58]])
    assert by_iou(boxes, anchors, 0.7, 0.3).tolist() == [0, IGNORED, BACKGROUND, BACKGROUND]
    assert by_iou(boxes, anchors, 0.7, 0.3, least=0).tolist() == [0, IGNORED, BACKGROUND, 1]


def test_adaptive_assignment_takes_the_level_that_fits():
    locations = lay_out([torch.zeros(1, 1, 32 >> at, 32 >> at) for at in range(3)], [2, 3, 4], [(2, 2)])
    owners = adaptively(torch.tensor([[12.5, 12.5, 20.5, 20.5], [49, 49, 81, 81]]), locations)
    assert [locations.levels[owners == box].unique().tolist() for box in (0, 1)] == [[0], [2]]


def test_sampling_limits_positives_and_skips_the_ignored():
    owners = torch.tensor([0] * 10 + [IGNORED] * 10 + [BACKGROUND] * 10)
    positive, negative = sample(owners, 8, 0.25)
    assert owners[positive].tolist() == [0] * 2 and owners[negative].tolist() == [BACKGROUND] * 6


def test_the_mixture_keeps_low_losses_up_to_their_mode():
    assert low_mode(np.array([0.1, 0.2, 0.3, 0.4, 0.5, 4.0, 4.1, 4.2])).tolist() == [0, 1, 2]


def test_matching_is_one_to_one_in_any_order():
    boxes = random_boxes(3)
    found, logits = torch.cat([boxes[[2, 0, 1]], boxes[:1]])[None], torch.tensor([[9.0, 9, 9, -9]])
    assert sum(set_terms(logits, found, [boxes], lambda corners: corners).values()) < 1e-4
    assert set_terms(logits.abs(), found, [boxes], lambda corners: corners)["score"] > 1


def test_pooling_reads_each_box_from_its_image_and_level():
    maps = [
        torch.tensor([level, 10.0 + level]).reshape(2, 1, 1, 1).expand(2, 1, 256 >> level, 256 >> level)
        for level in (2, 3)
    ]
    small, large = torch.tensor([[8.0, 8, 30, 30]]), torch.tensor([[8.0, 8, 200, 200]])
    pooled = pool(maps, [2, 3], [torch.cat([large, small]), torch.cat([small, large])], 2)
    assert pooled.mean((1, 2, 3)).tolist() == pytest.approx([3, 2, 12, 13])
