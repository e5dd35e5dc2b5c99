import numpy as np
import pytest
import SimpleITK

import mamip
from tests.support import scans


@pytest.mark.parametrize("order", [0, 11, 38])
def test_a_binary_mask_on_the_inputs_grid(cli, tmp_path, order):
    path = scans.save(scans.body().study, tmp_path / "scan.nii", scans.ORDERS[order])
    (tmp_path / "in/images/pet").mkdir(parents=True)
    SimpleITK.WriteImage(pet := SimpleITK.ReadImage(path), tmp_path / "in/images/pet/1a2b.mha")
    cli("challenge", "--input", tmp_path / "in", "--output", tmp_path / "out")
    mask = SimpleITK.ReadImage(tmp_path / "out/images/automated-petct-lesion-segmentation/1a2b.mha")
    assert mask.GetPixelID() == SimpleITK.sitkUInt8 and mask.IsSameImageGeometryAs(pet)
    expected = mamip.detect(path).mask() > 0
    assert expected.any() and np.array_equal(SimpleITK.GetArrayFromImage(mask).T, expected)


def test_an_empty_input_is_named(cli, tmp_path):
    assert "--pet-socket" in cli("challenge", "--input", tmp_path, "--output", tmp_path / "out", status=1).err
