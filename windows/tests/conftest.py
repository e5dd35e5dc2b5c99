"""Runs the built zip under Wine. `make windows-test` builds it first."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from zipfile import ZipFile

import pytest

from windows.build import ARCHIVE, CONDA_PYTHON, WORK

_WINE = ("setarch", "--addr-no-randomize", "wine")
"""Debian's Wine has no preloader, so a heap at a random place may take addresses that a Windows process needs."""
_OTHER_PYTHONS = {
    "PYTHONHOME": r"C:\Python27",
    "PYTHONPATH": r"C:\other packages",
    "PYTHONIOENCODING": "no such encoding",
    "NUMBA_DISABLE_JIT": "1",
    "MPLBACKEND": "no such backend",
}


class Pc:
    """A Windows 10 on which another Python has left its settings, with mamip unzipped into a folder of its own."""

    def __init__(self, prefix):
        self.drive = prefix / "drive_c"
        self.unzipped = self.drive / "Téléchargements de Zoë" / "mamip & co (1)"
        self.environment = {name: os.environ[name] for name in ("PATH", "HOME")} | _OTHER_PYTHONS
        self.environment |= {
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=native,builtin;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
            "BROWSER": r"C:\browser.cmd",
            "USER": "zoë",
        }

    @property
    def home(self):
        (profile,) = (folder for folder in (self.drive / "users").iterdir() if folder.name != "Public")
        return profile

    def path(self, file):
        return "C:\\" + "\\".join(file.relative_to(self.drive).parts)

    def set_up(self, *command):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.run(command, env=self.environment, timeout=300, **quiet).returncode

    @contextmanager
    def running(self, program, *arguments):
        """Start a program of the drive C. An argument that is a path is given as Windows writes it."""
        words = [self.path(word) if hasattr(word, "parts") else str(word) for word in (program, *arguments)]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        if program.suffix == ".cmd":  # cmd.exe reads a line by rules of its own, so each word comes as a variable
            variables = {f"WORD{index}": f'"{word}"' for index, word in enumerate(words)}
            words = ["cmd", "/c", *(f"%{name}%" for name in variables)]
        else:
            variables = {}
        environment = self.environment | variables
        process = subprocess.Popen(
            [*_WINE, *words], env=environment, cwd=self.drive, encoding="cp1252", errors="replace", **streams
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def run(self, program, *arguments, status=0):
        with self.running(program, *arguments) as process:
            printed = process.communicate("\n", timeout=300)[0]
        assert process.returncode == status, printed
        return printed

    def mamip(self, *arguments, status=0):
        return self.run(self.unzipped / "mamip.cmd", *arguments, status=status)

    @contextmanager
    def holding(self, file):
        """Keep a file open, as a PDF viewer or Excel does."""
        script = "import sys; file = open(sys.argv[1], 'rb'); print('held', flush=True); input()"
        with self.running(self.unzipped / "program/python.exe", "-I", "-c", script, file) as process:
            assert process.stdout.readline() == "held\n"
            yield
            process.communicate("\n", timeout=60)

    def files_of_the_program(self):
        return {file: file.stat().st_mtime_ns for file in self.unzipped.rglob("*")}


def _make_up_for_wine(program, scratch):
    """Supply what Windows 10 has and Wine 8 lacks: the whole C runtime, and the random numbers that Rust asks for."""
    shutil.copy(CONDA_PYTHON / "ucrtbase.dll", program)
    exports = scratch / "bcryptprimitives.def"
    exports.write_text("EXPORTS ProcessPrng=advapi32.SystemFunction036\n")
    linker = ["x86_64-w64-mingw32-ld", "--shared", "--entry=0", "--output", program / "bcryptprimitives.dll", exports]
    subprocess.run(linker, check=True)


@pytest.fixture(scope="session")
def pc(tmp_path_factory):
    """Wine's prefix is kept between runs, without the files that a run makes. Nothing is left running."""
    pc = Pc(prefix := WORK / "wine")
    is_new = not (prefix / "ready").exists()
    prefix.mkdir(exist_ok=True)
    try:
        assert pc.set_up("wineserver", "--persistent") == 0
        assert pc.set_up(*_WINE, *(("winecfg", "/v", "win10") if is_new else ("cmd", "/c", "exit"))) == 0
        (prefix / "ready").touch()
        for old in (pc.unzipped.parent, pc.home / "mamip-results", pc.home / "AppData/Local/mamip"):
            shutil.rmtree(old, ignore_errors=True)
        with ZipFile(ARCHIVE) as archive:
            archive.extractall(pc.unzipped)
        _make_up_for_wine(pc.unzipped / "program", tmp_path_factory.mktemp("wine"))
        yield pc
    finally:
        pc.set_up("wineserver", "--kill")
        pc.set_up("wineserver", "--wait")
