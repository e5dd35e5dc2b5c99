"""The DICOM results, read by other programs."""

import json
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

from mamip import read_scan
from mamip.imaging.contours import trace
from mamip.io.dicom_results import write_dicom
from mamip.io.masks import read_mask
from mamip.io.nifti import write_suv
from tests.support import dicom, scans


def shapes():
    labels = np.zeros((21, 22, 6), np.uint16)
    labels[2, 3, 1] = 1
    labels[8:15, 8:15, 2:4] = 2
    labels[10:13, 10:13] = 0
    labels[[19, 20], [20, 21], 5] = 3
    return labels


def many():
    labels = np.zeros((21, 22, 6), np.uint16)
    labels[1::2, 1:20:2, ::2] = np.arange(1, 301).reshape(10, 10, 3)
    return labels


def written(labels, folder, make=lambda pet: pet, **changes):
    pet = dicom.series(1 + 5 * (labels > 0), (4, 3, 5), (-40, 10, 300), Units="GML", **changes)
    result = scans.result_with(read_scan(dicom.save(make(pet), folder / "pet")), labels)
    write_dicom(result, folder / "dicom")
    return result


def errors(tool, folder):
    checks = [
        subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True, errors="replace")
        for path in folder.iterdir()
    ]
    assert len(checks) > 3
    return [line for check in checks for line in (check.stdout + check.stderr).splitlines() if line.startswith("Error")]


def run(tool, folder, name, *arguments):
    subprocess.run([tool(name), *map(str, arguments)], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("labels", [shapes(), many()], ids=["shapes", "300 lesions"])
def test_dcmqi_and_plastimatch_get_the_same_voxels_back(tool, tmp_path, labels):
    result = written(labels, tmp_path)
    grid = result.scan.grid
    (tmp_path / "seg").mkdir()
    run(
        tool,
        tmp_path,
        "segimage2itkimage",
        "--inputDICOM",
        "dicom/seg.dcm",
        "--outputDirectory",
        "seg",
        "-t",
        "nii",
        "--mergeSegments",
    )
    (path,) = (tmp_path / "seg").glob("*.nii.gz")
    np.testing.assert_array_equal(read_mask(path, grid).labels, labels)

    run(tool, tmp_path, "tid1500reader", "--inputDICOM", "dicom/sr.dcm", "--outputMetadata", "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    segments = pydicom.dcmread(tmp_path / "dicom/seg.dcm").SegmentSequence
    assert [(g["ReferencedSegment"], g["TrackingUniqueIdentifier"]) for g in groups] == [
        (s.SegmentNumber, s.TrackingUID) for s in segments
    ]
    assert hd.color.CIELabColor.from_dicom_value(segments[0].RecommendedDisplayCIELabValue).to_rgb() == pytest.approx(
        (242, 48, 48), abs=14
    )
    for group, lesion in zip(groups, result.lesions):
        values = [float(measurement["value"]) for measurement in group["measurementItems"]]
        assert values == pytest.approx([lesion.volume_ml, 6, 6, lesion.suv_peak, lesion.tla], rel=1e-3)

    write_suv(result.scan, tmp_path / "suv.nii")
    options = "--input dicom/rtstruct.dcm --fixed suv.nii --xor-contours --output-prefix rt --prefix-format nii"
    run(tool, tmp_path, "plastimatch", "convert", *options.split())
    for lesion in result.lesions:
        (path,) = (tmp_path / "rt").glob(f"Lesion?{lesion.id}.nii")
        np.testing.assert_array_equal(read_mask(path, grid).labels > 0, labels == lesion.id)


@pytest.mark.parametrize("lesions", [0, 1])
def test_objects_made_from_the_fdg_series_are_valid(public, tool, tmp_path, lesions):
    bare = dict.fromkeys(("AccessionNumber", "StudyID", "PatientBirthDate", "StudyTime", "SliceThickness"))
    pet = dicom.edit(dicom.load(public("fdg-whole-body") / "image"), PatientSex="U", **bare)
    scan = read_scan(dicom.save(pet, tmp_path / "pet"))
    write_dicom(scans.result_with(scan, lesions * (scan.suv > 30).astype(np.uint8)), tmp_path / "dicom")
    assert errors(tool, tmp_path / "dicom") == []
    assert {dataset.StudyInstanceUID for dataset in dicom.load(tmp_path / "dicom")} == {pet[0].StudyInstanceUID}
    assert hd.seg.segread(tmp_path / "dicom/seg.dcm").pixel_array.sum() == lesions * (scan.suv > 30).sum()


@pytest.mark.parametrize(("character_set", "name"), [("ISO_IR 100", "Müller^Jörg"), ("ISO_IR 192", "Łęcki^山田")])
def test_names_read_back_unchanged(tool, tmp_path, character_set, name):
    result = written(shapes(), tmp_path, SpecificCharacterSet=character_set, PatientName=name, StudyDescription=name)
    result.lesions[0].comment = "≥ 5 mm"
    write_dicom(result, tmp_path / "dicom")
    assert {(str(d.PatientName), d.StudyDescription) for d in dicom.load(tmp_path / "dicom")} == {(name, name)}
    assert "≥ 5 mm" in str(pydicom.dcmread(tmp_path / "dicom/sr.dcm"))
    assert pydicom.dcmread(tmp_path / "dicom/rtstruct.dcm").SpecificCharacterSet == character_set
    assert errors(tool, tmp_path / "dicom") == []


@pytest.mark.parametrize("source", ["enhanced", "prone and feet first", "coronal"])
def test_other_sources(tmp_path, source):
    axes = {
        "enhanced": None,
        "prone and feet first": np.diag([1, -1, -1]),
        "coronal": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    }[source]
    pet = dicom.series(1 + 5 * (shapes() > 0), (4, 3, 5), (-40, 10, 300), axes, Units="GML")
    scan = read_scan(dicom.save(dicom.enhanced(pet, "{SUVbw}g/ml") if axes is None else pet, tmp_path / "pet"))
    write_dicom(scans.result_with(scan, scan.stored_order.apply(shapes()).copy()), tmp_path / "dicom")
    for name in ("seg", "rtstruct"):
        np.testing.assert_array_equal(read_mask(tmp_path / f"dicom/{name}.dcm", scan.grid).labels > 0, scan.suv > 2)


@given(st.integers(0, 9999))
def test_traced_contours_enclose_exactly_the_mask(seed):
    mask = np.random.default_rng(seed).random((7, 8)) < 0.55
    centers = np.indices(mask.shape).reshape(2, -1).T
    crossings = sum(Polygon(polygon).contains_points(centers).astype(int) for polygon in trace(mask))
    np.testing.assert_array_equal(crossings % 2, mask.ravel())
