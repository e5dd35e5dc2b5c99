"""Holds what the benchmarks share. Run each from the repository's root, as python -m benchmarks.NAME"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import mamip
from mamip.simulate import PRESETS, Settings, simulate
from mamip.simulate.settings import with_real_organs

SCRATCH = tempfile.TemporaryDirectory(prefix="mamip-benchmark-")
# A process reports its own peak: the figure that a parent gets for its child includes the parent's at the fork.
_MEASURED = """
import atexit, runpy, sys
atexit.register(lambda: print([x.split()[1] for x in open("/proc/self/status") if "VmHWM" in x][0], file=sys.stderr))
runpy.run_module("mamip", run_name="__main__")
"""


def scratch(name=""):
    return Path(tempfile.mkdtemp(dir=SCRATCH.name)) / name


def public(name):
    """Unpack one of the public archives, and give its folder."""
    folder = scratch()
    shutil.unpack_archive(Path(os.environ.get("MAMIP_TEST_DATA", "../shared/data")) / f"{name}.tar.xz", folder)
    return folder / name


def usual_scan(seed=1, shape=(192, 192, 300), voxel_mm=(3.64, 3.27)):
    settings = Settings(shape=shape, voxels_mm=(voxel_mm,), liver_cov=(0.12, 0.12), partial_coverage=0)
    return simulate(seed, settings, lesions=3).study


def best_of(count, function):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass
class Run:
    seconds: float
    peak_mb: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


@cache
def compile_bytecode():
    """Give mamip its bytecode, as pip does. A checkout under PYTHONDONTWRITEBYTECODE would compile it in each run."""
    compileall.compile_dir(Path(mamip.__file__).parent, quiet=2)


def run_mamip(*arguments, status=0, env=None):
    """Time a command as a whole process. Its peak memory is read on Linux."""
    compile_bytecode()
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _MEASURED, *map(str, arguments)], capture_output=True, text=True, env=env
    )
    seconds = time.perf_counter() - start
    assert done.returncode == status, done.stderr
    return Run(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout)


def detect(*inputs, tries=3):
    return min((run_mamip("detect", *inputs, "-o", scratch()) for _ in range(tries)), key=lambda run: run.seconds)


def report(what, figure):
    print(f"{what:62} {figure}", flush=True)


@cache
def simulated_patients(patients="test"):
    """Give the `shifted` preset, with the anatomy of patients that the bundled model was not trained on."""
    organs, torsos = public("psma-anatomy") / "organs", public("torso-label-maps")
    return with_real_organs(PRESETS["shifted"], str(organs), patients, str(torsos))
