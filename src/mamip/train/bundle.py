"""Rebuilds the bundled model from the simulator: python -m mamip.train.bundle OUT"""

import sys
from dataclasses import replace
from pathlib import Path

from mamip.simulate import PRESETS
from mamip.simulate.cases import simulated_cases
from mamip.train.job import TrainingData, train_model
from mamip.train.options import TrainingOptions

# Seeds lie far above those of `mamip simulate`, so that what users simulate is unseen.
DETECTOR_SEEDS = range(1_000_000, 1_001_800)
RECHECK_SEEDS = range(1_100_000, 1_101_500), range(1_200_000, 1_210_000)
VALIDATION_SEEDS = range(2_000_000, 2_000_160)
OPTIONS = TrainingOptions(epochs=30, steps=400, patience=30, recheck_steps=4000)


def bundle(out: Path) -> None:
    wider = replace(PRESETS["training"], sharp=0.04, bare=0.03, bulky=0.03, broken_ureters=0.1, deformed_mm=10)
    train, first, second = (simulated_cases(seeds, wider) for seeds in (DETECTOR_SEEDS, *RECHECK_SEEDS))
    validation = simulated_cases(VALIDATION_SEEDS, PRESETS["shifted"])
    description = f"{len(train + first + second):,} simulated PSMA scans and no patient's"
    data = TrainingData(train, validation, out / "work" / "cache", description, simulated=True, recheck=(first, second))
    train_model(data, OPTIONS, out)


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))
