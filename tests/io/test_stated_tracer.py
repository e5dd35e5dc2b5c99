"""The tracer as a user states it: by option, by table and on a reading."""

import json
from dataclasses import replace

import pytest

import mamip
from mamip.clinical.stated_tracer import with_tracer
from tests.support import dicom, scans


@pytest.fixture(scope="module")
def labelled_fdg(tmp_path_factory):
    pet = dicom.of_scan(scans.body().study, Radiopharmaceutical="Fluorodeoxyglucose")
    return dicom.save(pet, tmp_path_factory.mktemp("labelled-fdg"))


@pytest.mark.parametrize("by_table", [False, True])
def test_an_option_or_a_table_states_the_tracer(cli, labelled_fdg, tmp_path, by_table):
    (tmp_path / "patients.csv").write_text("Patient ID;Tracer\nP1;18F-PSMA-1007\n")
    stated = ("--patients", tmp_path / "patients.csv") if by_table else ("--tracer", "18F-PSMA-1007")
    cli("detect", labelled_fdg, "-o", tmp_path / "out", "--no-dicom", *stated)
    (findings,) = (json.loads(path.read_text()) for path in tmp_path.glob("out/*/findings.json"))
    assert findings["source"]["tracer"] == "18F-PSMA-1007" and findings["mitnm"].startswith("miT")
    assert not findings["warnings"] and not findings["unlike_training_data"]


def test_stating_a_readings_tracer_takes_the_headers_notice_away_and_can_be_undone(labelled_fdg):
    reading = mamip.detect(labelled_fdg)
    stated = with_tracer(reading, "PSMA-1007")
    assert stated.mitnm and not stated.warnings and not stated.unlike_training_data
    for flagged in (reading, with_tracer(stated, "")):
        assert not flagged.mitnm and flagged.unlike_training_data
        assert [notice.code for notice in flagged.reading_notices] == ["header_names_fdg"]
    assert [notice.code for notice in with_tracer(stated, "other").reading_notices] == ["other_tracer_stated"]


def test_an_unrecognised_tracer_is_flagged_and_unstaged_until_it_is_stated():
    reading = mamip.detect(replace(scans.body().study, tracer="Ga-68 Trivehexin"))
    assert not reading.mitnm and reading.unlike_training_data and "Trivehexin" in reading.warnings[0]
    stated = with_tracer(reading, "PSMA")
    assert stated.mitnm and not stated.warnings and not stated.unlike_training_data
