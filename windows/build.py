"""Puts Python for Windows, mamip and its dependencies into one zip.

Its Python has the same minor version as the one that runs this build, since that one compiles the byte code.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from mamip.version import __version__
from windows import libraries, licences, trimming

HERE = Path(__file__).parent
WORK = HERE.parent / "out" / "windows"
CONDA_PYTHON = WORK / "conda"
ARCHIVE = HERE.parent / "dist" / f"mamip-{__version__}-windows.zip"
_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_STEM = f"python{_VERSION.replace('.', '')}"
_EXTRAS = "itk"
"""It reads the NRRD files that 3D Slicer saves. The other extras are for researchers, who have a Python."""
_LONGEST_PATH = 130
"""Explorer unzips no path of more than 259 characters. This leaves half of them to the folder that the user chooses."""


def main() -> None:
    folder = WORK / "mamip"
    program = folder / "program"
    shutil.rmtree(folder, ignore_errors=True)
    _step("Fetching Python for Windows")
    add_python(program)
    _step("Fetching mamip's dependencies")
    add_packages(program / "packages")
    trimming.remove_unused(program)
    _step("Checking the DLLs and the licences")
    libraries.add_imported(program, CONDA_PYTHON / "Library" / "bin")
    _stop_for(libraries.unmet_imports(program))
    _stop_for(licences.collect(program, CONDA_PYTHON, folder / "licences"))
    _step("Compiling")
    trimming.compile_and_pack(program, f"{_STEM}.zip")
    add_launchers(folder)
    _step("Compressing")
    compress(folder, ARCHIVE)
    print(f"Wrote {ARCHIVE} ({ARCHIVE.stat().st_size / 1e6:.0f} MB)")


def add_python(program: Path) -> None:
    """Lay Python out as its embeddable package is: the `._pth` file makes it deaf to every other Python on the PC."""
    if not (CONDA_PYTHON / f"{_STEM}.dll").exists():
        options = ["--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
        _run("micromamba", "create", "--yes", "--quiet", "--prefix", CONDA_PYTHON, *options, f"python={_VERSION}")
    shutil.copytree(CONDA_PYTHON / "Lib", program / "Lib")
    core = (CONDA_PYTHON / name for name in ("python.exe", "python3.dll", f"{_STEM}.dll"))
    for file in (*core, *CONDA_PYTHON.glob("DLLs/*.pyd")):
        shutil.copy(file, program)
    (program / f"{_STEM}._pth").write_text(f"{_STEM}.zip\n.\npackages\n", encoding="ascii")


def add_packages(packages: Path) -> None:
    """Install with uv, which reads the dependencies' markers as Windows would. pip reads them for this machine."""
    uv = (sys.executable, "-m", "uv", "--quiet")
    _run(*uv, "build", "--wheel", "--clear", "--python", sys.executable, "--out-dir", WORK / "wheel", HERE.parent)
    (wheel,) = (WORK / "wheel").glob("*.whl")
    target = ["--python", sys.executable, "--python-platform", "x86_64-pc-windows-msvc", "--target", packages]
    _run(*uv, "pip", "install", *target, "--only-binary", ":all:", "--link-mode", "copy", f"{wheel}[{_EXTRAS}]")


def add_launchers(folder: Path) -> None:
    shutil.copy(HERE / "launcher.py", folder / "program")
    for file in (HERE / "top").iterdir():
        (folder / file.name).write_text(file.read_text(encoding="ascii"), encoding="ascii", newline="\r\n")


def compress(folder: Path, archive: Path) -> None:
    """Write python.exe last, so that the launchers take an unfinished unzipping for none."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = sorted((path.as_posix() for path in files), key=lambda name: (name == "program/python.exe", name))
    _stop_for([f"The path {name} is too long for Explorer." for name in names if len(name) > _LONGEST_PATH])
    archive.parent.mkdir(exist_ok=True)
    with ZipFile(partial := archive.with_suffix(".partial"), "w", ZIP_DEFLATED, strict_timestamps=False) as zipped:
        for name in names:
            zipped.write(folder / name, name)
    partial.replace(archive)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, env={"UV_SYSTEM_CERTS": "1"} | os.environ)


def _step(text: str) -> None:
    print(text, flush=True)


def _stop_for(faults: list[str]) -> None:
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
