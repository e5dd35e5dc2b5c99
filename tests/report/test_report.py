"""Reading a scan in a report on disk, as a reader would."""

import csv
import json

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect

from mamip import read_scan
from mamip.store.cohort import open_cohort
from mamip.store.folder import ScanFolder
from tests.support import scans
from tests.support.browser import (
    another_tab,
    assert_nothing_is_cut_off,
    choose,
    click,
    drag,
    on_screen,
    picture,
    saved,
    show,
    statuses,
)
from tests.support.scans import LEFT, MARKUP, MISSED, RIGHT, TWIN


@pytest.mark.parametrize("page", ["browser", "firefox"], indirect=True)
def test_a_marker_is_shown_and_can_be_removed(page, folder):
    show(page, folder)
    page.keyboard.press("i")
    click(page, "mip", MISSED)
    expect(page.locator("#chosen-name")).to_have_text("Marker +1")
    page.keyboard.press("ArrowUp")
    box, (x, y) = page.locator("#mip").bounding_box(), on_screen(page, "mip", MISSED)
    green = np.argwhere((np.abs(picture(page, "mip") - (0x12, 0xB2, 0x5A)) < 30).all(2))
    assert np.median(green, 0) == pytest.approx((y - box["y"], x - box["x"]), abs=8)
    click(page, "mip", MISSED)
    page.keyboard.press("r")
    assert statuses(page) == ["To check"] * 3
    page.keyboard.press("Control+z")
    assert statuses(page)[3:] == ["Marked"]


def test_the_figures_are_said_to_be_out_of_date_and_outlines_are_left_to_mamip_open(page, folder):
    show(page, folder)
    volume = page.text_content("#total-volume")
    expect(page.locator("#out-of-date")).not_to_contain_text("out of date")
    page.keyboard.press("b")
    expect(page.locator("#status")).to_contain_text("needs mamip open")
    expect(page.locator("#status code")).to_have_text("mamip open")
    for control in ("#tool-split", "#threshold", "#rule"):
        expect(page.locator(control)).to_be_disabled()
    page.keyboard.press("r")
    expect(page.locator("#out-of-date")).to_contain_text("out of date")
    expect(page.locator("#total-volume")).to_have_text(volume)
    page.click("button[value=letter]")
    expect(page.locator("#outdated")).to_contain_text("before any review")
    expect(page.locator("#copy")).to_be_disabled()


def test_a_whole_review(page, folder, cli):
    show(page, folder)
    expect(page.locator("#total-count")).to_have_text("3")
    expect(page.locator("h1")).to_contain_text(MARKUP)

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#angle-text")).to_have_text("350°")
    box = page.locator("#mip").bounding_box()
    page.mouse.move(box["x"] + 170, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 100, box["y"] + 40, steps=4)
    page.mouse.up()
    expect(page.locator("#angle-text")).to_have_text("40°")
    page.click("#play")
    expect(page.locator("#angle-text")).not_to_have_text("40°")
    page.click("#play")
    page.locator("#angle").fill("18")

    click(page, "mip", RIGHT)
    expect(page.locator("tr[aria-selected=true]")).to_have_attribute("data-id", "2")
    page.keyboard.press("r")
    choose(page, 3, "r")
    choose(page, 1, "a")
    page.select_option("#place", "pelvis")
    page.locator("#comment").press_sequentially(MARKUP)
    page.mouse.dblclick(*on_screen(page, "mip", MISSED))
    page.locator("#comment").press_sequentially("missed")
    page.click("th:has-text('SUVmax')")
    page.click("th:has-text('SUVmax')")
    expect(page.locator("#rows tr").first).to_contain_text("Marked")
    page.click("button[value=letter]")
    page.locator("#conclusion").press_sequentially("Två")

    show(page, folder)
    assert statuses(page) == ["Accepted", "Rejected", "Rejected", "Marked"]
    expect(page.locator("tr[data-id='1']")).to_contain_text(MARKUP)
    cli("review", folder, saved(page))

    findings = scans.findings_in(folder)
    kept, added = findings["lesions"]
    assert (kept["id"], kept["site"], kept["comment"], findings["rejected"][0]["id"]) == (1, "bone", MARKUP, 2)
    assert kept["named_by"]["site"] == added["origin"] == "reader" and "reader" not in added["named_by"].values()
    assert (added["comment"], findings["letter"]["conclusion"]) == ("missed", "Två")
    assert list(added["center_mm"].values()) == pytest.approx(MISSED, abs=3)
    assert findings["totals"]["volume_ml"] == pytest.approx(kept["volume_ml"] + added["volume_ml"])
    assert (folder / "model-findings.json").read_text().count('"id"') == 3
    assert len(pydicom.dcmread(folder / "dicom/seg.dcm").SegmentSequence) == 2
    for path, column in ((folder / "lesions.csv", "comment"), (folder.parent / "summary.csv", "patient_id")):
        assert next(csv.DictReader(path.read_text().splitlines()))[column] == "'" + MARKUP
    (case,) = open_cohort(folder.parent).cases
    assert case.load().sites == {1: "bone"} and case.load().labels.values.max() == 2

    show(page, folder)
    expect(page.locator("#total-volume")).to_have_text(f"{findings['totals']['volume_ml']:.1f}")
    expect(page.locator("#drafts")).to_be_empty()
    page.goto((folder.parent / "index.html").as_uri())
    expect(page.locator("table")).to_contain_text(MARKUP)


@pytest.mark.parametrize(("button", "word"), [("accept", "Accepted"), ("reject", "Rejected")])
def test_a_decision_stays_on_its_finding(page, folder, button, word):
    show(page, folder)
    page.dblclick(f"#{button}")
    expect(page.locator("#status")).to_have_text(f"{word} lesion 1.")
    assert statuses(page) == [word, "To check", "To check"]
    page.keyboard.press("u")
    assert statuses(page) == ["To check"] * 3
    page.keyboard.press(button[0])
    page.keyboard.press("n")
    expect(page.locator("#chosen-name")).to_have_text("Lesion 2")


def test_focused_controls_keep_their_keys(page, folder):
    show(page, folder)
    page.locator("#comment").press_sequentially("a rib")
    click(page, "mip", RIGHT)
    page.keyboard.type("q")
    assert ["a rib" in text for text in page.locator("#rows td:last-child").all_text_contents()] == [True, False, False]
    page.locator("#window").press("ArrowUp")
    page.locator("#side").press("r")
    expect(page.locator("#chosen-name")).to_have_text("Lesion 2")
    assert statuses(page) == ["To check"] * 3 and page.input_value("#side") == "right"
    place = page.input_value("#place")
    page.click("#place")
    page.keyboard.press("Enter")
    page.keyboard.press("a")
    assert statuses(page)[1] == "Accepted" and page.input_value("#place") == place


def test_many_are_accepted_at_once_and_the_reader_keeps_their_place(page, folder):
    show(page, folder)
    choose(page, 2, "o")
    drag(page, "mip", np.add(RIGHT, (-40, 0, -30)), np.add(TWIN, (40, 0, -12)))
    assert statuses(page) == ["To check", "Accepted", "To check"]
    page.click("th:has-text('Status')")
    page.click("#accept-rest")
    expect(page.locator("#total-open")).to_have_text("0")
    page.keyboard.press("Control+z")
    expect(page.locator("#chosen-name")).to_have_text("Lesion 2")
    assert statuses(page) == ["Accepted", "To check", "To check"]
    page.click("#discard")
    expect(page.locator("#draft")).to_be_hidden()
    expect(page.locator("#total-open")).to_have_text("3")


def test_the_probe_and_the_ruler(page, folder):
    lesion = scans.findings_in(folder)["lesions"][0]
    show(page, folder)
    page.mouse.move(*on_screen(page, "axial", lesion["peak_mm"].values()))
    suv, hounsfield = (float(word) for word in page.text_content("#probe").split()[1::3])
    assert suv == round(lesion["suv_max"], 2) and hounsfield == pytest.approx(900, abs=40)
    page.keyboard.press("l")
    drag(page, "axial", LEFT, np.add(LEFT, (-80, 60, 0)))
    assert float(page.text_content("#status").split()[0]) == pytest.approx(100, abs=1.5)
    before = page.text_content("#axial-at")
    page.mouse.wheel(0, -100)
    expect(page.locator("#axial-at")).to_have_text(f"{int(before.split()[0]) + 4} mm")


def test_candidates_can_be_shown_and_accepted(page, cli, tmp_path):
    cli("detect", scans.save(scans.body().study, tmp_path / "scan.nii"), "-o", tmp_path / "out", "--min-score", 1)
    show(page, tmp_path / "out/scan")
    expect(page.locator("#empty")).to_be_visible()
    page.check("#show-candidates")
    page.keyboard.press("a")
    assert statuses(page)[0] == "Accepted"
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
    found_by = page.locator("#rows tr:not(.to-decide) td:nth-child(3)").all_text_contents()
    assert found_by[0] == "Only mamip" and found_by[-2:] == ["First read", "Both"]
    expect(page.locator("#total-open")).to_have_text(str(len(statuses(page))))


def test_the_page_shows_what_is_stored_and_marks_a_draft(page, folder, cli):
    for key, count in (("r", "2"), ("a", "3"), ("r", "2")):
        show(page, folder)
        expect(page.locator("#draft")).to_be_hidden()
        choose(page, 1, key)
        expect(page.locator("#draft")).to_be_visible()
        cli("review", folder, saved(page))
        show(page, folder)
        expect(page.locator("#total-count")).to_have_text(count)
        expect(page.locator("#drafts")).to_be_empty()


def test_an_edit_after_save_is_offered_again(page, folder, cli):
    show(page, folder)
    choose(page, 1, "a")
    choose(page, 3, "a")
    path = saved(page)
    choose(page, 2, "r")
    cli("review", folder, path)
    show(page, folder)
    expect(page.locator("#total-count")).to_have_text("3")
    page.click("#drafts button:has-text('Restore')")
    cli("review", folder, saved(page))
    findings = scans.findings_in(folder)
    assert findings["reviewed"] and [lesion["id"] for lesion in findings["rejected"]] == [2]


def test_two_tabs_add_to_one_draft(page, folder, cli):
    other = another_tab(show(page, folder))
    choose(page, 1, "r")
    choose(other, 2, "a")
    other.locator("#comment").press_sequentially("a rib")
    expect(page.locator("tr[data-id='2']")).to_contain_text("a rib")
    page.keyboard.press("Control+z")
    choose(page, 3, "r")
    cli("review", folder, saved(page))
    findings = scans.findings_in(folder)
    decided = [(x["id"], x["decision"], x["comment"]) for x in findings["lesions"] + findings["rejected"]]
    assert decided == [(1, "unreviewed", ""), (2, "accepted", "a rib"), (3, "rejected", "")]


def test_a_draft_of_the_last_release_stays_and_is_saved_with_its_outlines(page, folder, cli):
    findings, voxels = scans.findings_in(folder), ScanFolder(folder).reading()[2].region.flat[:3]
    draft = {"format": 2, "scan": findings["source"]["voxels"], "run": findings["run"], "revision": 0, "draft": "d"}
    verdict = {"id": 2, "decision": "accepted", "runs": [int(n) for voxel in voxels for n in (voxel, 1)]}
    draft |= {"saved": "2025-01-31T14:02:11Z", "decisions": [verdict], "downloaded": False}
    key = "mamip:{scan}:{run}:{revision}".format(**draft)
    show(page, folder).evaluate("([key, text]) => localStorage.setItem(key, text)", [key, json.dumps(draft)])
    choose(show(page, folder), 1, "r")
    with show(page, folder).expect_download() as download:
        page.click("#drafts button:has-text('Save it as a file')")
    cli("review", folder, download.value.path())
    np.testing.assert_array_equal(ScanFolder(folder).reading()[2].region.flat, voxels)


def test_the_first_row_of_a_sorted_table_shows(page, folder):
    show(page, folder)
    page.add_style_tag(content="#list { flex: none; height: 70px; }")
    choose(page, 3)
    for keys in ((), ("ArrowDown",) * 2 + ("ArrowUp",) * 2):
        page.click("th:has-text('SUVmax')")
        for key in keys:
            page.keyboard.press(key)
        heading, row = (page.locator(part).first.bounding_box() for part in ("#columns th", "#rows tr"))
        assert row["y"] >= heading["y"] + heading["height"] - 1


@pytest.mark.parametrize("size", [(1366, 768), (1024, 768), (1920, 1080)])
def test_no_column_and_no_comment_is_cut_off(page, folder, size):
    choose(show(page, folder), 1)
    page.fill("#comment", "An old fracture of the rib, as in the scan of last year. " * 3)
    page.select_option("#certainty", "2")
    page.set_viewport_size(dict(zip(("width", "height"), size)))
    assert_nothing_is_cut_off(page)
    for shown in ("th:text-is('SUVmax')", "th:text-is('mL')", "th:text-is('Site')", "td:has-text('old fracture')"):
        expect(page.locator(f"#list {shown}")).to_be_in_viewport(ratio=0.99)
