"""The 3D comparators."""

import json
import os
import pickle

import numpy as np
import pytest
import SimpleITK
import torch
from safetensors.torch import load_file

import mamip
from mamip import Grid, Refusal
from mamip.datasets.case import Case
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.models import volumes
from mamip.models.nndetection.boxes import boxes_as_model, read_boxes
from mamip.models.registry import open_model
from mamip.models.volumes.candidates import even_grid
from mamip.models.volumes.networks.retinanet import RetinaNet3d
from mamip.models.volumes.networks.running import build_segmenter
from tests.support import dicom, scans
from tests.support.contract import check_finder

MONAI = volumes.ARCHITECTURES


@pytest.mark.parametrize("entry", MONAI, ids=lambda entry: entry.name)
def test_each_network_takes_a_step_and_predicts(entry):
    torch.manual_seed(0)
    network = build_segmenter(entry.name, "small") if entry.draws_outlines else RetinaNet3d("small")
    assert sum(parameter.numel() for parameter in network.parameters()) == entry.small_parameters
    labels = torch.zeros(2, 1, 32, 32, 32)
    labels[0, 0, 5:9, 20:24, 11:15] = 1
    loss = network.loss(labels + 0.2 * torch.rand(labels.shape), labels)
    loss.backward()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None) and loss > 0
    output = network.eval().predict(torch.rand(1, 35, 20, 33))
    assert output.shape == (35, 20, 33) if entry.draws_outlines else output[0].shape[1:] == (6,)


def test_resampling_keeps_things_in_place():
    scan = scans.spheres(((70, 30, 44), 20, 9), spacing=(2, 3, 2.5), fwhm_mm=8, background=0)
    grid = even_grid(scan.pet, 4)
    coarse = scan.pet.resample(grid).values
    center = np.tensordot(np.indices(grid.shape), coarse, 3) / coarse.sum()
    assert grid.to_world(center) == pytest.approx((70, 30, 44), abs=0.4) and grid.spacing_mm == pytest.approx(4)


@pytest.mark.parametrize("name", ["unet", "retinanet-3d"])
def test_a_3d_model_gives_ordinary_results(cli, cohort, tmp_path, name):
    cli(
        "train",
        cohort,
        "-o",
        tmp_path / "m",
        "--arch",
        name,
        "--size",
        "small",
        "--epochs",
        3,
        "--steps",
        50,
        "--batch",
        2,
    )
    pet = dicom.save(dicom.of_scan(mamip.read_scan(cohort / "imagesTr/sim_0000_0000.nii.gz")), tmp_path / "pet")
    cli("detect", pet, "-o", tmp_path / "out", "--model", tmp_path / "m")
    (seg,) = tmp_path.glob("out/*/dicom/seg.dcm")
    cli("evaluate", seg, cohort / "labelsTr/sim_0000.nii.gz", "-o", tmp_path / "scores")
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["summary"]["tp"] >= 2
    assert (
        "--lift"
        in cli("detect", pet, "-o", tmp_path / "out", "--model", tmp_path / "m", "--lift", "osem", status=2).err
    )


def test_nnunet_ours_and_a_users(cli, cohort, tmp_path):
    cli("train", cohort, "-o", tmp_path / "m", "--arch", "nnunet", "--size", "small", "--epochs", 1, "--steps", 3)
    plans, dataset = (json.loads((tmp_path / "m" / name).read_text()) for name in ("plans.json", "dataset.json"))
    weights, dataset["channel_names"] = load_file(tmp_path / "m/network.safetensors"), {"0": "PET"}

    def users(name, **more):
        (tmp_path / name / "fold_0").mkdir(parents=True)
        stored = {
            "network_weights": weights,
            "init_args": {"configuration": "3d_fullres"},
            "_best_ema": np.float64(0.5),
        }
        torch.save(stored | more, tmp_path / name / "fold_0/checkpoint_final.pth")
        (tmp_path / name / "plans.json").write_text(json.dumps(plans))
        (tmp_path / name / "dataset.json").write_text(json.dumps(dataset))
        return tmp_path / name

    from mamip.models.nnunet.network import NnUNet

    scan = scans.spheres(((70, 30, 44), 20, 9), shape=(36, 30, 24), spacing=4.0, fwhm_mm=8)
    theirs = NnUNet(open_model(users("plain")))
    encoded = scans.with_suv(scan, np.log1p(2 * scan.suv) / 2)
    np.testing.assert_allclose(NnUNet(open_model(tmp_path / "m"))(scan), theirs(encoded), atol=1e-6)
    check_finder(tmp_path / "plain", scan)
    with pytest.raises(Refusal, match="more than tensors"):
        mamip.detect(scan, users("hostile", extra=os.getcwd))

    dataset["channel_names"] = {"0": "CT", "1": "CT"}
    values, plan = plans["foreground_intensity_properties_per_channel"], plans["configurations"]["3d_fullres"]
    values["0"], values["1"] = {**values["0"], "min": -900}, values["0"]
    plan["normalization_schemes"] *= 2
    plan["use_mask_for_norm"] *= 2
    weights = {key: torch.cat([0 * w, w], 1) if w.ndim == 5 and w.shape[1] == 1 else w for key, w in weights.items()}
    both = users("with ct")
    with pytest.raises(Refusal, match="needs a CT"):
        mamip.detect(scan, both)
    pet = dicom.of_scan(scan)
    dicom.save(pet, tmp_path / "study/pet")
    dicom.save(dicom.ct_beside(pet, np.full((80, 70, 60), 40), (2, 2, 2), (-4, -4, -4)), tmp_path / "study/ct")
    study = mamip.read_scan(tmp_path / "study")
    np.testing.assert_allclose(study.ct.on(study.grid).values, 40, atol=0.1)
    np.testing.assert_allclose(
        NnUNet(open_model(both))(study), theirs(scan), atol=0.01
    )  # nnU-Net sums in half precision


def box_round(inside):
    """nnDetection's box, from a SimpleITK array."""
    (z1, y1, x1), (z2, y2, x2) = np.argwhere(inside).min(0) - 1, np.argwhere(inside).max(0) + 1
    return [z1, y1, z2, y2, x1, x2]


@pytest.mark.parametrize("order", [0, 11, 38])
def test_an_nndetection_box_lands_on_the_right_voxels(tmp_path, order):
    suv = np.full((30, 20, 12), 0.5, np.float32)
    suv[21:26, 3:6, 7:9] = 8
    path = scans.save(Study(Image(suv, Grid.aligned(suv.shape, (2, 3, 5)))), tmp_path / "scan.nii", scans.ORDERS[order])
    box = box_round(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)) > 1)
    (tmp_path / "scan_boxes.pkl").write_bytes(
        pickle.dumps({"pred_boxes": np.array([box], np.float32), "pred_scores": np.array([0.9])})
    )
    model = boxes_as_model(tmp_path, [Case("scan", "scan", None, "", aliases=(str(path),))])
    assert check_finder(model, mamip.read_scan(path)).candidates.cuboids.tolist() == [[[21, 3, 7], [25, 5, 8]]]


def test_only_containers_and_arrays_come_out_of_a_pickle(tmp_path):
    for protocol in (2, 4, 5):
        (tmp_path / "a.pkl").write_bytes(
            pickle.dumps({"pred_boxes": np.ones((2, 6)), "pred_scores": [np.float32(0.5), 1]}, protocol)
        )
        assert read_boxes(tmp_path / "a.pkl")[1].tolist() == [0.5, 1]
    for content in (os.getcwd, np.array([{}], object)):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps({"pred_boxes": [], "pred_scores": [], "more": content}))
        with pytest.raises(Refusal, match=r"neither a container|array of objects"):
            read_boxes(tmp_path / "a.pkl")


def test_to_nndetection_and_back(cli, cohort, tmp_path):
    task = tmp_path / "Task001_PSMA"
    cli("nndetection", "export", cohort, "-o", task)
    assert [len(list(task.glob(f"raw_splitted/images{part}/*_0000.nii.gz"))) for part in ("Tr", "Ts")] == [6, 1]
    (tmp_path / "boxes").mkdir()
    for path in task.glob("raw_splitted/labelsTs/*.json"):
        labels = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path.with_suffix(".nii.gz")))
        boxes = [box_round(labels == int(label)) for label in json.loads(path.read_text())["instances"]]
        (tmp_path / f"boxes/{path.stem}_boxes.pkl").write_bytes(
            pickle.dumps({"pred_boxes": np.array(boxes), "pred_scores": np.full(len(boxes), 0.9)})
        )
    cli("nndetection", "import", tmp_path / "boxes", cohort, "-o", tmp_path / "out")
    cli("evaluate", tmp_path / "out", cohort, "-o", tmp_path / "scores", "--split", task)
    summary = json.loads((tmp_path / "scores/metrics.json").read_text())["summary"]
    assert summary["f1"] > 0.9 and summary["lesion_dice"] > 0.75
