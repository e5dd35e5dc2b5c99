"""A user's own package, installed beside mamip, through the commands."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import mamip
from tests.support import peaks, processes, scans


@pytest.fixture
def command(tmp_path):
    info = tmp_path / "site/my_peaks-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: my-peaks\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[mamip.architectures]\nmine = my_peaks:LEARNT\nboxes = my_peaks:CUBOIDS\n")
    shutil.copy(peaks.__file__, info.parent / "my_peaks.py")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(info.parent)}, "text": True}
    return lambda *arguments: subprocess.check_output(processes.mamip(*arguments), **options)


def test_it_trains_and_runs(command, cohort, tmp_path, cli):
    assert "mine" in command("architectures")
    command("train", cohort, "-o", "model", "--arch", "mine")
    command("detect", cohort, "-o", "out", "--model", "model", "--outline", "boxes", "--workers", 2)
    cli("evaluate", tmp_path / "out", cohort, "-o", tmp_path / "scores")
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["summary"]["tp"] >= 7
    findings = scans.findings_in(tmp_path / "out/imagesTr_sim_0000_0000")
    assert (findings["model"]["architecture"], findings["settings"]["outline"]) == ("mine", "boxes")
    assert "plug-in" in cli("detect", cohort, "-o", tmp_path / "bare", "--model", tmp_path / "model", status=1).err


def test_a_model_folder_cannot_bring_code(cli, tmp_path, monkeypatch):
    (tmp_path / "brought.py").write_text("open('ran', 'w')")
    card = {"name": "m", "architecture": "brought:X", "training": {"data": "none"}}
    (tmp_path / "model.json").write_text(json.dumps(card))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert (
        "Install it" in cli("detect", "x.nii", "-o", "out", "--model", ".", status=1).err and not Path("ran").exists()
    )


def test_the_example_of_the_docs_page(cli, cohort, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/how-to/plug-ins.md").read_text(encoding="utf-8")
    (tmp_path / "my_package.py").write_text(page.split("```python")[1].split("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    cli("train", cohort, "-o", tmp_path / "model", "--arch", "my_package:HOTTEST")
    (lesion,) = mamip.detect(scans.SMALL, tmp_path / "model", min_score=0).lesions
    assert lesion.center_mm == pytest.approx(scans.SPOTS[0], abs=1)
