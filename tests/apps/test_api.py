"""The Python API: the same checks and the same lesions as the commands."""

import doctest
import inspect
import io
import re
import shutil
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK

import mamip
from tests.support import dicom, scans

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("order", [0, 29])
def test_every_kind_of_image_gives_the_commands_lesions(cli, tmp_path, order):
    path = scans.save(scans.body().study, tmp_path / "scan.nii", scans.ORDERS[order])
    cli("detect", path, "-o", tmp_path / "out")
    image, mask = nibabel.load(path), nibabel.load(tmp_path / "out/scan/lesions.nii.gz").dataobj
    readings = [mamip.detect(given) for given in (path, str(path), image, SimpleITK.ReadImage(path))]
    expected = [lesion["center_mm"]["left"] for lesion in scans.findings_in(tmp_path / "out/scan")["lesions"]]
    for reading in (*readings, mamip.detect(image.get_fdata(), ras_affine=image.affine)):
        assert expected and [row["left_mm"] for row in reading.table()] == pytest.approx(expected, abs=0.01)
        np.testing.assert_array_equal(reading.mask(), mask)


def test_images_in_memory_pass_the_checks_of_files():
    study = scans.body().study
    image = scans.nifti(study.suv / study.suv.max(), study.grid)
    with pytest.raises(mamip.Refusal, match="scaled from 0 to 1"):
        mamip.detect(image)
    with pytest.raises(mamip.Refusal, match="scaled from 0 to 1"):
        mamip.detect(image.get_fdata(), ras_affine=image.affine)
    with pytest.raises(mamip.Refusal, match="ras_affine"):
        mamip.detect(study.suv)


def test_save_writes_every_output_of_the_command(cli, tmp_path):
    def files(folder):
        return {
            path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*") if path.suffix != ".json"
        }

    cli("detect", dicom.save(dicom.of_scan(scans.SMALL), tmp_path / "in"), "-o", tmp_path / "a")
    mamip.detect(tmp_path / "in").save(tmp_path / "b")
    assert files(tmp_path / "a").keys() == files(tmp_path / "b").keys()
    assert all(
        content == files(tmp_path / "b")[name]
        for name, content in files(tmp_path / "a").items()
        if name.suffix in (".csv", ".dcm")
    )


def test_a_reading_from_memory_is_shown_saved_and_reviewed(tmp_path):
    reading = mamip.detect(scans.nifti(scans.SMALL.suv, scans.SMALL.grid), scans.PEAKS)
    assert len(repr(reading)) < 100 and PIL.Image.open(io.BytesIO(reading._repr_png_())).width > 400
    folder = reading.save(tmp_path / "out")
    assert mamip.review(folder, scans.decisions_for(folder)).reviewed


def test_measure_keeps_the_masks_values_as_ids(cli, tmp_path):
    labels = sum(n * scans.ball(scans.SMALL.grid, at, 12) for n, at in zip((7, 3), scans.SPOTS)).astype(np.uint8)
    scans.nifti(labels, scans.SMALL.grid).to_filename(tmp_path / "mask.nii")
    cli("measure", scans.save(scans.SMALL, tmp_path / "pet.nii"), tmp_path / "mask.nii", "-o", tmp_path / "out")
    lesions = scans.findings_in(tmp_path / "out/pet")["lesions"]
    assert {x["id"]: x["tla"] for x in lesions} == pytest.approx(
        {n: scans.SMALL.suv[labels == n].sum() * 0.064 for n in (3, 7)}
    )


@pytest.mark.parametrize("name", [name for name in mamip.__all__ if name[0].islower()])
def test_every_parameter_is_documented(name):
    function = getattr(mamip, name)
    assert set(inspect.signature(function).parameters) == set(re.findall(r"^ {8}(\w+):", function.__doc__, re.M))
    assert f"mamip.{name}(" in (DOCS / "reference/python.md").read_text(encoding="utf-8")


def test_the_examples_of_the_reference_page(tmp_path, monkeypatch, cohort):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cohort, "cohort")
    dicom.save(dicom.of_scan(scans.SMALL), tmp_path / "export")
    examples = "\n".join(
        re.findall(r"```pycon\n(.*?)```", (DOCS / "reference/python.md").read_text(encoding="utf-8"), re.S)
    )
    test = doctest.DocTestParser().get_doctest(examples, {}, "python.md", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert tried > 15 and not failed
