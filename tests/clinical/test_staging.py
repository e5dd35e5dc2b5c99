"""Reference organs and places, on bodies whose anatomy is known."""

import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import mamip
from mamip.domain.anatomy import ORGAN_LABELS
from mamip.io.volume import from_nibabel
from mamip.simulate import simulate
from tests.support import scans
from tests.support.scans import QUICK

ORGANS = {"liver": "liver", "spleen": "spleen", "blood_pool": "heart", "parotid": "salivary_glands"}


def test_each_sphere_lies_in_its_organ():
    body = scans.body(1, 0)
    reading = mamip.detect(body.study)
    for name, organ in ORGANS.items():
        labels = body.anatomy.organs.at(reading.references[name].region(body.pet).voxels)
        assert np.mean(labels == ORGAN_LABELS[organ]) > 0.9, name
    assert reading.references["parotid"].center_mm.left < 0


def test_the_livers_suv_is_not_that_of_its_metastases():
    body = scans.body(1, 0)
    clear = mamip.detect(body.study)
    scan = scans.with_spot(body.study, clear.references["liver"].center_mm, 30, 45)
    assert mamip.detect(scan).reference_suv["liver"][0] == pytest.approx(clear.reference_suv["liver"][0], rel=0.1)


def test_what_is_out_of_view_is_null_and_not_staged(tmp_path):
    pelvis = simulate(1, replace(QUICK, coverage_mm=(-150, 130)), 0)
    findings = scans.findings_in(mamip.detect(pelvis.study).save(tmp_path))
    assert findings["reference"] == dict.fromkeys(ORGANS) and "view" in findings["reference_missing"]["liver"]
    assert "miMx (not in view)" in findings["mitnm"]


def test_a_ct_tells_a_node_from_a_bone():
    body, beside_the_hip = scans.body(1, 0), (62, 18, 15)
    scan = scans.with_spot(body.study, beside_the_hip, 10)
    mask = scans.ball(scan.grid, beside_the_hip, 12)
    for hounsfield, site in ((-60, "regional_node"), (450, "bone")):
        ct = scans.nifti(np.where(scan.suv > 0.1, hounsfield, -1000).astype(np.int16), scan.grid)
        (lesion,) = mamip.measure(scan, mask, ct=ct).lesions
        assert (lesion.site, lesion.place.side) == (site, "left")


@pytest.mark.parametrize("form", ["labels.txt", "folder", "usual order", "own table"])
def test_totalsegmentators_labels_name_the_bone(public, tmp_path, form):
    path = public("torso-label-maps") / "s0327_merged.nii.gz"
    numbers = {name: int(n) for n, name in map(str.split, (path.parent / "labels.txt").read_text().splitlines())}
    whole = nibabel.load(path).slicer[::2, ::2, ::2]
    labels, usual = np.asarray(whole.dataobj), {"vertebrae_T8": 36, "rib_right_5": 108, "femur_left": 75}
    renumbered = sum(number * (labels == numbers[name]) for name, number in usual.items()).astype(np.uint8)
    if form == "folder":
        for name in usual:
            nibabel.Nifti1Image((labels == numbers[name]).astype(np.uint8), whole.affine).to_filename(
                tmp_path / f"{name}.nii.gz"
            )
        path = tmp_path
    elif form != "labels.txt":
        image = nibabel.Nifti1Image(renumbered if form == "usual order" else labels, whole.affine)
        if form == "own table":
            table = "".join(f'<Label Key="{n}" Alpha="1"><![CDATA[{name}]]></Label>' for name, n in numbers.items())
            image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
        image.to_filename(path := tmp_path / "total.nii.gz")
    grid, mask = from_nibabel(whole).image.grid, np.zeros(labels.shape, np.uint8)
    for number, value in enumerate(usual.values(), 1):
        deepest = ndimage.gaussian_filter(1.0 * (renumbered == value), 1).argmax()
        mask[scans.ball(grid, grid.to_world(np.unravel_index(deepest, renumbered.shape)), 7)] = number
    pet = nibabel.Nifti1Image((0.5 + 8.0 * (mask > 0)).astype(np.float32), whole.affine)
    places = [lesion.place.describe() for lesion in mamip.measure(pet, mask, anatomy=path).lesions]
    assert places == ["T8", "rib 5, right", "femur, left"]


def test_a_ct_or_labels_that_do_not_belong_are_refused(cli, tmp_path):
    scan = scans.save(scans.SMALL, tmp_path / "scan.nii")
    elsewhere = mamip.Grid.aligned((20, 20, 20), 4, (900, 0, 0))
    scans.nifti(np.full(elsewhere.shape, -1000, np.int16), elsewhere).to_filename(tmp_path / "ct.nii")
    scans.nifti(np.ones(elsewhere.shape, np.int16), elsewhere).to_filename(tmp_path / "labels.nii")
    for option, name, reason in (
        ("--ct", "scan.nii", "not in HU"),
        ("--ct", "ct.nii", "outside the PET"),
        ("--anatomy", "ct.nii", "not labels"),
        ("--anatomy", "labels.nii", "outside the PET"),
        ("--anatomy", "absent", "does not exist"),
    ):
        assert reason in cli("detect", scan, "-o", tmp_path / "out", option, tmp_path / name, status=1).err


def test_a_cohort_gets_one_table_and_the_accuracy_of_its_sites(cli, cohort, tmp_path):
    cli("detect", cohort, "-o", tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/lesions.csv").read_text().splitlines()))
    each = [
        row
        for path in sorted(tmp_path.glob("out/*/lesions.csv"))
        for row in csv.DictReader(path.read_text().splitlines())
    ]
    assert [{key: row[key] for key in each[0]} for row in rows] == each and len({row["scan"] for row in rows}) == 7
    metrics = mamip.evaluate(tmp_path / "out", cohort, tmp_path / "scores")
    pairs = [(row["site"], row["predicted_site"]) for row in metrics["lesions"] if row["outcome"] == "tp"]
    assert metrics["sites"]["accuracy"] == pytest.approx(np.mean([true == found for true, found in pairs]))
    assert metrics["sites"]["accuracy"] > 0.7 and metrics["stage"]["n"]["count"] == 7
