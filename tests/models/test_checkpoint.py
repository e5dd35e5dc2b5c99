import os
import pickle
import sys
import types
import warnings
from collections import OrderedDict

import numpy as np
import pytest
import torch

from mamip.networks.detectors import build, import_mmdetection
from mamip.plumbing.errors import Refusal

OPTIONS = {"backbone": "resnet18", "width": 32, "depth": 1}


def coco_weights():
    """ATSS under mmDetection's names, with 80 classes, and a pyramid from stride 8."""
    weights = OrderedDict()
    for key, value in build("atss", mmdetection=True, **OPTIONS).backbone.body.state_dict().items():
        weights[f"backbone.{key}"] = value
    shapes = {f"neck.lateral_convs.{at}.conv": (32, 128 << at, 1, 1) for at in range(3)}
    shapes |= {f"neck.fpn_convs.{at}.conv": (32, 32, 3, 3) for at in range(5)}
    shapes |= {f"bbox_head.atss_{kind}": (n, 32, 3, 3) for kind, n in (("cls", 80), ("reg", 4), ("centerness", 1))}
    shapes |= {f"bbox_head.{kind}_convs.0.gn": (32,) for kind in ("cls", "reg")}
    for key, shape in shapes.items():
        weights[f"{key}.weight"], weights[f"{key}.bias"] = torch.randn(shape), torch.randn(shape[0])
    weights |= {f"bbox_head.{kind}_convs.0.conv.weight": torch.randn(32, 32, 3, 3) for kind in ("cls", "reg")}
    return weights | {f"bbox_head.scales.{at}.scale": torch.rand(()) for at in range(5)}


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before PyTorch 1.6"])
def test_imports_beside_objects_of_a_package_that_is_not_installed(tmp_path, monkeypatch, zipped):
    weights, path = coco_weights(), tmp_path / "coco.pth"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mmengine", package := types.ModuleType("mmengine"))
        package.HistoryBuffer = type("HistoryBuffer", (), {"__module__": "mmengine"})
        package.ConfigDict = type("ConfigDict", (dict,), {"__module__": "mmengine"})
        history = package.HistoryBuffer()
        history.values = np.arange(3.0)
        meta = {"log": history, "cfg": package.ConfigDict(a=[1]), "seen": {2}, "loss": np.float32(1)}
        torch.save({"meta": meta, "state_dict": weights}, path, _use_new_zipfile_serialization=zipped)
    detector = build("atss", mmdetection=True, **OPTIONS)
    report = import_mmdetection(detector, path)
    assert report.unused == ["bbox_head.atss_cls.weight", "bbox_head.atss_cls.bias"]
    assert report.unfilled == ["score.weight", "score.bias"]
    assert torch.equal(detector.quality.weight, weights["bbox_head.atss_centerness.weight"])
    assert torch.equal(detector.backbone.body.conv1.weight, weights["backbone.conv1.weight"])


def test_a_finer_pyramid_takes_each_level_from_the_same_stride(tmp_path):
    torch.save(weights := coco_weights(), tmp_path / "coco.pth")
    detector = build("atss", **OPTIONS)
    report = import_mmdetection(detector, tmp_path / "coco.pth")
    assert torch.equal(detector.pyramid.output["3"].conv.weight, weights["neck.fpn_convs.0.conv.weight"])
    assert "neck.fpn_convs.4.conv.weight" in report.unused and "pyramid.lateral.2.conv.weight" in report.unfilled


class Hostile:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("form", ["zip", "old", "bare pickle"])
def test_runs_no_code_from_the_file(tmp_path, form):
    marker, path = tmp_path / "ran", tmp_path / "hostile.pth"
    make = Hostile(os.mkdir, (str(marker),))
    meta = [make, Hostile(exec, (f"open({str(marker)!r}, 'w')",)), Hostile(pickle.loads, (pickle.dumps(make),))]
    if form == "bare pickle":
        path.write_bytes(pickle.dumps(meta, 2))
        with pytest.raises(Refusal, match=r"not written by torch\.save"):
            import_mmdetection(build("atss", **OPTIONS), path)
    else:
        torch.save({"meta": meta, "state_dict": coco_weights()}, path, _use_new_zipfile_serialization=form == "zip")
        assert import_mmdetection(build("atss", **OPTIONS), path).used > 100
    assert not marker.exists()


def test_refuses_torchscript(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.jit.trace(torch.nn.ReLU(), torch.zeros(1)).save(tmp_path / "program.pth")
    with pytest.raises(Refusal, match="TorchScript"):
        import_mmdetection(build("atss", size="tiny"), tmp_path / "program.pth")


@pytest.mark.parametrize("damage", ["missing", "empty", "cut short", "no weights", "another network", "not finite"])
def test_a_useless_file_is_refused_and_changes_nothing(tmp_path, damage):
    path, weights, detector = tmp_path / "coco.pth", coco_weights(), build("atss", **OPTIONS)
    before = detector.backbone.body.conv1.weight.clone()
    if damage == "not finite":
        weights["backbone.bn1.bias"][0] = torch.nan
    if damage == "another network":
        weights = {"backbone.conv1.weight": weights["backbone.conv1.weight"]}
    if damage != "missing":
        torch.save([1] if damage == "no weights" else weights, path)
    if damage in ("empty", "cut short"):
        path.write_bytes(path.read_bytes()[: 0 if damage == "empty" else 100_000])
    with pytest.raises(Refusal, match=r"coco\.pth"):
        import_mmdetection(detector, path)
    assert torch.equal(detector.backbone.body.conv1.weight, before)
