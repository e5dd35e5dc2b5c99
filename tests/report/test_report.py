"""The report, used in a browser as a reader would use it."""

import csv
from urllib.parse import urlparse

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect, sync_playwright

from mamip import read_scan
from mamip.store.cohort import open_cohort
from tests.support import dicom, scans

MARKUP = '=1+1</script><img src=x onerror="console.error(1)">'
LEFT, RIGHT, MISSED = (110, 10, 40), (-100, 60, 440), (-120, 10, -90)


@pytest.fixture(scope="module")
def browser(tool):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    page, faults = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request",
        lambda request: urlparse(request.url).scheme in ("file", "data", "blob") or faults.append(request.url),
    )
    yield page
    context.close()
    assert faults == []


def show(page, folder):
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")


@pytest.fixture
def folder(tmp_path, cli):
    """The output for a DICOM study with a CT. Two lesions are findings, and a third has been missed."""
    scan = scans.body(1, 0).study
    for center, suv in ((LEFT, 12), (RIGHT, 9), (MISSED, 7)):
        scan = scans.with_spot(scan, center, suv)
    pet = dicom.of_scan(scan, PatientID=MARKUP, Radiopharmaceutical=MARKUP)
    dicom.save(pet, tmp_path / "in/pet")
    hounsfield = np.where(scan.suv > 0.1, 40.0, -1000)
    hounsfield[scans.ball(scan.grid, LEFT, 40)] = 900
    dicom.save(dicom.ct_beside(pet, hounsfield[:, :, ::2], (4, 4, 8), scan.grid.affine[:3, 3]), tmp_path / "in/ct")
    scan = read_scan(tmp_path / "in")
    labels = sum(n * (scans.ball(scan.grid, center, 14)) for n, center in enumerate((LEFT, RIGHT), 1))
    return scans.reading_with(scan, labels).save(tmp_path / "out", "scan")


def on_mip(page, point_mm):
    """Where a point is shown, found by the page's own geometry."""
    x, y = page.evaluate(
        """([left, posterior, superior]) => {
            const [x, y] = project(state.view, toVoxel({left, posterior, superior}));
            return [placement.left + (x + 0.5) * placement.zoom, placement.top + (y + 0.5) * placement.zoom];
        }""",
        point_mm,
    )
    return {"x": x, "y": y}


def pixel(page, canvas, x, y):
    return page.evaluate("([id, x, y]) => [...$(id).getContext('2d').getImageData(x, y, 1, 1).data]", [canvas, x, y])


def test_a_whole_review(page, folder, cli, tmp_path):
    first = scans.findings_in(folder)
    show(page, folder)
    expect(page.locator("#total-count")).to_have_text("2")
    expect(page.locator("h1")).to_contain_text(MARKUP)

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#angle-text")).to_have_text("350°")
    box = page.locator("#mip").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 230, box["y"] + 20, steps=4)
    page.mouse.up()
    expect(page.locator("#angle-text")).to_have_text("40°")
    page.click("#play")
    expect(page.locator("#angle-text")).not_to_have_text("40°")
    page.click("#play")
    page.locator("#angle").fill("18")

    page.click("#mip", position=on_mip(page, RIGHT))
    expect(page.locator("tr[aria-selected=true]")).to_have_attribute("data-id", "2")
    page.keyboard.press("r")
    expect(page.locator("#total-volume")).to_have_text(f"{first['lesions'][0]['volume_ml']:.1f}")
    page.click("tr[data-id='1']")
    page.keyboard.press("a")
    page.select_option("#site", "bone")
    page.locator("#comment").press_sequentially(MARKUP)
    page.click("#mip", position=on_mip(page, MISSED))
    page.click("th:has-text('SUVmax')")
    page.click("th:has-text('SUVmax')")
    expect(page.locator("#rows tr").first).to_contain_text("Added")

    show(page, folder)
    expect(page.locator("#total-count")).to_have_text("2")
    expect(page.locator("tr[data-id='1']")).to_contain_text(MARKUP)
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "decisions.json")
    cli("review", folder, tmp_path / "decisions.json")

    findings = scans.findings_in(folder)
    kept, added = findings["lesions"]
    assert (kept["id"], kept["site"], kept["comment"], findings["rejected"][0]["id"]) == (1, "bone", MARKUP, 2)
    assert list(added["center_mm"].values()) == pytest.approx(MISSED, abs=3) and added["origin"] == "reader"
    assert findings["totals"]["volume_ml"] == pytest.approx(kept["volume_ml"] + added["volume_ml"])
    assert (folder / "model-findings.json").read_text().count('"id"') == 2
    assert len(pydicom.dcmread(folder / "dicom/seg.dcm").SegmentSequence) == 2
    for path, column in ((folder / "lesions.csv", "comment"), (folder.parent / "summary.csv", "patient_id")):
        assert next(csv.DictReader(path.read_text().splitlines()))[column] == "'" + MARKUP
    (case,) = open_cohort(folder.parent).cases
    assert case.load().sites == {1: "bone"} and case.load().labels.values.max() == 2

    show(page, folder)
    expect(page.locator("#total-volume")).to_have_text(f"{findings['totals']['volume_ml']:.1f}")
    page.goto((folder.parent / "index.html").as_uri())
    expect(page.locator("table")).to_contain_text(MARKUP)


def test_left_is_left_in_every_view(page, folder):
    show(page, folder)
    page.uncheck("#marks")
    width = page.locator("#mip").bounding_box()["width"]
    for view, side in ((0, 1), (18, -1)):
        page.locator("#angle").fill(str(view))
        at = on_mip(page, LEFT)
        assert side * (at["x"] - width / 2) > 40
        assert pixel(page, "mip", at["x"], at["y"])[0] < 40 < 180 < pixel(page, "mip", width - at["x"], at["y"])[0]
    # The CT's bright ball lies round the lesion. The body ends on the lesion's outer side: the right of the picture.
    for plane in ("axial", "coronal"):
        assert min(pixel(page, plane, 210 + 32, 210)[:3]) > 150 and max(pixel(page, plane, 412, 180)[:3]) < 30
        assert max(pixel(page, plane, 60, 180)[:3]) > 60
    page.uncheck("#fuse")
    assert all(pixel(page, plane, 210, 210)[0] < 40 for plane in ("axial", "coronal", "sagittal"))
    assert page.evaluate("PLANES.axial.sides.slice(0, 2)") == ["R", "L"]
    contour = pydicom.dcmread(folder / "dicom/rtstruct.dcm").ROIContourSequence[0].ContourSequence[0]
    assert contour.ContourImageSequence[0].ReferencedSOPClassUID == pydicom.uid.CTImageStorage


def test_candidates_can_be_shown_and_accepted(page, cli, tmp_path):
    cli("detect", scans.save(scans.body().study, tmp_path / "scan.nii"), "-o", tmp_path / "out", "--min-score", 1)
    show(page, tmp_path / "out/scan")
    expect(page.locator("#empty")).to_be_visible()
    page.check("#show-candidates")
    page.keyboard.press("a")
    expect(page.locator("#total-count")).to_have_text("1")
    with page.expect_download() as download:
        page.keyboard.press("s")
    cli("review", tmp_path / "out/scan", download.value.path())
    (lesion,) = scans.findings_in(tmp_path / "out/scan")["lesions"]
    mask = scans.labels_in(tmp_path / "out/scan/lesions.nii.gz", read_scan(tmp_path / "scan.nii").grid) > 0
    assert mask.sum() * 0.064 == pytest.approx(lesion["volume_ml"]) and scans.body().labels.values[mask].any()


def test_a_first_read_leads_with_what_only_mamip_found(page, cli, tmp_path):
    body = scans.body()
    first_read = (body.labels.values == 2) | scans.ball(body.study.grid, MISSED, 12)
    scans.nifti(first_read.astype(np.uint8), body.study.grid).to_filename(tmp_path / "mine.nii")
    cli(
        "detect",
        scans.save(body.study, tmp_path / "scan.nii"),
        "-o",
        tmp_path / "out",
        "--first-read",
        tmp_path / "mine.nii",
    )
    show(page, tmp_path / "out/scan")
    found_by = page.locator("#rows td:nth-child(3)").all_text_contents()
    assert found_by[0] == "Only mamip" and found_by[-2:] == ["First read", "Both"]


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return download.value.path()


def decide(page, number, key):
    page.click(f"tr[data-id='{number}']")
    page.keyboard.press(key)


def test_the_page_shows_what_is_stored_and_marks_a_draft(page, folder, cli):
    for key, count in (("r", "1"), ("a", "2"), ("r", "1")):
        show(page, folder)
        expect(page.locator("#draft")).to_be_hidden()
        decide(page, 1, key)
        expect(page.locator("#draft")).to_be_visible()
        cli("review", folder, saved(page))
        show(page, folder)
        expect(page.locator("#total-count")).to_have_text(count)
        expect(page.locator("#drafts")).to_be_empty()


def test_an_edit_after_save_is_offered_again(page, folder, cli):
    show(page, folder)
    decide(page, 1, "a")
    path = saved(page)
    decide(page, 2, "r")
    cli("review", folder, path)
    show(page, folder)
    expect(page.locator("#total-count")).to_have_text("2")
    page.click("#drafts button:has-text('Restore')")
    cli("review", folder, saved(page))
    findings = scans.findings_in(folder)
    assert findings["reviewed"] and [lesion["id"] for lesion in findings["rejected"]] == [2]
