"""The main job, from the command line."""

import errno
import json
import os
import subprocess
import sys
import zipfile

import nibabel
import numpy as np
import pytest

import mamip
from mamip.evaluate.matching import Matching, match
from mamip.plumbing.files import write_text
from mamip.simulate import simulate
from mamip.store.cohort import open_cohort
from mamip.store.output import OutputFolder
from tests.support import dicom, scans
from tests.support.scans import rows


def test_the_bundled_model_finds_plain_lesions():
    counts = np.zeros(3)
    for seed in range(1, 7):
        result, planted = mamip.detect(scans.body(seed).study), scans.body(seed).regions
        found = match(Matching().eligible(result.regions(), planted))
        counts += len(found), len(result.lesions), len(planted)
    assert 2 * counts[0] / counts[1:].sum() >= 0.85


@pytest.mark.parametrize("lift", ["depth", "backproject", "osem"])
def test_unblurred_spheres_come_out_right(lift):
    balls = [((70, 80, 70), 16, 6), ((200, 120, 150), 30, 11)]
    result = mamip.detect(scans.spheres(*balls, shape=(140, 100, 110)), lift=lift)
    found = sorted((lesion.volume_ml, lesion.suv_max, lesion.suv_mean) for lesion in result.lesions)
    assert np.ravel(found) == pytest.approx([2.14, 6, 6, 14.14, 11, 11], rel=0.05)


def test_axis_orders_give_the_same_lesions_each_on_its_own_grid(cli, tmp_path):
    for number in (0, 13, 30, 47):
        scans.save(scans.body().study, tmp_path / f"in/a/{number}.nii", scans.ORDERS[number])
    cli("detect", tmp_path / "in", "-o", tmp_path / "out")
    expected = scans.findings_in(tmp_path / "out/a_0")["lesions"]
    assert expected
    for number in (13, 30, 47):
        lesions = scans.findings_in(tmp_path / f"out/a_{number}")["lesions"]
        image, mask = (
            nibabel.load(tmp_path / f"in/a/{number}.nii"),
            nibabel.load(tmp_path / f"out/a_{number}/lesions.nii.gz"),
        )
        assert mask.shape == image.shape and (mask.affine == image.affine).all() and len(lesions) == len(expected)
        for lesion, other in zip(lesions, expected):
            inside = np.asarray(mask.dataobj) == lesion["id"]
            center = nibabel.affines.apply_affine(mask.affine, np.argwhere(inside).mean(0)) * (-1, -1, 1)
            assert list(lesion["center_mm"].values()) == pytest.approx(center, abs=0.01)
            assert lesion["center_mm"] == pytest.approx(other["center_mm"], abs=0.01)
            assert lesion["suv_max"] == image.get_fdata()[inside].max()


def test_most_scans_without_lesions_have_no_finding():
    pipeline = mamip.Pipeline()
    clear = [not pipeline(simulate(seed, scans.QUICK, 0).study).lesions for seed in range(20)]
    assert np.mean(clear) >= 0.8


def test_no_finding_gives_valid_empty_results(cli, tmp_path):
    path = scans.save(scans.body().study, tmp_path / "clear.nii")
    printed = cli("detect", path, "-o", tmp_path, "--min-score", 1).out
    assert "no definite lesion" in printed and "no lesion found" not in printed  # its lesions are now equivocal
    findings = scans.findings_in(tmp_path / "clear")
    assert (findings["format"], findings["lesions"], findings["totals"]["volume_ml"]) == (3, [], 0)
    assert not np.asarray(nibabel.load(tmp_path / "clear/lesions.nii.gz").dataobj).any()
    assert rows(tmp_path)["clear"]["lesion_count"] == "0"


def test_bad_files_do_not_stop_a_batch(cli, tmp_path):
    good = scans.save(scans.body().study, tmp_path / "good.nii")
    (tmp_path / "cut.nii").write_bytes(good.read_bytes()[:9000])
    (tmp_path / "notes.txt").write_text("not a scan")
    names = ("missing.nii.gz", "cut.nii", "notes.txt", "good.nii")
    run = cli("detect", *(tmp_path / name for name in names), "-o", tmp_path / "out", status=1)
    assert [sum(name in line for line in run.err.splitlines()) for name in names] == [1, 1, 1, 0]
    assert [path.parent.name for path in tmp_path.glob("out/*/findings.json")] == ["good"]
    assert sorted(row["status"] for row in rows(tmp_path / "out").values()) == ["done", "refused", "refused", "refused"]
    assert "cut off" in (tmp_path / "out/index.html").read_text()


def test_the_real_fdg_series_is_flagged_in_every_output(cli, public, tmp_path):
    assert "FDG" in cli("detect", public("fdg-whole-body"), "-o", tmp_path).err
    (folder,) = (path.parent for path in tmp_path.glob("*/findings.json"))
    assert nibabel.load(folder / "lesions.nii.gz").shape == (128, 128, 267)
    assert (folder / "report.html").stat().st_size < 10e6
    for name in scans.OUTPUTS_WITH_WARNINGS:
        assert b"tracer FDG" in (folder / name).read_bytes() and b"simulated" in (folder / name).read_bytes()


def test_reruns(cli, tmp_path):
    path, out = scans.save(scans.body().study, tmp_path / "a/scan.nii"), tmp_path / "out"
    assert ["skipped" in cli("detect", path, "-o", out, *more).out for more in ((), (), ("--views", 18), ())] == [
        False,
        True,
        False,
        False,
    ]
    before = scans.findings_in(out / "scan")
    cli("detect", scans.save(scans.body(2).study, tmp_path / "b/scan.nii"), "-o", out)
    assert scans.findings_in(out / "scan") == before and len(rows(out)) == 2

    stat = path.stat()
    scans.save(scans.with_spot(scans.body().study, (110, 10, 40), 12), path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    cli("detect", path, "-o", out)
    assert len(scans.findings_in(out / "scan")["lesions"]) == len(before["lesions"]) + 1
    path.write_bytes(path.read_bytes()[:9000])
    cli("detect", path, "-o", out, status=1)
    assert not list(out.glob("scan/**/findings.json")) and rows(out)["scan"]["status"] == "refused"


def test_a_full_disk_leaves_nothing_that_looks_whole(cli, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = scans.save(scans.body().study, tmp_path / "scan.nii")
    with monkeypatch.context() as patch:
        patch.setattr("mamip.store.outputs.write_report", full)
        assert "No space left" in cli("detect", path, "-o", tmp_path / "out", status=1).err
    assert not (tmp_path / "out/scan").exists() and rows(tmp_path / "out")["scan"]["status"] == "failed"
    cli("detect", path, "-o", tmp_path / "out")
    assert rows(tmp_path / "out")["scan"]["status"] == "done"


def test_one_patients_weight_is_never_anothers(cli, tmp_path):
    scan = scans.spheres(((60, 50, 40), 16, 8), shape=(30, 25, 20), spacing=4.0)
    for patient in "ABC":
        dicom.save(dicom.of_scan(scan, PatientID=patient, PatientWeight=None), tmp_path / "in" / patient)
    arguments = ("detect", tmp_path / "in", "-o", tmp_path / "out", "--no-dicom")
    assert "--patients" in cli(*arguments, "--weight", 80, status=2).err
    (tmp_path / "sheet.csv").write_text("patient;date;weight\nB;31.01.2025;90\nA;31.01.2025;60\nC;01.03.2025;75\n")
    assert "line 4" in cli(*arguments, "--patients", tmp_path / "sheet.csv", status=1).err
    done = [scans.findings_in(path.parent) for path in tmp_path.glob("out/*/findings.json")]
    assert {findings["source"]["patient_id"]: findings["suv"]["weight_kg"] for findings in done} == {"A": 60, "B": 90}


@pytest.mark.parametrize(
    "arguments", [("--min-score", 2), ("--weight", -1), ("--injection-time", "noon"), ("--lift", "x")]
)
def test_wrong_usage(cli, tmp_path, arguments):
    assert (
        str(arguments[0][2:6] if arguments[1] != "noon" else "noon")
        in cli("detect", "x", "-o", tmp_path, *arguments, status=2).err
    )


def test_demo_on_a_cp1252_console_without_pytorch(tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); import mamip.__main__"
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    run = subprocess.run(
        [sys.executable, "-c", code, "demo", "-o", tmp_path / "山 é"], capture_output=True, env=environment
    )
    assert run.returncode == 0, run.stderr
    assert b"4 of 4 found" in run.stdout and run.stdout.split()[-1] == b"False"


def test_help_imports_nothing_heavy():
    code = "import sys, mamip.apps.cli; print({'numpy', 'numba', 'pydicom', 'torch', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_summary_that_is_kept_up_follows_changed_findings(cli, tmp_path):
    cli("detect", scans.save(scans.body().study, tmp_path / "a.nii"), "-o", out := tmp_path / "out")
    (output := OutputFolder(out)).write_summary()
    stored = scans.findings_in(out / "a")
    stored["source"]["patient_id"] = "other"
    write_text(out / "a/findings.json", json.dumps(stored))
    output.write_summary()
    assert rows(out)["a"]["patient_id"] == "other"


@pytest.mark.parametrize("twice", [("--model", "a", "--model", "b"), ("--weight", 70, "--weight", 80), ("-o", "b")])
def test_an_option_that_is_given_twice_is_wrong_usage(cli, tmp_path, twice):
    assert "once" in cli("detect", "x", "-o", tmp_path, *twice, status=2).err


def test_odd_names_and_links_do_not_stop_a_batch(cli, tmp_path):
    path = scans.save(scans.SMALL, tmp_path / "in/a.nii")
    path.with_name(os.fsdecode(b"M\xfcller.nii")).write_bytes(path.read_bytes())
    (tmp_path / "in/loop.nii").symlink_to("loop.nii")
    (tmp_path / "in/up").symlink_to(tmp_path / "in")
    cli("detect", tmp_path / "in", "-o", tmp_path / "out", status=1)
    assert sorted(row["status"] for row in rows(tmp_path / "out").values()) == ["done", "done", "refused"]
    assert cli("detect", tmp_path / "in", "-o", tmp_path / "out", status=1).out.count("skipped") == 2


def test_every_pet_is_read_and_what_lies_beside_it_is_no_failure(cli, tmp_path):
    for name in ("p1/PET.nii.gz", "p2/psma_suv.nii.gz"):
        scans.save(scans.SMALL, tmp_path / "in" / name)
    scans.nifti((scans.SMALL.suv > 3).astype(np.uint8), scans.SMALL.grid).to_filename(tmp_path / "in/p1/SEG.nii.gz")
    scans.nifti(np.where(scans.SMALL.suv > 1, 40.0, -1000), scans.SMALL.grid).to_filename(tmp_path / "in/p2/ct.nii")
    with zipfile.ZipFile(tmp_path / "in/p2/viewer.zip", "w") as archive:
        archive.writestr("viewer.exe", "MZ")
    said = cli("detect", tmp_path / "in", "-o", tmp_path / "out").err
    assert sorted(rows(tmp_path / "out")) == ["p1_PET", "p2_psma_suv"] and "viewer.zip" in said


def test_a_psma_scan_labelled_fdg_is_taken_by_one_rule(cli, tmp_path):
    dicom.save(
        pet := dicom.of_scan(scans.SMALL, PatientID="PSMA_0a", Radiopharmaceutical="Fluorodeoxyglucose"),
        tmp_path / "in/pet",
    )
    dicom.save(dicom.structure_set(pet, {"GTV": dicom.circles((40, 40), 8, range(36, 48, 4))}), tmp_path / "in/rs")
    assert len(open_cohort(tmp_path / "in", "psma").cases) == 1
    cli("detect", tmp_path / "in", "-o", tmp_path / "out", "--tracer", "psma", "--no-dicom")
    assert [row["status"] for row in rows(tmp_path / "out").values()] == ["done"]


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    (home := tmp_path / "home").mkdir()
    script = "import mamip; mamip.Pipeline()"
    done = subprocess.run([sys.executable, "-c", script], env={"HOME": str(home)}, capture_output=True, check=True)
    assert not list(home.iterdir()) and not done.stderr
