"""The slice reader, against pydicom's own reading of each file."""

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mamip.io.dicom.frames import BEFORE_PIXELS
from mamip.io.dicom.slices import SliceReader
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
