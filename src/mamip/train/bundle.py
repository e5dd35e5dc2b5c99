"""Builds the bundled model from nothing but the simulator: python -m mamip.train.bundle OUT ORGANS TORSOS

ORGANS and TORSOS are the folders of label maps that docs/concepts/model.md names.
After a kill, the same command goes on.
"""

import sys
from dataclasses import replace
from pathlib import Path

from mamip.datasets.case import Case
from mamip.simulate import PRESETS
from mamip.simulate.cases import simulated_cases
from mamip.simulate.settings import MIX, Settings, with_every_body, with_real_organs
from mamip.train.job import TrainingData, train_model
from mamip.train.options import TrainingOptions

OPTIONS = TrainingOptions(epochs=16, steps=400, new_anatomy=(44, 300), recheck_steps=1200)
_CREDIT = (
    "with organ shapes from autoPET III (Jeblick et al., LMU Munich; CC BY 4.0 on TCIA, CC BY-NC 4.0 in the challenge) "
    "and bones from TotalSegmentator's data set (Wasserthal et al.; CC BY 4.0)"
)


SEEDS = (
    range(1_000_000, 1_001_500),
    range(1_100_000, 1_100_500),
    range(1_200_000, 1_202_800),
    range(2_000_000, 2_000_120),
)
"""These give the scans for the anatomy network and the detector, for the rechecker's two rounds, and for validation.

They lie far above the seeds of `mamip simulate`.
"""


def training_data(out: Path, organs: str, torsos: str) -> TrainingData:
    wide = _wide_ranges(organs, torsos)
    usual_build = replace(wide, weight_kg=(55, 110), width=(0.9, 1.12))
    train = _mixed(SEEDS[0], [wide, wide, usual_build])
    early, late = (_mixed(seeds, _for_the_rechecker(wide, usual_build)) for seeds in SEEDS[1:3])
    validation = _mixed(SEEDS[3], _for_calibration(organs, torsos))
    description = f"{len(train + early + late):,} simulated PSMA scans, {_CREDIT}"
    return TrainingData(train, validation, out / "work/cache", description, simulated=True, recheck=(early, late))


def _wide_ranges(organs: str, torsos: str) -> Settings:
    """Give every body and scanner, on far wider ranges than look real."""
    preset = with_every_body(with_real_organs(PRESETS["training"], organs, "train", torsos))
    scanners = replace(
        preset,
        voxels_mm=tuple(size for size in preset.voxels_mm if size[0] > 2),  # finer ones take too long to simulate
        psf_tail=(-0.3, 0.2),
        noise_power=(0.5, 0.9),
        background=(0.2, 0.75),
        streaks=0.6,
    )
    bodies = replace(scanners, deformed_mm=11, real_share=0.75, broken_ureters=0.12, unlike_psma=0.09, bare=0.03)
    return replace(bodies, sharp=0.04, bulky=0.035, spreading=0.45)


def _for_the_rechecker(wide: Settings, usual_build: Settings) -> list[Settings]:
    """Give scans with mostly small lesions. Half of them show only the pelvis and the belly, where most doubts lie."""
    whole = [replace(settings, spreading=0.12, cropped=0.04) for settings in (wide, usual_build)]
    in_trunk = {variant: 0 if variant in ("extravasation", "limb_lesions") else share for variant, share in MIX.items()}
    lower = replace(whole[1], broken_ureters=0.25, variants=tuple(in_trunk.items()))
    return [*whole, replace(lower, coverage_mm=(-170, 350)), replace(lower, coverage_mm=(-130, 260))]


def _for_calibration(organs: str, torsos: str) -> list[Settings]:
    """Give other patients and scanners, with few lesions.

    A score matters where one focus changes the stage. The many peaks of a heavy burden would outweigh those scans.
    """
    unseen = with_real_organs(PRESETS["shifted"], organs, "validation", torsos)
    usual = replace(unseen, burdens=("usual",) * 6 + ("none", "many"))
    variants = tuple((variant, share) for variant, share in MIX.items() if variant != "drained")
    return [usual, replace(usual, weight_kg=(45, 160), variants=variants)]


def _mixed(seeds: range, kinds: list[Settings]) -> list[Case]:
    """Give a scan for each seed, of each kind in turn."""
    return [case for n, seed in enumerate(seeds) for case in simulated_cases([seed], kinds[n % len(kinds)])]


if __name__ == "__main__":
    train_model(training_data(Path(sys.argv[1]), *sys.argv[2:]), OPTIONS, Path(sys.argv[1]))
