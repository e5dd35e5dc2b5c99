"""From the PACS to a signed report and back, in a real browser and against the real Orthanc."""

from playwright.sync_api import expect

from mamip.apps.pacs.settings import personal_settings_file
from mamip.apps.worklist.worklist import Worklist
from tests.support import dicom, scans
from tests.support.browser import answered, choose, save, write
from tests.support.front import front_of
from tests.support.pacs import Pacs
from tests.support.scans import PEAKS, SMALL

PATIENCE = {"timeout": 120_000}


def pet_and_ct(scan, day, **patient):
    facts = {"PatientName": "Åberg^Nils", "PatientID": "P1", **patient, **dicom.on_day(day)}
    pet = dicom.of_scan(scan, **facts)
    ct = dicom.ct_beside(pet, 0 * scan.suv + 30, (4, 4, 4), scan.grid.affine[:3, 3])
    return [*pet, *dicom.edit(ct, **facts)]


def opened(page, link):
    with page.expect_navigation(**PATIENCE):
        page.click(link)
    page.wait_for_selector("body[data-ready]", **PATIENCE)


def sign_and_send(page, reason=""):
    save(page)
    page.click("#sign")
    page.fill("#signer", "Anna Berg")
    if reason:
        page.fill("#sign-reason", reason)
    page.click("#sign-confirm")
    page.click("#send", **PATIENCE)
    expect(page.locator("#state")).to_contain_text("Signed by Anna Berg, and sent", **PATIENCE)


def text_of(report):
    return " ".join(str(element.value) for element in report.iterall() if element.VR == "UT")


def drop_on(page, folder):
    """Drag a folder from the desktop, as the system tells the browser of it."""
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})


def test_a_study_goes_from_the_pacs_to_a_signed_report_and_an_amendment(page, tool, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    earlier_scan = scans.spheres((scans.SPOTS[0], 16, 9), shape=SMALL.grid.shape, spacing=4.0, fwhm_mm=6)
    with (
        Pacs(tool("Orthanc"), tmp_path / "pacs").up() as pacs,
        front_of(Worklist(tmp_path / "out", model=PEAKS)) as front,
    ):
        pacs.add([*pet_and_ct(SMALL, "20250131"), *pet_and_ct(earlier_scan, "20240601")])
        pacs.add(dicom.of_scan(SMALL, PatientID="P2", **dicom.on_day("20230101"))[:2])
        page.goto(front.url)
        page.click("text=Connect to a PACS")
        page.fill("[name=address]", pacs.url)
        page.click("#save-pacs")
        page.fill("#pacs-form [name=first_date]", "2025-01-31", **PATIENCE)
        assert personal_settings_file().is_relative_to(tmp_path) and pacs.url in personal_settings_file().read_text()
        page.click("#pacs-search")
        expect(page.locator("#pacs-rows tr")).to_contain_text(["Åberg, Nils"], **PATIENCE)
        page.click(".retrieve")
        page.click("#close-pacs")
        expect(page.locator("#rows td:nth-child(2)")).to_have_text(["2025-01-31", "2024-06-01"], **PATIENCE)

        opened(page, "#next-unread")
        page.click("#accept-rest")
        write(page, "#conclusion", "Three foci.")
        answered(page)
        opened(page, "#worklist")
        opened(page, "a.comparison")
        expect(page.locator("#recip.proposed")).to_contain_text("PD", **PATIENCE)
        opened(page, "#worklist")
        opened(page, "#rows a >> nth=0")
        assert pacs.current("P1", "SR") == []
        sign_and_send(page)
        (first,) = pacs.current("P1", "SR")
        assert first.VerificationFlag == "VERIFIED" and "Berg" in str(first.VerifyingObserverSequence[0])
        assert "Three foci." in text_of(first) and "PredecessorDocumentsSequence" not in first

        page.click("button[value=findings]")
        choose(page, 3, "r")
        answered(page)
        sign_and_send(page, "The third is a ureter.")
        (amended,) = pacs.current("P1", "SR")
        (cited,) = amended.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
        assert cited.ReferencedSOPInstanceUID == first.SOPInstanceUID != amended.SOPInstanceUID
        assert amended.VerificationFlag == "VERIFIED" and "The third is a ureter." in text_of(amended)
        assert len(pacs.current("P1", "RTSTRUCT")) == 1

        opened(page, "#worklist")
        expect(page.locator("#rows tr").first).to_contain_text("Sent")
        drop_on(page, dicom.save(dicom.of_scan(SMALL, PatientID="P3", PatientWeight=None), tmp_path / "cd/a").parent)
        page.fill("[name=weight]", "70", **PATIENCE)
        page.keyboard.press("Enter")
        expect(page.locator("#rows tr")).to_have_count(3, **PATIENCE)
        page.goto("about:blank")  # or the worklist would go on asking a server that has stopped
