"""The DICOM results, read by other programs."""

import copy
import json
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_color_lut
from pydicom.sr.codedict import codes

import mamip
from mamip import read_scan
from mamip.domain.edit import Decide, edited
from mamip.domain.lesion import Remarks
from mamip.domain.reference import Sphere
from mamip.io.dicom_results import write_dicom
from mamip.io.nifti import write_suv
from mamip.report.pdf import write_pdf
from mamip.report.picture import overview, picture_series
from mamip.report.referral import Referral
from tests.support import dicom, scans
from tests.support.dicom_checks import dicom_errors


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


def write(reading, folder):
    with tempfile.TemporaryDirectory() as scratch:
        write_pdf(Referral.of(reading, "scan"), pdf := Path(scratch, "report.pdf"))
        write_dicom(reading, picture_series(reading, overview(reading)), pdf.read_bytes(), folder)


def written(labels, folder, make=lambda pet: pet, **changes):
    pet = dicom.series(1 + 5 * (labels > 0), (4, 3, 5), (-40, 10, 300), Units="GML", **changes)
    result = scans.reading_with(read_scan(dicom.save(make(pet), folder / "pet")), labels)
    write(result, folder / "dicom")
    return result


def errors(tool, folder):
    paths = list(folder.iterdir())
    assert len(paths) > 3
    return dicom_errors(tool, *paths)


def structure_file(folder, lesion):
    (path,) = [file for file in folder.iterdir() if re.match(rf"GTV[pn]?{lesion.id}[_.^]", file.name)]
    return path


def run(tool, folder, name, *arguments):
    subprocess.run([tool(name), *map(str, arguments)], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("labels", [shapes(), many()], ids=["shapes", "300 lesions"])
def test_dcmqi_and_plastimatch_get_the_same_voxels_back(tool, tmp_path, labels):
    result = written(labels, tmp_path)
    grid = result.study.grid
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
    np.testing.assert_array_equal(scans.labels_in(path, grid), labels)

    run(tool, tmp_path, "tid1500reader", "--inputDICOM", "dicom/sr.dcm", "--outputMetadata", "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    segments = pydicom.dcmread(tmp_path / "dicom/seg.dcm").SegmentSequence
    assert [(g["ReferencedSegment"], g["TrackingUniqueIdentifier"]) for g in groups[: len(segments)]] == [
        (s.SegmentNumber, s.TrackingUID) for s in segments
    ]
    assert hd.color.CIELabColor.from_dicom_value(segments[0].RecommendedDisplayCIELabValue).to_rgb() == pytest.approx(
        (242, 48, 48), abs=14
    )
    for group, lesion in zip(groups, result.lesions):
        values = [float(measurement["value"]) for measurement in group["measurementItems"]]
        axes = lesion.diameters.long_axis_mm, lesion.diameters.short_axis_mm
        assert values == pytest.approx([lesion.volume_ml, 6, 6, lesion.suv_peak, lesion.tla, *axes], rel=1e-3)

    write_suv(result.study, tmp_path / "suv.nii")
    options = "--input dicom/rtstruct.dcm --fixed suv.nii --xor-contours --output-prefix rt --prefix-format nii"
    run(tool, tmp_path, "plastimatch", "convert", *options.split())
    for lesion in result.lesions:
        path = structure_file(tmp_path / "rt", lesion)
        np.testing.assert_array_equal(scans.labels_in(path, grid) > 0, labels == lesion.id)


@pytest.mark.parametrize("lesions", [0, 1])
def test_objects_made_from_the_fdg_series_are_valid(public, tool, tmp_path, lesions):
    bare = dict.fromkeys(("AccessionNumber", "StudyID", "PatientBirthDate", "StudyTime", "SliceThickness"))
    pet = dicom.edit(dicom.load(public("fdg-whole-body") / "image"), PatientSex="U", **bare)
    scan = read_scan(dicom.save(pet, tmp_path / "pet"))
    write(scans.reading_with(scan, lesions * (scan.suv > 30).astype(np.uint8)), tmp_path / "dicom")
    assert errors(tool, tmp_path / "dicom") == []
    assert {dataset.StudyInstanceUID for dataset in dicom.load(tmp_path / "dicom")} == {pet[0].StudyInstanceUID}
    assert hd.seg.segread(tmp_path / "dicom/seg.dcm").pixel_array.sum() == lesions * (scan.suv > 30).sum()


@pytest.mark.parametrize(("character_set", "name"), [("ISO_IR 100", "Müller^Jörg"), ("ISO_IR 192", "Łęcki^山田")])
def test_names_read_back_unchanged(tool, tmp_path, character_set, name):
    result = written(shapes(), tmp_path, SpecificCharacterSet=character_set, PatientName=name, StudyDescription=name)
    write(edited(result, [Decide(1, remarks=Remarks(comment="≥ 5 mm"))]), tmp_path / "dicom")
    assert {(str(d.PatientName), d.StudyDescription) for d in dicom.load(tmp_path / "dicom")} == {(name, name)}
    assert any(x.VR == "UT" and "≥ 5 mm" in x.value for x in pydicom.dcmread(tmp_path / "dicom/sr.dcm").iterall())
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
    write(scans.reading_with(scan, scan.stored_order.apply(shapes()).copy()), tmp_path / "dicom")
    for name in ("seg", "rtstruct"):
        np.testing.assert_array_equal(scans.labels_in(tmp_path / f"dicom/{name}.dcm", scan.grid) > 0, scan.suv > 2)


def check_on_the_cts_grid(tool, folder):
    reading = mamip.measure(folder / "in", np.load(folder / "labels.npy"))
    write(reading, folder / "dicom")
    run(
        tool,
        folder,
        "plastimatch",
        "convert",
        "--input",
        next(folder.glob("in/CT/**/*.dcm")).parent,
        "--output-img",
        "ct.nii",
    )
    options = "--input dicom/rtstruct.dcm --fixed ct.nii --xor-contours --output-prefix rt --prefix-format nii"
    run(tool, folder, "plastimatch", "convert", *options.split())
    for lesion in reading.lesions:
        path = structure_file(folder / "rt", lesion)
        image = nibabel.load(path)
        areas = np.count_nonzero(np.asarray(image.dataobj), (0, 1))
        assert areas.sum() * np.prod(image.header.get_zooms()) / 1000 == pytest.approx(lesion.volume_ml, rel=0.1)
        assert np.trim_zeros(areas).all()


def balls(study):
    middle, offsets = study.grid.corners_mm().mean(0), ((-40, 0, -10), (0, 30, 8), (45, -10, 0))
    labels = sum(n * scans.ball(study.grid, middle + at, 9 + 7 * n) for n, at in enumerate(offsets, 1))
    return study.stored_order.undo(labels.astype(np.uint8))


@pytest.mark.parametrize("patient", ["STS_003", "STS_005"])
def test_contours_lie_on_a_real_cts_planes(public, tool, tmp_path, patient):
    shutil.copytree(public("pet-ct") / patient, tmp_path / "in")
    np.save(tmp_path / "labels.npy", balls(read_scan(tmp_path / "in")))
    check_on_the_cts_grid(tool, tmp_path)


@pytest.mark.parametrize("offset", [0, 0.4, 2 / 3])
def test_contours_lie_on_every_plane_of_a_finer_ct(tool, tmp_path, offset):
    dicom.save(pet := dicom.of_scan(scans.SMALL), tmp_path / "in/PET")
    dicom.save(dicom.ct_beside(pet, np.zeros((130, 130, 108)), (4 / 3,) * 3, (0, 0, offset - 2)), tmp_path / "in/CT")
    np.save(tmp_path / "labels.npy", balls(scans.SMALL))
    check_on_the_cts_grid(tool, tmp_path)


def test_objects_that_differ_never_share_a_uid(tmp_path):
    pet, contents = dicom.of_scan(scans.SMALL), defaultdict(set)
    ct = dicom.ct_beside(pet, np.zeros((20, 20, 18)), (8, 8, 8), (0, 0, 0))
    for n, changes in enumerate(({}, {}, {"PatientID": "P2"}, {"PatientName": "B"}, {"AccessionNumber": "7"}, None)):
        slices = dicom.edit(copy.deepcopy(pet), **changes) if changes is not None else pet + ct
        write(mamip.detect(dicom.save(slices, tmp_path / f"in{n}")), tmp_path / f"out{n}")
        for path in (tmp_path / f"out{n}").iterdir():
            contents[pydicom.dcmread(path).SOPInstanceUID].add(path.read_bytes())
    assert all(len(values) == 1 for values in contents.values())
    assert all(path.read_bytes() == (tmp_path / "out1" / path.name).read_bytes() for path in tmp_path.glob("out0/*"))


def test_the_reports_units_are_the_standards(tmp_path):
    written(shapes(), tmp_path)
    report = pydicom.dcmread(tmp_path / "dicom/sr.dcm")
    units = {x.value[0].CodeValue for x in report.iterall() if x.keyword == "MeasurementUnitsCodeSequence"}
    suv, volume = ({code.value for code in group.concepts.values()} for group in (codes.CID85, codes.CID7462))
    assert (len(units & suv), len(units & volume), units - suv - volume) == (1, 1, {"g", codes.UCUM.Millimeter.value})


def test_sites_are_valid_and_dcmqi_reads_them_back(tool, tmp_path):
    said = [Decide(1, "accepted", Remarks("bone", "ribs", "left")), Decide(2, "accepted", Remarks("visceral", "liver"))]
    write(edited(written(shapes(), tmp_path), said), tmp_path / "dicom")
    assert errors(tool, tmp_path / "dicom") == []
    run(tool, tmp_path, "tid1500reader", "--inputDICOM", "dicom/sr.dcm", "--outputMetadata", "sr.json")
    rib, liver, *_ = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    found = [code["CodeValue"] for code in (rib["FindingSite"], rib["Laterality"], liver["FindingSite"])]
    assert found == [code.value for code in (codes.SCT.Rib, codes.SCT.Left, codes.SCT.Liver)]
    run(tool, tmp_path, "segimage2itkimage", "--inputDICOM", "dicom/seg.dcm", "--outputDirectory", ".", "-p", "seg")
    segments = [
        segment
        for group in json.loads((tmp_path / "seg-meta.json").read_text())["segmentAttributes"]
        for segment in group
    ]
    assert segments[0]["AnatomicRegionSequence"]["CodeValue"] == codes.SCT.Rib.value


def test_pictures_show_red_marks_on_grey_and_are_small(tmp_path):
    body = scans.body()
    reading = mamip.detect(dicom.save(dicom.of_scan(body.study), tmp_path / "pet"))
    paths = sorted((reading.save(tmp_path / "out") / "dicom").glob("picture-*.dcm"))
    first = pydicom.dcmread(paths[0])
    shown, drawn = apply_color_lut(first.pixel_array, first) >> 8, np.asarray(reading.picture())
    assert np.mean(np.abs(shown.astype(int) - drawn).max(2) <= 1) > 0.99 and (shown == (214, 40, 40)).all(2).sum() > 50
    assert len(paths) == 14 and sum(path.stat().st_size for path in paths) < 2.8e6


def reviewed(folder, **changes):
    said = [Remarks("bone", "ribs", "left"), Remarks("regional_node", "obturator", "right"), Remarks(certainty="2")]
    reading = edited(written(shapes(), folder, **changes), [Decide(n, "accepted", x) for n, x in enumerate(said, 1)])
    reading = replace(reading, references={"liver": Sphere((30.0, 16.0, 310.0), 10)})
    write(reading, folder / "dicom")
    return reading


def test_totals_say_lesion_and_references_say_reference_region(tool, tmp_path):
    reviewed(tmp_path)
    assert errors(tool, tmp_path / "dicom") == []
    groups = {
        group.tracking_identifier: (group.finding_type, group.finding_sites[0].value, group.get_measurements()[0].value)
        for group in hd.sr.srread(tmp_path / "dicom/sr.dcm").content.get_image_measurement_groups()
    }
    voxel_ml = 4 * 3 * 5 / 1000
    assert groups == {
        "All lesions": (codes.SCT.Lesion, codes.SCT.EntireBody, pytest.approx(81 * voxel_ml)),
        "All bone lesions": (codes.SCT.Lesion, codes.SCT.Bone, pytest.approx(voxel_ml)),
        "All regional node lesions": (codes.SCT.Lesion, codes.SCT.PelvicLymphNode, pytest.approx(80 * voxel_ml)),
        "Reference region: liver": (codes.NCIt.ReferenceRegion, codes.SCT.Liver, pytest.approx(1, rel=1e-3)),
    }


@pytest.mark.parametrize("tracer", ["PSMA-11", "FDG"])
def test_a_benign_finding_is_no_target_and_another_tracer_has_no_stage(tmp_path, tracer):
    reviewed(tmp_path, Radiopharmaceutical=tracer)
    seg, sr, structures = (pydicom.dcmread(tmp_path / f"dicom/{name}.dcm") for name in ("seg", "sr", "rtstruct"))
    assert [roi.ROIName for roi in structures.StructureSetROISequence] == ["GTV1^Rib_L", "GTVn2^OB_R"]
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == ["Lesion 1", "Lesion 2"]
    texts = " ".join(element.value for element in sr.iterall() if element.keyword == "TextValue")
    assert "Finding 3 is benign" in texts
    assert ("miM1b" in texts) == ("miM1b" in seg.ImageComments) == (tracer != "FDG")


def test_results_of_joined_parts_cite_each_slice_in_its_own_series(tool, tmp_path):
    def in_two(pet):
        return dicom.edit(pet[:3], NumberOfSlices=3) + dicom.renewed(pet[3:], NumberOfSlices=3, SeriesNumber=2)

    written(labels := shapes(), tmp_path, in_two)
    assert errors(tool, tmp_path / "dicom") == []
    seg = hd.seg.segread(tmp_path / "dicom/seg.dcm")
    sources = {(x.StudyInstanceUID, x.SeriesInstanceUID, x.SOPInstanceUID) for x in dicom.load(tmp_path / "pet")}
    assert set(seg.get_source_image_uids()) == sources and seg.pixel_array.sum() == (labels > 0).sum()
