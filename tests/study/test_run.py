import csv
import json
import shutil

import nibabel
import numpy as np

from tests.support import processes


def test_killed_and_resumed_and_blind_to_the_test_labels(cli, cohort, tmp_path):
    cohort, out = shutil.copytree(cohort, tmp_path / "cohort"), tmp_path / "out"
    short = ("--size", "tiny", "--steps", 6, "--ablate", "none", "--epochs", 2)
    arguments = ("benchmark", cohort, "-o", out, "--methods", "fcos,unet", *short)
    with processes.running(processes.mamip(*arguments), tmp_path / "log"):
        processes.until(lambda: list(out.glob("methods/unet/model/work/*/network.ckpt")), 600)
    assert "Estimated time" in (tmp_path / "log").read_text()
    finished = {path: path.stat().st_mtime_ns for path in out.glob("methods/fcos/**/*.*")}

    (tmp_path / "empty").mkdir()
    elsewhere = ("--predictions", f"truth={cohort / 'labelsTr'}", "--predictions", f"broken={tmp_path / 'empty'}")
    cli(*arguments, *elsewhere, status=1)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert (out / "methods/unet/log.txt").read_text().count("Epoch 1 of") == 1
    rows = {row["method"]: row for row in csv.DictReader((out / "table3.csv").read_text().splitlines())}
    assert [bool(row["failed"]) for row in rows.values()] == [False, False, False, True] and rows["truth"]["f1"] == "1"
    assert "Failed: " in (out / "report.html").read_text() and r"truth & external" in (out / "table3.tex").read_text()
    assert "differs in: epochs" in cli(*arguments[:-1], 3, status=1).err

    for name in json.loads((out / "study.json").read_text())["split"]["test"]:
        mask = nibabel.load(cohort / f"labelsTr/{name}.nii.gz")
        nibabel.Nifti1Image(np.asarray(mask.dataobj)[::-1].copy(), mask.affine).to_filename(mask.get_filename())
    cli("benchmark", cohort, "-o", tmp_path / "again", "--methods", "unet", *short)
    for name in ("network.safetensors", "model.json"):
        assert (tmp_path / "again/methods/unet/model" / name).read_bytes() == (
            out / "methods/unet/model" / name
        ).read_bytes()


def test_ablations(cli, cohort, tmp_path):
    cli("benchmark", cohort, "-o", tmp_path / "out", "--methods", "bundled")
    rows = {row["method"]: row for row in json.loads((tmp_path / "out/results.json").read_text())["rows"]}
    assert len(rows) == 10 and rows["bundled"]["dice"] == rows["bundled, views-36"]["dice"] > 0.5
    assert rows["bundled, lift-osem"]["tp"] > 0
