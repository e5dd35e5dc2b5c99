import pytest
import timm
import torch

from mamip.models.detectors.specs import DETECTORS
from mamip.networks.detectors import build
from mamip.plumbing.errors import Misuse, Refusal

YARDSTICK = {
    "cascade-rcnn": 69_151_841,
    "sparse-rcnn": 125_161_198,
    "dcnv2": 42_219_444,
    "tridentnet": 33_035_409,
    "atss": 51_105_355,
    "freeanchor": 54_950_509,
    "paa": 51_105_355,
    "gfl": 53_284_958,
    "vfnet": 98_446_771,
    "ddod": 32_196_207,
    "tood": 53_437_665,
    "reppoints": 57_107_075,
    "fsaf": 94_135_877,
    "fcos": 90_011_467,
    "centripetalnet": 205_676_844,
    "deformable-detr": 40_098_631,
}
"""The parameters of mmDetection's networks, for one class."""


def parameters(name, **options):
    with torch.device("meta"):
        return sum(weight.numel() for weight in build(name, **options).parameters())


@pytest.mark.parametrize("name", DETECTORS)
def test_parameter_counts(name):
    assert parameters(name, mmdetection=True) == YARDSTICK[name]
    assert parameters(name) == DETECTORS[name].parameters
    assert parameters(name, size="small") == DETECTORS[name].small_parameters


@pytest.mark.parametrize("name", DETECTORS)
def test_the_default_strides_and_anchors_reach_a_box_of_four_pixels_anywhere(name):
    torch.manual_seed(0)
    narrow = {"tridentnet": {}, "centripetalnet": {"width": 8}}.get(name, {"width": 32})
    narrow |= {"tridentnet": {"pooled": 4, "training_proposals": [8, 8]}, "tood": {"depth": 2}}.get(name, {})
    narrow |= {"hidden": 8, "queries": 4, "window": 32} if name in ("sparse-rcnn", "deformable-detr") else {}
    narrow |= {"hidden": 8, "training_proposals": [8, 8]} if name in ("cascade-rcnn", "dcnv2") else {}
    narrow |= {"groups": 0} if name in ("atss", "paa", "gfl", "vfnet", "ddod", "tood", "reppoints", "fcos") else {}
    detector, image = build(name, backbone="slim", **narrow).eval(), torch.rand(1, 1, 64, 64)
    for step in range(0, 8, 2):
        with torch.no_grad():
            terms = detector.loss(image, [torch.tensor([[24, 24, 28, 28]]) + step])
        assert next(terms[key] for key in ("proposal_box", "positive", "shift", "box") if key in terms) > 0


@pytest.mark.parametrize("name", ["freeanchor", "tridentnet", "dcnv2", "centripetalnet", "deformable-detr"])
def test_takes_a_backbone_from_timm(name):
    detector = build(name, size="tiny", backbone="resnet10t" if name != "tridentnet" else "resnet18")
    sum(detector.loss(torch.rand(2, 1, 32, 32), [torch.tensor([[4, 4, 9, 9]])] * 2).values()).backward()
    assert all(weight.grad is not None for weight in detector.parameters())
    assert detector.options["backbone"].startswith("resnet1")


def test_the_optimiser_is_the_tabled_one():
    with torch.device("meta"):
        fcos, detr = (build(name, backbone="resnet18").optimiser() for name in ("fcos", "deformable-detr"))
    assert isinstance(fcos, torch.optim.SGD) and isinstance(detr, torch.optim.AdamW)
    assert {(group["lr"], group["weight_decay"]) for group in fcos.param_groups} == {(0.01, 1e-4), (0.02, 0)}
    assert sorted(group["lr"] for group in detr.param_groups) == pytest.approx([2e-5, 2e-4])
    assert build("fcos", size="small").optimiser(0.5).param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("yolo", {}, "no detector called yolo"),
        ("atss", {"size": "huge"}, "no size called huge"),
        ("atss", {"size": "tiny", "queries": 3}, "no option queries"),
        ("atss", {"size": "tiny", "mmdetection": True}, "belong to the size paper"),
        ("atss", {"backbone": "nonesuch"}, "no backbone called nonesuch"),
        ("atss", {"backbone": "hf-hub:someone/resnet18"}, "no backbone called"),
        ("atss", {"backbone": "resnet18.nonesuch"}, "no backbone called"),
        ("atss", {"backbone": "slim+dcn9"}, r"not in \+dcn9"),
        ("atss", {"size": "tiny", "backbone": "convnext_atto"}, "no maps at strides 2"),
        ("tridentnet", {"backbone": "mobilenetv3_small_050"}, "choose a ResNet"),
    ],
)
def test_wrong_choices_are_named(name, options, words):
    with pytest.raises(Misuse, match=words):
        build(name, **options)


def test_images_of_the_wrong_size_are_named():
    with pytest.raises(ValueError, match=r"multiples of 16, not \(1, 1, 40, 32\)"):
        build("atss", size="tiny").predict(torch.zeros(1, 1, 40, 32))


@pytest.fixture
def hub(monkeypatch):
    """In place of timm's download: every pretrained weight is 0.5, unless `hub.error` is set."""
    create = timm.create_model

    def fake(name, pretrained=False, **options):
        if pretrained and fake.error:
            raise fake.error
        model = create(name, **options)
        for parameter in model.parameters() if pretrained else ():
            parameter.data.fill_(0.5)
        return model

    fake.error = None
    monkeypatch.setattr(timm, "create_model", fake)
    return fake


@pytest.mark.parametrize("name", ["atss", "tridentnet"])
def test_imagenet_weights_are_announced_loaded_and_frozen(name, hub, capsys):
    detector = build(name, backbone="resnet18+dcn", pretrained=True).train()
    assert "timm/resnet18" in capsys.readouterr().err
    body = detector.backbone.body
    assert all((weight == 0.5).all() for key, weight in body.named_parameters() if "offsets" not in key)
    assert not body.conv1.weight.requires_grad and not body.layer3[0].bn1.training and body.layer3.training
    hub.error = AssertionError("Rebuilding must not download.")
    assert not build(name, **detector.options).backbone.body.conv1.weight.requires_grad


def test_a_failed_download_is_a_refusal(hub):
    hub.error = OSError("no route")
    with pytest.raises(Refusal, match=r"timm/resnet18.* could not be had \(no route\)"):
        build("atss", size="tiny", backbone="resnet18", pretrained=True)


def test_a_backbone_without_imagenet_weights_says_so(capsys):
    assert not build("centripetalnet", size="tiny", pretrained=True).options["frozen"]
    assert "has no ImageNet weights" in capsys.readouterr().err
