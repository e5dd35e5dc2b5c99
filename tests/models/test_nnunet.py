"""Other people's nnU-Nets, against nnU-Net's own predictor."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import nibabel
import numpy as np
import pytest
import SimpleITK
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.inference.sliding_window_prediction import compute_steps_for_sliding_window
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg

import mamip
from mamip import Refusal
from mamip.models.nnunet.network import NnUNet
from mamip.models.nnunet.network.lean import LeanUNet, fastest_precision
from mamip.models.nnunet.resampling import Resizing, lion_resampled
from mamip.models.nnunet.windows import Windows
from mamip.models.registry import open_model
from tests.support import dicom, published, scans


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Three spots in noise, with a rim of zeros, stored with its second axis reversed."""
    suv = scans.SMALL.suv[:, :40, 2:32] * np.random.default_rng(0).lognormal(0, 0.2, (44, 40, 30)).astype(np.float32)
    suv[:3] = suv[:, -2:] = 0
    path = tmp_path_factory.mktemp("scan") / "pet.nii"
    nibabel.Nifti1Image(suv, np.diag([-4.0, 4.0, 3.5, 1])).to_filename(path)
    return path


def their_labels(folder, array, spacing, folds=None, mirroring=True):
    predictor = nnUNetPredictor(use_mirroring=mirroring, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), folds)
    return predictor.predict_single_npy_array(array[None].astype(np.float32), {"spacing": list(spacing)})


def assert_same_mask(ours, theirs):
    """nnU-Net sums in half precision, which tips a voxel now and then."""
    assert 100 < theirs.sum() < theirs.size / 2
    assert np.count_nonzero((ours > 0) != theirs) <= 0.005 * theirs.sum()


def test_a_two_headed_folder_gives_its_own_predictors_mask(public):
    folder = public("two-headed-nnunet")
    images = folder / "imagesTs"
    reading = mamip.detect(images / "case_0001.nii.gz", folder / "model", ct=images / "case_0000.nii.gz")
    np.testing.assert_array_equal(reading.mask() > 0, nibabel.load(folder / "expected.nii.gz").get_fdata() > 0)
    assert reading.model.name == "lesiontracer with 2 of 5 folds" and "autoPET III" in reading.model.trained_on
    assert not reading.model.validated_on


_LINEAR = {"resampling_fn_data": "resample_torch_fornnunet", "resampling_fn_data_kwargs": {"is_seg": False}}
_IN_2D = {"spacing": [4.5, 4.5], "architecture": published.architecture(dims=2)}


@pytest.mark.parametrize(
    ("effort", "plan"),
    [
        (
            "full",
            {"scheme": "NoNormalization", "patch_size": [32, 32, 24], "axes": (2, 0, 1), "spacing": [6.0, 5.0, 5.5]},
        ),
        ("medium", {"scheme": "ZScoreNormalization", "use_mask_for_norm": [True], "spacing": [14.0, 4.4, 4.4]}),
        ("low", {"scheme": "ZScoreNormalization", **_LINEAR}),
        ("full", {"scheme": "RescaleTo01Normalization", "patch_size": [40, 40], **_IN_2D}),
    ],
    ids=["transposed and padded", "thick slices", "linear", "2d"],
)
def test_any_plan_gives_the_predictors_mask(noisy, tmp_path, effort, plan):
    planned = published.plans(**plan)
    networks = {fold: published.hot_spot_network(planned, 2, 2 + fold, 0.5, fold) for fold in range(2)}
    folder = published.save(tmp_path / "model", planned, networks, mirroring=(0, 1))
    image = SimpleITK.ReadImage(noisy)
    folds = (0,) if effort == "low" else None
    theirs = their_labels(folder, SimpleITK.GetArrayFromImage(image), image.GetSpacing()[::-1], folds, effort == "full")
    study = mamip.read_scan(noisy)
    assert_same_mask(study.stored_order.undo(NnUNet(open_model(folder), effort)(study)).T >= 0.5, theirs > 0)


def test_lion_is_resampled_first_and_its_sixth_label_is_the_tumour(noisy, tmp_path):
    """`benchmarks/published.py` makes this comparison with lionz itself."""
    spacing = [5.0, 4.5, 4.5]
    planned = published.plans(scheme="ZScoreNormalization", spacing=spacing)
    networks = {fold: published.hot_spot_network(planned, 7, level, 0.5, 0) for fold, level in ((0, 9), ("all", 2))}
    folder = published.save(tmp_path / published.LION_FOLDER, planned, networks, published.LION_LABELS, (0,))
    image = SimpleITK.ReadImage(noisy)
    size = [round(count * old / new) for count, old, new in zip(image.GetSize(), image.GetSpacing(), spacing)]
    place = {"outputOrigin": image.GetOrigin(), "outputDirection": image.GetDirection(), "outputSpacing": spacing}
    resampled = SimpleITK.Resample(image, size, interpolator=SimpleITK.sitkBSpline, **place)
    labels = SimpleITK.GetImageFromArray(their_labels(folder, SimpleITK.GetArrayFromImage(resampled), spacing, ["all"]))
    labels.CopyInformation(resampled)
    theirs = SimpleITK.GetArrayFromImage(SimpleITK.Resample(labels, image, interpolator=SimpleITK.sitkNearestNeighbor))
    reading = mamip.detect(noisy, tmp_path)
    assert_same_mask(reading.mask().T, theirs == 6)
    assert reading.model.name == "lion" and "2,046" in reading.model.trained_on


def test_lion_resamples_a_long_axis_in_chunks():
    values = np.random.default_rng(0).random((304, 5, 6), np.float32)
    chunks = [SimpleITK.GetImageFromArray(chunk) for chunk in np.split(values, 2)]
    cubic = {"interpolator": SimpleITK.sitkBSpline, "outputSpacing": (0.7, 1.3, 0.6)}
    theirs = [SimpleITK.GetArrayFromImage(SimpleITK.Resample(chunk, (9, 4, 253), **cubic)) for chunk in chunks]
    np.testing.assert_allclose(lion_resampled(values, (1, 1, 1), (0.6, 1.3, 0.7)), np.concatenate(theirs), atol=1e-4)


_SHAPES = st.tuples(*[st.integers(2, 14)] * 3)


@given(_SHAPES, _SHAPES, st.sampled_from([1, 3]), st.sampled_from([None, 0, 2]))
def test_resizing_gives_nnunets_values(old, new, order, coarse_axis):
    if coarse_axis is not None:  # sizes at which no voxel lies midway between two slices
        old, new = ((*shape[:coarse_axis], size, *shape[coarse_axis + 1 :]) for shape, size in ((old, 5), (new, 9)))
    values = np.random.default_rng(0).normal(size=old).astype(np.float32)
    theirs = resample_data_or_seg(values[None], new, False, coarse_axis, order, coarse_axis is not None)[0]
    box = tuple(slice(size // 3, size) for size in new)
    np.testing.assert_allclose(Resizing(old, new, order, coarse_axis).box(values, box), theirs[box], atol=1e-4)


@given(st.tuples(*[st.integers(24, 90)] * 3), st.tuples(*[st.sampled_from([8, 14, 24])] * 3))
def test_the_windows_are_nnunets(shape, size):
    corners = Windows.over(shape, size).corners
    assert [np.unique(along).tolist() for along in corners.T] == compute_steps_for_sliding_window(shape, size, 0.5)


def _trunk():
    """In a field of 81 cm, at a quarter of LesionTracer's resolution in a slice."""
    suv = np.zeros((100, 100, 100), np.float32)
    rows, columns = np.ogrid[-50:50, -50:50]
    suv[:, (rows / 15) ** 2 + (columns / 22) ** 2 < 1] = 0.5
    return suv


def test_windows_of_air_are_left_out():
    windows = Windows.over((326, 400, 400), (192, 192, 192))
    kept = windows.without_air(_trunk(), (9.8, 8.1, 8.1))
    assert (len(windows), len(kept)) == (48, 12) and set(kept.corners[:, 1:].ravel()) == {69, 139}


@settings(max_examples=12)
@given(st.tuples(*[st.integers(0, 99)] * 3))
def test_a_hot_voxel_anywhere_keeps_a_window(voxel):
    suv = _trunk()
    suv[voxel] = 3
    kept = Windows.over((326, 400, 400), (192, 192, 192)).without_air(suv, (9.8, 8.1, 8.1))
    at = (np.array(voxel) + 0.5) * (3.26, 4, 4)
    assert ((kept.corners <= at) & (at <= kept.corners + 192)).all(1).any()


def test_leaving_out_the_air_keeps_the_mask(tmp_path, monkeypatch, capsys):
    planned = published.plans(scheme="NoNormalization", architecture=published.architecture(norm=False))
    folder = published.save(tmp_path, planned, {0: published.hot_spot_network(planned, 2, 4, 0.1, 0)}, mirroring=None)
    spots = ((150, 130, 60), 20, 9), ((20, 290, 100), 16, 9)
    scan = scans.spheres(*spots, shape=(80, 80, 30), spacing=4.0, background=0.001, fwhm_mm=6)
    whole = NnUNet(open_model(folder))(scan) >= 0.5
    monkeypatch.setattr("mamip.models.nnunet.network._QUICK_OPERATIONS", 0)
    np.testing.assert_array_equal(NnUNet(open_model(folder))(scan) >= 0.5, whole)
    before, after = (int(text.partition(",")[0]) for text in capsys.readouterr().err.split("windows: ")[1:])
    assert whole[:10].any() and whole[30:].any() and before == 25 and after <= 4


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch was built without oneDNN")
@pytest.mark.parametrize("blocks", [None, (1, 2, 2)])
def test_the_lean_network_computes_the_same(blocks, monkeypatch):
    monkeypatch.setattr("mamip.models.nnunet.network.lean._SLAB_BYTES", 450_000)
    planned = published.plans(architecture=published.architecture((8, 16, 16), blocks))
    planned["configurations"]["3d_fullres"]["architecture"]["arch_kwargs"]["strides"][1] = [1, 2, 2]
    window = torch.randn(1, 1, 24, 40, 48, generator=torch.Generator().manual_seed(0)) + 3
    precisions = {torch.float32: 1e-4} | ({torch.bfloat16: 0.05} if fastest_precision() == torch.bfloat16 else {})
    with torch.inference_mode():
        expected = published.new_network(planned)(window)
        for precision, bound in precisions.items():
            answer = LeanUNet(published.new_network(planned), precision)(window).float()
            assert (answer - expected).norm() < bound * expected.norm()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three spots, as a DICOM study with its CT."""
    folder, pet = tmp_path_factory.mktemp("study"), dicom.of_scan(scans.SMALL)
    dicom.save(pet, folder / "pet")
    dicom.save(dicom.ct_beside(pet, np.full((46, 46, 38), 40), (4, 4, 4), (-4, -4, -4)), folder / "ct")
    return folder


@pytest.mark.parametrize("name", ["lion", "lesiontracer", "psmasegmentator"])
def test_the_owners_files_work_when_brought_by_hand(study, tmp_path, name):
    folder = published.as_published(name, tmp_path / name.upper())
    reading = mamip.detect(study, folder, effort="low")
    assert len(reading.lesions) == 3 and reading.model.name.startswith(f"{name} (low effort")
    archives = sorted(folder.glob("*.zip"))
    if len(archives) == 1:
        assert open_model(archives[0]).card == open_model(folder).card
    else:
        with pytest.raises(Refusal, match="is one fold"):
            open_model(archives[0])
    for archive in archives:
        shutil.unpack_archive(archive, folder)
        archive.unlink()
    np.testing.assert_array_equal(mamip.detect(study, folder, effort="low").mask(), reading.mask())


def test_a_fetched_model_runs_by_name_and_the_outputs_name_the_effort(cli, study, tmp_path, monkeypatch):
    monkeypatch.setenv("MAMIP_MODELS", str(tmp_path / "models"))
    out = tmp_path / "out"
    assert "mamip fetch lesiontracer" in cli("detect", study, "-o", out, "--model", "lesiontracer", status=1).err
    published.install("lesiontracer", tmp_path / "models")
    run = cli("detect", study, "-o", out, "--model", "LesionTracer", "--effort", "medium")
    assert "lesiontracer will take about" in run.err and "folds: 5, mirrorings: 1" in run.err
    (folder,) = (path.parent for path in out.glob("*/findings.json"))
    findings = scans.findings_in(folder)
    assert findings["settings"]["effort"] == "medium" and "public-psma" in findings["model"]["patients"]
    assert "medium effort: no mirroring" in (folder / "report.html").read_text(encoding="utf-8")
    assert "skipped" not in cli("detect", study, "-o", out, "--model", "lesiontracer", "--effort", "low").out


def test_detect_imports_no_downloader(tmp_path):
    scan = scans.save(scans.SMALL, tmp_path / "scan.nii")
    code = "import sys, mamip; mamip.detect_all(*sys.argv[1:]); assert 'mamip.fetch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, scan, tmp_path / "out"], check=True)


class _Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_that_a_model_holds_or_names_is_run(tmp_path):
    def refused(name, message, changes=None, **more):
        planned = published.plans()
        networks = {0: published.new_network(planned)}
        chosen = planned["configurations"]["3d_fullres"]
        for key, value in (changes or {}).items():
            places = (chosen, chosen["architecture"], chosen["architecture"]["arch_kwargs"])
            next(place for place in places if key in place)[key] = value
        with pytest.raises(Refusal, match=message):
            mamip.detect(scans.SMALL, published.save(tmp_path / name, planned, networks, **more))

    refused("pickle", "more than tensors", extra=_Touches(tmp_path / "touched"))
    refused("class", "not one of nnU-Net's own", {"network_class_name": "pathlib.Path"})
    refused("through", "not one of nnU-Net's own", {"nonlin": "torch.nn.modules.module.OrderedDict"})
    refused("function", "not one of nnU-Net's own", {"resampling_fn_data": "deepcopy"})
    refused("other network", "do not fit its plans", {"features_per_stage": [4, 4]})
    assert not (tmp_path / "touched").exists()


def test_a_zip_is_never_unpacked(tmp_path):
    (archive,) = published.as_published("lion", tmp_path / "a" / "b").glob("*.zip")
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../outside.txt", "text")
    before = set(tmp_path.rglob("*"))
    assert len(mamip.detect(scans.SMALL, archive, effort="low").lesions) == 3
    assert set(tmp_path.rglob("*")) == before


def test_a_fold_that_is_cut_off_is_refused_before_any_scan(tmp_path):
    planned = published.plans()
    published.save(tmp_path, planned, {fold: published.new_network(planned) for fold in range(2)})
    os.truncate(tmp_path / "fold_1/checkpoint_final.pth", 3000)
    with pytest.raises(Refusal, match=r"fold_1.*is cut off"):
        mamip.Pipeline(tmp_path)


def test_a_broken_folder_is_refused_with_its_cause(tmp_path):
    folder = published.as_published("psmasegmentator", tmp_path / "model")
    (folder / "dataset.json").write_text(json.dumps({"labels": {}}))
    with pytest.raises(Refusal, match="not as nnU-Net writes one"):
        open_model(folder)
    (folder / "dataset.json").unlink()
    with pytest.raises(Refusal, match=r"dataset\.json is missing"):
        open_model(folder)
    (folder / "fold_3.zip").write_bytes((folder / "fold_3.zip").read_bytes()[:500])
    with pytest.raises(Refusal, match=r"fold_3\.zip.*damaged or cut off"):
        open_model(folder)
