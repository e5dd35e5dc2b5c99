"""Rebuilds the bundled model from the simulator: python -m mamip.train.bundle OUT

With `OUT MODEL ORGANS`, it fine-tunes that model on bodies whose organs come from autoPET III's label maps in the
folder ORGANS. After a kill, the same command goes on.
"""

import sys
from dataclasses import replace
from pathlib import Path

from mamip.simulate import PRESETS
from mamip.simulate.cases import simulated_cases
from mamip.simulate.settings import Settings, with_real_organs
from mamip.train.job import TrainingData, train_model
from mamip.train.options import TrainingOptions

# The detector's, the rechecker's two rounds, and validation. They lie far above the seeds of `mamip simulate`.
FIRST_SEEDS = (
    range(1_000_000, 1_001_800),
    range(1_100_000, 1_101_500),
    range(1_200_000, 1_210_000),
    range(2_000_000, 2_000_160),
)
SECOND_SEEDS = range(1_300_000, 1_300_400), range(1_400_000, 1_401_800), range(2_100_000, 2_100_100)
FIRST = TrainingOptions(epochs=30, steps=400, patience=30, recheck_steps=4000)
SECOND = TrainingOptions(epochs=10, steps=100, patience=30, recheck_steps=1200, learning_rate=1e-3, ignores_burden=True)
_CREDIT = "autoPET III (Jeblick et al., LMU Munich; CC BY 4.0 on TCIA, CC BY-NC 4.0 in the challenge)"


def bundle(out: Path) -> None:
    train, early, late = (simulated_cases(seeds, _wider()) for seeds in FIRST_SEEDS[:3])
    validation = simulated_cases(FIRST_SEEDS[3], PRESETS["shifted"])
    description = f"{len(train + early + late):,} simulated PSMA scans and no patient's"
    data = TrainingData(train, validation, out / "work/cache", description, simulated=True, recheck=(early, late))
    train_model(data, FIRST, out)


def on_real_organs(out: Path, base: str, organs: str) -> None:
    real = replace(with_real_organs(_wider(), organs, "train"), real_share=0.9, spreading=0.25, streaks=0.6)
    train, mined = (simulated_cases(seeds, real) for seeds in SECOND_SEEDS[:2])
    unseen = replace(with_real_organs(PRESETS["shifted"], organs, "validation"), burdens=("usual", "usual", "many"))
    description = f"{len(train + mined):,} simulated scans with organ shapes from {_CREDIT}"
    validation = simulated_cases(SECOND_SEEDS[2], unseen)
    data = TrainingData(train, validation, out / "work/cache", description, simulated=True, recheck=([], mined))
    train_model(data, replace(SECOND, base=base), out)


def _wider() -> Settings:
    return replace(PRESETS["training"], sharp=0.04, bare=0.03, bulky=0.03, broken_ureters=0.1, deformed_mm=10)


if __name__ == "__main__":
    if sys.argv[2:]:
        on_real_organs(Path(sys.argv[1]), *sys.argv[2:])
    else:
        bundle(Path(sys.argv[1]))
