"""Something else changes the scan while the reader types: no letter is lost, and none becomes a shortcut."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import dicom, scans
from tests.support.browser import another_tab, answered, choose, save, show, slow_python, statuses, write


@pytest.fixture
def pet(node):
    node.take(slices := dicom.of_scan(scans.SMALL, PatientID="first"))
    return slices


@pytest.fixture
def at_node(page, node, pet, serving):
    return show(page, f"{serving(node.out)}{node.entry.name}/report.html")


def type_through(page, correction, text):
    """Type on until the page knows of a correction, and then one more word."""
    correction()
    page.keyboard.type(text)
    expect(page.locator("#connection")).to_contain_text("when you stop typing", timeout=60_000)
    with page.expect_event("load", timeout=60_000):
        page.keyboard.type(" rare")
    page.wait_for_selector("body[data-ready]", timeout=90_000)


def keep_typing(page):
    """Let the reader count as typing until their next “e”, however long Python takes meanwhile."""
    page.evaluate(
        """() => {
            const type = () => document.activeElement.dispatchEvent(new Event("input", { bubbles: true }));
            const typing = setInterval(type, 200);
            addEventListener("keydown", ({ key }) => key === "e" && clearInterval(typing));
        }"""
    )


def sent_by(page, node):
    save(page)
    page.click("#send")
    answered(page)
    node.send()
    return node.reports()[-1]


def test_a_corrected_weight_takes_no_letter_and_makes_none_a_shortcut(at_node, node, pet):
    at_node.locator("#comment").press_sequentially("an old")
    answered(at_node)
    before = statuses(at_node)
    keep_typing(at_node)
    type_through(at_node, lambda: node.take(dicom.edit(pet, PatientWeight=84)), " rib,")
    expect(at_node.locator("#keys-paused")).to_contain_text("keys are off")
    at_node.keyboard.type("are 4 r")
    answered(at_node)
    expect(at_node.locator("#comment")).to_have_value("an old rib, rare")
    assert statuses(at_node) == before
    at_node.keyboard.press("Escape")
    expect(at_node.locator("#keys-paused")).to_be_hidden()
    at_node.keyboard.press("r")
    save(at_node)
    assert scans.findings_in(node.out / node.entry.name)["rejected"][0]["comment"] == "an old rib, rare"


def test_a_late_ct_is_shown_without_a_reload_and_the_whole_conclusion_is_sent(at_node, node, pet):
    write(at_node, "#conclusion", "One")
    answered(at_node)
    with slow_python(at_node):
        at_node.keyboard.type(" lesion in a rib")
        at_node.keyboard.press("Control+s")
        hounsfield = np.where(scans.SMALL.suv > 1, 300.0, -1000)
        node.take(dicom.ct_beside(pet, hounsfield, (4, 4, 4), scans.SMALL.grid.affine[:3, 3]))
    answered(at_node)
    assert scans.findings_in(node.out / node.entry.name)["letter"]["conclusion"] == "One lesion in a rib"
    expect(at_node.locator("#refused")).to_be_empty()
    expect(at_node.locator("#layout")).to_be_enabled(timeout=60_000)
    assert at_node.evaluate(f"station.viewer.ct.huAt(station.viewer.grid.toVoxel({list(scans.SPOTS[0])}))") > 250
    assert "One lesion in a rib" in sent_by(at_node, node)[1]


def test_text_reaches_another_patient_only_when_the_reader_says_so(at_node, node, pet):
    write(at_node, "#indication", "His PSA")
    write(at_node, "#conclusion", "")
    answered(at_node)
    keep_typing(at_node)
    type_through(at_node, lambda: node.take(dicom.edit(pet, PatientID="second")), "Nothing")
    for _ in range(2):
        expect(at_node.locator("#refused")).to_contain_text("another patient")
        at_node.click("#send")
        expect(at_node.locator("#status")).to_contain_text("First choose")
        expect(at_node.locator("#conclusion")).to_have_value("")
        show(at_node, at_node.url)
    at_node.click("#restore-text")
    at_node.click("#refused button:has-text('Keep my text')")
    patient, text = sent_by(at_node, node)
    assert patient == "second" and "Nothing rare" in text
    assert scans.findings_in(node.out / node.entry.name)["letter"]["indication"] == "His PSA"


def test_a_conflict_outlasts_a_reload_and_stops_a_save_that_was_pressed_before_it(served, folder):
    other = another_tab(served)
    with slow_python(served):
        write(served, "#conclusion", "mine")
        served.keyboard.press("Control+s")
        write(other, "#conclusion", "theirs")
        answered(other)
    expect(served.locator("#status")).to_contain_text("First choose")
    show(served, served.url).click("#save")
    expect(served.locator("#status")).to_contain_text("First choose")
    assert not scans.findings_in(folder)["revision"]
    served.click("#refused button:has-text('Keep my text')")
    save(served)
    assert scans.findings_in(folder)["letter"]["conclusion"] == "mine"


def test_a_comment_can_follow_a_finding_that_another_tab_has_merged(served, folder):
    other = another_tab(served)
    choose(served, 2)
    served.locator("#comment").press_sequentially("a rib")
    answered(served)
    choose(other, 3, "j")
    choose(other, 2)
    expect(served.locator("#keys-paused")).to_contain_text("Lesion 2 has been merged into lesion 3", timeout=30_000)
    served.keyboard.type(", or a scar")
    served.click("#refused button:has-text('Add it to lesion 3')")
    expect(served.locator("#keys-paused")).to_be_hidden()
    save(served)
    assert {x["id"]: x["comment"] for x in scans.findings_in(folder)["lesions"]} == {1: "", 3: "a rib, or a scar"}


@pytest.mark.parametrize(("agrees", "rows"), [(False, 3), (True, 2)])
def test_a_distant_merge_is_made_only_once_the_reader_agrees(served, agrees, rows):
    served.evaluate("(agrees) => { window.confirm = (question) => (window.asked = question) && agrees; }", agrees)
    choose(served, 1, "j")
    choose(served, 2)
    answered(served)
    assert served.evaluate("window.asked").endswith("?")
    expect(served.locator("#rows tr")).to_have_count(rows)
