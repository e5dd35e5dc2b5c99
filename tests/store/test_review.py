"""Reviews and reruns: nothing that a reader made is lost."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import mamip
from mamip.io.tree import File
from mamip.store.cohort import open_cohort
from mamip.store.folder import ScanFolder
from tests.support import dicom, scans
from tests.support.scans import FAINT, PEAKS, decisions_for, findings_in, rows

ALL = dict.fromkeys((1, 2, 3), "accepted")


@pytest.fixture
def folder(tmp_path, cli):
    cli("detect", scans.save(scans.SMALL, tmp_path / "in/scan.nii"), "-o", tmp_path / "out", "--model", PEAKS)
    assert len(findings_in(tmp_path / "out/scan")["lesions"]) == 3
    return tmp_path / "out/scan"


@pytest.fixture
def rerun(cli, tmp_path):
    def run(*more, model=PEAKS, status=0):
        return cli("detect", tmp_path / "in", "-o", tmp_path / "out", "--model", model, *more, status=status)

    return run


def mask_in(folder):
    return np.asarray(nibabel.load(folder / "lesions.nii.gz").dataobj)


def test_decisions_are_checked(cli, folder):
    first = findings_in(folder)
    for changes, reason in (({"scan": "0"}, "another scan"), ({"run": "0"}, "another run")):
        assert reason in cli("review", folder, decisions_for(folder, **changes), status=1).err
    assert "finding 999" in cli("review", folder, decisions_for(folder, {999: "accepted"}), status=1).err
    assert findings_in(folder) == first


def test_reviewed_means_that_every_finding_was_decided(cli, folder):
    for verdicts, status in (({}, "done"), ({1: "accepted"}, "partly reviewed")):
        assert "Still to check" in cli("review", folder, decisions_for(folder, verdicts)).err
        assert not findings_in(folder)["reviewed"] and rows(folder.parent)["scan"]["status"] == status
        with pytest.raises(mamip.Refusal, match="not decided"):
            open_cohort(folder.parent)
    cli("review", folder, decisions_for(folder, ALL | {2: "rejected"}))
    assert findings_in(folder)["reviewed"] and len(open_cohort(folder.parent).cases[0].load().regions) == 2


def test_saved_decisions_apply_after_another_run_and_an_upgrade(folder, rerun, monkeypatch):
    saved, seen = decisions_for(folder, ALL | {2: "rejected"}), mask_in(folder)
    rerun("--outline-fraction", 0.7)
    monkeypatch.setattr("mamip.detection.pipeline.__version__", "9")
    rerun("--min-score", 1)
    assert mamip.review(folder, saved).reviewed
    np.testing.assert_array_equal(mask_in(folder), np.where(seen == 2, 0, seen))


def test_a_failed_rerun_leaves_the_result(folder, rerun, tmp_path, monkeypatch):
    first = findings_in(folder)
    (tmp_path / "damaged.nii").write_text("no")
    (shutil.copytree(mamip.Pipeline().model.folder, tmp_path / "model") / "rechecker.onnx").write_text("no")
    rerun("--first-read", tmp_path / "damaged.nii", status=1)
    rerun(model=tmp_path / "model", status=1)
    monkeypatch.setattr("mamip.store.outputs.write_report", lambda *_: Path("/dev/full").write_text("x"))
    rerun("--force", status=1)
    assert findings_in(folder) == first and (folder / "report.html").exists() and not (folder / "outdated").exists()
    assert "earlier result" in rows(folder.parent)["scan"]["message"]


def test_an_edited_mask_is_kept(folder, rerun):
    saved, edited = decisions_for(folder), mask_in(folder).copy()
    edited[edited == 3], edited[2:4, 2:4, 2:4], edited[30, 30, 30] = 0, 9, 1
    nibabel.Nifti1Image(edited, nibabel.load(folder / "lesions.nii.gz").affine).to_filename(folder / "lesions.nii.gz")
    assert "skipped" in rerun("--force").out
    reading = mamip.review(folder, saved)
    edited[30, 30, 30] = 10  # far from lesion 1, whose value it has, so it is a lesion of its own
    np.testing.assert_array_equal(mask_in(folder), edited)
    assert reading[9].volume_ml == pytest.approx(8 * 0.064) and reading[3].status == "rejected"


def test_older_decisions_do_not_silently_undo_newer_ones(cli, folder):
    older, newer = (
        decisions_for(folder, ALL | {1: decision}, revision=0, draft="a", saved=f"2027-01-01T{hour}:00:00Z")
        for hour, decision in ((10, "accepted"), (11, "rejected"))
    )
    cli("review", folder, newer)
    assert "finding 1 was rejected" in cli("review", folder, older, status=1).err and 1 not in mask_in(folder)
    assert "kept in history" in cli("review", folder, older, "--force").err and 1 in mask_in(folder)
    assert any('"rejected"' in path.read_text() for path in folder.glob("decisions-earlier-*"))


def test_a_reviewed_scan_is_skipped_after_an_upgrade_and_beside_a_namesake(cli, folder, rerun, tmp_path, monkeypatch):
    mamip.review(folder, decisions_for(folder))
    reviewed = findings_in(folder)
    monkeypatch.setattr("mamip.detection.pipeline.__version__", "9")
    assert "skipped" in rerun("--views", 18, "--force").out
    other = scans.save(scans.with_suv(scans.SMALL, 2 * scans.SMALL.suv), tmp_path / "other/scan.nii")
    cli("detect", other, tmp_path / "in/scan.nii", "-o", folder.parent)
    assert findings_in(folder) == reviewed
    assert sorted(row["status"] for row in rows(folder.parent).values()) == ["done", "reviewed"]


def test_the_folder_that_is_written_is_the_one_that_is_locked(cli, folder, tmp_path, monkeypatch):
    locked, lock = [], ScanFolder.locked
    monkeypatch.setattr(ScanFolder, "locked", lambda self: locked.append(self.name) or lock(self))
    other = scans.save(scans.with_suv(scans.SMALL, 2 * scans.SMALL.suv), tmp_path / "other/scan.nii")
    cli("detect", other, "-o", folder.parent)
    assert locked == list(rows(folder.parent).keys() - {"scan"})


def test_nothing_changes_that_was_not_touched(folder):
    near = np.add(FAINT[1], (8, 0, 0)).tolist()
    first = mamip.review(folder, decisions_for(folder, ALL, [*FAINT, near])).regions()
    assert len(first) == 6 and mamip.review(folder, decisions_for(folder, ALL, [*FAINT, near])).regions() == first
    del first[list(first)[3]]
    assert mamip.review(folder, decisions_for(folder, ALL, [FAINT[1], near])).regions() == first


def test_a_reviewed_folder_serves_without_its_source(cli, folder, tmp_path):
    saved, moved = decisions_for(folder), (tmp_path / "in").rename(tmp_path / "moved")
    assert "--scan" in cli("review", folder, saved, status=1).err
    cli("review", folder, saved, "--scan", moved / "scan.nii")
    shutil.rmtree(moved)
    assert len(mamip.review(folder, decisions_for(folder, ALL, FAINT)).lesions) == 5
    np.testing.assert_array_equal(open_cohort(folder.parent).cases[0].load().study.suv, scans.SMALL.suv)


def test_a_review_opens_its_own_study_and_not_the_rest_of_the_input(cli, tmp_path, monkeypatch):
    for name in "ab":
        dicom.save(dicom.of_scan(scans.body().study, PatientID=name), tmp_path / "in" / name)
    cli("detect", tmp_path / "in", "-o", tmp_path / "out", "--no-dicom")
    folder = next(
        file.parent
        for file in tmp_path.glob("out/*/findings.json")
        if scans.findings_in(file.parent)["source"]["patient_id"] == "a"
    )
    opened, open_file = set(), File.open
    monkeypatch.setattr(File, "open", lambda file: (opened.add(file.path.parent.name), open_file(file))[1])
    cli("review", folder, scans.decisions_for(folder))
    assert "a" in opened and "b" not in opened
    assert scans.findings_in(folder)["source"]["path"] == str(tmp_path / "in")
