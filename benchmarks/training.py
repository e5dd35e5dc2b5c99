"""Fine-tuning on a cohort unlike the bundled model's, and memory on a large one.

python -m benchmarks.training [memory]
"""

import json
import sys

from benchmarks.common import report, run_mamip, scratch
from mamip.io.csv_files import write_csv


def listed(cohort, parts):
    """A table of the cohort's scans, with the given part for each."""
    names = [f"sim_{n:04d}" for n in range(len(parts))]
    rows = [
        {"image": f"imagesTr/{n}_0000.nii.gz", "mask": f"labelsTr/{n}.nii.gz", "split": p} for n, p in zip(names, parts)
    ]
    write_csv(cohort / "listed.csv", ["image", "mask", "split"], rows)
    return cohort / "listed.csv"


def fine_tuning():
    cohort, model = scratch("cohort"), scratch("model")
    run_mamip(
        "simulate",
        "-n",
        55,
        "-o",
        cohort,
        "--burden",
        "many",
        "--blur",
        11,
        13,
        "--noise",
        0.3,
        0.4,
        "--uptake",
        2,
        2.5,
    )
    table = listed(cohort, ["train"] * 24 + ["validation"] * 6 + ["test"] * 25)
    report(
        "fine-tuning on 30 scans, 6 of them for validation", run_mamip("train", table, "-o", model, "--from", "bundled")
    )
    tested = [cohort / f"imagesTr/sim_{n:04d}_0000.nii.gz" for n in range(30, 55)]
    for name in ("bundled", model):
        run_mamip("detect", *tested, "-o", found := scratch(), "--model", name)
        run_mamip("evaluate", found, table, "-o", scores := scratch(), "--split", model)
        summary = json.loads((scores / "metrics.json").read_text())["summary"]
        report(
            "test scans, " + ("bundled" if name == "bundled" else "fine-tuned"),
            "F1 {f1:.2f} ({tp} / {fp} / {fn})".format(**summary),
        )


def memory():
    """600 whole-body cases, which are 10 scans linked 60 times each. Memory does not depend on the epochs."""
    cohort = scratch("cohort")
    run_mamip("simulate", "-n", 10, "-o", cohort, "--burden", "many")
    for number in range(10, 600):
        for pattern in ("imagesTr/sim_{:04d}_0000.nii.gz", "labelsTr/sim_{:04d}.nii.gz"):
            (cohort / pattern.format(number)).hardlink_to(cohort / pattern.format(number % 10))
    table = listed(cohort, ["validation"] * 5 + ["train"] * 595)
    short = ("--from", "bundled", "--epochs", 1, "--steps", 100)
    report("training on 600 scans, one short epoch", run_mamip("train", table, "-o", scratch("model"), *short))


if __name__ == "__main__":
    memory() if sys.argv[1:] == ["memory"] else fine_tuning()
