"""The referrer's report, as PDF, as text and in DICOM."""

import re

import highdicom
import numpy as np
import pydicom
import pypdf
import pytest
import SimpleITK
from pydicom.sr._concepts_dict import concepts
from pydicom.sr.codedict import codes

import mamip
from mamip.io.dicom_results.codes import ANATOMY
from mamip.store.folder import ScanFolder
from tests.support import dicom, scans
from tests.support.browser import click, saved, show
from tests.support.scans import MARKUP, decisions_for

LETTER = {
    "indication": "Récidive <b>biologique</b>",
    "psa": "0,8 µg/L",
    "conclusion": "Łuk żebrowy &amp;\nОчаг",
    "reader": "Ö",
}


@pytest.mark.parametrize("count", [0, 3, 100])
def test_every_page_names_the_patient_and_every_row_is_on_the_picture(tmp_path, count):
    scan = scans.body(1, 0).study
    dicom.save(dicom.of_scan(scan, PatientName="Žižek^Søren", SpecificCharacterSet="ISO_IR 192"), tmp_path / "in")
    scan, mask = mamip.read_scan(tmp_path / "in"), np.zeros(scan.grid.shape, np.uint16)
    for number, voxel in enumerate(np.random.default_rng(0).permutation(np.argwhere(scan.suv > 0.4))[:count], 101):
        mask[tuple(voxel)] = number
    folder = mamip.measure(scan, scan.stored_order.undo(mask)).save(tmp_path / "out", dicom=False)
    pages = [page.extract_text() for page in pypdf.PdfReader(folder / "report.pdf").pages]
    assert all("Žižek, Søren" in page for page in pages) and re.search(r"\d+ MBq[\s\S]*\d+ min", pages[0])
    words = "\n".join(pages).split()
    assert all(words.count(str(number)) >= 3 for number in range(101, 101 + count))  # on both MIPs, and in the table


def test_the_readers_words_stay_text_everywhere(folder):
    verdicts = [
        {"id": 1, "decision": "accepted", "region": "ribs", "side": "left", "certainty": "3B", "comment": MARKUP}
    ]
    verdicts += [
        {"id": 2, "decision": "accepted", "region": "obturator", "side": "right"},
        {"id": 3, "decision": "rejected"},
    ]
    reading = mamip.review(folder, decisions_for(folder, format=2, decisions=verdicts, letter=LETTER))
    assert reading.mitnm == "miT0 miN1 (OB right) miM1b (uni: rib left)"
    in_pdf = "".join("".join(page.extract_text() for page in pypdf.PdfReader(folder / "report.pdf").pages).split())
    for text in (*LETTER.values(), MARKUP, reading.mitnm, "3B"):
        assert text in (folder / "report.txt").read_text(encoding="utf-8") and "".join(text.split()) in in_pdf

    document = pydicom.dcmread(folder / "dicom/pdf.dcm")
    assert document.EncapsulatedDocument[: document.EncapsulatedDocumentLength] == (folder / "report.pdf").read_bytes()
    report = highdicom.sr.srread(folder / "dicom/sr.dcm").content
    sites = [group.finding_sites[0] for group in report.get_volumetric_roi_measurement_groups()]
    assert [(own.value.value, own.laterality) for own in sites] == [
        ("113197003", codes.SCT.Left),
        ("36086000", codes.SCT.Right),
    ]
    segment = highdicom.seg.segread(folder / "dicom/seg.dcm").get_segment_description(1)
    assert segment.anatomic_regions == [codes.SCT.Rib]
    structures = pydicom.dcmread(folder / "dicom/rtstruct.dcm")
    assert [own.ROIName for own in structures.StructureSetROISequence] == ["GTVm1_Rib_L", "GTVn2_OB_R"]
    assert {own.RTROIInterpretedType for own in structures.RTROIObservationsSequence} == {"GTV"}


def test_the_codes_are_the_standards():
    meanings = {}
    for own in concepts["SCT"].values():
        for value, (meaning, _) in own.items():
            meanings[value] = f"{meanings.get(value, '')} {meaning.lower()}"
    assert [meaning for value, meaning in ANATOMY.values() if meaning.lower() not in meanings[value]] == []


def test_a_moved_sphere_and_the_letter_come_back_from_the_page(page, folder):
    show(page, folder)
    page.click("button[value=stage]")
    page.click("#liver-move")
    click(page, "axial", scans.LEFT)
    page.select_option("#t_category", "r")
    shown = page.text_content("#liver-suv")
    mamip.review(folder, saved(page))
    findings = scans.findings_in(folder)
    liver = findings["reference"]["liver"]
    assert shown == f"{liver['suv_mean']:.1f} ± {liver['suv_sd']:.1f}" and findings["letter"]["t_category"] == "r"
    assert list(liver["center_mm"].values()) == pytest.approx(scans.LEFT, abs=3) and liver["placed_by"] == "reader"


@pytest.mark.parametrize("form", ["dicom/seg.dcm", "dicom/rtstruct.dcm", "binary.nii", "renumbered.nrrd"])
def test_outlines_from_another_program_are_taken_voxel_for_voxel(cli, folder, tmp_path, form):
    study = (first := ScanFolder(folder).reading()).study
    labels = first.labels().values * (first.labels().values != 3)
    labels[scans.ball(study.grid, scans.LEFT, 30)], labels[scans.ball(study.grid, scans.MISSED, 12)] = 1, 4
    other = mamip.measure(study, study.stored_order.undo(np.array([0, 9, 7, 0, 8], np.uint8)[labels])).save(
        tmp_path / "other"
    )
    scans.nifti((labels > 0).astype(np.uint8), study.grid).to_filename(other / "binary.nii")
    SimpleITK.WriteImage(SimpleITK.ReadImage(other / "lesions.nii.gz"), other / "renumbered.nrrd")
    cli("review", folder, "--mask", other / form)
    reading = ScanFolder(folder).reading()
    np.testing.assert_array_equal(np.minimum(reading.labels().values, 4), labels)
    assert reading.reviewed and reading[3].status == "rejected" and reading[1].redrawn and not reading[2].redrawn
