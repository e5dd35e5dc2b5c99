"""Another program's masks as findings to check."""

import json
import shutil

import numpy as np
import pydicom
import pytest

import mamip
from mamip.domain.edit import undecided_status
from mamip.io.discovery import find_inputs
from mamip.io.proposals import pair_masks
from tests.support import dicom, scans


@pytest.fixture(scope="module")
def case():
    """A body, and a mask that lacks one of the bundled model's findings and has one in muscle that it lacks."""
    study = scans.body().study
    found = mamip.detect(study)
    *shared, lacking = found.lesions
    labels = np.zeros(study.grid.shape, np.uint8)
    for value, lesion in enumerate(shared, 1):
        labels.reshape(-1)[lesion.region.flat] = value
    labels[scans.ball(study.grid, scans.LEFT, 16)] = 9
    assert shared
    return study, labels, lacking


def save_mask(labels, grid, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    scans.nifti(labels, grid).to_filename(path)
    return path


def test_the_masks_lesions_are_unreviewed_and_each_readers_own_are_marked(case):
    study, labels, lacking = case
    reading = mamip.detect(study, proposals=labels, proposals_by="Acme 2")
    np.testing.assert_array_equal(reading.mask(), labels)
    assert (
        reading.state == "not reviewed"
        and reading.undecided == reading.lesions + reading.equivocal
        and "Acme 2" in reading.model.describe()
    )
    assert [lesion.id for lesion in reading.lesions if lesion.found_only_by] == [9]
    (asked,) = (lesion for lesion in reading.candidates if lesion.found_only_by == "second_reader")
    assert asked.region == lacking.region and asked.equivocal and asked.site
    assert undecided_status(asked, reading.recipe.min_score) == "candidate"
    marked = {notice.code: notice["ids"] for notice in reading.notices if notice.code.startswith("only_")}
    assert marked == {"only_proposed": (9,), "only_second_reader": (asked.id,)}


def test_an_empty_mask_leaves_the_second_readers_findings_to_look_at(case):
    study, labels, _ = case
    reading = mamip.detect(study, proposals=np.zeros_like(labels))
    assert not reading.lesions and not reading.reviewed
    assert sum(bool(lesion.found_only_by) for lesion in reading.candidates) == len(np.unique(labels)) - 1


def test_a_scan_is_neither_clear_nor_reviewed_while_the_second_readers_findings_are_open(case, tmp_path):
    study, labels, _ = case
    scan, empty = scans.save(study, tmp_path / "a.nii"), save_mask(0 * labels, study.grid, tmp_path / "masks/a.nii")
    (outcome,) = mamip.detect_all(scan, tmp_path / "out", proposals=empty)
    folder = tmp_path / "out" / outcome.name
    reading = mamip.review(folder, scans.decisions_for(folder))
    assert reading.state == "partly reviewed" and "equivocal foc" in reading.mitnm
    text = (folder / "report.txt").read_text()
    assert "no lesion found" not in text and "is equivocal and is not counted" in text
    assert int(scans.rows(tmp_path / "out")["a"]["to_check"]) == len(mamip.detect(study).undecided)
    rejections = [{"id": lesion.id, "decision": "rejected"} for lesion in reading.equivocal]
    reading = mamip.review(folder, scans.decisions_for(folder, decisions=rejections))
    assert reading.reviewed and reading.summary() == "no lesion found" and "equivocal" not in reading.mitnm


def test_a_batch_pairs_by_name_and_follows_a_changed_mask(cli, case, tmp_path):
    study, labels, _ = case
    inputs, masks, out = tmp_path / "in", tmp_path / "lesiontracer", tmp_path / "out"
    for name in ("a", "b", "c"):
        scans.save(study, inputs / f"{name}_0001.nii")
    save_mask(labels, study.grid, masks / "a.nii.gz")
    save_mask((labels == 9).astype(np.uint8), study.grid, masks / "b_seg.nii.gz")
    save_mask(labels, study.grid, masks / "d.nii.gz")
    run = cli("detect", inputs, "-o", out, "--proposals", masks, status=1)
    assert "no mask in" in run.err and "d.nii.gz" in run.err
    assert scans.rows(out)["c_0001"]["status"] == "refused"
    first, second = (scans.findings_in(out / name) for name in ("a_0001", "b_0001"))
    assert len(first["lesions"]) == len(np.unique(labels)) - 1 and len(second["lesions"]) == 1
    assert not first["reviewed"] and first["model"]["name"] == "lesiontracer" and first["model"]["patients"]
    assert [lesion["id"] for lesion in first["lesions"] if lesion.get("found_only_by")] == [9]
    assert "Only lesiontracer found lesion 9" in (out / "a_0001/report.html").read_text(encoding="utf-8")
    (inputs / "c_0001.nii").unlink()
    save_mask(labels, study.grid, masks / "b_seg.nii.gz")
    lines = cli("detect", inputs, "-o", out, "--proposals", masks).out.splitlines()
    assert ["skipped" in line for line in lines if line.startswith(("a_", "b_"))] == [True, False]
    (masks / "b_seg.nii.gz").unlink()
    cli("detect", inputs, "-o", out, "--proposals", masks, status=1)
    assert "This is an earlier result" in scans.rows(out)["b_0001"]["message"]
    (asked,) = (lesion["id"] for lesion in first["candidates"] if lesion.get("found_only_by"))
    verdicts = {lesion["id"]: "accepted" for lesion in first["lesions"]}
    reviewed = mamip.review(out / "a_0001", scans.decisions_for(out / "a_0001", verdicts | {asked: "rejected"}))
    assert reviewed.reviewed and reviewed[9].found_only_by == "proposals"


def test_of_nnunets_labels_only_the_tumour_is_proposed(cli, tmp_path):
    scan, grid = scans.save(scans.SMALL, tmp_path / "Smith John.nii"), scans.SMALL.grid
    labels = 6 * scans.ball(grid, scans.SPOTS[0], 16) + 2 * scans.ball(grid, scans.SPOTS[1], 30)
    mask = save_mask(labels.astype(np.uint8), grid, tmp_path / "masks/Smith.nii.gz")
    mask.with_name("dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 2, "tumor": 6}}))
    cli("detect", scan, "-o", tmp_path / "out", "--proposals", mask)
    (findings,) = (scans.findings_in(path.parent) for path in tmp_path.glob("out/*/findings.json"))
    assert len(findings["lesions"]) == 1 and findings["model"]["name"] == "another program"


def paired(inputs, masks):
    """The name of each scan's mask, by the scan's patient or else its name."""
    found = find_inputs([inputs]).inputs
    masks = [getattr(mask, "name", None) for mask in pair_masks(masks, found).masks]
    return {item.patient_id or item.name: mask for item, mask in zip(found, masks)}


def test_a_name_pairs_only_where_it_is_the_same_and_fits_one_scan(tmp_path):
    for name in ("p1/PET", "p1_2/PET", "p11/PET", "p4/base/SUV", "p5/base/SUV", "p6/PT_p6", "p7/PET"):
        scans.save(scans.SMALL, tmp_path / f"in/{name}.nii")
    masks = (
        "P1-2 mask",
        "p11/seg",
        "base",
        "p5_base_pred",
        "p6/lionz-1/segmentations/PT_p6_tumor_seg",
        "p7_seg",
        "p7_mask",
    )
    for name in masks:
        save_mask(np.zeros((2, 2, 2), np.uint8), scans.SMALL.grid, tmp_path / f"masks/{name}.nii")
    assert paired(tmp_path / "in", tmp_path / "masks") == {
        "p1_PET": None,
        "p1_2_PET": "P1-2 mask.nii",
        "p11_PET": "seg.nii",
        "p4_base_SUV": None,
        "p5_base_SUV": "p5_base_pred.nii",
        "p6_PT_p6": "PT_p6_tumor_seg.nii",
        "p7_PET": None,
    }


def test_the_pairing_is_the_same_from_any_folder(tmp_path):
    for name in ("siteA/001", "siteB/001", "siteA/002"):
        scans.save(scans.SMALL, tmp_path / f"in/{name}.nii")
    for name in ("siteB/001", "002", "002_seg"):
        save_mask(np.zeros((2, 2, 2), np.uint8), scans.SMALL.grid, tmp_path / f"masks/{name}.nii")
    masks = tmp_path / "masks"
    assert paired(tmp_path / "in", masks) == {"siteA_001": None, "siteA_002": None, "siteB_001": "001.nii"}
    assert paired(tmp_path / "in/siteA", masks) == {"001": None, "002": None}
    assert paired(tmp_path / "in/siteB", masks) == {"001": "001.nii"}


def test_the_mask_is_on_record_and_a_disagreement_is_named_until_it_is_decided(case, tmp_path):
    study, labels, _ = case
    mask = save_mask(labels, study.grid, tmp_path / "mask.nii")
    folder = mamip.detect(scans.save(study, tmp_path / "scan.nii"), proposals=mask).save(tmp_path / "out")
    reading = mamip.review(folder, scans.decisions_for(folder, {9: "rejected"}))
    assert [notice.code for notice in reading.notices if notice.code.startswith("only_")] == ["only_second_reader"]
    assert scans.findings_in(folder)["proposals_file"] == str(mask)


def test_a_mask_that_may_be_another_scans_is_flagged(tmp_path):
    grid = mamip.Grid.aligned((50, 50, 40), 3.5)
    mask = save_mask(scans.ball(grid, (120, 30, 30), 20).astype(np.uint8), grid, tmp_path / "mask.nii")
    codes = {notice.code for notice in mamip.detect(scans.SMALL, proposals=mask).notices}
    assert codes >= {"proposals_resampled", "proposals_cold"}


def test_a_map_of_organs_is_no_proposal(case, tmp_path):
    organs = save_mask(scans.body().anatomy.organs.values, case[0].grid, tmp_path / "organs.nii")
    with pytest.raises(mamip.Refusal, match="normal organs"):
        mamip.detect(case[0], proposals=organs)


def test_a_dicom_study_takes_the_mask_that_cites_it_or_has_its_name(cli, tmp_path):
    inputs, masks = tmp_path / "in", tmp_path / "masks"
    pets = {name: dicom.of_scan(scans.SMALL, PatientID=f"ID{name}") for name in "abc"}
    for name, pet in pets.items():
        dicom.save(pet, inputs / f"case {name}" / "PET")
    contours = {"GTV": dicom.circles(np.array(scans.SPOTS[0][:2]), 9, (36, 40, 44))}
    dicom.save(dicom.structure_set(pets["a"], contours), masks)
    (cited,) = (path.name for path in masks.iterdir())
    labels = scans.ball(scans.SMALL.grid, scans.SPOTS[1], 20).astype(np.uint8)
    for name in ("case_b", "IDc"):
        save_mask(labels, scans.SMALL.grid, masks / f"{name}.nii.gz")
    assert paired(inputs, masks) == {"IDa": cited, "IDb": "case_b.nii.gz", "IDc": "IDc.nii.gz"}
    archive = shutil.make_archive(tmp_path / "Acme", "zip", masks)
    assert "3 of 3 scans are done" in cli("detect", inputs, "-o", tmp_path / "out", "--proposals", archive).out
    assert {scans.findings_in(path.parent)["model"]["name"] for path in tmp_path.glob("out/*/findings.json")} == {
        "Acme"
    }


def test_measure_calls_no_seg_reviewed_that_a_program_alone_drew(cli, tmp_path):
    dicom.save(dicom.of_scan(scans.SMALL), tmp_path / "pet")
    cli("detect", tmp_path / "pet", "-o", tmp_path / "out", "--model", scans.PEAKS)
    (path,) = tmp_path.glob("out/*/dicom/seg.dcm")
    reading = mamip.measure(tmp_path / "pet", path)
    assert len(reading.lesions) == 3 and reading.state == "not reviewed" and scans.PEAKS in reading.model.name
    seg = pydicom.dcmread(path)
    seg.SegmentSequence[0].SegmentAlgorithmType = "SEMIAUTOMATIC"
    seg.save_as(tmp_path / "corrected.dcm")
    assert mamip.measure(tmp_path / "pet", tmp_path / "corrected.dcm").reviewed


def test_wrong_usage_is_refused_before_any_scan_is_read(cli, tmp_path):
    command = "detect", scans.save(scans.SMALL, tmp_path / "in/scan.nii"), "-o", tmp_path / "out"
    assert "do not exist" in cli(*command, "--proposals", tmp_path / "absent", status=1).err
    assert "holds no mask" in cli(*command, "--proposals", tmp_path / "in", status=1).err
    assert "--proposals" in cli(*command, "--proposals-by", "Acme", status=2).err
    assert "leave out --model" in cli(*command, "--proposals", tmp_path, "--model", scans.PEAKS, status=2).err
    assert "belongs to an nnU-Net" in cli(*command, "--effort", "low", status=2).err
    assert not (tmp_path / "out").exists()
