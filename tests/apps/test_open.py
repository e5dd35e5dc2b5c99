"""`mamip open`, on a server that the test starts."""

import json
import re
import subprocess
import sys
from concurrent.futures import wait
from http.client import HTTPConnection
from pathlib import Path
from shutil import copytree
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import mamip
from mamip.apps.worklist.desk import Desk
from tests.support import scans
from tests.support.browser import choose, show


@pytest.fixture
def out(tmp_path):
    mamip.detect_all(scans.save(scans.SMALL, tmp_path / "a scan é.nii"), tmp_path / "out", model=scans.PEAKS)
    return tmp_path / "out"


def ask(url, path, body=None, **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers)
    return connection.getresponse().status


def test_nobody_else_reads_or_writes_through_it(out, serving):
    url, before = serving(out), scans.findings_in(out / "a scan é")
    root, scan = urlsplit(url).path, "a%20scan%20%C3%A9"
    body = scans.decisions_for(out / "a scan é").read_text()
    assert urlsplit(url).hostname == "127.0.0.1" and ask(url, root) == ask(url, f"{root}{scan}/report.pdf") == 200
    assert {ask(url, "/"), ask(url, f"/wrong/{scan}/report.html"), ask(url, f"/{scan}/review", body)} == {403}
    for header in (
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Content-Type": "text/plain"},
    ):
        assert ask(url, f"{root}{scan}/review", body, **header) == 403
    for path in (
        "../report.html",
        "%2E%2E/report.html",
        f"..%2Fout%2F{scan}/report.html",
        f"{scan}/findings.json",
        f"{scan}/follow-up/../report.html",
    ):
        assert ask(url, root + path) == 404
    assert ask(url, f"{root}{scan}/review", "{") == 409 and scans.findings_in(out / "a scan é") == before
    assert ask(url, f"{root}{scan}/review", body) == 200 and scans.findings_in(out / "a scan é")["reviewed"]


def test_save_takes_the_scan_as_it_is_now_and_not_as_the_page_found_it(out):
    desk, folder = Desk(out), out / "a scan é"
    desk.get([folder.name, "report.html"])
    wait(desk._ahead.values())
    doubled = mamip.Study(mamip.Image(2 * scans.SMALL.suv, scans.SMALL.grid))
    mamip.detect_all(scans.save(doubled, out.parent / "a scan é.nii"), out, model=scans.PEAKS)
    desk.post([folder.name, "review"], scans.decisions_for(folder).read_bytes())
    assert scans.findings_in(folder)["totals"]["suv_max"] == pytest.approx(doubled.suv.max(), abs=0.01)


def test_a_read_goes_on_after_a_restart_and_save_applies_it(page, out, serving):
    page.goto(serving(out))
    expect(page.locator("h1")).to_contain_text("1 of 1 scans to check")
    page.click("text=a scan é")
    page.wait_for_selector("body[data-ready]")
    with page.expect_response("**/draft"):
        choose(page, 2, "r")

    page.goto(serving(out))
    expect(page.locator("table")).to_contain_text("edits that are not saved")
    page.click("text=a scan é")
    expect(page.locator("#draft")).to_contain_text("Not saved")
    page.click("#accept-rest")
    page.click("button[value=letter]")
    page.fill("#conclusion", "Två foci")
    page.click("#save")
    expect(page.locator("#text")).to_contain_text("Två foci", timeout=60_000)
    findings = scans.findings_in(out / "a scan é")
    assert findings["reviewed"] and [own["id"] for own in findings["rejected"]] == [2]
    page.click("#worklist")
    expect(page.locator("h1")).to_contain_text("0 of 1")
    assert "not saved" not in page.text_content("table")


def test_a_folder_of_an_earlier_release_gets_todays_page(page, serving, tmp_path):
    stored = Path(__file__).parents[1] / "stored/2"
    folder = copytree(stored / "unreviewed", tmp_path / "scan")
    findings = json.loads((folder / "findings.json").read_text())
    findings["source"]["path"] = str(stored / "scan.nii.gz")
    (folder / "findings.json").write_text(json.dumps(findings))
    show(page, serving(folder) + "scan/report.html")
    page.click("#accept-rest")
    page.click("#save")
    expect(page.locator("#status")).to_contain_text("Saved and applied", timeout=60_000)
    assert scans.findings_in(folder)["totals"] == pytest.approx(findings["totals"])


def test_the_command_prints_its_address(out, cli, tmp_path):
    assert "holds no results" in cli("open", tmp_path / "absent", status=1).err
    with subprocess.Popen(
        [sys.executable, "-m", "mamip", "open", out, "--no-browser"], stdout=subprocess.PIPE
    ) as process:
        url = re.search(r"http\S+", process.stdout.readline().decode())[0]
        status = ask(url, urlsplit(url).path)
        process.terminate()
    assert status == 200
