"""The referrer's report, as PDF, as text and in DICOM."""

import re
import subprocess
from dataclasses import replace
from datetime import date

import highdicom
import numpy as np
import pydicom
import pypdf
import pytest
import SimpleITK
from pydicom.sr._concepts_dict import concepts
from pydicom.sr.codedict import codes

import mamip
from mamip.clinical.follow_up import compare_in_turn
from mamip.domain.lesion import Remarks
from mamip.domain.place import Place
from mamip.domain.stage import Letter
from mamip.imaging.region import Region
from mamip.io.dicom_results.codes import ANATOMY
from mamip.report.follow_up import with_follow_up
from mamip.report.pdf import write_pdf
from mamip.report.referral import Referral
from mamip.store.folder import ScanFolder
from tests.support import dicom, scans
from tests.support.scans import MARKUP, decisions_for

LETTER = {
    "indication": "Récidive <b>biologique</b>",
    "psa": "0,8 µg/L",
    "conclusion": "Łuk żebrowy &amp;\nОчаг",
    "reader": "Ö",
}


HEADER = {
    "PatientName": "Žižek^Søren",
    "AccessionNumber": "A-417",
    "InstitutionName": "Szpital Łódź",
    "SpecificCharacterSet": "ISO_IR 192",
}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A reading of a DICOM study, with 300 lesions that are numbered from 101."""
    folder = tmp_path_factory.mktemp("crowded")
    dicom.save(dicom.of_scan(scans.body(1, 0).study, **HEADER), folder)
    scan = mamip.read_scan(folder)
    mask = np.zeros(scan.grid.shape, np.uint16)
    for number, voxel in enumerate(np.random.default_rng(0).permutation(np.argwhere(scan.suv > 0.4))[:300], 101):
        mask[tuple(voxel)] = number
    return replace(mamip.measure(scan, scan.stored_order.undo(mask)), written_on=date(2031, 2, 3), revision=7)


def with_first(reading, count, **letter):
    return replace(reading, everything=reading.everything[:count], letter=Letter(**letter))


def pages_of(referral, path, comparisons=()):
    write_pdf(referral, path, comparisons)
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(path).pages]


@pytest.mark.parametrize("count", [0, 3, 30, 300])
def test_the_first_page_has_what_the_referrer_needs(crowded, tmp_path, count):
    reading = with_first(crowded, count, indication="Rising PSA", conclusion="See the findings.")
    referral = replace(Referral.of(reading, "scan"), change="The disease has progressed.")
    pages = pages_of(referral, tmp_path / "report.pdf")
    needed = ["A-417", "Szpital Łódź", "2031-02-03, revision 7", "Rising PSA", "The disease has progressed."]
    needed += [reading.mitnm, referral.stage_in_words(), *(text for _, text in referral.findings())]
    assert [text for text in needed if text not in pages[0] or text not in referral.text()] == []
    assert (
        re.search(r"\d+ MBq.*\d+ min", pages[0]) and len(pypdf.PdfReader(tmp_path / "report.pdf").pages[0].images) == 1
    )
    assert re.search(r"Weight \d+ kg", pages[0])
    assert all("Žižek, Søren" in page for page in pages) and (len(pages) == 1) == (count == 0)
    whole = " ".join(pages)
    rows = {str(lesion.id) for lesion in reading.lesions if " ".join(referral.row(lesion)[:5]) in whole}
    numbers_on_first = {word for word in pages[0].split() if word in rows}
    assert len(rows) == count and (numbers_on_first == rows if count <= 3 else len(numbers_on_first) < 15)


def test_the_findings_are_sentences(crowded):
    places = (
        Place("bone", "ribs", "left", "rib 5"),
        *[Place("distant_node", "retroperitoneal")] * 5,
        Place("bone", "skull"),
    )
    lesions = [lesion.changed(proposed_place=place) for lesion, place in zip(crowded.everything, places)]
    lesions[-1] = lesions[-1].changed(remarks=Remarks(certainty="2"))
    findings = dict(Referral.of(replace(crowded, everything=tuple(lesions), covered_mm=(20, 700)), "scan").findings())
    assert findings["Bone"].startswith("Lesion 101 in left rib 5 measures ") and "107" not in findings["Bone"]
    assert "There are 5 lesions in the retroperitoneal nodes, of 0.3 mL in all." in findings["Distant nodes"]
    assert findings["Local"] == "None seen, but the scan does not cover all of that region."
    assert findings["Benign findings"].startswith("Finding 107 in the skull is likely benign")


@pytest.mark.parametrize("asked", [False, True])
def test_the_trials_criteria_appear_only_when_the_reader_asks(crowded, tmp_path, asked):
    referral = Referral.of(with_first(crowded, 3, therapy_criteria=asked), "scan")
    for text in (referral.text(), " ".join(pages_of(referral, tmp_path / "report.pdf"))):
        assert ("VISION" in text, "TheraP" in text, "eligible" in text) == (asked, asked, False)


def test_the_same_reading_gives_the_same_bytes(crowded, tmp_path):
    for name in ("first.pdf", "second.pdf"):
        write_pdf(Referral.of(with_first(crowded, 3, conclusion="骨 Ł"), "scan"), tmp_path / name)
    assert (tmp_path / "first.pdf").read_bytes() == (tmp_path / "second.pdf").read_bytes()


def test_long_text_runs_on_and_none_is_lost(crowded, tmp_path):
    words = [f"w{n}x" for n in range(3000)]
    reading = with_first(crowded, 1, conclusion=" ".join(words[:2000]), indication="y" * 900)
    reading = reading.with_lesions([reading[101].changed(remarks=Remarks(comment=" ".join(words[2000:])))])
    text = " ".join(pages_of(Referral.of(reading, "scan"), tmp_path / "report.pdf"))
    assert re.findall(r"w\d+x", text) == words and sum(map(len, re.findall("y{2,}", text))) == 900


@pytest.mark.parametrize(("first", "second"), ["测试", "ひカ", "한국", "體龜"])
def test_east_asian_text_is_drawn_with_its_own_letters(crowded, tool, tmp_path, first, second):
    """Empty boxes would look alike for any two letters. Poppler draws only what the file embeds."""
    drawn = []
    for letter in (first, second):
        referral = replace(Referral.of(with_first(crowded, 0), "scan"), patient=letter)
        assert letter in pages_of(referral, tmp_path / "report.pdf")[0]
        drawn.append(subprocess.check_output([tool("pdftoppm"), "-r", "50", "-gray", tmp_path / "report.pdf"]))
    assert drawn[0] != drawn[1]


def test_the_pdf_has_every_pair_of_a_follow_up(crowded, tmp_path):
    """Two hot lesions vanish, and come back."""
    spots, scans_in_turn = (scans.LEFT, scans.RIGHT), []
    for day, shown in (("2030-01-05", spots), ("2030-07-05", ()), ("2031-01-05", spots)):
        study, lesions = replace(crowded.study, date=day), []
        for center in shown:
            study = scans.with_spot(study, center, 12, 16)
        for number, center in enumerate(shown, 1):
            region = Region(study.grid, np.flatnonzero(scans.ball(study.grid, center, 16)))
            lesions.append(mamip.Lesion(number, region, study.pet, status="accepted", proposed_place=Place("bone")))
        scans_in_turn.append(replace(crowded, study=study, everything=tuple(lesions), run=day, ready_views=None))
    pairs = compare_in_turn(scans_in_turn)
    pages = pages_of(with_follow_up(pairs[-1], "scan"), tmp_path / "report.pdf", pairs)
    assert "(RECIP 1.0: PD)" in pages[0]
    later, earlier = " ".join(pages).split("Response: ")[1:]
    assert (
        later.startswith("From 2030-07-05 to 2031-01-05") and "RECIP 1.0 PD" in later and later.count("bone new") == 2
    )
    assert earlier.startswith("From 2030-01-05") and "RECIP 1.0 CR" in earlier and earlier.count("bone gone") == 2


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
    assert [(site.value.value, site.laterality) for site in sites] == [
        ("113197003", codes.SCT.Left),
        ("36086000", codes.SCT.Right),
    ]
    segment = highdicom.seg.segread(folder / "dicom/seg.dcm").get_segment_description(1)
    assert segment.anatomic_regions == [codes.SCT.Rib]
    structures = pydicom.dcmread(folder / "dicom/rtstruct.dcm")
    assert [roi.ROIName for roi in structures.StructureSetROISequence] == ["GTV1^Rib_L", "GTVn2^OB_R"]
    assert {roi.RTROIInterpretedType for roi in structures.RTROIObservationsSequence} == {"GTV"}


def test_the_codes_are_the_standards():
    meanings = {}
    for by_value in concepts["SCT"].values():
        for value, (meaning, _) in by_value.items():
            meanings[value] = f"{meanings.get(value, '')} {meaning.lower()}"
    assert [meaning for value, meaning in ANATOMY.values() if meaning.lower() not in meanings[value]] == []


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
