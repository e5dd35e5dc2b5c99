"""Builds the bundled model from nothing but the simulator: python -m mamip.train.bundle OUT ORGANS TORSOS

ORGANS and TORSOS are the folders of label maps that docs/concepts/model.md names.
After a kill, the same command goes on.
"""

import sys
from dataclasses import replace
from pathlib import Path

from mamip.simulate import PRESETS
from mamip.simulate.cases import simulated_cases
from mamip.simulate.settings import with_real_organs
from mamip.train.job import TrainingData, train_model
from mamip.train.options import TrainingOptions

# For the anatomy network and the detector, for the rechecker's two rounds, and for validation. They lie far above the
# seeds of `mamip simulate`.
SEEDS = (
    range(1_000_000, 1_001_400),
    range(1_100_000, 1_100_900),
    range(1_200_000, 1_202_600),
    range(2_000_000, 2_000_120),
)
OPTIONS = TrainingOptions(epochs=16, steps=400, patience=30, new_anatomy=(22, 300), recheck_steps=1200)
_CREDIT = (
    "with organ shapes from autoPET III (Jeblick et al., LMU Munich; CC BY 4.0 on TCIA, CC BY-NC 4.0 in the challenge) "
    "and bones from TotalSegmentator's data set (Wasserthal et al.; CC BY 4.0)"
)


def training_data(out: Path, organs: str, torsos: str) -> TrainingData:
    varied = replace(PRESETS["training"], sharp=0.04, bare=0.03, bulky=0.03, broken_ureters=0.12, unlike_psma=0.06)
    real = replace(
        with_real_organs(varied, organs, "train", torsos), deformed_mm=11, real_share=0.75, streaks=0.6, spreading=0.45
    )
    train = simulated_cases(SEEDS[0], real)
    early, late = (simulated_cases(seeds, replace(real, spreading=0.12, cropped=0.04)) for seeds in SEEDS[1:3])
    unseen = with_real_organs(PRESETS["shifted"], organs, "validation", torsos)
    validation = simulated_cases(SEEDS[3], replace(unseen, burdens=("usual", "usual", "usual", "many"), spreading=0.1))
    description = f"{len(train + early + late):,} simulated PSMA scans, {_CREDIT}"
    return TrainingData(train, validation, out / "work/cache", description, simulated=True, recheck=(early, late))


if __name__ == "__main__":
    train_model(training_data(Path(sys.argv[1]), *sys.argv[2:]), OPTIONS, Path(sys.argv[1]))
