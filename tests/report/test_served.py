"""A hurried reader in the page that `mamip open` serves: quick keys, two tabs, and a connection that fails."""

import pytest
from playwright.sync_api import expect

from mamip.store.folder import ScanFolder
from tests.support import scans
from tests.support.browser import (
    another_tab,
    answered,
    choose,
    click,
    on_screen,
    save,
    show,
    slow_python,
    statuses,
    write,
)
from tests.support.scans import MARKUP, MISSED

_CABLE = """
    const Real = WebSocket;
    window.WebSocket = class extends Real {
        constructor(address) {
            super(address);
            window.socket = this;
            if (window.isUnplugged) this.close();
        }
    };
"""


def stored(folder, *keys):
    findings = scans.findings_in(folder)
    return {x["id"]: tuple(x[key] for key in keys) for x in findings["lesions"] + findings["rejected"]}


def test_quick_keys_act_on_what_the_reader_expects(served, folder):
    with slow_python(served):
        served.keyboard.type("rnan")
        expect(served.locator("#chosen-name")).to_have_text("Lesion 3")
        served.click("#accept-rest")
        assert statuses(served) == ["To check"] * 3
        served.mouse.dblclick(*on_screen(served, "mip", MISSED))
        served.keyboard.press("3")
        served.click("#comment")
        served.keyboard.type("a rare one")
        served.keyboard.press("Control+s")
    answered(served)
    expect(served.locator("#comment")).to_have_value("a rare one")
    assert stored(folder, "decision", "comment") == {
        1: ("rejected", ""),
        2: ("accepted", ""),
        3: ("accepted", ""),
        4: ("accepted", "a rare one"),
    }
    assert [number for number, (site,) in stored(folder, "site").items() if site == "distant_node"] == [4]


def test_typing_goes_on_through_enter_and_save(served, folder):
    served.click("#comment")
    served.keyboard.type("near\n a rib")
    served.keyboard.press("Control+s")
    served.keyboard.type(", or a scar")
    write(served, "#conclusion", MARKUP)
    served.keyboard.press("Control+s")
    served.keyboard.type(" and r")
    served.keyboard.press("Escape")
    served.keyboard.type("ns")
    answered(served)
    assert stored(folder, "decision", "comment")[1] == ("unreviewed", "near a rib, or a scar")
    assert scans.findings_in(folder)["letter"]["conclusion"] == MARKUP + " and r"
    expect(served.locator("#text")).to_contain_text(MARKUP)


def test_an_undo_holds_during_a_save_and_through_a_reload(served, folder):
    with slow_python(served):
        served.keyboard.type("rnrs")
        served.keyboard.press("Control+z")
    answered(served)
    assert [decision for (decision,) in stored(folder, "decision").values()].count("rejected") == 2
    served.reload()
    served.wait_for_selector("body[data-ready]")
    assert statuses(served) == ["Rejected", "To check", "To check"]
    served.click("button[value=letter]")
    expect(served.locator("#outdated")).to_contain_text("The PDF shows revision 1")
    served.click("#undo")
    save(served)
    expect(served.locator("#outdated")).to_be_hidden()
    assert not scans.findings_in(folder)["rejected"]


def test_two_tabs_follow_each_other_and_undo_only_their_own(served, folder):
    other = another_tab(served)
    choose(served, 1, "r")
    choose(other, 2, "a")
    for page in (served, other):
        expect(page.locator("#total-open")).to_have_text("1")
    served.keyboard.press("Control+z")
    expect(other.locator("#total-count")).to_have_text("3")
    save(other)
    expect(served.locator("#state")).to_have_text("Saved")
    assert stored(folder, "decision") == {1: ("unreviewed",), 2: ("accepted",), 3: ("unreviewed",)}
    choose(served, 3, "r")
    other.click("#discard")
    expect(served.locator("#draft")).to_be_hidden()
    assert statuses(served) == ["To check", "Accepted", "To check"]


@pytest.mark.parametrize(("choice", "kept"), [("Keep my text", "mine, all"), ("Take the stored text", "theirs")])
def test_text_that_another_tab_wrote_meanwhile_is_not_overwritten_unasked(served, folder, choice, kept):
    other = another_tab(served)
    with slow_python(served):
        write(served, "#conclusion", "mine")
        write(other, "#conclusion", "theirs")
        expect(served.locator("#text")).to_contain_text("theirs")
    expect(served.locator("#refused")).to_contain_text("theirs")
    served.keyboard.type(", all")
    served.keyboard.press("Control+s")
    expect(served.locator("#status")).to_contain_text("First choose")
    expect(served.locator("#conclusion")).to_have_value("mine, all")
    served.click(f"#refused button:has-text('{choice}')")
    save(served)
    assert scans.findings_in(folder)["letter"]["conclusion"] == kept
    for page in (served, other):
        expect(page.locator("#conclusion")).to_have_value(kept)


def test_without_a_connection_nothing_is_taken_and_no_text_is_lost(page, folder, serving):
    page.add_init_script(_CABLE)
    show(page, serving(folder.parent) + "scan/report.html")
    page.evaluate("isUnplugged = true; socket.close()")
    expect(page.locator("#connection")).to_contain_text("no connection")
    page.keyboard.press("r")
    expect(page.locator("#status")).to_contain_text("not done")
    page.select_option("#certainty", "4")
    expect(page.locator("#certainty")).to_have_value("")
    page.locator("#comment").press_sequentially("offline")
    choose(page, 2)
    page.evaluate("isUnplugged = false")
    expect(page.locator("#connection")).to_be_hidden(timeout=20_000)
    save(page)
    assert stored(folder, "decision", "comment", "certainty")[1] == ("unreviewed", "offline", None)

    page.evaluate("isUnplugged = true; socket.close()")
    write(page, "#psa", "12 ng/mL")
    page.reload()
    expect(page.locator("#text")).to_contain_text("12 ng/mL", timeout=60_000)


def test_the_page_loads_itself_again_after_a_corrected_weight(served, folder, first_results, cli):
    def suv_at_lesion():
        voxel = f"station.viewer.grid.toVoxel({list(scans.LEFT)})"
        return served.evaluate(f"station.viewer.suvAt({voxel})")

    before, weight = suv_at_lesion(), ScanFolder(folder).reading().study.derivation["weight_kg"]
    with served.expect_event("load", timeout=90_000):
        cli("detect", first_results.parent / "in", "-o", folder.parent, "--weight", 1.5 * weight)
    served.wait_for_selector("body[data-ready]", timeout=90_000)
    assert suv_at_lesion() == pytest.approx(1.5 * before, rel=1e-3)


def test_what_the_image_cannot_tell(served, folder):
    served.click("button[value=stage]")
    served.select_option("#t_category", "3a")
    served.check("#therapy_criteria")
    tracer = served.locator("#tracer option", has_text="1007").first.get_attribute("value")
    served.select_option("#tracer", tracer)
    served.click("#liver-move")
    click(served, "axial", (0, 0, 40))
    expect(served.locator("#mitnm")).to_contain_text("miT3a")
    expect(served.locator("#therapy")).to_contain_text("VISION")
    save(served)
    expect(served.locator("h1")).to_contain_text("1007")
    reading = ScanFolder(folder).reading()
    assert reading.study.radiotracer.ligand == "PSMA-1007" and "VISION" in (folder / "report.txt").read_text()
    assert reading.references["liver"].center_mm == pytest.approx((0, 0, 40), abs=4)
