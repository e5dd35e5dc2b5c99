import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mamip import Grid, Refusal, read_scan
from mamip.io.nifti import write_suv
from tests.support import scans

VALUES = np.random.default_rng(0).uniform(0.3, 4, (6, 5, 4)).astype(np.float32)
GRID = Grid.aligned(VALUES.shape, (2, 3, 5), (10, -20, 30))


def saved(image, folder, name="scan.nii.gz"):
    image.to_filename(folder / name)
    return folder / name


@pytest.mark.parametrize("order", scans.ORDERS)
@pytest.mark.parametrize("tilt", [0, 0.3])
def test_every_axis_order_round_trips(tmp_path, order, tilt):
    affine = GRID.affine.copy()
    affine[:3] = Rotation.from_rotvec([tilt, -tilt, tilt / 2]).as_matrix() @ affine[:3]
    image = scans.nifti(VALUES, Grid(GRID.shape, affine), order)
    scan = read_scan(saved(image, tmp_path))
    np.testing.assert_array_equal(scan.suv, VALUES)
    np.testing.assert_allclose(scan.grid.affine, affine, atol=1e-4)
    np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ scan.stored_grid.affine, image.affine, atol=1e-4)
    write_suv(scan, tmp_path / "back.nii.gz")
    back = nibabel.load(tmp_path / "back.nii.gz")
    np.testing.assert_array_equal(back.get_fdata(), image.get_fdata())
    np.testing.assert_allclose(back.affine, image.affine, atol=1e-5)


def test_differing_forms_go_by_the_sform_and_both_are_copied(tmp_path):
    image = scans.nifti(VALUES, GRID)
    image.set_qform(np.diag([2, 3, 5, 1]), code=1)
    scan = read_scan(saved(image, tmp_path))
    assert scan.grid.matches(GRID) and "qform and sform differ" in scan.warnings[0]
    write_suv(scan, tmp_path / "back.nii")
    for form in ("get_qform", "get_sform"):
        ours, theirs = (getattr(i, form)(coded=True) for i in (nibabel.load(tmp_path / "back.nii"), image))
        np.testing.assert_equal(ours, theirs)


def test_scaled_integers_nifti2_a_trailing_axis_and_metres(tmp_path):
    image = nibabel.Nifti2Image(VALUES[..., None], np.diag([-1e-3, -1e-3, 1e-3, 1]) @ GRID.affine)
    image.set_data_dtype(">i2")
    image.header.set_xyzt_units("meter")
    scan = read_scan(saved(image, tmp_path, "SCAN.NII"))
    np.testing.assert_allclose(scan.suv, VALUES, atol=1e-3)
    assert scan.grid.matches(GRID)


@pytest.mark.parametrize("ending", ["mha", "nrrd"])
def test_mha_and_nrrd(tmp_path, ending):
    image = SimpleITK.ReadImage(saved(scans.nifti(VALUES, GRID, scans.ORDERS[29]), tmp_path))
    SimpleITK.WriteImage(image, tmp_path / f"scan.{ending}")
    scan = read_scan((tmp_path / f"scan.{ending}").rename(tmp_path / f"é scan.{ending}"))
    assert scan.grid.matches(GRID)
    np.testing.assert_array_equal(scan.suv, VALUES)


def test_nan_and_negative_voxels_count_as_zero(tmp_path):
    values = VALUES.copy()
    values[0, 0, :3] = np.nan, -0.5, np.inf
    assert read_scan(saved(scans.nifti(values, GRID), tmp_path)).suv[0, 0].tolist() == [0, 0, 0, VALUES[0, 0, 3]]


@pytest.mark.parametrize(
    ("change", "looks_like"),
    [
        (lambda suv: suv * 4000, "Bq/mL"),
        (lambda suv: (suv - suv.mean()) / suv.std(), "z-scored"),
        (lambda suv: np.where(suv > 0.1, 40, -1000), "a CT"),
        (lambda suv: suv / suv.max(), "scaled from 0 to 1"),
        (lambda suv: suv > 9, "a mask"),
        (lambda suv: suv * 0, "blank"),
    ],
)
def test_what_is_not_suv_is_refused(tmp_path, change, looks_like):
    scan = scans.body().study
    with pytest.raises(Refusal, match=looks_like):
        read_scan(saved(scans.nifti(change(scan.suv).astype(np.float32), scan.grid), tmp_path, "scan.nii"))


def test_a_hot_bladder_and_injection_site_are_not_and_a_factor_converts(tmp_path):
    scan = scans.with_spot(scans.with_spot(scans.body().study, (0, 0, 0), 900, 60), (170, 0, 600), 30000)
    assert read_scan(scans.save(scan, tmp_path / "hot.nii")).suv.max() > 10000
    activity = saved(scans.nifti(VALUES * 4000, GRID), tmp_path)
    np.testing.assert_allclose(read_scan(activity, suv_factor=1 / 4000).suv, VALUES, rtol=1e-6)


def test_refusals(tmp_path):
    with pytest.raises(Refusal, match="no orientation"):
        read_scan(saved(nibabel.Nifti1Image(VALUES, None), tmp_path))
    with pytest.raises(Refusal, match="dynamic"):
        read_scan(saved(scans.nifti(np.stack([VALUES] * 2, -1), GRID), tmp_path))
    with pytest.raises(Refusal, match="`weight=` needs a DICOM header"):
        read_scan(saved(scans.nifti(VALUES, GRID), tmp_path), weight=80)
    header = scans.nifti(VALUES, GRID).header
    header.set_data_shape((1025, 1024, 1024))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(Refusal, match=r"2\^30"):
        read_scan(tmp_path / "huge.nii")


@given(st.floats(0, 0.999), st.sampled_from(["scan.nii", "scan.nii.gz"]))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, share, name):
    path = saved(scans.nifti(VALUES, GRID), tmp_path_factory.mktemp("cut"), name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(Refusal, match="cut off"):
        read_scan(path)


@pytest.mark.parametrize("given", ["scan.hdr", "scan.img", ""])
def test_a_header_and_image_pair(tmp_path, given):
    nibabel.Nifti1Pair(VALUES, scans.nifti(VALUES, GRID).affine).to_filename(tmp_path / "scan.img")
    np.testing.assert_array_equal(read_scan(tmp_path / given).suv, VALUES)
