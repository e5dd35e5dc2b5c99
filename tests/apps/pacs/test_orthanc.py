"""Searching, retrieving and sending, against a real Orthanc by C-GET, C-MOVE and DICOMweb."""

import csv
import shutil
from datetime import date

import numpy as np
import pydicom
import pytest

from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.studies import Query
from mamip.apps.pacs.transport import Unreachable
from mamip.apps.worklist.worklist import Worklist
from tests.support import dicom, scans
from tests.support.odd_pacs import tiny_pet
from tests.support.pacs import PROTOCOLS, Pacs
from tests.support.processes import until
from tests.support.tabs import Tab

PATIENT = {"PatientID": "ü/../0 1,2", "PatientName": "Müller^Jörg"}
PET = tiny_pet(PATIENT["PatientID"], PatientName=PATIENT["PatientName"], AccessionNumber="A1")
CT = dicom.edit(dicom.ct_beside(PET, np.zeros((4, 4, 3)), (4, 4, 3), (0, 0, 0)), **PATIENT)
CT[1].compress(pydicom.uid.RLELossless, generate_instance_uid=False)


@pytest.fixture(scope="module")
def pacs(tmp_path_factory, tool):
    unneeded = dicom.renewed(PET, CorrectedImage=["DECY"]) + dicom.renewed(CT, FrameOfReferenceUID="1.2.3")
    unneeded += dicom.renewed(CT, ImageOrientationPatient=[1, 0, 0, 0, 0, -1]) + dicom.renewed(PET, Modality="MR")
    earlier = [tiny_pet(PATIENT["PatientID"], *facts) for facts in (("20240601", "FDG"), ("20240101",))]
    others = [tiny_pet(f"P{n}", f"2020010{n}", slices=1) for n in range(1, 8)]
    with Pacs(tool("Orthanc"), tmp_path_factory.mktemp("pacs") / "orthanc", LimitFindResults=6).up() as orthanc:
        for images in (PET, CT, unneeded, *earlier, *others):
            orthanc.add(images)
        yield orthanc


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_study_and_its_earlier_one_are_found_and_retrieved(pacs, protocol, tmp_path):
    archive, told = Archive(pacs.settings(protocol)), []
    archive.check()
    (study,) = archive.search(Query(patient_name="Müller", first_date=date(2025, 1, 1))).studies
    assert (study.patient_id, study.patient_name) == tuple(PATIENT.values())
    assert archive.search(Query(accession="A1")) == ([study], False) and not archive.search(Query("nobody")).studies
    assert [earlier.date for earlier in archive.earlier_studies(study)] == ["2024-01-01"]

    archive.retrieve(study, tmp_path / "study", lambda *counts: told.append(counts))
    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, tmp_path.rglob("*.dcm"))}
    assert images.keys() == {image.SOPInstanceUID for image in PET + CT} and told[-1] == (6, 6)
    assert all(np.array_equal(images[image.SOPInstanceUID].pixel_array, image.pixel_array) for image in PET + CT)


def test_an_unknown_move_destination_is_explained(pacs, tmp_path):
    archive = Archive(pacs.settings("move", move_title="STRANGER"))
    with pytest.raises(Exception, match="must know the AE title STRANGER"):
        archive.retrieve(archive.search(Query("P1")).studies[0], tmp_path / "study")
    with pytest.raises(Unreachable, match="AE title STRANGER"):
        Archive(pacs.settings("get", ae_title="STRANGER")).check()


def test_a_range_with_more_studies_than_the_pacs_lists_at_once(pacs, cli, tmp_path):
    cli("pull", "--pacs", pacs.address, "--since", "2020-01-01", "--until", "2020-01-08", "--dry-run", "-o", tmp_path)
    rows = list(csv.DictReader((tmp_path / "pulled.csv").open(encoding="utf-8-sig")))
    assert [(row["patient_id"], row["status"]) for row in rows] == [(f"P{n}", "found") for n in range(7, 0, -1)]


def test_a_worklist_without_a_node_sends_once_the_pacs_is_up_and_then_amends(node, tool, tmp_path):
    node.receive(dicom.of_scan(scans.SMALL))
    node.read()
    name, pacs = node.entry.name, Pacs(tool("Orthanc"), tmp_path / "orthanc")
    shutil.copytree(node.out / name, tmp_path / "laptop" / name)
    pacs.settings("web").save(tmp_path / "pacs.toml")
    worklist = Worklist(tmp_path / "laptop", tmp_path / "pacs.toml")
    tab = Tab(worklist, name)
    tab.decide("accepted")
    tab.save()
    tab.sign()
    tab.send()
    assert "does not answer" in until(lambda: worklist.outbox.failure(tmp_path / "laptop" / name))
    with pacs.up():
        worklist.outbox.send(tmp_path / "laptop" / name)
        until(lambda: tab.look().told["state_words"].endswith("and sent") and not tab.told["send_failure"])
        (first,) = pacs.current("P1", "SR")
        assert first.VerificationFlag == "VERIFIED" and "PredecessorDocumentsSequence" not in first
        assert [modality for modality, _ in pacs.results()] == ["DOC", "OT", "RTSTRUCT", "SEG", "SR"]

        tab.decide("rejected", 1)
        tab.save()
        tab.sign(reason="Read again.")
        tab.send()
        until(lambda: len(pacs.results()) == 10)
        (second,) = pacs.current("P1", "SR")
        cited = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
        assert cited.ReferencedSOPInstanceUID == first.SOPInstanceUID and len(pacs.current("P1", "RTSTRUCT")) == 1
    worklist.finish()
