"""The slice reader, against pydicom's own reading of each file."""

import warnings

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mamip.io.dicom.frames import BEFORE_PIXELS, tolerant
from mamip.io.dicom.slices import SliceReader
from mamip.io.dicom.stack import decode, read_frames
from mamip.io.discovery import read_study
from mamip.io.tree import File
from tests.support import dicom

NAMES = {"ISO_IR 100": "Müller^Jörg", "ISO_IR 192": "Łęcki^山田", "ISO_IR 144": "Иванов", None: "Plain"}
SLICE = st.tuples(st.booleans(), st.sampled_from(list(NAMES)), st.booleans(), st.sampled_from([0, 9, 17000, 90000]))


def assert_same(paths):
    reader = SliceReader()
    for path in paths:
        assert list(reader.read(File(path))) == list(pydicom.dcmread(path))
        assert list(reader.read(File(path), BEFORE_PIXELS)) == list(pydicom.dcmread(path, stop_before_pixels=True))


@given(st.lists(SLICE, min_size=2, max_size=5))
def test_slices_that_differ_in_any_way(tmp_path_factory, kinds):
    folder, slices = (
        tmp_path_factory.mktemp("slices"),
        dicom.series(np.random.default_rng(0).random((4, 4, len(kinds)))),
    )
    for number, (dataset, (implicit, character_set, undefined, private_bytes)) in enumerate(zip(slices, kinds)):
        dicom.edit([dataset], SpecificCharacterSet=character_set, PatientName=NAMES[character_set])
        dataset.RadiopharmaceuticalInformationSequence[0].Radiopharmaceutical = NAMES[character_set]
        dataset["RadiopharmaceuticalInformationSequence"].is_undefined_length = undefined
        if private_bytes:
            dataset.private_block(0x29, "MAKER", create=True).add_new(1, "OB", bytes(private_bytes + private_bytes % 2))
        dicom.save([dataset], folder / str(number), implicit)
    assert_same(sorted(folder.glob("*/*")))


@pytest.mark.parametrize("name", ["fdg-whole-body", "nema-phantom"])
def test_real_series(public, name):
    assert_same(
        [path for path in sorted(public(name).rglob("*")) if path.is_file() and pydicom.misc.is_dicom(path)][::9]
    )


def test_slices_whose_elements_change_now_and_then(tmp_path):
    """Elements that repeat are remembered in runs, which a new bed position breaks."""
    rng, slices = np.random.default_rng(0), dicom.series(np.random.default_rng(0).random((4, 4, 30)))
    for number, dataset in enumerate(slices):
        dataset.AcquisitionTime = f"10{number // 7:02d}00"
        dataset.SeriesDescription = "x" * (number // 4)
        if rng.random() < 0.3:
            del dataset.PatientWeight
    dicom.save(slices, tmp_path)
    assert_same(sorted(tmp_path.iterdir()))


@pytest.mark.parametrize(("bits", "is_signed"), [(16, 0), (16, 1), (12, 0), (12, 1), (1, 0)])
def test_plain_pixels_are_decoded_as_pydicom_does(tmp_path, bits, is_signed):
    dataset = dicom.series(np.ones((4, 6, 2)))[0]
    dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = bits, bits - 1, is_signed
    dataset.PixelData = np.random.default_rng(0).bytes(48)
    dicom.save([dataset], tmp_path)
    (path,) = tmp_path.iterdir()
    (frame,) = read_frames([File(path)], pixels=True)
    assert np.array_equal(decode(frame), pydicom.dcmread(path).pixel_array)


def test_a_large_series_whose_pixels_are_read_after_its_headers_gives_the_same_suv(tmp_path, monkeypatch):
    dicom.save(dicom.series(np.random.default_rng(0).gamma(1, 2000, (8, 6, 40))), tmp_path)
    at_once = read_study(tmp_path).suv
    monkeypatch.setattr("mamip.io.dicom.pet.LARGE_VOXELS", 0)
    assert np.array_equal(read_study(tmp_path).suv, at_once)


def test_threads_that_read_at_once_leave_the_warnings_as_they_were():
    before, first, second = list(warnings.filters), tolerant("one"), tolerant("another")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert warnings.filters[0][0] == "ignore"
    second.__exit__(None, None, None)
    assert warnings.filters == before
