import shutil

import numpy as np
import pytest

from mamip import read_scan
from tests.support import dicom, scans
from tests.support.browser import show
from tests.support.scans import LEFT, MARKUP, MISSED, RIGHT, TWIN


@pytest.fixture(scope="session")
def first_results(tmp_path_factory):
    root, scan = tmp_path_factory.mktemp("report"), scans.body(1, 0).study
    for center, suv, fwhm_mm in ((LEFT, 12, 20), (RIGHT, 9, 11), (TWIN, 8, 11), (MISSED, 7, 11)):
        scan = scans.with_spot(scan, center, suv, fwhm_mm)
    pet = dicom.of_scan(scan, PatientID=MARKUP, Radiopharmaceutical=f"PSMA {MARKUP}")
    dicom.save(pet, root / "in/pet")
    hounsfield = np.where(scan.suv > 0.1, 40.0, -1000)
    hounsfield[scans.ball(scan.grid, LEFT, 40)] = 900
    dicom.save(dicom.ct_beside(pet, hounsfield, (4, 4, 4), scan.grid.affine[:3, 3]), root / "in/ct")
    scan = read_scan(root / "in")
    balls = enumerate(((LEFT, 22), (RIGHT, 14), (TWIN, 14)), 1)
    scans.reading_with(scan, sum(n * scans.ball(scan.grid, *ball) for n, ball in balls)).save(root / "out", "scan")
    return root / "out"


@pytest.fixture
def folder(first_results, tmp_path):
    """The output for a DICOM study with a CT. Three lesions are findings, and a fourth has been missed."""
    return shutil.copytree(first_results, tmp_path / "out") / "scan"


@pytest.fixture
def served(page, folder, serving):
    """That scan's page, as `mamip open` serves it."""
    return show(page, serving(folder.parent) + "scan/report.html")
