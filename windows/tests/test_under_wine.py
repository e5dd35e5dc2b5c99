import json
import re
import subprocess
import time
from itertools import count
from urllib.parse import quote
from urllib.request import urlopen
from zipfile import ZipFile

import pydicom
import pytest
import SimpleITK
from websockets.sync.client import connect

import mamip
from tests.support import dicom, scans
from tests.support.processes import until
from tests.support.tabs import Tab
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


def test_compressed_dicom_and_nrrd_are_read(pc, work):
    """Their libraries are only loaded for such files."""
    for file in dicom.save(dicom.of_scan(scans.SMALL), work / "compressé").iterdir():
        subprocess.run(["gdcmconv", "--jpeg", file, file], check=True)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(scans.SMALL.suv), str(work / "tranché.nrrd"))
    for source in ("compressé", "tranché.nrrd"):
        printed = pc.mamip("convert", work / source, "-o", work / f"{source}.nii.gz")
        assert f"The highest SUV is {scans.SMALL.suv.max():.2f}" in printed


def test_the_department_and_the_pacs_find_their_libraries(pc):
    script = """
import importlib, pkgutil
for package in ("mamip.apps.node", "mamip.apps.pacs", "mamip.apps.worklist"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        print(importlib.import_module(module.name).__name__)
"""
    assert "access.accounts" in pc.run(pc.unzipped / "program/python.exe", "-I", "-B", "-c", script)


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


@pytest.fixture(scope="module")
def worklist(pc):
    """The address that a double-click has given to the browser."""
    (pc.drive / "opened.txt").write_text("")
    (pc.drive / "browser.cmd").write_text("@echo %1 >>C:\\opened.txt\n", newline="\r\n")
    with pc.running(pc.unzipped / "Start mamip.cmd"):
        yield until(lambda: opened_in_browser(pc))[0]


def opened_in_browser(pc):
    return re.findall(r"(http://\S+)\s", (pc.drive / "opened.txt").read_text())


def post(url, body):
    with urlopen(url, body if isinstance(body, bytes) else json.dumps(body).encode()) as response:
        return json.loads(response.read() or "null")


def rows_once_there_are(total, worklist):
    def rows():
        time.sleep(0.5)
        table = post(f"{worklist}.mamip/rows", {})["table"]
        return table and table["total"] == total and table["rows"]

    return until(rows, seconds=300)


class TabOverSocket(Tab):
    def __init__(self, socket):
        self.socket, self.connection, self.numbers, self.lesions, self.notes = socket, self, count(1), {}, []
        self._take([socket.recv(120)])

    def respond(self, request):
        self.socket.send(request)
        while True:
            yield self.socket.recv(120)


def test_a_second_double_click_shows_the_same_worklist(pc, worklist):
    assert "running already" in pc.run(pc.unzipped / "Start mamip.cmd")
    assert opened_in_browser(pc) == [worklist, worklist]


def test_the_sample_is_read_reviewed_and_saved(pc, worklist):
    post(f"{worklist}.mamip/arrivals/sample", {})
    (row,) = rows_once_there_are(1, worklist)
    with urlopen(worklist + row["address"]) as page:
        assert b"<canvas" in page.read()
    with connect(f"ws{worklist.removeprefix('http')}{quote(row['name'])}/live?page=a", max_size=None) as socket:
        tab = TabOverSocket(socket)
        tab.decide("accepted")
        tab.save()
    folder = pc.home / "mamip-results" / row["name"]
    until(lambda: {lesion["decision"] for lesion in scans.findings_in(folder)["lesions"]} == {"accepted"})
    with urlopen(f"{worklist}{quote(row['name'])}/report.pdf") as pdf:
        assert pdf.read().startswith(b"%PDF")


def test_a_dropped_dicom_folder_is_read(work, worklist):
    before = post(f"{worklist}.mamip/rows", {})["table"]["total"]
    files = sorted((work / "scans/été").iterdir())
    listed = [{"path": f"été/{file.name}", "size": file.stat().st_size} for file in files]
    arrival, offset = post(f"{worklist}.mamip/arrivals/drop", {"files": listed}), 0
    for file in files:
        post(f"{worklist}.mamip/arrivals/bytes/{arrival}/{offset}", file.read_bytes())
        offset += file.stat().st_size
    assert "2024-06-01" in [row["date"] for row in rows_once_there_are(before + 1, worklist)]
