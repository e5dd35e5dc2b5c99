"""`mamip pull`, with tables as users save them."""

import csv
import datetime

import openpyxl
import pytest

import mamip
from mamip.apps.pacs.settings import PacsSettings
from mamip.apps.pacs.wanted import read_wanted
from mamip.io.discovery import find_inputs
from tests.support import processes
from tests.support.odd_pacs import tiny_pet


@pytest.fixture(autouse=True)
def personal_file(tmp_path, monkeypatch):
    monkeypatch.setattr("mamip.apps.api.pull.personal_settings_file", lambda: tmp_path / "pacs.toml")
    return tmp_path / "pacs.toml"


def rows_in(out, *columns):
    with (out / "pulled.csv").open(encoding="utf-8-sig") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def test_a_table_is_pulled_and_each_row_accounted_for(web, cli, tmp_path):
    web.images = tiny_pet("007secret") + tiny_pet("007secret", "20240101") + tiny_pet("007secret", "20230101", "FDG")
    web.images += tiny_pet("2secret", AccessionNumber="A") + tiny_pet("3secret", AccessionNumber="A")
    lines = ["Our patients;;", "MRN;Accession No.;Scan date;Name", "007secret;;31.01.2025;x", "nobody;;", ";A;", "*;;"]
    (tmp_path / "list.csv").write_text("\r\n".join([*lines, ";;31.01.2025", "2secret;A;"]), encoding="utf-16")
    options = "--pacs", web.address, "--table", tmp_path / "list.csv", "--earlier", "-o", (out := tmp_path / "scans")
    said = cli("pull", *options, status=1)
    assert rows_in(out, "line", "status", "date", "is_earlier") == [
        ("3", "retrieved", "2025-01-31", "False"),
        ("3", "retrieved", "2024-01-01", "True"),
        ("4", "missing", "", "False"),
        ("5", "failed", "", "False"),
        ("6", "failed", "", "False"),
        ("7", "failed", "31.01.2025", "False"),
        ("8", "retrieved", "2025-01-31", "False"),
    ]
    assert "3 retrieved, 1 missing, 3 failed" in said.out and "secret" not in f"{said}{list(out.rglob('*'))}"
    scans = sorted((scan.patient_id, scan.date, scan.refusal) for scan in find_inputs([out]).inputs)
    assert scans == [("007secret", "2024-01-01", ""), ("007secret", "2025-01-31", ""), ("2secret", "2025-01-31", "")]

    rows = mamip.pull(out, pacs=web.address, patient="007secret", tracer="psma")
    assert [row.status for row in rows] == ["retrieved", "retrieved", "skipped"]
    assert ("2secret", "retrieved") in rows_in(out, "patient_id", "status")


def test_a_pull_that_is_killed_goes_on(web, cli, tmp_path):
    web.images, out, fetched = tiny_pet("P1") + tiny_pet("P2"), tmp_path / "scans", []

    def sent(keys):
        images = web.selected(keys)
        fetched.append((images[0].PatientID, len(images)))
        return web.woken.wait() and images if fetched[-1] == ("P2", 3) else images

    web.sent, options = sent, ("pull", "--pacs", web.address, "--patient", "P1", "--patient", "P2", "-o", out)
    with processes.running(processes.mamip(*options), tmp_path / "log"):
        processes.until(lambda: ("P2", 3) in fetched)
    assert rows_in(out, "status") == [("retrieved",), ("waiting",)]
    assert [scan.patient_id for scan in find_inputs([out]).inputs] == ["P1"]
    web.woken.set()
    fetched.clear()
    cli(*options)
    assert fetched == [("P2", 3)] and rows_in(out, "status", "images") == [("retrieved", "3")] * 2


def test_a_pacs_that_goes_down_stops_the_pull(web, tmp_path):
    web.images, find = tiny_pet("P0"), web.find
    web.find = lambda level, keys: find(level, keys) if keys.get("PatientID", "P0") == "P0" else (502, {}, b"")
    with pytest.raises(mamip.Refusal, match="again to go on"):
        mamip.pull(tmp_path, pacs=web.address, patient=[f"P{n}" for n in range(5)])
    assert [status for (status,) in rows_in(tmp_path, "status")] == ["retrieved", *["failed"] * 2, *["waiting"] * 2]


def test_a_stored_login_goes_to_its_pacs_alone(web, personal_file, tmp_path):
    PacsSettings(address=web.address, token="secret").save(personal_file)
    for address in (None, web.address.replace("/web", "/other")):
        mamip.pull(tmp_path, pacs=address, date=datetime.date(2025, 1, 31))
    assert [headers["Authorization"] for headers in web.headers] == ["Bearer secret", None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Patient ID\n007\n\n 8 \n", [("007", None), ("8", None)]),
        ('PatientID;\n"=""007""";\n', [("007", None)]),
        ("MRN\nMu\u0308-77\n", [("M\u00fc-77", None)]),
        ("ID,Patient,MRN\n1,Doe,007\n", [("007", None)]),
        ("Patient\nID\tDate\n7\t03/04/2025\n8\t13/04/2025\n", [("7", "2025-04-03"), ("8", "2025-04-13")]),
        ("ID,Date\n7,3/4/25\n8,4/13/25 10:30\n", [("7", "2025-03-04"), ("8", "2025-04-13")]),
        ("ID,Date\n7,03/04/2025\n", "two ways"),
        ("MRN\n1.23457E+11\n", "rounded"),
        ("007\n008\n", "no column headed"),
        ("Kennung,Date\n7,2025-01-31\n", "no column headed"),
        ("ID,Patient\n1,7\n", "could hold the IDs"),
    ],
)
def test_tables_as_users_save_them(text, expected, tmp_path):
    def read():
        queries = [row.query() for row in read_wanted(tmp_path / "list.csv")[0]]
        return [(query.matching_keys()["PatientID"], query.first_date and str(query.first_date)) for query in queries]

    (tmp_path / "list.csv").write_text(text, encoding="utf-8-sig")
    if isinstance(expected, str):
        with pytest.raises(mamip.Refusal, match=expected):
            read()
    else:
        assert read() == expected


def test_a_workbook_keeps_its_zeros_and_dates(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Patient ID", "Study date"])
    book.active.append([7, datetime.datetime(2025, 4, 3)])
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "list.xlsx")
    (row,), _ = read_wanted(tmp_path / "list.xlsx")
    assert row.query().matching_keys() == {"PatientID": "007", "StudyDate": "20250403"}


def test_a_search_without_a_match_names_the_likely_slip(web, tmp_path):
    web.images = tiny_pet("P1", "20250131")
    patients = ["P1", "P2", "P1,P2"]
    rows = mamip.pull(tmp_path / "scans", pacs=web.address, patient=patients, date="2025-01-30")
    assert [row.status for row in rows] == ["missing"] * 3
    hints = [("another day" in row.message, "several numbers" in row.message) for row in rows]
    assert hints == [(True, False), (False, False), (False, True)]
