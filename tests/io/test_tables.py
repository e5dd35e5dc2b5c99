"""Spreadsheets as people save them."""

import datetime

import openpyxl
import pytest

from mamip import Refusal
from mamip.datasets.cohort_table import read_pairs
from mamip.io.cells import parse_date, parse_moment, parse_number
from mamip.io.overrides import Overrides
from mamip.io.patients import PatientSheet
from mamip.io.table import read_table

BATCH = PatientSheet.index([("A1", "2025-01-31"), ("A1", "2025-03-01"), ("007", "2025-01-31"), ("B", "2025-01-31")])
EXPECTED = Overrides(weight=70.5, dose=350e6, injection_time="10:05")


def sheet(tmp_path, text):
    (tmp_path / "patients.csv").write_text(text, encoding="utf-8", newline="")
    return PatientSheet(tmp_path / "patients.csv")


@pytest.mark.parametrize(
    "text",
    [
        "patient,date,weight,dose,injection_time\nA1,2025-01-31,70.5,350000000,10:05\n",
        "\ufeffPET list;;\r\n\r\nPatient ID;Study Date;Weight (kg);Dose [MBq];Injection time\r\n"
        ";;;;\r\na1;31.01.2025;70,5;350;10:05:00\r\n",
        'PATIENT\tDATE\tWEIGHT\tDOSE\tINJECTION TIME\tNote\n"A1"\t1/31/2025\t70.5 kg\t350,000,000\t10:05 AM\tx\n',
    ],
)
def test_the_patient_sheet_in_any_spelling(tmp_path, text):
    table = sheet(tmp_path, text)
    assert table.lookup("A1", "2025-01-31", BATCH) == EXPECTED
    assert table.lookup("A1", "2025-03-01", BATCH) == table.lookup("B", "2025-01-31", BATCH) == Overrides()


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Patient", "Date", "Weight", "Dose (MBq)", "Injection time"])
    book.active.append(["A1", datetime.date(2025, 1, 31), 70.5, 350, datetime.time(10, 5)])
    book.save(tmp_path / "patients.xlsx")
    assert PatientSheet(tmp_path / "patients.xlsx").lookup("A1", "2025-01-31", BATCH) == EXPECTED


@pytest.mark.parametrize(
    ("text", "patient", "reason"),
    [
        ("patient,weight\nA1,70\n", "A1", "several dates"),
        ("patient,weight\n7,70\n", "007", "leading zeros"),
        ("patient,weight\nB,70\nB,80\n", "B", "line 3.*contradicts line 2"),
        ("patient,weight\nB,70,5\n", "B", "more cells than columns"),
        ("patient,date,weight\nB,01/02/2025,70\n", "B", "line 2.*two ways"),
        ("patient,weight\n,70\n", "B", "patient is missing"),
        ("patient,sex,weight (stone)\nB,M,11\n", "B", "not understood"),
        ("name,kilos\nB,70\n", "B", "no header row"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, patient, reason):
    with pytest.raises(Refusal, match=reason):
        sheet(tmp_path, text).lookup(patient, "2025-01-31", BATCH)


def test_cells():
    assert [parse_number(text) for text in ("1,5", "1.234,5", "1,234.5", "3.5E+08", "1 234", "0,125")] == [
        1.5,
        1234.5,
        1234.5,
        3.5e8,
        1234,
        0.125,
    ]
    assert {parse_date(text) for text in ("20250201", "2025/02/01", "1.2.2025", "1 Feb 2025")} == {
        datetime.date(2025, 2, 1)
    }
    assert parse_moment("20250201133000") == (datetime.date(2025, 2, 1), datetime.time(13, 30))
    assert parse_moment("133000") == parse_moment("1:30 pm") == (None, datetime.time(13, 30))
    for parse, text in (
        (parse_number, "1,234"),
        (parse_date, "Feb 2025"),
        (parse_moment, "2025-02-01"),
        (parse_moment, "25:00"),
    ):
        with pytest.raises(Refusal):
            parse(text)


def test_the_cohort_table_in_any_spelling(tmp_path):
    (tmp_path / "a.csv").write_text("image,mask,patient,split,sites\nx/a.nii,x/m.nii,p1,test,1:bone 2:regional_node\n")
    (tmp_path / "b.csv").write_text(
        "\ufeffOur cohort\n\nMask;IMAGE;Patient ID;Split;Lesion sites\n;;;;\n"
        ' x\\m.nii ;x\\a.nii;P1;Test;"Bone; Regional lymph node"\n\n',
        encoding="utf-8",
    )
    (pair,), _ = read_pairs(tmp_path / "a.csv")
    assert read_pairs(tmp_path / "b.csv") == ([pair], [])
    assert (pair.image, pair.part, pair.sites) == (tmp_path / "x/a.nii", "test", {1: "bone", 2: "regional_node"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_encodings(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("Patient\tWeight\tNote\r\nMüller-1\t70,5\tGröße µ\r\n".encode(encoding))
    batch = PatientSheet.index([("Müller-1", "")])
    assert PatientSheet(tmp_path / "a.csv").lookup("Müller-1", "", batch) == Overrides(weight=70.5)


def test_the_active_sheet_and_an_id_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    book.active = book.create_sheet("Data")
    book.active.append(["Patient", "Weight"])
    book.active.append([4711, 81])
    book.active["A2"].number_format = "000000"
    book.save(tmp_path / "a.xlsx")
    assert PatientSheet(tmp_path / "a.xlsx").lookup("004711", "", PatientSheet.index([("004711", "")])).weight == 81


def test_a_row_is_applied_whole_or_refused(tmp_path):
    assert sheet(tmp_path, "patient,Wt (kg),Inj time,dose\nB,70.5,10:05,350e6\n").lookup("B", "", BATCH) == EXPECTED
    with pytest.raises(Refusal, match="Gewicht"):
        sheet(tmp_path, "patient,Gewicht,dose\nB,70.5,350\n").lookup("B", "", BATCH)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("patient", ["王", "患者1", "山田-01", "ü王", "Ü1", "é"])
def test_a_tiny_table_keeps_an_id_in_any_script(tmp_path, patient, encoding):
    (path := tmp_path / "table.csv").write_text(f"patient;date\n{patient};2025-01-31\n", encoding)
    assert read_table(path, {"patient": "patient"}, {"patient"}, least=1).rows == [(2, {"patient": patient})]
