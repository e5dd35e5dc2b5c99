"""Signing in to a department's worklist, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

import mamip
from mamip.apps.worklist.access.accounts import Accounts
from mamip.apps.worklist.worklist import Worklist
from tests.support import scans
from tests.support.accounts import PASSWORD, department, sign_in_page
from tests.support.browser import answered, write


@pytest.fixture(autouse=True)
def patience():
    expect.set_options(timeout=60_000)
    yield
    expect.set_options(timeout=None)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("department")
    mamip.detect_all(scans.save(scans.SMALL, folder / "scan.nii"), folder / "out", model=scans.PEAKS)
    return folder / "out"


@pytest.fixture
def tab(browser):
    with browser.new_context(ignore_https_errors=True, viewport={"width": 1366, "height": 768}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert faults == []


def open_scan(page, server, login="aberg"):
    page.goto(server.url + "scan/report.html")
    sign_in_page(page, login)
    page.wait_for_selector("body[data-ready]", timeout=90_000)


def edits(out):
    return [json.loads(line) for line in (out / "scan/journal.jsonl").read_text().splitlines()]


def test_a_review_goes_on_after_its_session_has_ended_and_after_a_restart(tab, out):
    with department(Worklist(out)) as server:
        tab.goto(server.url + "scan/report.html")
        sign_in_page(tab, password="a wrong guess")
        expect(tab.get_by_role("alert")).to_have_text("The login or the password is wrong.")
        open_scan(tab, server)
        expect(tab.locator("#account")).to_contain_text("Anna Berg")
        write(tab, "#conclusion", "Two foci")
        answered(tab)
        tab.route("**/.mamip/session", lambda route: route.abort())  # so the reader types on, unwarned
        Accounts(out).set_password("aberg", PASSWORD)
        tab.keyboard.type(" in the pelvis")
    tab.unroute("**/.mamip/session")
    assert "pelvis" not in json.dumps(edits(out))
    with department(Worklist(out), port=server.port):
        expect(tab.locator("dialog.access")).to_contain_text("Nothing that you typed is lost")
        assert tab.title() == "mamip: sign in again"
        tab.locator("dialog.access h1").click()
        tab.keyboard.type("ras")  # these would reject, accept and save
        tab.keyboard.press("Escape")
        sign_in_page(tab)
        expect(tab.locator("dialog.access")).to_have_count(0)
        answered(tab)
        assert tab.input_value("#conclusion") == "Two foci in the pelvis"
    assert edits(out)[-1]["edit"]["fields"] == {"conclusion": "Two foci in the pelvis"}
    assert {(entry["author"], entry["edit"]["kind"]) for entry in edits(out) if entry["kind"] == "edit"} == {
        ("aberg", "letter")
    }


def test_the_next_reader_at_a_pc_neither_sees_nor_sends_what_the_last_one_left(tab, out):
    with department(Worklist(out)) as server:
        open_scan(tab, server)
        tab.route("**/.mamip/session", lambda route: route.abort())
        Accounts(out).set_password("aberg", PASSWORD)
        write(tab, "#conclusion", "Unsent")
        tab.unroute("**/.mamip/session")
        other = tab.context.new_page()
        open_scan(other, server, "cdiaz")
        expect(tab.locator("dialog.access [name=username]")).to_have_value("aberg")
        tab.reload()
        tab.wait_for_selector("body[data-ready]", timeout=90_000)
        answered(tab)
        assert "Unsent" not in tab.input_value("#conclusion")

        other.get_by_role("button", name="Password").click()
        for label, text in (
            ("Current", PASSWORD),
            ("New password, of", "some other words"),
            ("again", "some other words"),
        ):
            other.locator("dialog.access").get_by_label(label).fill(text)
        other.keyboard.press("Enter")
        expect(other.locator("dialog.access")).to_have_count(0)
        assert Accounts(out).verified("cdiaz", "some other words")
        other.get_by_role("button", name="Sign out").click()
        expect(other.locator("dialog.access")).to_contain_text("Sign in to mamip")
        expect(tab.locator("dialog.access")).to_contain_text("Sign in again")
