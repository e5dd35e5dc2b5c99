"""Fine-tunes SAM's decoder on lesions of 3 to 20 voxels: python -m benchmarks.medsam OUT [WEIGHTS]

The encoder takes half a minute for a slice on a CPU, so each case is one simulated slice with many lesions in it.
"""

import sys
from dataclasses import replace

import numpy as np

import mamip
from benchmarks.common import report, run_mamip, scratch
from mamip.io.csv_files import write_csv
from mamip.io.nifti import write_like, write_suv
from mamip.models.registry import open_model
from mamip.simulate import Settings, simulate
from mamip.simulate.lesions import PlannedLesion, Planter, draw_size
from mamip.simulate.scanner import Scanner


def slice_with_lesions(seed):
    rng = np.random.default_rng(seed)
    height = rng.uniform(-40, 110)
    scan = simulate(
        seed, Settings(voxels_mm=((3.64, 3.27),), coverage_mm=(height - 30, height + 30), liver_cov=(0, 0)), 0
    ).study
    middle, scanner = scan.grid.shape[2] // 2, Scanner(scan.grid, np.full(3, 6.5), 0, 0.12, 0.75, True)
    planter = Planter(scan.suv, scanner, rng, 2, 2.5)
    for _ in range(150):
        long_axis, suv_max = draw_size(rng)
        place = scan.grid.to_world([*rng.uniform(0, scan.grid.shape[:2]), middle])
        planter.plant(PlannedLesion("bone", place, min(long_axis, 17), suv_max))
    scanner.add_noise(scan.suv, rng)
    labels = planter.finish()[0][..., middle : middle + 1]
    sizes = np.bincount(labels.ravel())[labels]
    grid = replace(scan.grid, shape=labels.shape)
    return mamip.Study.of(mamip.Image(scan.suv[..., middle : middle + 1], grid)), labels * (
        (sizes >= 3) & (sizes <= 20)
    )


def main(out, weights="wanglab/medsam-vit-base"):
    cohort, rows = scratch("slices"), []
    for seed, part in enumerate(["train"] * 4 + ["validation"] * 2):
        scan, labels = slice_with_lesions(seed)
        write_suv(scan, cohort / f"{seed}.nii")
        write_like(labels, scan, cohort / f"{seed}-mask.nii")
        rows.append({"image": f"{seed}.nii", "mask": f"{seed}-mask.nii", "split": part})
        report(f"{part} slice", f"{len(np.unique(labels)) - 1} lesions")
    write_csv(cohort / "cohort.csv", ["image", "mask", "split"], rows)
    (cohort / "simulation.json").write_text("{}")
    report(
        "fine-tuning",
        run_mamip("train", cohort, "-o", out, "--arch", "medsam", "--from", weights, "--epochs", 2, "--steps", 25),
    )
    for stage, figures in open_model(out).card.validation.items():
        report(f"validation Dice {stage}", f"{figures['lesion_dice']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
