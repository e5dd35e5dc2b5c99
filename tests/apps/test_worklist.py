"""The worklist's rows: search, order, pages, blinding, and giving a scan its patient."""

import json
import os
import re
import shutil
from datetime import datetime

import pytest
from playwright.sync_api import expect

import mamip
from mamip.apps.intake.arrival import Arrival, ArrivalFolder, ScanOutcome
from mamip.apps.intake.questions import Question
from mamip.apps.worklist import listing
from mamip.apps.worklist.front_page import PageRequest
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.rows import Query, ScanRow
from mamip.apps.worklist.worklist import Worklist
from mamip.plumbing.errors import Refusal
from mamip.store.journal import Journal
from mamip.store.second_reader import SecondRead, SecondReader
from tests.support import dicom, scans
from tests.support.front import Refused, front_of
from tests.support.processes import until
from tests.support.scans import MARKUP, PEAKS, SMALL, findings_in
from tests.support.tabs import Tab

ANNA, BO = Identity("anna", "Anna Berg", is_verified=True), Identity("bo", "Bo Ek", is_verified=True)
ROWS = [
    ScanRow("a", "P-1", "Müller, Jörg", "1950-03-04", date="2025-01-31", state="unread", stage="miT0 miN2 miM0"),
    ScanRow("b", "p-1", "Müller, Jörg", date="2023-02-01", state="sent", stage="miT2 miN0 miM0", signer="Åsa Ek"),
    ScanRow("c", "19500131-12", "Łódź O'Brien", date="2024-01-02", state="saved", stage="miT0 miN0 miM1b", to_check=1),
    ScanRow("d", "7", "山田, 太郎", accession_number="ACC9", date="2024-11-12", state="unread", tracer="F-18 FDG"),
    ScanRow("e", file_name="Strauß/PET.nii", state="open", stage="miT0 miN1 or miN2 (PS) miM1a (RP) miM1c (liver)"),
]


def arranged(**query):
    return "".join(row.name for row in Query(**query).arranged(ROWS))


def test_a_search_ignores_case_accents_and_the_way_a_date_is_written():
    searches = {
        "ab": ["müller", "MULLER", "Mueller joerg", "Mu\u0308ller", "jörg, müller", "Müller^Jörg", "p-1"],
        "a": ["2025-01-31", "20250131", "31.1.2025", "31. 01. 25", "1/31/2025", "31/01/2025", "2025/1/31", "4.3.1950"],
        "b": ["asa ek", "1 Feb 2023", "February 1st, 2023", "01-FEB-2023", "muller feb 2023", "2/2023", "2023-02"],
        "c": ["lodz", "obrien", "o’brien", "19500131", "19500131-12", "2.1.2024", "1/2/2024", "2/1/2024", "mim1b"],
        "d": ["山田", "acc9", "fdg"],
        "e": ["strauss"],
        "": ["1.2.2024", "müller 2024", "(.*"],
    }
    for names, texts in searches.items():
        assert {text: arranged(search=text) for text in texts} == dict.fromkeys(texts, names)


def test_a_search_finds_all_of_a_patients_scans_and_no_stage_that_is_only_possible():
    nameless = ScanRow("f", "P-1", stage="miT0 miN0 miM0; miM1b if equivocal focus 2 is a lesion")
    found = {text: [row.name for row in Query(search=text).arranged([*ROWS, nameless])] for text in ("mueller", "m1b")}
    assert found == {"mueller": ["a", "b", "f"], "m1b": ["c"]}


def test_a_patients_scans_stand_together_in_every_order():
    assert arranged() == "eabdc" and arranged(descending=False) == "abcde"
    assert arranged(sort="patient", descending=False) == "cabed" and arranged(sort="stage") == "ecabd"
    assert arranged(sort="state", descending=False) == "abdec" and arranged(sort="reader").startswith("ab")
    assert (arranged(state="to_check"), arranged(state="sent"), arranged(reader="Åsa Ek")) == ("eadc", "b", "b")
    assert arranged(tracer="F-18 FDG") == "d"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Two DICOM scans of one patient, one without an ID, and a NIfTI file."""
    root = tmp_path_factory.mktemp("worklist")
    named = {"PatientName": "Wolfeschlegelsteinhausenbergerdorff^Hubert", "PatientID": MARKUP}
    dicom.save(dicom.of_scan(SMALL, **named), root / "in/later")
    dicom.save(
        dicom.of_scan(scans.with_suv(SMALL, 1.2 * SMALL.suv), **named, **dicom.on_day("20240101")), root / "in/a"
    )
    dicom.save(dicom.of_scan(SMALL, PatientName="", PatientID="", **dicom.on_day("20000101")), root / "in/nobody")
    scans.save(scans.with_suv(SMALL, 1.4 * SMALL.suv), root / "in/volume.nii")
    mamip.detect_all(root / "in", root / "out", model=PEAKS)
    return root


@pytest.fixture
def out(results, tmp_path):
    return shutil.copytree(results / "out", tmp_path / "out")


def rows_of(worklist, identity=ANNA, **query):
    """Give the rows by their dates."""
    return {x["date"]: x for x in worklist.front_view(PageRequest(query=Query(**query)), identity)["table"]["rows"]}


def test_a_given_patient_is_logged_makes_scans_comparable_and_outlasts_a_new_reading(out, results):
    worklist = Worklist(out)
    anonymous = rows_of(worklist)["2000-01-01"]["name"]
    Tab(worklist, "volume").write("Three foci")
    worklist.assign_patient("volume", {"patient_id": "K 1", "date": "2022-05-05"}, ANNA)
    worklist.assign_patient(anonymous, {"patient_id": "k 1", "date": "2021-01-01"}, BO)
    assert Tab(worklist, "volume").view["letter"]["conclusion"] == "Three foci"
    assert [x["date"] for x in rows_of(worklist)["2022-05-05"]["comparisons"]] == ["2021-01-01"]
    entry = Journal(out / "volume/journal.jsonl").latest("assigned")
    assert (entry.author, entry.name) == ("anna", "Anna Berg") and "K 1" not in entry.words

    mamip.detect_all([results / "in/nobody", results / "in/volume.nii"], out, model=PEAKS, force=True)
    assert {x["name"]: x["date"] for x in rows_of(worklist, search="k 1").values() if x["assignable"]} == {
        "volume": "2022-05-05",
        anonymous: "2021-01-01",
    }
    assert len(rows_of(worklist)) == 4 and "ID k 1" in (out / anonymous / "report.txt").read_text()

    worklist.assign_patient("volume", {"patient_id": "K 2", "date": "2022-05-05"}, ANNA)
    tab = Tab(worklist, "volume")
    assert not tab.view["letter"]["conclusion"] and tab.told["has_text_aside"]
    with pytest.raises(Refusal, match="files state its patient"):
        worklist.assign_patient(rows_of(worklist)["2025-01-31"]["name"], {"patient_id": "K 1"}, ANNA)


def test_a_response_is_proposed_while_either_scan_is_not_reviewed(out):
    worklist = Worklist(out)
    later, earlier = (rows_of(worklist)[date]["name"] for date in ("2025-01-31", "2024-01-01"))
    (folder := worklist.output.follow_up(later, earlier)).mkdir(parents=True)
    responses = []
    for name in (later, earlier):
        (tab := Tab(worklist, name)).decide("accepted")
        tab.save()
        (folder / "comparison.json").write_text('{"recip": "SD", "scans": []}')
        responses.append(rows_of(worklist)["2025-01-31"]["comparisons"][0]["response"])
    assert responses == ["RECIP SD (proposed)", "RECIP SD"]


def test_a_signed_report_needs_a_new_signature_once_it_has_a_patient(out):
    worklist = Worklist(out)
    tab = Tab(worklist, "volume")
    tab.decide("accepted")
    tab.save()
    tab.sign("Anna Berg")
    assert (rows_of(worklist)[""]["state"], rows_of(worklist)[""]["readers"][0]) == ("signed", "Anna Berg")
    worklist.assign_patient("volume", {"patient_id": "K 1", "date": "2022-05-05"}, ANNA)
    row = rows_of(worklist)["2022-05-05"]
    assert (row["state"], row["state_note"]) == ("saved", "amendment, not signed")


def test_another_image_under_the_same_file_name_does_not_get_the_patient(tmp_path):
    mamip.detect_all(path := scans.save(SMALL, tmp_path / "pet.nii"), out := tmp_path / "out", model=PEAKS)
    Worklist(out).assign_patient("pet", {"patient_id": "K 1", "date": "2022-05-05"}, ANNA)
    mamip.detect_all(scans.save(scans.with_suv(SMALL, SMALL.suv[::-1]), path), out, model=PEAKS)
    assert findings_in(out / "pet")["source"]["patient_id"] == ""


def test_a_second_reader_learns_nothing_of_the_first_read_from_the_worklist(out):
    worklist = Worklist(out)
    earlier = rows_of(worklist)["2024-01-01"]
    second = SecondRead(out / earlier["name"])
    second.reader_file.parent.mkdir()
    reader = SecondReader(login="bo", name="Bo Ek", is_verified=True, given_by="anna", time=datetime.now().astimezone())
    second.reader_file.write_text(reader.model_dump_json())
    Tab(worklist, earlier["name"]).decide("accepted")
    seen = rows_of(worklist, BO)
    row = seen["2024-01-01"]
    assert (row["state"], row["stage"], row["lesion_count"], row["readers"]) == ("second_read", "", None, ())
    assert "second-read" in row["address"] and not seen["2025-01-31"]["comparisons"]
    assert not rows_of(worklist, BO, state="open") and not rows_of(worklist, BO, search="2024-01-01 mit")
    assert (
        rows_of(worklist, ANNA, state="open", search="2024-01-01 mit")
        and rows_of(worklist)["2025-01-31"]["comparisons"]
    )


def test_next_unread_leads_two_readers_to_different_scans_and_comes_to_an_end(out):
    worklist = Worklist(out)
    order = [row["address"] for row in rows_of(worklist).values()]
    assert [worklist.front.next_unread(Query(), reader) for reader in (ANNA, BO)] == order[:2]
    assert rows_of(worklist, BO)[""]["open_by"] == "Anna Berg"
    assert worklist.front.next_unread(Query(), ANNA, after="volume") == order[2]
    connection = worklist.connect_to_scan("a", order[3].partition("/")[0], identity=BO)
    assert [row["open_by"] for row in rows_of(worklist).values()] == ["", "", "", "Bo Ek"]
    del connection
    assert not any(row["open_by"] for row in rows_of(worklist).values())
    Tab(worklist, "volume").decide("accepted")
    assert worklist.front.next_unread(Query(search="volume"), ANNA) is None


def test_a_large_folder_is_paged_and_follows_other_processes(out, monkeypatch):
    monkeypatch.setattr(listing, "_SWEEP_EVERY_S", 0.02)
    monkeypatch.setattr(listing, "_SWEEP_SHARE", 1)
    for number in range(116):
        (out / f"copy{number:03}").mkdir()
        os.link(out / "volume/findings.json", out / f"copy{number:03}/findings.json")
    with front_of(Worklist(out)) as front:
        pages = [until(lambda page=page: front.table(page)) for page in (0, 1, 99)]
        assert [len(page["rows"]) for page in pages] == [50, 50, 20] and pages[2]["page"] == 2
        assert len({row["name"] for page in pages for row in page["rows"]}) == 120
        shutil.rmtree(out / "copy100")
        (out / "copy101/findings.json").unlink()
        (out / "copy101/findings.json").write_text("{")
        until(lambda: (table := front.table(state="failed"))["total"] == 119 and table["rows"])
        for date, words in (("2999-01-01", "cannot be the date"), ("3/4/2020", "two ways")):
            with pytest.raises(Refused, match=words):
                front.post("patient", {"scan": "volume", "patient_id": "K", "date": date})
    shutil.rmtree(out / "copy102")
    assert "copy102" in json.loads((out / ".reviews.json").read_text())["entries"]
    assert Worklist(out).front_view(PageRequest(), ANNA)["table"]["total"] == 118


def test_the_page_searches_follows_changes_and_cuts_nothing_off(page, out, serving):
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(serving(out))
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(4)
    expect(rows.nth(1)).to_contain_text(MARKUP)
    is_cut = (
        "[document.documentElement, ...document.querySelectorAll('td, th')].some(x => x.scrollWidth > x.clientWidth)"
    )
    assert not page.evaluate(is_cut)
    page.click("tr[data-scan=volume] >> text=Give it a patient and date")
    page.fill("#patient-date", "2022-05-05")
    page.fill("#patient-id", MARKUP)
    expect(page.locator("#patient-known")).to_contain_text("2 other scans have this ID: Wolfeschlegel")
    page.evaluate("() => { window.confirm = (words) => { window.asked = words; return false; }; }")
    page.keyboard.press("Enter")
    page.wait_for_function("() => window.asked?.includes('Hubert')")
    page.fill("#patient-id", "K 1")
    expect(page.locator("#patient-known")).to_have_text("No other scans have this ID.")
    page.keyboard.press("Enter")
    page.wait_for_selector("#patient-dialog", state="hidden")
    page.fill("#search", "5 may 2022")
    expect(rows).to_have_count(1)
    Tab(Worklist(out), "volume").decide("accepted")
    expect(rows).to_contain_text("not saved", timeout=30_000)
    page.reload()
    expect(rows).to_have_count(1)
    page.click("#clear-filters")
    page.click("#next-unread")
    page.wait_for_url("**/report.html")
    expect(page.locator("#layout")).to_contain_text("there is no CT", timeout=60_000)
    expect(page.locator("#mitnm.proposed")).not_to_contain_text("proposed")
    saved_as = page.request.get(page.url.replace(".html", ".pdf")).headers["content-disposition"]
    assert re.fullmatch(r"inline; filename\*=UTF-8''Wolfe[\w%-]+2025-01-31%20report\.pdf", saved_as)


def test_a_question_stands_above_other_notices_and_outlasts_dismissing_them(page, out, serving):
    asking = ScanOutcome(title="scan", status="asking", question=Question(fields=["weight"]))
    for outcome in (asking, *[ScanOutcome(title="letter", status="refused")] * 6):
        arrival = Arrival(kind="drop", label=outcome.title, author="ab", step="ended", outcomes={"a": outcome})
        ArrivalFolder.create(out, arrival).release()
    page.set_viewport_size({"width": 1366, "height": 650})
    page.goto(serving(out))
    expect(page.locator("#arrivals-counts")).to_have_text("Waiting for your answer: 1 · With a problem: 6")
    for selector in ("input[name=weight]", "#rows tr:nth-child(2)"):
        expect(page.locator(selector)).to_be_in_viewport()
    page.fill("input[name=weight]", "7")
    page.click("#dismiss-ended")
    expect(page.locator(".arrival")).to_have_count(1)
    expect(page.locator("input[name=weight]")).to_have_value("7")
