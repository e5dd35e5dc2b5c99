"""Times mamip on usual and large inputs, and beside other programs: python -m benchmarks.speed [PART...]

The parts are `ratios`, `commands` and `others`, and each prints a table of docs/concepts/performance.md. By default
all of them run. `ratios` alone takes under two minutes.
"""

import math
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import SimpleITK
from scipy import ndimage

import mamip
from benchmarks import inputs
from benchmarks.common import best_of, detect, public, run_mamip, scratch
from benchmarks.reading_room import first_and_later_scan
from mamip.imaging.projection import project
from mamip.io.nifti import write_suv
from tests.support.scans import decisions_for, with_suv

INPUTS = {
    "A usual scan": inputs.usual,
    "11 times the voxels": inputs.finer,
    "30 lesions": inputs.crowded,
    "DICOM with a fine CT": inputs.dicom_with_ct,
}


def fastest(command, tries):
    return min((run_mamip(*command()) for _ in range(tries)), key=lambda run: run.seconds)


def detected(files):
    return mamip.detect(files.pet).save(scratch())


def faded(reading):
    """Give the reading of a later scan, which has less uptake."""
    return mamip.detect(mamip.Study(with_suv(reading.study, 0.8 * reading.study.suv).pet))


def commands(files, tries):
    """Time each command as a whole process. The review is the scan's first."""
    found, later = detected(files), faded(mamip.detect(files.pet)).save(scratch())

    def review():
        folder = shutil.copytree(found, scratch(found.name))
        return "review", folder, decisions_for(folder)

    asked = {
        "detect": lambda: ("detect", files.pet, "-o", scratch()),
        "review": review,
        "measure": lambda: ("measure", files.pet, files.mask, "-o", scratch()),
        "evaluate": lambda: ("evaluate", found, files.mask, "--images", files.pet, "-o", scratch()),
        "compare": lambda: ("compare", found, later, "-o", scratch()),
        "convert": lambda: ("convert", files.pet, "-o", scratch("suv.nii.gz")),
        "inspect": lambda: ("inspect", files.pet),
        "views": lambda: ("views", files.pet, "--labels", files.mask, "-o", scratch()),
    }
    return {f"`mamip {name}`": fastest(command, tries) for name, command in asked.items()}


def functions(files, tries):
    """Time each function in a process that has called it before."""
    reading = mamip.detect(files.pet)
    later = faded(reading)
    asked = {
        "read_scan": lambda: mamip.read_scan(files.pet),
        "detect": lambda: mamip.detect(files.pet).table(),
        "measure": lambda: mamip.measure(files.pet, files.mask).table(),
        "Reading.save": lambda: reading.save(scratch()),
        "compare": lambda: mamip.compare(reading, later).recip,
    }
    return {f"`mamip.{name}`": f"{best_of(tries, call):.2f} s" for name, call in asked.items()}


def read_only_detect(files):
    """Time a copy of mamip that can keep nothing in its package or the home folder, after its first run."""
    copy = shutil.copytree(Path(mamip.__file__).parent, scratch("mamip"), ignore=shutil.ignore_patterns("__pycache__"))
    for folder in (copy, *(path for path in copy.rglob("*") if path.is_dir())):
        (folder / "__pycache__").touch()  # which stops root too
    locked = os.environ | {"PYTHONPATH": str(copy.parent), "HOME": "/proc/none", "XDG_CACHE_HOME": "/proc/none"}
    locked |= {"TMPDIR": str(scratch()), "PYTHONPYCACHEPREFIX": str(scratch()), "PYTHONDONTWRITEBYTECODE": ""}
    runs = (run_mamip("detect", files.pet, "-o", scratch(), env=locked) for _ in range(4))
    return min(runs, key=lambda run: run.seconds)


def scipy_views(suv):
    for angle in range(0, 360, 10):
        ndimage.rotate(suv, angle, reshape=False, order=3).max(1)


def torch_views(suv):
    import torch

    slices = torch.from_numpy(suv).permute(2, 0, 1).contiguous()[None]
    for angle in np.radians(np.arange(0, 180, 10)):
        turn = torch.tensor([[[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0]]])
        grid = torch.nn.functional.affine_grid(turn, slices.shape, align_corners=False)
        torch.nn.functional.grid_sample(slices, grid, align_corners=False).max(3)


def large_results():
    """Give the result folders of two scans of 440 x 440 x 650 voxels.

    As real scans do, they have a trace of activity throughout the round field of view. Zeros would take no memory.
    """
    pet, shape, folder, out = inputs.usual_body().pet, np.array((440, 440, 650)), scratch(), scratch()
    pet = pet.resample(pet.grid.part(shape, pet.grid.shape / shape))
    pet.values[np.hypot(*(np.indices(shape[:2]) - 219.5)) < 220] += 0.002
    for name in ("earlier", "later"):
        write_suv(mamip.Study(pet), folder / f"{name}.nii.gz")
        pet.values[...] *= 0.8
    run_mamip("detect", folder, "-o", out)
    return out / "earlier", out / "later"


def in_turn(tries, *calls):
    """Give the best time of each call. They take turns, so that a busy moment does not fall on one alone."""
    return np.min([[best_of(1, call) for call in calls] for _ in range(tries)], axis=0)


def ratio_row(what, seconds, beside_seconds, words="times the time"):
    ratio = beside_seconds / seconds if words == "times as fast" else seconds / beside_seconds
    return what, f"{seconds:.2f} s", f"{beside_seconds:.2f} s", f"{ratio:.2f} {words}"


def ratio_rows():
    nifti, dicom, ten = inputs.usual().pet, inputs.dicom_with_ct().pet, inputs.ten_files().pet
    one_s, dicom_s = in_turn(5, lambda: detect(nifti, tries=1), lambda: detect(dicom, tries=1))
    scipy_s = best_of(1, lambda: scipy_views(inputs.usual_body().pet.values))
    yield ratio_row("`detect`; SciPy's 36 cubic rotations alone", one_s, scipy_s, "times as fast")
    yield ratio_row("A DICOM PET with a fine CT to every output; the PET as NIfTI", dicom_s, one_s)

    fdg = public("fdg-whole-body") / "image"
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames
    reading_s = in_turn(7, lambda: mamip.read_scan(fdg), lambda: SimpleITK.ReadImage(names(fdg)))
    yield ratio_row("A real series of 267 slices to checked SUV; SimpleITK's reader", *reading_s, "times as fast")

    first_s, ten_s = in_turn(2, lambda: detect(ten / "1.nii.gz", tries=1), lambda: detect(ten, tries=1))
    yield ratio_row("Each further scan in a batch of ten; the first", (ten_s - first_s) / 9, first_s)
    yield ratio_row("The first scan after installing, dropped into the page; a later one", *first_and_later_scan())
    cold = run_mamip("detect", nifti, "-o", scratch(), env=os.environ | {"NUMBA_CACHE_DIR": str(scratch())})
    yield ratio_row("The first `detect` after installing; a later one", cold.seconds, one_s)

    compared = run_mamip("compare", *large_results(), "-o", scratch())
    yield "`compare` of two scans of 440 × 440 × 650", f"{compared.seconds:.2f} s", "", f"{compared.peak_mb:.0f} MB"


def table(headings, rows):
    print("\n| " + " | ".join(headings) + " |\n|---|" + "--:|" * (len(headings) - 1))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_ratios():
    table(["What is timed; beside what", "Time", "Beside it", "Result"], ratio_rows())


def print_commands():
    columns = {}
    for name, make in INPUTS.items():
        files, tries = make(), 4 if make is inputs.usual else 2
        columns[name] = commands(files, tries) | functions(files, tries)
    table(["", *columns], ([row, *(column[row] for column in columns.values())] for row in columns["A usual scan"]))


def print_others():
    files, ten, out, pet = inputs.usual(), inputs.ten_files(), scratch(), inputs.usual_body().pet
    figures = {
        "`detect` with a read-only install and home": read_only_detect(files),
        "`detect` on ten scans": run_mamip("detect", ten.pet, "-o", out),
        "`evaluate` on ten scans": run_mamip("evaluate", out, ten.mask, "--images", ten.pet, "-o", scratch()),
        "`simulate`, ten scans": run_mamip("simulate", "-n", 10, "-o", scratch()),
        "The projection of 36 views": f"{best_of(5, lambda: project(pet)):.2f} s",
        "The same by PyTorch's `grid_sample`": f"{best_of(3, lambda: torch_views(pet.values)):.2f} s",
    }
    table(["Usual scans", "Time, memory"], figures.items())


if __name__ == "__main__":
    parts = {"ratios": print_ratios, "commands": print_commands, "others": print_others}
    for part in sys.argv[1:] or parts:
        parts[part]()
