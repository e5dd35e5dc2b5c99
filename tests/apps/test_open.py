"""`mamip open`, on a server that the test starts."""

import json
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from shutil import copytree
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import mamip
from tests.support import scans
from tests.support.browser import answered, choose, show


@pytest.fixture
def out(tmp_path):
    mamip.detect_all(scans.save(scans.SMALL, tmp_path / "a scan é.nii"), tmp_path / "out", model=scans.PEAKS)
    return tmp_path / "out"


def ask(url, path, **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def live(url, path="a%20scan%20%C3%A9/live?page=a", **options):
    return connect(url.replace("http", "ws") + path, proxy=None, **options)


def test_nobody_else_reads_or_writes_through_it(out, serving):
    url = serving(out)
    root, scan = urlsplit(url).path, "a%20scan%20%C3%A9"
    assert urlsplit(url).hostname == "127.0.0.1" and ask(url, root).status == 200
    pdf = ask(url, f"{root}{scan}/report.pdf")
    assert pdf.read(4) == b"%PDF" and pdf.headers["Cache-Control"] == "no-store"
    assert {ask(url, path).status for path in ("/", f"/wrong/{scan}/report.html", f"{root[:-1]}x/", "/%C3%A9/")} == {
        403
    }
    for header in ({"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}):
        assert ask(url, f"{root}{scan}/report.html", **header).status == 403
    for path in (
        *("../report.html", "%2E%2E/report.html", f"..%2Fout%2F{scan}/report.html", "%00/report.html", "report.html"),
        *(f"{scan}/findings.json", f"{scan}/follow-up/../report.html", f"{scan}/follow-up/{scan}/report.html"),
    ):
        assert ask(url, root + path).status == 404, path
    for address, options in (
        (url, {"origin": "http://other.test"}),
        (url, {"origin": "null"}),
        (url.replace(root, "/wrong/"), {}),
        (url, {"path": "%2E%2E/live?page=a"}),
    ):
        with pytest.raises(InvalidStatus):
            live(address, **options)


def test_every_open_page_follows_an_edit_and_nonsense_is_answered(out, serving):
    url = serving(out)
    with live(url) as mine, live(serving(out), "a%20scan%20%C3%A9/live?page=b") as other:
        assert json.loads(mine.recv(60))["update"]["whole"] and json.loads(other.recv(60))["update"]["whole"]
        mine.send("{")
        assert json.loads(mine.recv(60))["outcome"] == "refused"
        edit = {"kind": "decide", "ids": [2], "decision": "rejected"}
        mine.send(json.dumps({"request": 7, "action": "edit", "seen": 0, "edit": edit}))
        for page in (mine, other):
            (lesion,) = json.loads(page.recv(60))["update"]["view"]["lesions"]
            assert (lesion["id"], lesion["status"]) == (2, "rejected")
        assert json.loads(mine.recv(60))["reply"] == 7


def test_an_answered_edit_outlasts_a_kill(out, serving):
    command = [sys.executable, "-m", "mamip", "open", out, "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        live(re.search(r"http\S+", process.stdout.readline().decode())[0]) as page,
    ):
        edit = {"kind": "letter", "fields": {"conclusion": "Två foci"}}
        page.send(json.dumps({"request": 1, "action": "edit", "seen": 0, "edit": edit}))
        while "reply" not in json.loads(page.recv(60)):
            pass
        process.kill()
    with live(serving(out)) as page:
        assert json.loads(page.recv(60))["update"]["view"]["letter"]["conclusion"] == "Två foci"


def test_detect_does_not_import_the_server(out):
    code = (
        "import sys, mamip; mamip.detect_all(*sys.argv[1:]); sys.exit(bool({'starlette', 'uvicorn'} & {*sys.modules}))"
    )
    assert not subprocess.run([sys.executable, "-c", code, out.parent / "a scan é.nii", out]).returncode


def test_a_read_goes_on_after_a_restart_and_save_applies_it(page, out, serving):
    show(page, serving(out))
    expect(page.locator("h1")).to_contain_text("1 of 1 scans to check")
    page.click("text=a scan é")
    page.wait_for_selector("body.scan[data-ready]")
    choose(page, 2, "r")
    answered(page)

    show(page, serving(out))
    expect(page.locator("#scans")).to_contain_text("not saved", ignore_case=True)
    page.click("text=a scan é")
    expect(page.locator("#draft")).to_contain_text("Not saved", timeout=60_000)
    page.click("#accept-rest")
    page.click("button[value=letter]")
    page.fill("#conclusion", "Två foci")
    page.click("#save")
    expect(page.locator("#status")).to_contain_text("Saved and applied", timeout=60_000)
    findings = scans.findings_in(out / "a scan é")
    assert findings["reviewed"] and [lesion["id"] for lesion in findings["rejected"]] == [2]
    page.click("#worklist")
    expect(page.locator("h1")).to_contain_text("0 of 1")
    assert "not saved" not in page.text_content("#scans").lower()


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


def test_a_result_whose_images_are_gone_still_opens(out, serving, tmp_path):
    (tmp_path / "a scan é.nii").unlink()
    copytree(Path(__file__).parents[1] / "stored/1/scan", out / "first")
    url = serving(out)
    for name, shown in (("a%20scan%20%C3%A9", 'id="data"'), ("first", "4.48")):
        page = ask(url, f"{urlsplit(url).path}{name}/report.html").read().decode()
        assert "no longer at hand" in page and shown in page


def test_a_result_whose_file_has_changed_says_so_and_then_opens_as_stored(out, serving, tmp_path):
    scans.save(scans.with_suv(scans.SMALL, 2 * scans.SMALL.suv), tmp_path / "a scan é.nii")
    url = serving(out)
    with live(url) as page, pytest.raises(ConnectionClosed, match="moved or changed"):
        page.recv(60)
    assert "no longer at hand" in ask(url, f"{urlsplit(url).path}a%20scan%20%C3%A9/report.html").read().decode()


def test_a_new_folder_opens_but_one_that_is_not_for_results_is_refused(cli, serving, tmp_path):
    (tmp_path / "letter.txt").touch()
    assert "holds no results" in cli("open", tmp_path, status=1).err
    for slip in ("absent/results", "letter.txt"):
        assert "is not a folder" in cli("open", tmp_path / slip, status=1).err
    assert "give the folder" in cli("open", status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["letter.txt"]
    url = serving(tmp_path / "new")
    assert ask(url, urlsplit(url).path).status == 200
