import shutil
from zipfile import ZipFile

import pytest

from windows import libraries, licences
from windows.build import ARCHIVE, CONDA_PYTHON


@pytest.fixture
def program(tmp_path):
    """It holds only the extension for SQLite."""
    (folder := tmp_path / "program/packages").mkdir(parents=True)
    shutil.copy(CONDA_PYTHON / "DLLs/_sqlite3.pyd", folder.parent)
    return folder.parent


def test_the_zip_has_the_visual_c_runtime_and_nothing_for_wine():
    with ZipFile(ARCHIVE) as archive:
        names = archive.namelist()
    assert {"program/vcruntime140.dll", "program/vcruntime140_1.dll", "program/msvcp140.dll"} <= set(names)
    assert {"licences/vc14_runtime/LICENSE.TXT", "program/packages/bidi/algorithm.py"} <= set(names)
    assert not [name for name in names if name.endswith(("ucrtbase.dll", "bcryptprimitives.dll"))]
    assert len({name.lower() for name in names}) == len(names) and names[-1] == "program/python.exe"


def test_a_missing_dll_is_named(program):
    assert any("imports sqlite3.dll" in fault for fault in libraries.unmet_imports(program))


def test_a_dll_that_lacks_a_function_is_named(program):
    shutil.copy(CONDA_PYTHON / "zlib.dll", program / "sqlite3.dll")
    assert any("which sqlite3.dll lacks" in fault for fault in libraries.unmet_imports(program))


def test_what_has_no_licence_or_is_under_the_gpl_is_named(program, tmp_path):
    (record := program / "packages/bare-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: bare\nVersion: 1\nLicense-Expression: GPL-3.0-only\n")
    (program / "stray.dll").touch()
    lacking, copyleft, stray = licences.collect(program, CONDA_PYTHON, tmp_path / "licences")
    assert "bare comes without its licence" in lacking and "GPL-3.0" in copyleft and "stray.dll belongs to no" in stray
