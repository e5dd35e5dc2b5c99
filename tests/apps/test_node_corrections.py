"""Whatever is corrected, Orthanc ends with one current result, under the right patient."""

import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from mamip.simulate import simulate
from tests.support import dicom, scans
from tests.support.browser import show
from tests.support.pacs import Node, Pacs
from tests.support.processes import until

STUDY = simulate(1, replace(scans.QUICK, coverage_mm=(-90, 110)), 3).study


class Department:
    def __init__(self, folder, node, pacs):
        self.folder, self.node, self.pacs = folder, node, pacs

    def send(self, slices, *states):
        """Returns the PET's entry, once the node has nothing left to do."""
        shutil.rmtree(self.folder / "sent", ignore_errors=True)
        assert self.node.send(sorted(dicom.save(slices, self.folder / "sent").iterdir())).returncode == 0
        return self.settled(*states)

    def settled(self, *states):
        until(lambda: not {"waiting", "unsent"} & set(self.node.states()))
        entry = self.node.entries()[-1]
        assert entry.state in (states or ("done",)), entry.reason
        return entry

    def result(self, patient):
        (report,), (structures,) = (self.pacs.current(patient, modality) for modality in ("SR", "RTSTRUCT"))
        return report, structures


@pytest.fixture(scope="module")
def department(tmp_path_factory, tool):
    folder = tmp_path_factory.mktemp("department")
    node, pacs = Node(folder / "out", tool("storescu")), Pacs(tool("Orthanc"), folder / "orthanc")
    (folder / "patients.csv").write_text("patient,date,weight\n")
    (folder / "node.toml").write_text(f'patients = "patients.csv"\nsend_to = "{pacs.address}"\n')
    with pacs.up(), node.up("--config", folder / "node.toml"):
        yield Department(folder, node, pacs)


def highest_suv(report):
    numbers = [tag.value[0] for tag in report.iterall() if tag.keyword == "MeasuredValueSequence"]
    return max(x.NumericValue for x in numbers if "SUV" in x.MeasurementUnitsCodeSequence[0].CodeValue)


def cited_class(structures):
    return structures.ROIContourSequence[0].ContourSequence[0].ContourImageSequence[0].ReferencedSOPClassUID


def test_a_corrected_patient_id(department):
    department.send(pet := dicom.of_scan(STUDY, PatientID="wrong"))
    entry = department.send(dicom.edit(pet, PatientID="right"))
    assert department.result("right") and not department.pacs.current("wrong", "SR")
    patients = [row["patient_id"] for row in scans.rows(department.node.out).values()]
    assert "wrong" not in patients and scans.rows(department.node.out)[entry.name]["patient_id"] == "right"


def test_a_corrected_weight(department):
    department.send(pet := dicom.of_scan(STUDY, PatientID="weighed"))
    first = highest_suv(department.result("weighed")[0])
    department.send(dicom.edit(pet, PatientWeight=84))
    assert highest_suv(department.result("weighed")[0]) == pytest.approx(1.2 * first, rel=1e-4)


def test_a_late_ct_and_then_a_review(department, cli):
    department.send(pet := dicom.of_scan(STUDY, PatientID="late"))
    ct = dicom.ct_beside(pet, np.where(STUDY.suv > 0.1, 40.0, -1000), (4, 4, 4), STUDY.grid.affine[:3, 3])
    folder = department.node.out / department.send(ct).name
    assert cited_class(department.result("late")[1]) == pydicom.uid.CTImageStorage

    shutil.rmtree(department.node.out / ".node/incoming")
    verdicts = {lesion["id"]: "accepted" for lesion in scans.findings_in(folder)["lesions"]}
    assert "holds" in cli("review", folder, scans.decisions_for(folder, {1: "rejected"})).err
    department.settled("held")
    assert "sends" in cli("review", folder, scans.decisions_for(folder, verdicts | {1: "rejected"})).err
    department.settled()
    report, structures = department.result("late")
    assert " reviewed" in report.SeriesDescription and len(structures.ROIContourSequence) == len(verdicts) - 1
    assert cited_class(structures) == pydicom.uid.CTImageStorage


def test_a_refusal_gives_advice_that_works_at_the_node(department, cli):
    entry = department.send(dicom.of_scan(STUDY, PatientID="unweighed", PatientWeight=None), "refused")
    assert "patients table" in entry.reason and "--" not in entry.reason
    (department.folder / "patients.csv").write_text("patient,date,weight\nunweighed,2025-01-31,70\n")
    cli("release", department.node.out, entry.name)
    department.settled()
    assert department.result("unweighed")


def test_spect_that_is_stored_as_pet_is_held(department):
    lutetium = {"Radiopharmaceutical": "Lu-177 PSMA-617", "RadionuclideHalfLife": 574300}
    pet = dicom.of_scan(STUDY, PatientID="spect", RadiopharmaceuticalStartDateTime="20250131100000", **lutetium)
    assert "Lu-177" in department.send(pet, "held").reason and not department.pacs.current("spect", "SR")


def test_a_scan_that_is_upside_down_is_held(department):
    body = scans.body().study
    pet = dicom.of_scan(scans.with_suv(body, body.suv[..., ::-1]), PatientID="turned")
    assert "turned over" in department.send(pet, "held").reason and not department.pacs.current("turned", "SR")


def test_save_offers_to_send_and_the_earlier_scan_is_compared(department, page, serving):
    names = [
        department.send(dicom.of_scan(STUDY, PatientID="twice", **dicom.on_day(day))).name
        for day in ("20250131", "20250731")
    ]
    until((department.node.out / names[1] / "follow-up" / names[0] / "report.html").exists)
    show(page, f"{serving(department.node.out)}{names[1]}/report.html")
    page.click("#accept-rest")
    page.click("#save")
    page.wait_for_selector("#send")
    department.settled("held")
    page.click("#send")
    page.wait_for_selector("#send", state="hidden")
    department.settled()
    assert sorted(" reviewed" in sr.SeriesDescription for sr in department.pacs.current("twice", "SR")) == [
        False,
        True,
    ]
