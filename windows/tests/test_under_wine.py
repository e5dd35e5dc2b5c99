import json
import re
import shutil
from urllib.request import urlopen
from zipfile import ZipFile

import pydicom
import pytest

import mamip
from tests.support import dicom, scans
from tests.support.processes import until
from windows.build import ARCHIVE

FIGURES = ("suv_max", "suv_mean", "suv_peak", "volume_ml", "tla")


@pytest.fixture(scope="module", autouse=True)
def nothing_is_written_into_the_program(pc):
    """This is why a read-only folder will do."""
    before = pc.files_of_the_program()
    yield
    assert pc.files_of_the_program() == before


@pytest.fixture(scope="module")
def work(pc):
    """One patient's scan and the same again half a year later, as DICOM in folders with accents."""
    folder = pc.unzipped.parent / "Données Müller 患者"
    for name, day in (("été", "20240601"), ("hiver à Łódź", "20241201")):
        series = dicom.of_scan(scans.body().study, **dicom.on_day(day))
        dicom.save(series, folder / "scans" / name)
    return folder


@pytest.fixture(scope="module")
def read(pc, work):
    """The two scans' result folders. Two worker processes have read them."""
    assert "2 of 2 scans are done" in pc.mamip("detect", work / "scans", "-o", work / "résultats", "--workers", 2)
    folders = [file.parent for file in work.glob("résultats/*/findings.json")]
    return sorted(folders, key=lambda folder: scans.findings_in(folder)["source"]["date"])


def test_the_findings_are_those_of_linux(work, read, tmp_path):
    (outcome,) = mamip.detect_all(work / "scans/été", tmp_path)
    on_linux, on_windows = scans.findings_in(tmp_path / outcome.name), scans.findings_in(read[0])
    assert on_windows["mitnm"] == on_linux["mitnm"] and len(on_windows["lesions"]) == len(on_linux["lesions"]) > 0
    for found, expected in zip(on_windows["lesions"], on_linux["lesions"]):
        assert [found[key] for key in FIGURES] == pytest.approx([expected[key] for key in FIGURES], rel=1e-4)
        assert found["site"] == expected["site"] and found["score"] == pytest.approx(expected["score"], abs=0.01)
    assert pydicom.dcmread(read[0] / "dicom/seg.dcm").Modality == "SEG"


def test_a_review_waits_for_a_pdf_that_is_held_open(pc, read):
    folder = read[0]
    before = scans.findings_in(folder)
    decisions = scans.decisions_for(folder)
    with pc.holding(folder / "report.pdf"):
        assert "Close report.pdf" in pc.mamip("review", folder, decisions, status=1)
    assert scans.findings_in(folder) == before
    pc.mamip("review", folder, decisions)
    assert [lesion["decision"] for lesion in scans.findings_in(folder)["lesions"]] == ["accepted"] * len(
        before["lesions"]
    )


def test_a_scan_is_read_while_the_summary_is_held_open(pc, work, read):
    scan, out = scans.save(scans.SMALL, work / "autre patient.nii.gz"), read[0].parent
    with pc.holding(out / "summary.csv"):
        assert "Close summary.csv" in pc.mamip("detect", scan, "-o", out)
    assert len(list(out.glob("*/findings.json"))) == 3


def test_a_comparison_and_an_export(pc, work, read):
    assert "SD, stable disease" in pc.mamip("compare", *read, "-o", work / "évolution")
    assert (work / "évolution/report.pdf").read_bytes().startswith(b"%PDF")
    pc.mamip("export", read[0].parent, "-o", work / "étude", "--workers", 1)
    assert ",SD," in (work / "étude/responses.csv").read_text(encoding="utf-8-sig")


def test_a_refusal_is_one_line(pc, work):
    printed = pc.mamip("convert", work / "manqué", "-o", work / "x.nii.gz", status=1)
    assert printed.startswith("mamip: ") and "manqué" in printed and printed.count("\n") == 1


def test_a_start_from_inside_the_zip_says_what_to_do(pc):
    """Explorer then unpacks only the file that was double-clicked."""
    with ZipFile(ARCHIVE) as archive:
        archive.extract("Start mamip.cmd", folder := pc.unzipped.parent / "Temp1_mamip.zip")
    assert "Extract All" in pc.run(folder / "Start mamip.cmd", status=1)


def test_a_failed_start_keeps_its_message_on_the_screen(pc):
    (obstacle := pc.home / "mamip-results").write_text("")
    try:
        printed = pc.run(pc.unzipped / "Start mamip.cmd", status=1)
    finally:
        obstacle.unlink()
    assert "mamip-results" in printed and "any key" in printed and "Traceback" not in printed


def test_a_double_click_opens_the_worklist_and_a_second_one_the_same(pc):
    (opened := pc.drive / "opened.txt").write_text("")
    (pc.drive / "browser.cmd").write_text("@echo %1 >>C:\\opened.txt\n", newline="\r\n")
    with pc.running(pc.unzipped / "Start mamip.cmd") as first:
        url = next(found[0] for line in first.stdout if (found := re.search(r"http://\S+", line)))
        with urlopen(url) as page:
            assert "sample" in page.read().decode()
        assert "running already" in pc.run(pc.unzipped / "Start mamip.cmd")
        until(lambda: opened.read_text().split() == [url, url], seconds=20)
    assert (pc.home / "mamip-results").is_dir()
