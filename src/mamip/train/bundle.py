"""Rebuilds the bundled model from the simulator: python -m mamip.train.bundle OUT"""

import sys
from dataclasses import replace
from pathlib import Path

from mamip.models.card import Preprocessing
from mamip.plumbing.progress import track
from mamip.simulate import PRESETS
from mamip.simulate.cases import simulated_cases
from mamip.train.detector import Design
from mamip.train.fit import fit_model
from mamip.train.material import Material, Plan
from mamip.train.views_data import cache_views

# Seeds lie far above those of `mamip simulate`, so that what users simulate is unseen.
DETECTOR_SEEDS = range(1_000_000, 1_001_800)
RECHECK_SEEDS = range(1_100_000, 1_101_500), range(1_200_000, 1_210_000)
VALIDATION_SEEDS = range(2_000_000, 2_000_160)
PLAN = Plan(epochs=30, steps=400, patience=30, recheck_steps=4000)


def bundle(out: Path) -> None:
    wider = replace(PRESETS["training"], sharp=0.04, bare=0.03, bulky=0.03, broken_ureters=0.1, deformed_mm=10)
    train, first, second = (simulated_cases(seeds, wider) for seeds in (DETECTOR_SEEDS, *RECHECK_SEEDS))
    validation = simulated_cases(VALIDATION_SEEDS, PRESETS["shifted"])
    cache, preprocessing = out / "work" / "cache", Preprocessing()
    views = {c.fingerprint: cache_views(c, preprocessing, cache) for c in track(train + validation, "Simulating")}
    description = f"{len(train + first + second):,} simulated PSMA scans and no patient's"
    material = Material(train, validation, views, cache, description, simulated=True, recheck=(first, second))
    fit_model(material, out, PLAN, preprocessing, Design())


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))
