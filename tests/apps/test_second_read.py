"""A blinded reader reaches nothing of the other read, by any of the worklist's routes."""

import copy
import csv
import json
import re
import shutil
from contextlib import closing
from datetime import datetime

import pytest
from starlette.routing import WebSocketRoute
from websockets.exceptions import ConnectionClosed, InvalidStatus

import mamip
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.routes import application
from mamip.apps.worklist.worklist import Worklist
from tests.support import scans
from tests.support.accounts import department, signed_in
from tests.support.department import SteppedNode, two_visits
from tests.support.tabs import ComparisonTab, Tab

READERS = {"aberg": "Anna Berg", "cdiaz": "Carlos Díaz", "eve": "@Eve+1"}
ANNA, CARLOS = (Identity(login, READERS[login], is_verified=True) for login in ("aberg", "cdiaz"))
FIRST_WORDS, SECOND_WORDS = "Only the first reader wrote this.", "Only the second reader wrote this."


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """This is a patient's two scans. Anna has rejected a lesion of the earlier one, signed it, and compared them."""
    with closing(SteppedNode(tmp_path_factory.mktemp("reads") / "out")) as node:
        series = two_visits()
        earlier, later = (node.take(slices).name for slices in series)
    tab = Tab(worklist := Worklist(node.out), earlier, identity=ANNA)
    tab.decide("accepted")
    tab.decide("rejected", 2)
    tab.write(FIRST_WORDS)
    tab.save()
    tab.sign()
    ComparisonTab(worklist, (later, earlier), identity=ANNA).save()
    worklist.finish()
    return node.out, earlier, later, series[0]


@pytest.fixture
def room(made, tmp_path):
    worklist = Worklist(shutil.copytree(made[0], tmp_path / "out"))
    with department(worklist, READERS) as server:
        yield worklist, *(signed_in(server.url, login) for login in READERS)


def addresses(worklist, scan, other):
    """Give every route that names a scan, with this one in each place that a scan can have."""
    for route in application(worklist).routes:
        for later, earlier in ((scan, other), (other, scan)) if "{later}" in route.path else (("", ""),):
            if re.search("{(name|later)}", route.path):
                yield route, route.path_format.format(name=scan, later=later, earlier=earlier, number=1).lstrip("/")


def is_refused(visitor, route, address):
    if not isinstance(route, WebSocketRoute):
        return all(visitor.request(method, address).status_code == 403 for method in route.methods)
    try:
        visitor.socket(f"{address}?page=a").close()
    except InvalidStatus as refusal:
        return refusal.response.status_code == 403
    return False


def of_second_read(address):
    return "/second-read/" in address and not address.endswith(("/", "/begin", "/withdraw"))


def read_again(worklist, scan):
    tab = Tab(worklist, scan, identity=CARLOS, second_read=True)
    assert tab.lesions[2]["status"] == "proposed" and not any(x["status"] == "accepted" for x in tab.lesions.values())
    assert FIRST_WORDS not in json.dumps(tab.told) and "Anna" not in json.dumps(tab.told)
    tab.decide("accepted")
    tab.write(SECOND_WORDS)
    tab.save()
    return tab


def log_rows(visitor):
    return list(csv.DictReader(visitor.get(".mamip/log.csv").content.decode("utf-8-sig").splitlines()))


def test_neither_reader_reaches_the_other_read_until_both_can(room, made):
    (worklist, anna, carlos, eve), (_, scan, later, _) = room, made
    assert anna.post(f"{scan}/second-read/begin", json={"login": "cdiaz"}).status_code == 204
    tab, routes = read_again(worklist, scan), list(addresses(worklist, scan, later))
    of_first = [(route, address) for route, address in routes if "/second-read/" not in address]
    of_second = [(route, address) for route, address in routes if of_second_read(address)]
    assert len(of_first) >= 11 and len(of_second) >= 5
    assert [address for route, address in of_first if not is_refused(carlos, route, address)] == []
    assert [address for route, address in of_second for x in (anna, eve) if not is_refused(x, route, address)] == []
    for name in ("findings.json", "journal.jsonl", "second-read/../report.pdf", "second-read/%2E%2E/report.pdf"):
        assert carlos.get(f"{scan}/{name}").status_code in (403, 404)

    table = carlos.post(".mamip/rows", json={}).json()["table"]
    rows = {row["name"]: row for row in table["rows"]}
    assert not (rows[scan]["stage"] or rows[scan]["lesion_count"] or rows[later]["comparisons"])
    pages = ("", f"{scan}/second-read/", f"{scan}/second-read/report.html", f"{scan}/second-read/log", f"{later}/log")
    shown = "".join(carlos.get(page).raise_for_status().text for page in (*pages, ".mamip/log.csv"))
    assert not re.search("Only the first|Rejected|Signed revision|Saved the links", shown)
    assert "Anna" not in json.dumps(table) and Tab(worklist, later, identity=CARLOS).told["earlier"] == []
    assert {row["part"] for row in log_rows(anna)} == {"report", "comparison"}
    assert SECOND_WORDS not in anna.get(f"{scan}/second-read/").text

    assert not tab.told["can_send"] and tab.ask("send", confirmed=True)["outcome"] == "refused"
    tab.sign()
    assert not (worklist.output.path / scan / "second-read/read/dicom").exists()
    for visitor in (anna, carlos):
        page = visitor.get(f"{scan}/second-read/").text
        assert FIRST_WORDS in page and SECOND_WORDS in page
        assert f"differ on 1 of {len(tab.lesions)}" in page and "Only in the second read" in page
    assert carlos.get(f"{scan}/signed/1/report.pdf").content.startswith(b"%PDF")
    for identity, second_read in ((CARLOS, False), (ANNA, True)):
        reply = Tab(worklist, scan, identity=identity, second_read=second_read).tries("letter", fields={"psa": "1"})
        assert reply["outcome"] == "refused"

    tab.decide("rejected", 2)  # with the first read in view, so the agreement does not count it
    tab.save()
    (row,) = mamip.export(worklist.output.path, worklist.output.path.parent / "study", workers=1).tables[
        "agreement_scans"
    ]
    assert (row["matched"], row["only_first"], row["only_second"]) == (len(tab.lesions) - 1, 0, 1)


def test_whoever_has_opened_the_first_read_is_logged_and_not_blind(room, made):
    (worklist, anna, _, eve), (_, scan, later, _) = room, made
    journal = (worklist.output.path / scan / "journal.jsonl").read_bytes()
    for _ in range(2):
        eve.get(f"{later}/follow-up/{scan}/report.pdf").raise_for_status()
    assert (worklist.output.path / scan / "journal.jsonl").read_bytes() == journal
    opened = [(row["name"], row["details"]) for row in log_rows(anna) if (row["scan"], row["login"]) == (scan, "eve")]
    assert opened == [("'@Eve+1", "Opened a comparison")]
    times = [datetime.fromisoformat(row["time"]) for row in log_rows(anna)]
    assert times == sorted(times) and all(row["name"] for row in log_rows(anna) if row["login"] == ANNA.login)
    offers = anna.get(f"{scan}/second-read/").text
    assert 'id="take"' not in offers and 'value="cdiaz"' in offers and 'value="eve"' not in offers
    for visitor, given in ((eve, {}), (anna, {}), (anna, {"login": "eve"})):
        assert "already opened" in visitor.post(f"{scan}/second-read/begin", json=given).text
    assert "No reader" in anna.post(f"{scan}/second-read/begin", json={"login": "nobody"}).text


def test_a_withdrawn_read_is_kept_and_closes_its_page(room, made):
    (worklist, _, carlos, eve), (_, scan, _, _) = room, made
    carlos.post(f"{scan}/second-read/begin", json={}).raise_for_status()
    assert eve.post(f"{scan}/second-read/withdraw").status_code == 409
    with carlos.socket(f"{scan}/second-read/live?page=a") as socket:
        assert "update" in socket.recv(60)
        carlos.post(f"{scan}/second-read/withdraw").raise_for_status()
        eve.post(f"{scan}/second-read/begin", json={}).raise_for_status()
        with pytest.raises(ConnectionClosed):
            socket.recv(60)
    assert (worklist.output.path / scan / "second-read-withdrawn-1/read/findings.json").exists()
    assert FIRST_WORDS in carlos.get(f"{scan}/report.html").text


def test_a_second_read_follows_a_corrected_series(room, made):
    (worklist, _, carlos, _), (_, scan, _, series) = room, made
    carlos.post(f"{scan}/second-read/begin", json={}).raise_for_status()
    before, heavier = read_again(worklist, scan).view["totals"]["suv_max"], copy.deepcopy(series)
    for image in heavier:
        image.PatientWeight = 2 * image.PatientWeight
    with closing(SteppedNode(worklist.output.path)) as node:
        node.take(heavier)
    tab = Tab(worklist, scan, identity=CARLOS, second_read=True)
    assert tab.view["totals"]["suv_max"] == pytest.approx(2 * before, rel=1e-3)
    assert tab.view["letter"]["conclusion"] == SECOND_WORDS and tab.lesions[2]["status"] == "accepted"


def test_a_laptop_hides_the_first_read_from_everybody_meanwhile(made, tmp_path, serving, page):
    out, scan = shutil.copytree(made[0], tmp_path / "out"), made[1]
    page.goto(f"{serving(out)}{scan}/second-read/")
    assert "already opened" in page.request.post(f"{page.url}begin", data={"name": "anna berg"}).text()
    page.fill("[name=name]", "Carlos Díaz")
    page.keyboard.press("Enter")
    page.wait_for_selector("body[data-ready]")
    assert page.request.get(page.url.replace("/second-read", "")).status == 403
    page.click("#accept-rest")
    page.click("#sign[title^='Save the review, and']")
    assert page.input_value("#signer") == "Carlos Díaz"
    page.click("#sign-confirm")
    page.wait_for_selector("#state:has-text('Signed by Carlos Díaz')")
    page.click("#log")
    assert "Signed revision 1" in page.inner_text("#log-dialog")
    page.keyboard.press("Escape")
    page.click("#second-read")
    assert "Only in the second read" in page.inner_text("#lesions")
    assert scans.findings_in(out / scan)["sign_off"]["signature"]["name"] == "Anna Berg"
