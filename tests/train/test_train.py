import csv
import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import mamip
from mamip.models.card import BUNDLED
from mamip.models.compact.networks.anatomy import AnatomyNetwork
from mamip.models.compact.networks.detector import CompactNetwork
from mamip.models.compact.networks.rechecker import Rechecker, feature_count
from mamip.models.registry import architecture, open_model
from mamip.models.runtime import load_network
from mamip.models.weights import load_weights
from mamip.train import bundle, compact
from mamip.train.job import train_model
from mamip.train.muon import Muon
from tests.support import processes, scans


def history(folder, network="detector"):
    rows = csv.DictReader((folder / "history.csv").read_text().splitlines())
    return [row for row in rows if network in (None, row["network"])]


def test_the_commands_of_the_docs_page(cli, cohort, tmp_path, monkeypatch):
    """On a simulated cohort in autoPET's layout, with the epochs cut short."""
    raw = tmp_path / "autopet"
    (raw / "labelsTr").mkdir(parents=True)
    for number in range(7):
        name = f"psma_{number % 6:016x}_202{number}-01-01"
        scan = mamip.read_scan(cohort / f"imagesTr/sim_{number:04d}_0000.nii.gz")
        scans.save(scan, raw / f"imagesTr/{name}_0001.nii.gz", scans.ORDERS[2])
        scans.nifti(scan.suv - 1000, scan.grid).to_filename(raw / f"imagesTr/{name}_0000.nii.gz")
        shutil.copy(cohort / f"labelsTr/sim_{number:04d}.nii.gz", raw / f"labelsTr/{name}.nii.gz")
    labels = {"background": 0, **{f"lesion {n}": n for n in range(1, 30)}}
    (raw / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT", "1": "CT"}, "labels": labels}))
    page = (Path(__file__).parents[2] / "docs/how-to/training.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runs = []
    for command in re.search(r"```console\n(.*?)```", page, re.S)[1].splitlines():
        words = shlex.split(command)[1:]
        runs.append(cli(*words, *{"train": ("--epochs", 1, "--steps", 4), "views": ("--views", 4)}.get(words[0], ())))
    assert "Found 7 scans of 6 patients" in runs[1].err and re.search(r"before.*\n.*after", runs[1].out)
    card, split = open_model("my-model").card, json.loads(Path("my-model/split.json").read_text())
    unchanged = Path("my-model/detector.onnx").read_bytes() == (BUNDLED / "detector.onnx").read_bytes()
    assert unchanged == ("discarded" in card.validation) and card.validation["before"]["f1"] > 0.5
    assert {path.suffix for path in Path("my-model").iterdir()} == {".json", ".safetensors", ".onnx", ".csv", ".png"}
    metrics = json.loads(Path("scores/metrics.json").read_text())
    assert {row["patient"] for row in metrics["scans"]} == set(split["test"]) and metrics["summary"]["f1"] > 0.5
    assert "training or validation split" not in runs[-1].err
    assert "training or validation split" in cli("evaluate", "predictions", "autopet", "-o", "all").err


def test_fine_tuning_that_harms_keeps_the_first_weights(cli, cohort, tmp_path):
    """Five scans validate, since on one a ruined detector can win by chance."""
    rows = [
        f"{cohort}/imagesTr/sim_{n:04d}_0000.nii.gz,{cohort}/labelsTr/sim_{n:04d}.nii.gz,{part}"
        for n, part in enumerate(["train"] * 2 + ["validation"] * 5)
    ]
    (table := tmp_path / "cohort.csv").write_text("\n".join(["image,mask,split", *rows]))
    ruinous = ("--epochs", 1, "--steps", 8, "--learning-rate", 0.3)
    run = cli("train", table, "-o", tmp_path / "m", "--from", "bundled", *ruinous)
    figures = open_model(tmp_path / "m").card.validation
    assert "keeps the weights" in run.err and figures["discarded"]["f1"] < figures["before"]["f1"]
    assert all(
        (tmp_path / "m" / name).read_bytes() == (BUNDLED / name).read_bytes()
        for name in ("detector.onnx", "rechecker.onnx")
    )
    assert "already holds" in cli("train", cohort, "-o", tmp_path / "m", status=1).err


def test_bad_masks_are_named_before_training(cli, cohort, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "cohort")
    (copy / "labelsTr/sim_0001.nii.gz").unlink()
    (copy / "labelsTr/sim_0002.nii.gz").write_bytes(b"broken")
    scans.nifti(
        np.ones((4, 4, 4), np.uint8) * np.eye(4, dtype=np.uint8), mamip.Grid.aligned((4, 4, 4), 4, (0, 0, 5000))
    ).to_filename(copy / "labelsTr/sim_0003.nii.gz")
    run = cli("train", copy / "cohort.csv", "-o", tmp_path / "m", status=1)
    for pattern in ("sim_0001.*missing", "sim_0002.*damaged", "sim_0003.*misplaced"):
        assert re.search(pattern, run.err)
    assert "Epoch" not in run.err


def test_from_scratch_it_learns_and_resumes_after_a_kill(cli, cohort, tmp_path):
    arguments = ("train", cohort, "-o", tmp_path / "m", "--epochs", 4, "--steps", 25, "--batch", 6)
    with processes.running(processes.mamip(*arguments), tmp_path / "log"):
        processes.until(lambda: list(tmp_path.glob("m/work/*/detector.ckpt")))
    assert not (tmp_path / "m/model.json").exists()
    run = cli(*arguments)
    assert "Going on" in run.err and "Epoch 1 of 4" not in run.err.partition("anatomy network")[0]
    assert [row["epoch"] for row in history(tmp_path / "m")] == ["1", "2", "3", "4"]
    assert open_model(tmp_path / "m").card.validation["after"]["f1"] > 0.4


def test_two_processes_train_together_and_validate_on_everything(cohort, tmp_path):
    command = processes.mamip(
        "train", cohort, "-o", tmp_path / "m", "--epochs", 2, "--steps", 3, "--batch", 2, "--devices", 2
    )
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    assert [row["validated"] for row in history(tmp_path / "m")] == ["6", "6"]  # one scan's six views, three on each
    assert run.stderr.count("Found 7 scans") == 2 and run.stderr.partition("anatomy")[0].count("Epoch 2 of 2") == 1


def test_the_bundled_models_recipe_runs_at_a_small_size(public, tmp_path, monkeypatch):
    pelvis = replace(scans.QUICK, coverage_mm=(-70, 120), burdens=("many",), liver_cov=(0.2, 0.25))
    monkeypatch.setattr(bundle, "SEEDS", (range(3), range(3, 6), range(6, 7), range(7, 9)))
    monkeypatch.setattr(bundle, "PRESETS", {"training": pelvis, "shifted": pelvis})
    monkeypatch.setattr(compact, "_MIN_CANDIDATES", 1)
    data = bundle.training_data(tmp_path, str(public("psma-anatomy") / "organs"), str(public("torso-label-maps")))
    options = replace(bundle.OPTIONS, epochs=1, steps=40, batch=4, recheck_steps=3, new_anatomy=(2, 12))
    card = train_model(data, options, tmp_path).card
    assert [row["network"] for row in history(tmp_path, None)] == ["detector", *["anatomy"] * 2, *["rechecker"] * 2]
    first, second = (float(row["loss"]) for row in history(tmp_path, "anatomy"))
    assert second < first and card.recheck and card.surveys and card.training.simulated_only
    assert "7 simulated" in card.training.data and "autoPET III" in card.training.data


def test_muon_moves_along_the_orthogonalised_gradient():
    torch.manual_seed(0)
    layer = torch.nn.Linear(40, 12, bias=False)
    layer.weight.data.zero_()
    layer.weight.grad = (gradient := torch.randn(12, 40)).clone()
    Muon(layer, 1).step()
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    assert torch.cosine_similarity(layer.weight.flatten(), -(left @ right).flatten(), 0) > 0.97


def test_the_bundled_onnx_files_are_its_weights():
    generator, count, declared = torch.Generator().manual_seed(0), 0, mamip.Pipeline().model.card.inputs
    for name, network, shapes in (
        ("anatomy", AnatomyNetwork(), [(1, 24, 16, 40)]),
        ("detector", CompactNetwork(), [(1, 2, 48, 80)]),
        ("rechecker", Rechecker(declared), [(3, len(declared["cubes"]), 17, 17, 17), (3, feature_count(declared))]),
    ):
        load_weights(network, BUNDLED, name)
        inputs = [torch.rand(shape, generator=generator) for shape in shapes]
        exported, in_pytorch = (
            load_network(BUNDLED / f"{name}.onnx")(*(x.numpy() for x in inputs)),
            network.eval()(*inputs),
        )
        np.testing.assert_allclose(
            exported, (in_pytorch[0] if name == "anatomy" else in_pytorch).detach(), atol=1e-3, rtol=1e-3
        )
        count += sum(parameter.numel() for parameter in network.parameters())
    assert count == architecture("compact").parameters
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 20e6


@pytest.mark.parametrize(
    "arguments",
    [("--arch", "yolo"), ("--arch", "unet", "--from", "bundled"), ("--arch", "unet", "--backbone", "resnet18")],
)
def test_wrong_usage(cli, cohort, tmp_path, arguments):
    assert cli("train", cohort, "-o", tmp_path / "m", *arguments, status=2).err.count("\n") == 1
