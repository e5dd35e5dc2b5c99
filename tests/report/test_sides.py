"""A marker on the patient's left, front and top shows there in every view."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest

import mamip
from mamip.domain.study import Ct
from tests.support import scans
from tests.support.browser import picture, show

EXPECTED = {"mip": (1, -1), "axial": (1, -1), "coronal": (1, -1), "sagittal": (-1, -1)}
"""To the right and down, for a point that is left, in front and above."""


def offset(marked):
    """From the picture's middle, to the right and down."""
    assert marked.any()
    return np.argwhere(marked).mean(0)[::-1] - np.array(marked.shape[::-1]) / 2


def whole_pictures(page, mode):
    page.uncheck("#marks")
    page.click("#fit")
    page.select_option("#mode", mode)
    return {pane: picture(page, pane) for pane in EXPECTED}


def assert_marker_is_placed(page):
    for pane, pixels in whole_pictures(page, "pet").items():
        in_pet = offset(pixels.max(2) < 8)
        assert (in_pet * EXPECTED[pane] > 10).all(), pane
        if pane != "mip":
            page.select_option("#mode", "ct")
            page.select_option("#ct-window", "Bone")
            bright = picture(page, pane).min(2) > 250
            bright[:24] = bright[-24:] = bright[:, :24] = bright[:, -24:] = False  # the letters
            assert offset(bright) == pytest.approx(in_pet, abs=6), pane
    page.locator("#angle").fill("18")
    assert offset(picture(page, "mip").max(2) < 8)[0] < -10


@pytest.mark.parametrize("order", range(0, 48, 7))
def test_in_any_axis_order(page, tmp_path, cli, order):
    marker = (130, 40, 110)
    scan = scans.spheres((marker, 18, 12), shape=(44, 40, 36), spacing=4.0)
    fine = mamip.Grid.aligned((88, 80, 48), (2, 2, 3))
    hounsfield = np.where(scans.ball(fine, marker, 18), 1900, np.where(scans.ball(fine, (88, 80, 72), 150), 30, -1000))
    scans.nifti(hounsfield.astype(np.int16), fine, scans.ORDERS[47 - order]).to_filename(tmp_path / "ct.nii")
    scans.save(scan, tmp_path / "scan.nii", scans.ORDERS[order])
    cli("detect", tmp_path / "scan.nii", "-o", tmp_path / "out", "--ct", tmp_path / "ct.nii", "--model", scans.PEAKS)
    show(page, tmp_path / "out/scan")
    assert_marker_is_placed(page)


def test_with_a_real_ct(page, public, tmp_path):
    study = mamip.read_scan(sorted(public("pet-ct").glob("*/"))[0])
    ct, corners = study.ct.load((0, 0)), study.pet.without_air.grid.corners_mm()
    marker = corners.mean(0) + np.ptp(corners, axis=0) * (0.15, -0.15, 0.2)
    marked = mamip.Image(np.where(scans.ball(ct.grid, marker, 20), 2000, np.minimum(ct.values, 900)), ct.grid)
    hot = scans.ball(study.grid, marker, 20)
    study = scans.with_suv(study, np.where(hot, 30, np.minimum(study.suv, 5)))
    study = replace(study, find_ct=lambda: (Ct.of(marked), ()))
    show(page, mamip.measure(study, study.stored_order.undo(hot)).save(tmp_path, dicom=False))
    assert_marker_is_placed(page)


def test_contours_lie_on_the_ct(folder):
    contour = pydicom.dcmread(folder / "dicom/rtstruct.dcm").ROIContourSequence[0].ContourSequence[0]
    assert contour.ContourImageSequence[0].ReferencedSOPClassUID == pydicom.uid.CTImageStorage
