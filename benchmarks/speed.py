"""Our stages and the baselines, side by side, on a scan of 192 x 192 x 300 voxels."""

import itertools
import math
from dataclasses import replace

import numpy as np
import torch
from monai.networks.nets import DynUNet
from scipy import ndimage

import mamip
from benchmarks.common import best_of, detect, public, report, run_mamip, scratch, usual_scan
from mamip.detection.recheck import add_peaks, hidden_peaks
from mamip.imaging.projection import project
from mamip.io.nifti import write_suv
from tests.support.scans import reading_with


def stages(path):
    pipeline, scan = mamip.Pipeline(), mamip.read_scan(path)
    finder, pet, reading = pipeline.finder, scan.pet.without_air, pipeline(scan)
    seen = finder.look_at(scan)

    def lift():
        return add_peaks(pet, finder.lift(seen), hidden_peaks(pet, seen.views))

    candidates, osem = lift(), mamip.Pipeline(recipe=mamip.Recipe(lift="osem")).finder
    steps = {
        "read (.nii.gz)": lambda: mamip.read_scan(path),
        "project": lambda: project(pet),
        "anatomy": lambda: finder.surveyor(pet).anatomy(scan.grid),
        "detect": lambda: finder.detect(seen.views),
        "lift, with hidden peaks": lift,
        "lift by OSEM instead": lambda: osem.lift(seen),
        f"recheck ({len(candidates)} candidates)": lambda: finder.recheck(seen, candidates.voxels),
        "compute, from project to measure": lambda: pipeline(replace(scan, pet=replace(pet))).table(),
        "write": lambda: reading.save(scratch()),
    }
    seconds = {name: best_of(5, step) for name, step in steps.items()}
    for name, value in seconds.items():
        report(name, f"{value:.3f} s")
    return seconds["project"], seconds["compute, from project to measure"]


def scipy_views(suv):
    for angle in range(0, 360, 10):
        ndimage.rotate(suv, angle, reshape=False, order=3).max(1)


def torch_views(suv):
    slices = torch.from_numpy(suv).permute(2, 0, 1).contiguous()[None]
    for angle in np.radians(np.arange(0, 180, 10)):
        turn = torch.tensor([[[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0]]])
        grid = torch.nn.functional.affine_grid(turn, slices.shape, align_corners=False)
        torch.nn.functional.grid_sample(slices, grid, align_corners=False).max(3)


@torch.no_grad()
def unet_seconds(shape):
    """One window of 128 voxels a side, times the windows that half-overlapping steps need."""
    network = DynUNet(3, 1, 2, [3] * 6, [1] + [2] * 5, [2] * 5, filters=[32, 64, 128, 256, 320, 320]).eval()
    windows = math.prod(math.ceil((side - 128) / 64) + 1 for side in shape)
    return windows * best_of(1, lambda: network(torch.rand(1, 1, 128, 128, 128)))


def dicom_results():
    folder = public("fdg-whole-body")
    report("detect, the FDG series, with DICOM output", detect(folder))
    report("detect, the FDG series, --no-dicom", detect(folder, "--no-dicom"))
    scan = mamip.read_scan(folder)
    labels = np.zeros(scan.suv.shape, np.uint16)
    for number, (i, j, k) in enumerate(itertools.product(range(40, 90, 10), range(50, 80, 6), range(20, 260, 20)), 1):
        labels[i : i + 3, j : j + 3, k : k + 4] = number
    reading = reading_with(scan, labels)
    seconds, out = best_of(2, lambda: reading.save(scratch())), reading.save(scratch())
    report(
        "every output for 300 lesions", f"{seconds:.2f} s, report {(out / 'report.html').stat().st_size / 1e6:.1f} MB"
    )


def main():
    folder = scratch()
    for seed in range(6):
        write_suv(usual_scan(seed), folder / f"{seed}.nii.gz")
    project_s, compute_s = stages(folder / "1.nii.gz")
    one, six = detect(folder / "1.nii.gz"), detect(folder, tries=2)
    report("the whole detect process", one)
    report("each further scan of a batch", f"{(six.seconds - one.seconds) / 5:.2f} s")
    run_mamip("detect", folder / "1.nii.gz", "-o", out := scratch())
    report("report.html", f"{(out / '1/report.html').stat().st_size / 1e6:.1f} MB")
    dicom_results()
    write_suv(usual_scan(1, (440, 440, 650), (1.65, 1.65)), large := scratch("large.nii.gz"))
    report("the whole process, 440 x 440 x 650 (11.4 times the voxels)", detect(large, tries=1))

    suv = usual_scan().suv
    seconds = best_of(1, lambda: scipy_views(suv))
    report(
        "SciPy, 36 cubic rotations",
        f"{seconds:.1f} s: {seconds / project_s:.0f} x project, {seconds / one.seconds:.0f} x detect",
    )
    seconds = best_of(2, lambda: torch_views(suv))
    report("PyTorch grid_sample, 18 angles", f"{seconds:.2f} s: {seconds / project_s:.0f} x project")
    seconds = unet_seconds(suv.shape)
    report("3D U-Net of nnU-Net's shape, sliding window", f"{seconds:.0f} s: {seconds / compute_s:.0f} x compute")


if __name__ == "__main__":
    main()
